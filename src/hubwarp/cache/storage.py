"""This module opens a table of features, dense or sparse, in the type of `train.storage`.

Dense features in 16 bits lie in a file beside the originals. All ranks and later runs share it.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.cache.peers import Peers
from hubwarp.cache.sparse import SparseHost, SparseStore
from hubwarp.errors import HubwarpError
from hubwarp.files import locked
from hubwarp.graph.host_memory import as_tensor
from hubwarp.store.arrays import map_array, row_blocks, write_rows
from hubwarp.store.sparse_table import ENTRIES_FILE, SparseTable

_TYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


class FeatureTable(NamedTuple):
    """The rows that a model reads, one for each node: a store's features, or their sums."""

    rows: np.ndarray | SparseTable
    folder: Path | None = None
    """The folder from which the rows are mapped. Rows in memory have none, and are not narrowed."""


def host_features(
    features: FeatureTable, storage: str, device: torch.device, *, pin: bool = False
) -> HostFeatures:
    """Opens the features on the host.

    `pin` is passed to `HostFeatures`. Sparse features are pinned whenever a GPU misses any row.
    """
    table = features.rows
    if not isinstance(table, SparseTable):
        return HostFeatures(stored_features(features, storage), device, pin=pin)
    if storage != "fp32":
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


def features_file(features: FeatureTable, storage: str) -> Path:
    """Returns the file from which the rows are read in the type `storage`."""
    assert features.folder is not None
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
    if not path.exists():
        with locked(path.with_name(".converting")):  # Other jobs and ranks may want the file too.
            if not path.exists():
                _convert(rows, storage, path)
    return as_tensor(map_array(path, np.int16, rows.shape)).view(_TYPES[storage])


def _is_narrowed(rows: np.ndarray, storage: str) -> bool:
    return storage == "bf16" or (storage == "fp16" and rows.dtype != np.float16)


def _convert(features: np.ndarray, storage: str, path: Path) -> None:
    """Writes the 16-bit file. Each job has its own draft, since some disks have no locks."""
    draft = path.with_name(f".{path.name}.{uuid4().hex}.partial")
    try:
        write_rows(draft, features.shape, _narrowed(features, storage), "<i2")
        if not path.exists():
            draft.replace(path)
    except OSError:
        if not path.exists():
            raise
    finally:
        draft.unlink(missing_ok=True)
    # Any other draft belongs to a killed job, or to a job that was converting at the same time.
    for needless in path.parent.glob(f".{path.name}.*.partial"):
        needless.unlink(missing_ok=True)


def _narrowed(features: np.ndarray, storage: str) -> Iterator[np.ndarray]:
    for block in row_blocks(len(features), features[0].nbytes):
        yield _narrow(as_tensor(features[block]), storage).view(torch.int16).numpy()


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
