"""This module samples as PyG's `NeighborLoader` does: one subgraph, each node expanded once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hubwarp._native import sampling as native
from hubwarp.graph.csr import Csr, as_ids
from hubwarp.sampling.draws import NOTHING_HIDDEN, keys_of


class Subgraph(NamedTuple):
    """A sampled subgraph. Its edges are grouped by target, and therefore by hop."""

    nodes: np.ndarray
    """The seeds, with any repeats, and then the other nodes in the order reached."""
    ends: np.ndarray
    """The edges' ends as places in `nodes`, int64 [2, edges], with the sources first."""
    edges: np.ndarray
    """The edges' places in the whole graph."""
    nodes_by_hop: list[int]
    edges_by_hop: list[int]


class SubgraphSampler:
    """A sampler on the CPU. It keeps a table with an entry per node, so calls must not overlap."""

    def __init__(self, csr: Csr, threads: int) -> None:
        self._csr = csr
        self._threads = threads
        self._native = native.Sampler(csr.indptr, csr.indices, None)
        self._places = np.full(csr.num_nodes, -1, np.int64)

    def draw(
        self, seeds: np.ndarray, fanouts: Sequence[int], counters: Sequence[int], *, replace: bool
    ) -> Subgraph:
        reached = [as_ids(seeds)]
        ends = []
        edges = []
        count = len(seeds)
        try:
            self._enter_first_places(reached[0])
            keys = keys_of(counters, len(fanouts)).view(np.uint64)
            for fanout, key in zip(fanouts, keys, strict=True):
                counts, drawn = self._edges_into(reached[-1], fanout, key, replace=replace)
                targets = np.arange(count - len(counts), count).repeat(counts)
                sources = self._csr.indices[drawn]
                unseen = sources[self._places[sources] < 0]
                reached.append(unseen[self._enter_first_places(unseen)])
                self._places[reached[-1]] = np.arange(count, count + len(reached[-1]))
                count += len(reached[-1])
                ends.append(np.stack([self._places[sources], targets]))
                edges.append(drawn)
        finally:
            nodes = np.concatenate(reached)
            self._places[nodes] = -1
        sizes = (list(map(len, each)) for each in (reached, edges))
        return Subgraph(nodes, np.hstack(ends), np.concatenate(edges), *sizes)

    def induced(self, drawn: Subgraph) -> Subgraph:
        """Returns the subgraph with all of the graph's edges between its nodes."""
        counts, edges = self._edges_into(drawn.nodes, -1, np.uint64(0), replace=False)
        self._enter_first_places(drawn.nodes)
        sources = self._places[self._csr.indices[edges]]
        self._places[drawn.nodes] = -1
        ends = np.stack([sources, np.arange(len(counts)).repeat(counts)])
        return drawn._replace(ends=ends[:, sources >= 0], edges=edges[sources >= 0])

    def _enter_first_places(self, nodes: np.ndarray) -> np.ndarray:
        """Enters each node's first place in the table, and returns a mask of the first places."""
        places = np.arange(len(nodes))
        self._places[nodes] = len(nodes)
        np.minimum.at(self._places, nodes, places)
        return self._places[nodes] == places

    def _edges_into(
        self, nodes: np.ndarray, fanout: int, key: np.uint64, *, replace: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns how many in-edges each node draws, and the drawn edges' places in the graph."""
        if replace and fanout >= 0:
            first = self._csr.indptr[nodes]
            degree = self._csr.indptr[1:][nodes] - first
            counts = fanout * (degree > 0)
            chosen = np.random.default_rng(key).integers(degree.repeat(counts))
            return counts, first.repeat(counts) + chosen
        indptr, _, _, edges, _ = self._native.draw(
            nodes, fanout, False, int(key), NOTHING_HIDDEN.edges, True, self._threads
        )
        return np.diff(indptr), edges
