"""This module writes a store's features: it encodes each file's columns, and joins the files."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from hubwarp.data.columns.categories import MAX_WIDTH, hot_columns, seen_categories
from hubwarp.data.columns.feature_files import SPARSE_WIDTH, write_dense, write_features
from hubwarp.data.columns.inspection import Inspection
from hubwarp.data.columns.rowfile import RowFile
from hubwarp.data.columns.scaling import (
    apply_scaling,
    fill_gaps,
    fit_scaling,
    known_means,
    narrow_offsets,
    normalize_rows,
)
from hubwarp.data.raw import FeatureBlock, FeatureSet, RawGraph, checked_features
from hubwarp.data.splits.targets import Targets
from hubwarp.errors import HubwarpError
from hubwarp.progress import log, progress
from hubwarp.store.arrays import row_blocks
from hubwarp.store.encoding import Encoding, Gaps, Scaling
from hubwarp.store.record import DTYPES, SIDES, SPLITS, StoreRecord


class WrittenFeatures(NamedTuple):
    """What the store's record says of its features."""

    width: int
    nonzeros: int | None
    encodings: list[Encoding | None]
    """One encoding for all nodes, or one for each side."""


@dataclass
class _Encoded:
    """A file's features as the store's columns, with a row for each of its nodes."""

    blocks: Iterable[FeatureBlock]
    nodes: np.ndarray
    encoding: Encoding
    sparse: bool
    file: Path | None
    """The file that holds all the rows, if the columns are standardized numbers alone."""


def write_fitted(
    raw: RawGraph, folder: Path, normalize: str, targets: Targets, dtype: str = "fp32"
) -> WrittenFeatures:
    """Fits an encoding on the training nodes, and writes the encoded features.

    A side without training nodes is fitted on all of its nodes.
    """
    parts: list[_Encoded | None] = []
    inspections = []
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for given in raw.feature_sets():
            if given is None:
                parts.append(None)
                continue
            _check_width(given.width)
            train = targets.split[given.nodes] == SPLITS.index("train")
            inspection = Inspection(given)
            blocks = inspection.watch(_numbers(given))
            fitter = _Fitter(given, train if train.any() else ~train)
            part = _encode(given, blocks, normalize, fitter, Path(scratch, given.key))
            parts.append(part)
            inspections.append((inspection, part.encoding.scaling))
        adds = raw.reading.get("unknown_nodes") == "add"
        written = _join(raw, parts, folder, dtype, marks_added=adds)
    for inspection, scaling in inspections:
        inspection.report(normalize, scaling)
    return written


def write_like(raw: RawGraph, folder: Path, trained: StoreRecord) -> WrittenFeatures:
    """Writes the features with the encoding in another store's record, and fits nothing."""
    parts: list[_Encoded | None] = []
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for side, given, earlier in zip(
            SIDES, raw.feature_sets(), trained.encodings(), strict=False
        ):
            if earlier is None:
                parts.append(None)
            elif given is None:
                raise HubwarpError(f"the model was trained on features of the {side}s; add them")
            else:
                given = _like(given, earlier)
                path = Path(scratch, given.key)
                parts.append(
                    _encode(given, _numbers(given), trained.normalize, _Reuser(earlier), path)
                )
        marks_added = trained.reading.unknown_nodes == "add"
        return _join(raw, parts, folder, trained.dtype, marks_added=marks_added)


def encoded_like(given: FeatureSet, earlier: Encoding, normalize: str, scratch: Path) -> csr_array:
    """Returns one file's rows in memory, encoded as `write_like` would encode them."""
    given = _like(given, earlier)
    encoded = _encode(given, _numbers(given), normalize, _Reuser(earlier), scratch / given.key)
    return scipy.sparse.vstack(
        [csr_array(each, dtype=np.float32) for each in encoded.blocks], "csr"
    )


def _check_width(width: int) -> None:
    if width > MAX_WIDTH:
        raise HubwarpError(f"{width:,} features are too many; the limit is {MAX_WIDTH:,}")


def _like(given: FeatureSet, earlier: Encoding) -> FeatureSet:
    """Checks that a file has the columns of an earlier encoding, and gives them its names."""
    if absent := [name for name in earlier.categories if name not in given.categorical]:
        raise HubwarpError(
            f"the model was trained with the categorical column '{absent[0]}'; give the features "
            "as a table that has it"
        )
    if given.width != earlier.number_count:
        raise HubwarpError(
            f"the features have {given.width:,} columns of numbers, but the model was trained on "
            f"{earlier.number_count:,}; give the same features"
        )
    missing = "mean" if earlier.gaps else given.missing
    if missing and not earlier.gaps and given.width:
        raise HubwarpError(
            f"the model was trained without `{given.key}.missing`; fill the gaps in, or train "
            "again with it"
        )
    return replace(given, columns=earlier.columns, reading=earlier.reading, missing=missing)


