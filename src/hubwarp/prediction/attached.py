"""This module predicts new nodes joined to a store's graph, reading only their neighbourhoods.

`CpuSampler` draws every row that no new edge enters. It cannot draw the others: it reads one CSR,
which only a copy of the store could extend, and it keys a draw by the node's number, which for a
new node depends on the call's other nodes. Those rows are thinned here, by hashes of the ids.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from pandas.util import hash_array

from hubwarp.cache.storage import FeatureTable, feature_store, host_features
from hubwarp.data.attaching import NewNodes
from hubwarp.data.columns.features import rows_like
from hubwarp.data.columns.structural import degree_profiles
from hubwarp.data.raw import FeatureSet
from hubwarp.graph.csr import Csr, as_ids, offsets
from hubwarp.inference.inference import Inferred, Readout
from hubwarp.inference.sampled import COUNTERS
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.draws import CpuSampler, Draw
from hubwarp.store.sparse_table import SparseTable
from hubwarp.store.store import GraphStore

_CPU = torch.device("cpu")
_NODES_AT_ONCE = 256


class Attacher:
    """Runs a model for new nodes. Whatever does not depend on them is kept for later calls."""

    def __init__(self, store: GraphStore) -> None:
        self.store = store
        self.sampler = CpuSampler(store.csr, store.csr, threads=1)

    @cached_property
    def out_degree(self) -> np.ndarray:
        return self.store.csr.out_degree()

    @torch.no_grad()
    def infer(self, new: NewNodes, readout: Readout, fanouts: Sequence[int]) -> Inferred:
        """Computes a row for each new node, on the CPU."""
        graph = _Merged(self, new)
        parts = []
        new_nodes = self.store.meta.nodes + np.arange(len(new.names.ids), dtype=np.int32)
        for targets in np.split(new_nodes, range(_NODES_AT_ONCE, len(new_nodes), _NODES_AT_ONCE)):
            draw = graph.draw(targets, fanouts)
            host = host_features(FeatureTable(graph.features(draw.nodes)), "fp32", _CPU)
            rows = feature_store(host).read(np.arange(len(draw.nodes)))
            blocks = blocks_of(draw, _CPU)
            parts.append(
                readout(readout.model.last_outputs(rows.rows, blocks, embed=readout.embed))
            )
        return Inferred.of([torch.cat(each) for each in zip(*parts, strict=True)])


class _Edges(NamedTuple):
    """Edges into some nodes. `rows` holds each edge's target as a place among them, ascending."""

    rows: np.ndarray
    sources: np.ndarray
    weights: np.ndarray

    def take(self, chosen: np.ndarray) -> "_Edges":
        return _Edges(*(each[chosen] for each in self))

    def joined(self, other: "_Edges") -> "_Edges":
        both = _Edges(*map(np.concatenate, zip(self, other, strict=True)))
        return both.take(np.argsort(both.rows, kind="stable"))


def _drawn(
    sampler: CpuSampler, nodes: np.ndarray, chosen: np.ndarray, hop: int, fanout: int
) -> _Edges:
    """Draws the edges into the `chosen` nodes, as evaluation draws them at this hop."""
    draw = sampler.draw(nodes[chosen], [*[0] * hop, fanout], COUNTERS)
    edges = draw.hops[-1]
    rows = np.flatnonzero(chosen).repeat(edges.in_degree())
    weights = np.ones(edges.num_edges, np.float32) if edges.weights is None else edges.weights
    return _Edges(rows, draw.nodes[edges.indices], weights)


