"""This module predicts new nodes joined to a store's graph, reading only their neighbourhoods."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from pandas.util import hash_array

from hubwarp.cache.storage import FeatureTable, feature_store, host_features
from hubwarp.data.attaching import NewNodes
from hubwarp.data.columns.scaling import normalize_rows
from hubwarp.data.columns.structural import degree_profiles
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


class _Merged:
    """Joins the new nodes to the store's graph. Only the rows that a new edge enters are copied."""

    def __init__(self, attacher: Attacher, new: NewNodes) -> None:
        self._attacher = attacher
        self._store = attacher.store
        self._new = new
        self._first_new = attacher.store.meta.nodes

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
        degree, in_weight = self._added("target", nodes)
        old = nodes < self._first_new
        stored = self._attacher.sampler.draw(nodes[old], [])
        degree[old] += stored.degree
        in_weight[old] += stored.in_weight
        return Draw(nodes, hops, degree, in_weight)

    def features(self, nodes: np.ndarray) -> np.ndarray | SparseTable:
        if self._store.meta.structural:
            return self._profiles(nodes)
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

    def _edges_into(self, nodes: np.ndarray, hop: int, fanout: int) -> list[np.ndarray]:
        """Returns the drawn edges' rows among `nodes`, ascending, and their sources and weights."""
        edges = self._new.edges
        rows = pd.Index(nodes).get_indexer(edges["target"])
        added = [
            each[rows >= 0] for each in (rows, *(edges[n].to_numpy() for n in ("source", "weight")))
        ]
        old = nodes < self._first_new
        gains = np.bincount(added[0], minlength=len(nodes)) > 0
        changed = _joined(self._stored(nodes, old & gains, hop, -1), added)
        if fanout >= 0:
            order = np.lexsort((self._priorities(changed[1], nodes[changed[0]], hop), changed[0]))
            place_in_row = np.arange(len(order)) - changed[0].searchsorted(changed[0])
            changed = [each[order[place_in_row < fanout]] for each in changed]
        return _joined(self._stored(nodes, old & ~gains, hop, fanout), changed)

    @cached_property
    def _new_keys(self) -> np.ndarray:
        return hash_array(self._new.names.ids.astype(str).astype(object))

    def _priorities(self, sources: np.ndarray, targets: np.ndarray, hop: int) -> np.ndarray:
        """Returns a random number for each edge, which the call's other nodes do not affect."""
        priorities = np.full(len(sources), hop, np.uint64)
        for nodes in (targets, sources):
            keys = nodes.astype(np.uint64)
            is_new = nodes >= self._first_new
            keys[is_new] = self._new_keys[nodes[is_new] - self._first_new]
            priorities = hash_array(hash_array(priorities) + keys)
        return priorities

    def _stored(
        self, nodes: np.ndarray, chosen: np.ndarray, hop: int, fanout: int
    ) -> list[np.ndarray]:
        """Draws the stored edges into the `chosen` nodes, as evaluation draws them at this hop.

        The result has the form that `_edges_into` returns.
        """
        draw = self._attacher.sampler.draw(nodes[chosen], [*[0] * hop, fanout], COUNTERS)
        edges = draw.hops[-1]
        weights = np.ones(edges.num_edges, np.float32) if edges.weights is None else edges.weights
        return [
            np.flatnonzero(chosen).repeat(edges.in_degree()),
            draw.nodes[edges.indices],
            weights,
        ]

    def _added(self, end: str, nodes: np.ndarray) -> np.ndarray:
        """Returns the count and total weight of the new edges that have each node at this `end`.

        The result is float32 [2, nodes].
        """
        totals = self._new.edges.groupby(end)["weight"].agg(["size", "sum"])
        return totals.reindex(nodes, fill_value=0).to_numpy(np.float32).T.copy()

    def _profiles(self, nodes: np.ndarray) -> np.ndarray:
        """Computes structural features on the merged graph.

        A new edge changes the features of its two ends, and of the nodes that those ends point to.
        """

        def log_out(ids: np.ndarray) -> np.ndarray:
            stored = self._attacher.out_degree.take(ids, mode="clip")
            stored[ids >= self._first_new] = 0
            return np.log1p(stored + self._added("source", ids)[0])

        meta = self._store.meta
        if meta.featureless:
            profiles = np.ones((len(nodes), 1), np.float32)
        else:
            rows, sources, _ = self._edges_into(nodes, 0, -1)
            sizes = np.bincount(rows, minlength=len(nodes))
            profiles = degree_profiles(sizes, log_out(nodes), log_out(sources))
        made = meta.node_types[0].features
        if made and (scaling := made.scaling):
            shifted = profiles - (scaling.offset or 0) - np.array(scaling.mean)[: profiles.shape[1]]
            profiles = shifted / np.array(scaling.deviation)[: profiles.shape[1]]
        profiles = normalize_rows(profiles) if meta.normalize == "rows" else profiles
        if len(meta.node_types) > 1:
            sides = np.concatenate([self._store.node_types, self._new.names.types])[nodes]
            profiles = np.column_stack([profiles, sides])
        return np.asarray(profiles, np.float32)


def _joined(first: list[np.ndarray], second: list[np.ndarray]) -> list[np.ndarray]:
    """Merges two lists of edges into one, by ascending row."""
    both = [np.concatenate(pair) for pair in zip(first, second, strict=True)]
    order = np.argsort(both[0], kind="stable")
    return [each[order] for each in both]
