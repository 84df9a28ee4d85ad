"""Writing a store's features: one-hot columns and normalization, fitted or reused."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import scipy.sparse

from hubwarp.datasets.feature_files import SPARSE_WIDTH, write_dense, write_features
from hubwarp.datasets.prepare import apply_scaling, fit_scaling, normalize_rows
from hubwarp.datasets.raw import Categorical, FeatureBlock, RawGraph, checked_features
from hubwarp.datasets.rowfile import RowFile
from hubwarp.errors import HubwarpError
from hubwarp.graph.arrays import row_blocks
from hubwarp.graph.store import Scaling, StoreRecord
from hubwarp.progress import log, progress

MAX_WIDTH = 2**20
MAX_CATEGORIES = 10_000


@dataclass(frozen=True)
class WrittenFeatures:
    """What the store's record says of its features."""

    width: int
    columns: list[str] | None
    categories: dict[str, list[str]]
    unseen: dict[str, int]
    scaling: Scaling | None
    nonzeros: int | None


def write_fitted(raw: RawGraph, folder: Path, normalize: str, train: np.ndarray) -> WrittenFeatures:
    """Fits on the training nodes."""
    categories = {name: _seen(name, column, train) for name, column in raw.categorical.items()}
    return _write(raw, folder, normalize, categories, lambda numbers: fit_scaling(numbers, train))


def write_like(raw: RawGraph, folder: Path, trained: StoreRecord) -> WrittenFeatures:
    """Treats the features as the record of another store says, and fits nothing."""
    categories = trained.categories
    if absent := [name for name in categories if name not in raw.categorical]:
        raise HubwarpError(
            f"the model was trained with the categorical column '{absent[0]}'; give the features "
            "as a table that has it"
        )
    if raw.width != (width := trained.width - sum(map(len, categories.values()))):
        raise HubwarpError(
            f"the features have {raw.width:,} columns of numbers, but the model was trained on "
            f"{width:,}; give the same features"
        )

    def reused(_: RowFile) -> np.ndarray:
        assert trained.scaling is not None
        return np.array([trained.scaling.mean, trained.scaling.deviation])[:, :width]

    written = _write(raw, folder, trained.normalize, categories, reused)
    return replace(written, columns=trained.columns)


def _seen(name: str, column: Categorical, train: np.ndarray) -> list[str]:
    values = sorted(column.values[code] for code in np.unique(column.codes[train]) if code >= 0)
    if len(values) > MAX_CATEGORIES:
        raise HubwarpError(
            f"the column '{name}' has {len(values):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}; merge the rare ones, or leave it out with `features.columns`"
        )
    return values


def _write(
    raw: RawGraph,
    folder: Path,
    normalize: str,
    categories: dict[str, list[str]],
    scaling_of: Callable[[RowFile], np.ndarray],
) -> WrittenFeatures:
    """`scaling_of` gives the mean and the deviation of the columns of numbers, for `standard`."""
    width, hot, unseen = raw.width, [], {}
    for name, known in categories.items():
        places, unseen[name] = _places(name, raw.categorical[name], known)
        hot.append(np.where(places < 0, -1, width - raw.width + places))
        width += len(known)
    if categories and width == 0:
        raise HubwarpError("every feature of the training nodes is empty; fill them in")
    if width > MAX_WIDTH:
        raise HubwarpError(f"{width:,} features are too many; the limit is {MAX_WIDTH:,}")
    blocks = _numbers(raw)
    first = next(blocks)
    sparse, blocks = scipy.sparse.issparse(first), chain([first], blocks)
    scaling = nonzeros = None
    if normalize == "standard":
        if sparse and raw.width >= SPARSE_WIDTH:
            log.warning("`normalize: standard` makes sparse features dense; `rows` would not")
        path = folder / ("numbers.npy" if hot else "features.npy")
        write_dense(path, (raw.num_nodes, raw.width), blocks)
        numbers, fitted = RowFile(path, "r+"), np.repeat([[0.0], [1.0]], width, axis=1)
        if raw.width:  # One-hot columns stay 0 and 1.
            fitted[:, : raw.width] = scaling_of(numbers)
            apply_scaling(numbers, fitted[:, : raw.width])
        scaling = Scaling(mean=fitted[0].tolist(), deviation=fitted[1].tolist())
        sparse, blocks = False, (numbers[rows] for rows in numbers.blocks())
    if hot:
        sparse = sparse or width >= max(SPARSE_WIDTH, 2 * raw.width)
        blocks = _widened(blocks, hot, width - raw.width, sparse=sparse)
    if hot or normalize != "standard":
        blocks = map(normalize_rows, blocks) if normalize == "rows" else blocks
        nonzeros = write_features(folder, (raw.num_nodes, width), blocks, likely_sparse=sparse)
        (folder / "numbers.npy").unlink(missing_ok=True)
    return WrittenFeatures(
        width=width,
        columns=None if raw.columns is None else list(raw.columns),
        categories=categories,
        unseen=unseen,
        scaling=scaling,
        nonzeros=nonzeros,
    )


def _numbers(raw: RawGraph) -> Iterator[FeatureBlock]:
    with progress("read features", raw.num_nodes, "rows") as advance:
        for block in checked_features(raw):
            yield block
            advance(block.shape[0])


def _places(name: str, column: Categorical, known: Sequence[str]) -> tuple[np.ndarray, int]:
    """Each node's position among the known categories or -1, and how many have another one."""
    position = {value: place for place, value in enumerate(known)}
    places = np.array([*(position.get(v, -1) for v in column.values), -1], np.int32)[column.codes]
    if len(new := column.codes[(places < 0) & (column.codes >= 0)]):
        log.info(
            "column '%s': %s nodes have a category that no training node had, such as '%s', "
            "and get zeros",
            *(name, f"{len(new):,}", column.values[new[0]]),
        )
    if empty := np.count_nonzero(column.codes < 0):
        log.info("column '%s': %s nodes have an empty cell, and get zeros", name, f"{empty:,}")
    return places, len(new)


def _widened(
    blocks: Iterable[FeatureBlock], hot: Sequence[np.ndarray], added: int, *, sparse: bool
) -> Iterator[FeatureBlock]:
    """The blocks with `added` more columns, and a 1 in each of those that are `hot` for a node."""
    first = 0
    for numbers in blocks:
        count, width = numbers.shape
        for block in row_blocks(count, 32 * (width + len(hot)) if sparse else 4 * (width + added)):
            places = np.stack([each[first:][block] for each in hot], axis=1)
            at = (np.nonzero(places >= 0)[0], places[places >= 0])
            shape = (len(places), added)
            ones = scipy.sparse.csr_array((np.ones(len(at[0]), np.float32), at), shape)
            if sparse:
                yield scipy.sparse.hstack([scipy.sparse.csr_array(numbers[block]), ones], "csr")
            else:
                yield np.hstack([numbers[block], ones.toarray()])
        first += count