class _Merged:
    """Joins the new nodes to the store's graph. Only the rows that a new edge enters are copied."""

    def __init__(self, attacher: Attacher, new: NewNodes) -> None:
        self._attacher = attacher
        self._store = attacher.store
        self._new = new
        self._first_new = attacher.store.meta.nodes
        self._added = CpuSampler(new.edges, new.edges, threads=1)
        self._ends = pd.Index(new.ends)
        self._new_keys = hash_array(new.names.ids.astype(str).astype(object))

    def draw(self, targets: np.ndarray, fanouts: Sequence[int]) -> Draw:
        nodes = targets
        hops = []
        for hop, fanout in enumerate(fanouts):
            rows, sources, weights = self._edges_into(nodes, hop, fanout)
            indptr = offsets(np.bincount(rows, minlength=len(nodes)))
            places, reached = pd.factorize(np.concatenate([nodes, sources]))
            own_weights = weights if self._store.meta.weighted else None
            hops.append(Csr(indptr, as_ids(places[len(nodes) :]), own_weights))
            nodes = as_ids(reached)
        added = self._added.draw(self._among_added(nodes), [])
        degree = added.degree
        in_weight = added.in_weight
        is_old = nodes < self._first_new
        stored = self._attacher.sampler.draw(nodes[is_old], [])
        degree[is_old] += stored.degree
        in_weight[is_old] += stored.in_weight
        return Draw(nodes, hops, degree, in_weight)

    def features(self, nodes: np.ndarray) -> np.ndarray | SparseTable:
        if self._new.features is None:
            return self._structural(nodes)
        stored = self._store.features
        is_new = nodes >= self._first_new
        new = self._new.features[nodes[is_new] - self._first_new]
        if isinstance(stored, SparseTable):
            both = scipy.sparse.vstack([stored.take(nodes[~is_new]).as_scipy(), new], "csr")
            return SparseTable.of(both[np.argsort(np.argsort(is_new, kind="stable"))])
        rows = np.empty((len(nodes), stored.shape[1]), stored.dtype)
        rows[~is_new] = stored[nodes[~is_new]]
        rows[is_new] = new.toarray()
        return rows

    def _among_added(self, nodes: np.ndarray) -> np.ndarray:
        """Returns each node's row among the new edges. A node without any gets the empty row."""
        return self._ends.get_indexer(nodes) % self._new.edges.num_nodes

    def _edges_into(self, nodes: np.ndarray, hop: int, fanout: int) -> _Edges:
        places = self._among_added(nodes)
        gains = self._new.edges.in_degree_of(places) > 0
        added = _drawn(self._added, places, gains, 0, -1)
        added = added._replace(sources=self._new.ends[added.sources])
        stored = self._attacher.sampler
        is_old = nodes < self._first_new
        changed = _drawn(stored, nodes, is_old & gains, 0, -1).joined(added)
        if fanout >= 0:
            rows = changed.rows
            order = np.lexsort((self._priorities(changed.sources, nodes[rows], hop), rows))
            place_in_row = np.arange(len(rows)) - rows.searchsorted(rows)
            changed = changed.take(order[place_in_row < fanout])
        return _drawn(stored, nodes, is_old & ~gains, hop, fanout).joined(changed)

    def _priorities(self, sources: np.ndarray, targets: np.ndarray, hop: int) -> np.ndarray:
        """Returns a random number for each edge, which the call's other nodes do not affect."""
        priorities = np.full(len(sources), hop, np.uint64)
        for nodes in (targets, sources):
            keys = self._of_nodes(nodes, nodes.astype(np.uint64), self._new_keys)
            priorities = hash_array(hash_array(priorities) + keys)
        return priorities

    def _of_nodes(self, nodes: np.ndarray, values: np.ndarray, of_new: np.ndarray) -> np.ndarray:
        """Returns the nodes' `values`, after replacing those of new nodes from `of_new`."""
        is_new = nodes >= self._first_new
        values[is_new] = of_new[nodes[is_new] - self._first_new]
        return values

    def _structural(self, nodes: np.ndarray) -> np.ndarray:
        """Computes structural features on the merged graph.

        A new edge changes the features of its two ends, and of the nodes that those ends point to.
        """

        def log_out(ids: np.ndarray) -> np.ndarray:
            stored = self._attacher.out_degree.take(ids, mode="clip")
            stored[ids >= self._first_new] = 0
            return np.log1p(stored + self._new.edges.out_degree()[self._among_added(ids)])

        meta = self._store.meta
        profiles = np.ones((len(nodes), 1), np.float32)
        if not meta.featureless:
            rows, sources, _ = self._edges_into(nodes, 0, -1)
            sizes = np.bincount(rows, minlength=len(nodes))
            profiles = degree_profiles(sizes, log_out(nodes), log_out(sources))
        made = FeatureSet([profiles], profiles.shape[1], np.arange(len(nodes)))
        stored_types = self._store.node_types[np.minimum(nodes, self._first_new - 1)]
        types = self._of_nodes(nodes, stored_types, self._new.names.types)
        return rows_like([made], types, meta).toarray()
