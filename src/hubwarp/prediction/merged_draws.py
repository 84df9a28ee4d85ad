"""These samplers draw from a store's graph and a `Patch` of it, as if from the merged graph.

`CpuSampler` and `Forest` read one CSR, which only a copy of the store could extend. So each hop is
drawn from the store and from the patch apart, and every node takes its edges from one of the two.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.util import hash_array

from hubwarp.graph.csr import Csr, as_ids, offsets
from hubwarp.inference.sampled import COUNTERS
from hubwarp.prediction.patch import Patch, entries_of
from hubwarp.sampling.draws import CpuSampler, Draw, keys_of
from hubwarp.sampling.trees import DrawnEvents, Forest, Past, visible_degree
from hubwarp.tasks.training_events import NO_PAST


class Rows(NamedTuple):
    """Says which of some nodes have their edges in one CSR, and in which rows."""

    csr: Csr
    rows: np.ndarray
    """Each node's row, which is any valid row for a node that is not `held`."""
    held: np.ndarray

    def reading(self, past: Past) -> tuple[Csr, np.ndarray, Past]:
        """Returns the arguments of a `Forest` in which only the held nodes read events."""
        cutoffs = np.where(self.held, past.cutoffs, NO_PAST)
        return self.csr, self.rows, past._replace(cutoffs=cutoffs)


def rows_in(stored: Csr, patch: Patch, nodes: np.ndarray) -> tuple[Rows, Rows]:
    """Divides the nodes between the store and the patch, which holds all new nodes."""
    rows = patch.rows_of(nodes)
    is_stored = (rows == len(patch.nodes)) & (nodes < stored.num_nodes)
    in_store = Rows(stored, np.where(is_stored, nodes, 0), is_stored)
    return in_store, Rows(patch.rows, rows, ~is_stored)


def visible_events(parts: Sequence[Rows], past: Past) -> np.ndarray:
    return reduce(np.add, (visible_degree(*part.reading(past)) for part in parts))


def draw_trees(
    stored: Csr, patch: Patch, targets: np.ndarray, past: Past, fanouts: Sequence[int]
) -> Draw:
    """Draws the very events that evaluation would draw on the merged graph."""
    nodes = targets
    keys = keys_of(COUNTERS, len(fanouts))
    hops = []
    run_indptrs = []
    reached = []
    for hop, fanout in enumerate(fanouts):
        count = len(nodes)
        parts = rows_in(stored, patch, nodes)
        old, new = (Forest(*part.reading(past)) for part in parts)
        indptr = old.grow(fanout, keys[hop:])[0].indptr + new.grow(fanout, keys[hop:])[0].indptr
        lengths = np.diff(indptr)
        is_patched = parts[1].held.repeat(lengths)
        hops.append(Csr(indptr, count + np.arange(indptr[-1], dtype=np.int32)))
        run_indptrs.append(old.events.run_indptrs[0] + new.events.run_indptrs[0])
        run_degree = old.events.run_degree + new.events.run_degree
        if hop == 0:
            reached.append(old.events.reached[:count])
        reached.append(_mixed(old.events.reached[count:], new.events.reached[count:], is_patched))
        nodes = np.append(nodes, _mixed(old.nodes[count:], new.nodes[count:], is_patched))
        past = past._replace(cutoffs=np.append(past.cutoffs, past.cutoffs.repeat(lengths)))
    degree = visible_events(rows_in(stored, patch, nodes), past)
    events = DrawnEvents(np.concatenate(reached), run_indptrs, run_degree, past.relations)
    return Draw(as_ids(nodes), hops, degree, degree, events=events)


def _mixed(first: np.ndarray, second: np.ndarray, is_second: np.ndarray) -> np.ndarray:
    rows = np.empty((len(is_second), *first.shape[1:]), first.dtype)
    rows[~is_second] = first
    rows[is_second] = second
    return rows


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


class StaticSampler:
    """Draws neighbourhoods from a static graph and its patch.

    `CpuSampler` keys a draw by the node's number, which for a new node depends on the call's other
    nodes. So the patch's rows are thinned here, by hashes of the new nodes' ids.
    """

    def __init__(self, stored: CpuSampler, patch: Patch, new_ids: np.ndarray) -> None:
        self._stored = stored
        self._patch = patch
        self._in_weight = patch.rows.in_weight()
        self._new_keys = hash_array(new_ids.astype(str).astype(object))

    def draw(self, targets: np.ndarray, fanouts: Sequence[int]) -> Draw:
        nodes = targets
        hops = []
        for hop, fanout in enumerate(fanouts):
            rows, sources, weights = self.edges_into(nodes, hop, fanout)
            indptr = offsets(np.bincount(rows, minlength=len(nodes)))
            places, reached = pd.factorize(np.concatenate([nodes, sources]))
            own_weights = None if self._stored.csr.weights is None else weights
            hops.append(Csr(indptr, as_ids(places[len(nodes) :]), own_weights))
            nodes = as_ids(reached)
        stored, patched = rows_in(self._stored.csr, self._patch, nodes)
        degree = patched.csr.in_degree_of(patched.rows).astype(np.float32)
        in_weight = self._in_weight[patched.rows]
        unchanged = self._stored.draw(nodes[stored.held], [])
        degree[stored.held] = unchanged.degree
        in_weight[stored.held] = unchanged.in_weight
        return Draw(nodes, hops, degree, in_weight)

    def edges_into(self, nodes: np.ndarray, hop: int, fanout: int) -> _Edges:
        """Draws the edges into the nodes. A stored row is drawn as evaluation does at this hop."""
        stored, patched = rows_in(self._stored.csr, self._patch, nodes)
        draw = self._stored.draw(nodes[stored.held], [*[0] * hop, fanout], COUNTERS)
        drawn = draw.hops[-1]
        rows = np.flatnonzero(stored.held).repeat(drawn.in_degree())
        unchanged = _Edges(rows, draw.nodes[drawn.indices], _weights(drawn, slice(None)))

        rows, places = entries_of(patched.csr, patched.rows)
        changed = _Edges(rows, patched.csr.indices[places], _weights(patched.csr, places))
        if fanout >= 0:
            order = np.lexsort((self._priorities(changed.sources, nodes[rows], hop), rows))
            place_in_row = np.arange(len(rows)) - rows.searchsorted(rows)
            changed = changed.take(order[place_in_row < fanout])
        return unchanged.joined(changed)

    def _priorities(self, sources: np.ndarray, targets: np.ndarray, hop: int) -> np.ndarray:
        """Returns a random number for each edge, which the call's other nodes do not affect."""
        first_new = self._stored.csr.num_nodes
        priorities = np.full(len(sources), hop, np.uint64)
        for nodes in (targets, sources):
            keys = nodes.astype(np.uint64)
            is_new = nodes >= first_new
            keys[is_new] = self._new_keys[nodes[is_new] - first_new]
            priorities = hash_array(hash_array(priorities) + keys)
        return priorities


def _weights(edges: Csr, places: np.ndarray | slice) -> np.ndarray:
    ones = np.broadcast_to(np.float32(1), edges.num_edges)
    return (ones if edges.weights is None else edges.weights)[places]
