"""The preaggregate stage computes a first layer's exact neighbour sums once for a store.

The sums lie in a folder inside the store's folder, as features of their own. A row holds a node's
sum, then the node's own features, and, if dense, the columns by which a matrix product adds its
bias. The method is PaGraph's.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import scipy.sparse
import torch

from hubwarp.cache.storage import FeatureTable, quantizer_for
from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.files import check_room, locked
from hubwarp.folders import new_folder
from hubwarp.graph.adjacency import from_csr
from hubwarp.graph.csr import Csr, offsets
from hubwarp.graph.graph import Graph
from hubwarp.graph.host_memory import as_tensor
from hubwarp.ops.block_sum import BIAS_COLUMNS, block_sum
from hubwarp.ops.quantizer import Quantizer
from hubwarp.ops.scattered import Scattered
from hubwarp.progress import log, progress
from hubwarp.result_versions import is_current, made_by
from hubwarp.store.arrays import map_array, uneven_blocks, write_rows
from hubwarp.store.sparse_table import SparseTable, map_sparse, write_sparse
from hubwarp.store.store import GraphStore
from hubwarp.versioned import Made, Record

KINDS = ("mean", "sum", "gcn")
# An edge takes this many bytes while its block is summed.
_EDGE_BYTES = 16


class SumsRecord(Made):
    """The contents of a `sums.json`."""

    store: str
    """The store's id."""
    nonzeros: int | None
    """The number of entries if the rows are sparse, as they are in a sparse store; else None."""


SUMS = Record("hubwarp-sums", 2, "sums.json", SumsRecord)


def input_features(
    store: GraphStore, first_sum: str | None, quantizer: Quantizer | None = None
) -> FeatureTable:
    """Returns the rows that a model reads: the store's features, or their sums of this kind."""
    if first_sum:
        return preaggregated(store, first_sum)
    return FeatureTable(store.features, store.folder, quantizer)


def training_features(store: GraphStore, settings: Settings) -> FeatureTable:
    """Returns the rows that a new run with these settings reads."""
    quantizer = quantizer_for(store, settings.train.storage)
    return input_features(store, settings.model.first_sum, quantizer)


def preaggregated(store: GraphStore, kind: str) -> FeatureTable:
    """Returns the store's sums of this `kind`, computing them if need be."""
    folder = store.folder / f"sums-{kind}"
    record = _current(folder, store)
    if record is None:
        with locked(store.folder / ".summing"):  # Other jobs and ranks may want the sums too.
            record = _current(folder, store) or _write(folder, store, kind)
    nodes, width = store.features.shape
    if record.nonzeros is not None:
        return FeatureTable(map_sparse(folder, nodes, 2 * width, record.nonzeros), folder)
    shape = (nodes, 2 * width + BIAS_COLUMNS)
    return FeatureTable(map_array(folder / "features.npy", np.float32, shape), folder)


def _current(folder: Path, store: GraphStore) -> SumsRecord | None:
    with suppress(HubwarpError):
        record = SUMS.read(folder)
        if record.store == store.id and is_current(record, "preaggregate"):
            return record
    return None


def _write(out: Path, store: GraphStore, kind: str) -> SumsRecord:
    nodes, width = store.features.shape
    nonzeros = None
    with new_folder(out, SUMS) as folder:
        if isinstance(store.features, SparseTable):
            nonzeros = write_sparse(folder, _sparse_rows(store.csr, store.features, kind))
        else:
            shape = (nodes, 2 * width + BIAS_COLUMNS)
            check_room(folder, 4 * nodes * shape[1], "model.preaggregate")
            write_rows(folder / "features.npy", shape, _dense_rows(store.csr, store.features, kind))
        record = SumsRecord(store=store.id, nonzeros=nonzeros, **made_by("preaggregate"))
        SUMS.write(folder, record)
    log.info("summed the neighbours of %s nodes into %s", f"{nodes:,}", out)
    return record


def _terms(csr: Csr, kind: str, row_bytes: np.ndarray) -> Iterator[tuple[slice, Csr, np.ndarray]]:
    """Yields runs of nodes, each with its weighted in-edges and the weights of its own rows.

    The weights are the ones that the layer uses. `row_bytes` holds the most bytes that each node's
    result may take.
    """
    degree = csr.in_degree()
    scale = 1 / np.sqrt(csr.in_weight() + 1) if kind == "gcn" else None
    with progress("preaggregate", csr.num_nodes, "nodes") as advance:
        for rows in uneven_blocks(offsets(row_bytes + _EDGE_BYTES * degree), 1):
            indptr = csr.indptr[rows.start : rows.stop + 1]
            counts = degree[rows]
            edges = slice(indptr[0], indptr[-1])
            own = np.zeros(len(counts), np.float32)
            if scale is None:
                weights = np.repeat(1 / counts.clip(min=1) if kind == "mean" else own + 1, counts)
            else:
                own = scale[rows] ** 2
                weights = np.repeat(scale[rows], counts) * scale[csr.indices[edges]]
                if csr.weights is not None:
                    weights *= csr.weights[edges]
            yield rows, Csr(indptr - indptr[0], csr.indices[edges], weights.astype(np.float32)), own
            advance(len(counts))


def _dense_rows(csr: Csr, features: np.ndarray, kind: str) -> Iterator[np.ndarray]:
    table = as_tensor(features)
    nodes, width = features.shape
    addresses = table.data_ptr() + torch.arange(nodes) * features[0].nbytes
    x = Scattered(addresses, width, table.dtype, table)
    for rows, edges, own_weight in _terms(csr, kind, np.full(nodes, 8 * width)):
        block = Graph(from_csr(as_tensor(edges.indptr), as_tensor(edges.indices)), nodes)
        assert edges.weights is not None
        out = block_sum(block, x, torch.float32, edge_weight=as_tensor(edges.weights), ones=True)
        own = features[rows].astype(np.float32)
        sums, tail = np.hsplit(out.numpy(), [width])
        yield np.hstack([sums + own_weight[:, None] * own, own, tail])


def _sparse_rows(csr: Csr, features: SparseTable, kind: str) -> Iterator[SparseTable]:
    x = features.as_scipy()
    most = np.minimum((csr.in_degree() + 2) * features.row_bytes, 16 * features.width)
    for rows, edges, own_weight in _terms(csr, kind, 4 * most):
        arrays = (edges.weights, edges.indices, edges.indptr)
        sums = scipy.sparse.csr_array(arrays, (edges.num_nodes, csr.num_nodes)) @ x
        sums = sums + x[rows] * own_weight[:, None]
        yield SparseTable.of(scipy.sparse.hstack([sums, x[rows]]))