class _Fitter:
    """Fits an encoding to the rows that `train` marks."""

    marked = None

    def __init__(self, given: FeatureSet, train: np.ndarray) -> None:
        self._given = given
        self._train = train
        self.categories = {name: seen_categories(given, name, train) for name in given.categorical}

    def fills(self, numbers: RowFile) -> np.ndarray:
        is_mean = self._given.missing == "mean"
        return known_means(numbers, self._train) if is_mean else np.zeros(self._given.width)

    def offsets(self, numbers: RowFile) -> np.ndarray:
        return narrow_offsets(numbers) if numbers.dtype == np.float64 else np.zeros(1)

    def scaling(self, numbers: RowFile) -> np.ndarray:
        return fit_scaling(numbers, self._train)


class _Reuser:
    """Stands in for a `_Fitter`, and returns what was fitted on another graph."""

    def __init__(self, earlier: Encoding) -> None:
        self._gaps = earlier.gaps
        self._scaling = earlier.scaling
        self.categories = earlier.categories
        self.marked = earlier.gaps.marked if earlier.gaps else None

    def fills(self, numbers: RowFile) -> np.ndarray:
        assert self._gaps is not None
        return np.array(self._gaps.fills)

    def offsets(self, numbers: RowFile) -> np.ndarray:
        assert self._scaling is not None
        return np.array(self._scaling.offset or [0.0])

    def scaling(self, numbers: RowFile) -> np.ndarray:
        assert self._scaling is not None
        return np.array([self._scaling.mean, self._scaling.deviation])[:, : numbers.shape[1]]


def _encode(
    given: FeatureSet,
    blocks: Iterator[FeatureBlock],
    normalize: str,
    fit: _Fitter | _Reuser,
    path: Path,
) -> _Encoded:
    """Encodes one file's features. The numbers wait in `path` if they need several passes."""
    shape = (len(given.nodes), given.width)
    first = next(blocks)
    sparse = scipy.sparse.issparse(first)
    blocks = chain([first], blocks)
    indicators = []
    unseen = {}
    for name, known in fit.categories.items():
        several = given.reading.kinds.get(name) == "multi_hot"
        hot, unseen[name] = hot_columns(
            name,
            given.categorical[name],
            known,
            several=several,
            new_graph=isinstance(fit, _Reuser),
        )
        indicators.append(hot)
    width = given.width + sum(each.shape[1] for each in indicators)
    if width == 0:
        raise HubwarpError("every feature of the training nodes is empty; fill them in")
    _check_width(width)

    gaps = None
    scaling = None
    has_gaps = bool(given.missing) and not sparse
    standard = normalize == "standard"
    if given.width and (has_gaps or standard):
        if sparse and given.width >= SPARSE_WIDTH:
            log.warning("`normalize: standard` makes sparse features dense; `rows` would not")
        write_dense(path, shape, blocks, "<f4" if np.can_cast(first.dtype, "f4") else "<f8")
        numbers = RowFile(path, "r+")
        if has_gaps:
            gaps, marks = fill_gaps(numbers, given.number_names(), fit.fills(numbers), fit.marked)
            _log_gaps(given.key, gaps)
            indicators = [*indicators, marks]
            width += marks.shape[1]
        if standard:
            scaling = _standardize(path, fit, width)
        numbers = RowFile(path)
        sparse = False
        blocks = (numbers[rows] for rows in numbers.blocks())
    elif standard:
        scaling = Scaling(mean=[0.0] * width, deviation=[1.0] * width)
    if indicators:
        sparse = sparse or width >= max(SPARSE_WIDTH, 2 * given.width)
        blocks = _widened(blocks, scipy.sparse.hstack(indicators, "csr"), sparse=sparse)
    encoding = Encoding(
        width=width,
        numbers=given.width,
        scaling=scaling,
        gaps=gaps,
        columns=None if given.columns is None else list(given.columns),
        categories=fit.categories,
        unseen=unseen,
        reading=given.reading,
    )
    blocks = map(normalize_rows, blocks) if normalize == "rows" else blocks
    whole_file = path if standard and not indicators else None
    return _Encoded(blocks, given.nodes, encoding, sparse, whole_file)


