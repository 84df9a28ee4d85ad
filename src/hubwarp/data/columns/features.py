"""This module joins the encoded features of all node types into the store's one matrix.

Each type has columns of its own. After them, a column marks each type but the first. With
`unknown_nodes: add`, a last column marks the nodes that their type's file lacks. A typed graph ends
in up to three columns of zeros, so that the kernels can load four columns at a time.

One linear map of this matrix is an encoder for each type. With many types most of a row is zero,
and the matrix is stored sparse, so a narrow table does not pay for the columns of a wide one.
"""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array, hstack, vstack

from hubwarp.config.tables import FEATURE_KEYS
from hubwarp.data.columns.encode import Encoded, encode
from hubwarp.data.columns.feature_files import SPARSE_DENSITY, write_features
from hubwarp.data.raw import FeatureBlock, FeatureSet, RawGraph
from hubwarp.data.splits.targets import Targets
from hubwarp.errors import HubwarpError
from hubwarp.store.encoding import Encoding
from hubwarp.store.record import DTYPES, TRAIN, StoreRecord

_TYPED_SPARSE_WIDTH = 32
_VECTOR = 4


class WrittenFeatures(NamedTuple):
    """What the store's record says of its features."""

    width: int
    nonzeros: int | None
    encodings: list[Encoding | None]
    """One encoding for each node type, or one that all types share."""


def write_fitted(
    raw: RawGraph, folder: Path, normalize: str, targets: Targets, dtype: str = "fp32"
) -> WrittenFeatures:
    """Fits an encoding on the training nodes, and writes the encoded features."""
    train = targets.split == TRAIN
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        parts = [
            encode(given, normalize, Path(scratch), train, None) if given else None
            for given in raw.feature_sets()
        ]
        return _write(raw, parts, raw.reading.get("unknown_nodes"), folder, dtype)


def write_like(raw: RawGraph, folder: Path, trained: StoreRecord) -> WrittenFeatures:
    """Writes the features with the encoding in another store's record, and fits nothing."""
    sets = raw.feature_sets()
    types = zip(raw.node_types, sets, trained.encodings(), strict=False)
    for code, (node_type, given, earlier) in enumerate(types):
        if earlier and not given:
            fix = "add them" if trained.typed else f"give them as `{FEATURE_KEYS[code]}`"
            raise HubwarpError(f"the model was trained on features of the {node_type}s", fix)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        parts = _encoded_like(sets, raw.num_nodes, trained, Path(scratch))
        return _write(raw, parts, trained.reading.unknown_nodes, folder, trained.dtype)


def rows_like(
    sets: Sequence[FeatureSet | None], types: np.ndarray, trained: StoreRecord
) -> csr_array:
    """Returns in memory the rows that `write_like` would write for nodes of these `types`."""
    with tempfile.TemporaryDirectory() as scratch:
        parts = _encoded_like(sets, len(types), trained, Path(scratch))
        marks = _marks(parts, types, len(trained.node_types), trained.reading.unknown_nodes)
        marks = _padded(marks, parts) if trained.typed else marks
        return vstack(list(_joined(parts, marks)), "csr")


def _encoded_like(
    sets: Sequence[FeatureSet | None], nodes: int, trained: StoreRecord, scratch: Path
) -> list[Encoded | None]:
    """Encodes each type's features as in training. A type whose file is absent gets no rows."""
    no_training = np.zeros(nodes, bool)
    parts: list[Encoded | None] = []
    for given, earlier in zip(sets, trained.encodings(), strict=True):
        if earlier is None:
            parts.append(None)
        elif given is None:
            parts.append(Encoded((), np.empty(0, int), earlier, False, None))
        else:
            parts.append(encode(given, trained.normalize, scratch, no_training, earlier))
    return parts


def _write(
    raw: RawGraph,
    parts: Sequence[Encoded | None],
    unknown_nodes: str | None,
    folder: Path,
    dtype: str,
) -> WrittenFeatures:
    marks = _marks(parts, raw.type_of_nodes(), len(raw.node_types), unknown_nodes)
    marks = _padded(marks, parts) if raw.typing else marks
    filled = [part for part in parts if part]
    encodings = [part.encoding if part else None for part in parts]
    width = sum(part.encoding.width for part in filled) + marks.shape[1]
    shape = (raw.num_nodes, width)

    blocks: Iterable[FeatureBlock] = _joined(parts, marks)
    first = filled[0]
    if (len(first.nodes), first.encoding.width) == shape:
        blocks = first.blocks
        if first.file and dtype == "fp32":
            first.file.rename(folder / "features.npy")
            return WrittenFeatures(width, None, encodings)
    sparse = any(part.sparse for part in filled)
    least_width = None
    if raw.typing:
        least_width = _TYPED_SPARSE_WIDTH
        numbers = sum(len(part.nodes) * part.encoding.number_count for part in filled)
        sparse = sparse or numbers <= SPARSE_DENSITY * raw.num_nodes * width
    nonzeros = write_features(
        folder, shape, blocks, likely_sparse=sparse, dtype=DTYPES[dtype], least_width=least_width
    )
    return WrittenFeatures(width, nonzeros, encodings)


def _marks(
    parts: Sequence[Encoded | None], types: np.ndarray, type_count: int, unknown_nodes: str | None
) -> np.ndarray:
    """Returns the columns that follow those of the parts, as bool [nodes, marks]."""
    marks = types[:, None] == np.arange(1, type_count)
    if unknown_nodes != "add":
        return marks
    added = np.array([part is not None for part in parts])[types]
    for part in filter(None, parts):
        added[part.nodes] = False
    return np.column_stack([marks, added])


def _padded(marks: np.ndarray, parts: Sequence[Encoded | None]) -> np.ndarray:
    width = sum(part.encoding.width for part in parts if part) + marks.shape[1]
    return np.pad(marks, [(0, 0), (0, -width % _VECTOR)])


def _joined(parts: Sequence[Encoded | None], marks: np.ndarray) -> Iterator[csr_array]:
    """Yields a row for every node, with zeros in the columns of parts that lack the node."""
    width = sum(part.encoding.width for part in parts if part)
    done = 0
    first_column = 0
    for part in filter(None, parts):
        nodes = part.nodes
        for block in part.blocks:
            end = nodes[block.shape[0] - 1] + 1
            found = coo_array(block, dtype=np.float32)
            places = (nodes[found.row] - done, first_column + found.col)
            placed = csr_array((found.data, places), (end - done, width))
            yield hstack([placed, csr_array(marks[done:end])], "csr", np.float32)
            nodes = nodes[block.shape[0] :]
            done = end
        first_column += part.encoding.width
    if done < len(marks):
        zeros = csr_array((len(marks) - done, width))
        yield hstack([zeros, csr_array(marks[done:])], "csr", np.float32)
