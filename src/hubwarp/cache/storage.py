"""This module opens a table of features, dense or sparse, in the type of `train.storage`.

Narrowed dense features lie in a file beside the originals. All ranks and later runs share it.
"""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.cache.peers import Peers
from hubwarp.cache.scales import fit_scales
from hubwarp.cache.sparse import SparseHost, SparseStore
from hubwarp.errors import HubwarpError
from hubwarp.files import locked
from hubwarp.graph.host_memory import as_tensor
from hubwarp.ops.quantizer import Quantizer
from hubwarp.store.arrays import map_array, row_blocks, write_rows
from hubwarp.store.examples import NodeExamples
from hubwarp.store.sparse_table import ENTRIES_FILE, SparseTable
from hubwarp.store.store import GraphStore

_TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
# A row of int8 codes is padded to a multiple of this length, which a GPU reads in one load.
_CODES_A_LOAD = 16


class FeatureTable(NamedTuple):
    """The rows that a model reads, one for each node: a store's features, or their sums."""

    rows: np.ndarray | SparseTable
    folder: Path | None = None
    """The folder from which the rows are mapped. Rows in memory have none, so no 16-bit copy."""
    quantizer: Quantizer | None = None
    """With a quantizer, the rows are read as its int8 codes."""


def quantizer_for(store: GraphStore, storage: str) -> Quantizer | None:
    """Returns the quantizer of runs on this store, after fitting it if no run has yet.

    Sparse features get none, since they are small as they are.
    """
    features = store.features
    if storage != "int8" or isinstance(features, SparseTable):
        return None

    def write(draft: Path) -> None:
        # On a graph of events, nodes that first appear later must not affect training.
        timed = store.meta.events is not None
        nodes = NodeExamples.of(store).nodes_in("train") if timed else np.arange(len(features))
        write_scales(draft, fit_scales(features, nodes))

    path = store.folder / "features-int8-scales.npy"
    _write_once(path, write)
    return read_quantizer(path, store.meta.width)


def write_scales(path: Path, scales: Tensor) -> None:
    write_rows(path, scales.shape, [scales.numpy()])


def read_quantizer(path: Path, width: int) -> Quantizer:
    return Quantizer(torch.tensor(map_array(path, np.float32, (2, width))))


def host_features(
    features: FeatureTable, storage: str, device: torch.device, *, pin: bool = False
) -> HostFeatures:
    """Opens the features on the host.

    `pin` is passed to `HostFeatures`. Sparse features are pinned whenever a GPU misses any row.
    """
    table = features.rows
    if features.quantizer:
        codes = _stored_codes(features, features.quantizer)
        return HostFeatures(codes, device, pin=pin, scales=features.quantizer.scales)
    if not isinstance(table, SparseTable):
        return HostFeatures(stored_features(features, storage), device, pin=pin)
    if storage not in ("fp16", "bf16"):
        return SparseHost(table, device, torch.float32)
    values = table.entries["value"]
    _narrow(torch.tensor([values.min(), values.max()]), storage)
    return SparseHost(table, device, _TYPES[storage])


def feature_store(
    host: HostFeatures,
    cached: np.ndarray | None = None,
    batch_rows: int = 0,
    staging_buffers: int = 1,
    peers: Peers | None = None,
    *,
    repeats: bool = False,
) -> FeatureStore:
    """Returns the kind of `FeatureStore` that suits the host's features.

    `repeats` says that a batch may list a node many times, as trees of events do.
    """
    if isinstance(host, SparseHost):
        return SparseStore(host, cached, staging_buffers, peers)
    return FeatureStore(host, cached, batch_rows, staging_buffers, peers, repeats=repeats)


def dense_row_bytes(width: int, storage: str) -> int:
    if storage == "int8":
        return width + -width % _CODES_A_LOAD
    return width * _TYPES[storage].itemsize


def features_file(features: FeatureTable, storage: str) -> Path:
    """Returns the file from which the rows are read in the type `storage`."""
    assert features.folder is not None
    if features.quantizer:
        scales = hashlib.sha256(features.quantizer.scales.numpy().tobytes())
        return features.folder / f"features-int8-{scales.hexdigest()[:12]}.npy"
    if isinstance(features.rows, SparseTable):
        return features.folder / ENTRIES_FILE
    narrowed = _is_narrowed(features.rows, storage)
    return features.folder / (f"features-{storage}.npy" if narrowed else "features.npy")


def stored_features(features: FeatureTable, storage: str) -> Tensor:
    """Maps dense features in the type `storage`, converting them if no run has yet."""
    rows = features.rows
    assert isinstance(rows, np.ndarray)
    if not _is_narrowed(rows, storage):
        return as_tensor(rows)  # Widening fp16 would add nothing.
    path = features_file(features, storage)
    _write_once(path, lambda draft: write_rows(draft, rows.shape, _narrowed(rows, storage), "<i2"))
    return as_tensor(map_array(path, np.int16, rows.shape)).view(_TYPES[storage])


def _stored_codes(features: FeatureTable, quantizer: Quantizer) -> np.ndarray:
    """Maps the rows' int8 codes, computing them if no run has yet."""
    count, width = features.rows.shape
    shape = (count, dense_row_bytes(width, "int8"))
    blocks = (
        torch.nn.functional.pad(quantizer.codes(block).char(), (0, shape[1] - width)).numpy()
        for block in _dense_blocks(features.rows)
    )
    if features.folder is None:
        return np.concatenate(list(blocks))
    path = features_file(features, "int8")
    _write_once(path, lambda draft: write_rows(draft, shape, blocks, "|i1"))
    return map_array(path, np.int8, shape)


def _is_narrowed(rows: np.ndarray, storage: str) -> bool:
    return storage == "bf16" or (storage == "fp16" and rows.dtype != np.float16)


def _write_once(path: Path, write: Callable[[Path], None]) -> None:
    """Makes a file that other jobs and ranks may want too, unless it exists."""
    if path.exists():
        return
    with locked(path.with_name(".converting")):
        # Each job has its own draft, since some disks have no locks.
        draft = path.with_name(f".{path.name}.{uuid4().hex}.partial")
        try:
            if not path.exists():
                write(draft)
            if not path.exists():
                draft.replace(path)
        except OSError:
            if not path.exists():
                raise
        finally:
            draft.unlink(missing_ok=True)
        # Any other draft belongs to a killed job, or to a job that was writing at the same time.
        for needless in path.parent.glob(f".{path.name}.*.partial"):
            needless.unlink(missing_ok=True)


def _dense_blocks(rows: np.ndarray | SparseTable) -> Iterator[Tensor]:
    if isinstance(rows, SparseTable):
        return map(as_tensor, rows.dense_blocks())
    # Blocks this small are converted in the CPU's cache, and in memory that the allocator reuses.
    return (as_tensor(rows[block]) for block in row_blocks(len(rows), 32 * rows.shape[1]))


def _narrowed(features: np.ndarray, storage: str) -> Iterator[np.ndarray]:
    for block in _dense_blocks(features):
        yield _narrow(block, storage).view(torch.int16).numpy()


def _narrow(values: Tensor, storage: str) -> Tensor:
    narrow = values.to(_TYPES[storage])
    if not narrow.isfinite().all():
        raise HubwarpError(
            f"train.storage is {storage}, which holds up to {torch.finfo(narrow.dtype).max:g}, "
            f"but a feature reaches {values.abs().max():g} (with model.preaggregate, the sums over "
            "neighbours count too)",
            "choose a wider type, or set the data set's `normalize`",
        )
    return narrow