def _standardize(path: Path, fit: _Fitter | _Reuser, width: int) -> Scaling:
    """Standardizes the file's numbers, leaves them in float32, and returns the scaling.

    The 0/1 columns that follow the numbers, up to `width`, get a scaling that changes nothing.
    """
    given = RowFile(path)
    offsets = fit.offsets(given)
    if given.dtype == np.float64 or offsets.any():
        shifted = (given[rows] - offsets for rows in given.blocks())
        draft = path.with_suffix(".narrow")
        write_dense(draft, given.shape, shifted)
        draft.replace(path)
    numbers = RowFile(path, "r+")
    mean, deviation = fit.scaling(numbers)
    apply_scaling(numbers, mean, deviation)
    rest = width - len(mean)
    return Scaling(
        mean=[*mean.tolist(), *[0.0] * rest],
        deviation=[*deviation.tolist(), *[1.0] * rest],
        offset=offsets.tolist() if offsets.any() else None,
    )


def _numbers(given: FeatureSet) -> Iterator[FeatureBlock]:
    with progress("read features", len(given.nodes), "rows") as advance:
        for block in checked_features(given):
            yield block
            advance(block.shape[0])


def _log_gaps(key: str, gaps: Gaps) -> None:
    counts = [f"'{name}' {count:,}" for name, count in gaps.counts.items()]
    more = f", and {len(counts) - 20:,} more columns in meta.json" if len(counts) > 20 else ""
    log.info("%s: missing numbers are filled in: %s%s", key, ", ".join(counts[:20]) or "none", more)


def _widened(
    blocks: Iterable[FeatureBlock], indicators: csr_array, *, sparse: bool
) -> Iterator[FeatureBlock]:
    """Yields the blocks of numbers with the 0/1 columns of `indicators` appended."""
    first = 0
    per_row = indicators.nnz // indicators.shape[0] + 1
    for numbers in blocks:
        count, width = numbers.shape
        row_bytes = 32 * (width + per_row) if sparse else 8 * (width + indicators.shape[1])
        for rows in row_blocks(count, row_bytes):
            added = indicators[first + rows.start : first + rows.stop].astype(np.float32)
            if sparse:
                yield scipy.sparse.hstack([csr_array(numbers[rows], dtype="f4"), added], "csr")
            else:
                yield np.hstack([numbers[rows], added.toarray()], dtype=np.float32)
        first += count


def _join(
    raw: RawGraph, parts: Sequence[_Encoded | None], folder: Path, dtype: str, *, marks_added: bool
) -> WrittenFeatures:
    """Writes the parts as one matrix, in which each side has columns of its own.

    Where needed, a further column marks the targets, and a last column marks the added nodes.
    """
    given = [part for part in parts if part]
    nodes = raw.num_nodes
    sizes = list(raw.node_types.values())
    marks = [np.repeat(row, sizes) for row in np.eye(len(sizes), dtype=bool)[1:]]
    if marks_added:
        added = np.repeat([part is not None for part in parts], sizes)
        for part in given:
            added[part.nodes] = False
        marks.append(added)
    width = sum(part.encoding.width for part in given) + len(marks)
    encodings = [part.encoding if part else None for part in parts]
    is_whole = not marks and len(given[0].nodes) == nodes
    if is_whole and given[0].file and dtype == "fp32":
        given[0].file.rename(folder / "features.npy")
        return WrittenFeatures(width, None, encodings)
    blocks = given[0].blocks if is_whole else _spread(given, marks, (nodes, width))
    sparse = any(part.sparse for part in given)
    nonzeros = write_features(
        folder, (nodes, width), blocks, likely_sparse=sparse, dtype=DTYPES[dtype]
    )
    return WrittenFeatures(width, nonzeros, encodings)


def _spread(
    parts: Sequence[_Encoded], marks: Sequence[np.ndarray], shape: tuple[int, int]
) -> Iterator[csr_array]:
    """Yields a row for every node, with zeros in the columns of parts that lack the node."""

    def rows_to(end: int, values: np.ndarray, nodes: np.ndarray, columns: np.ndarray) -> csr_array:
        block = csr_array((values, (nodes - done, columns)), (end - done, shape[1] - len(marks)))
        flags = [csr_array(each[done:end, None]) for each in marks]
        return scipy.sparse.hstack([block, *flags], "csr", np.float32)

    done = 0
    first_column = 0
    for part in parts:
        first = 0
        for block in part.blocks:
            nodes = part.nodes[first : first + block.shape[0]]
            found = scipy.sparse.coo_array(block, dtype=np.float32)
            yield rows_to(nodes[-1] + 1, found.data, nodes[found.row], first_column + found.col)
            first += len(nodes)
            done = nodes[-1] + 1
        first_column += part.encoding.width
    if done < shape[0]:
        yield rows_to(shape[0], *np.empty((3, 0), np.int32))
