"""A `Neighbourhood` is all that a model reads for a few examples. Its edges can be left out."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hubwarp.graph.csr import Csr, offsets
from hubwarp.inference.sampled import COUNTERS
from hubwarp.sampling.draws import CpuSampler, Draw
from hubwarp.sampling.trees import RECENCY, Past

# A hop that may have more edges than this is not drawn at all.
_MOST_EDGES = 250_000
# Each step bounds the fan-out of the first hop, which is the one that is named, and of the others.
_BOUNDS = ((64, 32), (64, 16), (32, 16), (32, 8), (16, 8), (16, 4), (8, 4), (8, 2), (4, 2), (4, 1))


class Neighbourhood(NamedTuple):
    """A draw with its edges' places in the graph `csr`."""

    csr: Csr
    draw: Draw
    is_whole: bool
    """Whether this is what evaluation reads, and not a smaller sample."""
    is_mirrored: bool
    """Whether `csr` lists each edge at both its ends, as all but a static, directed graph do."""

    def edges_into(self, target: int) -> np.ndarray:
        """Returns the sorted places of the edges that any layer reads into the draw's n-th node."""
        assert self.draw.edge_ids is not None
        hops = zip(self.draw.hops, self.draw.edge_ids, strict=True)
        own = [places[hop.indptr[target] : hop.indptr[target + 1]] for hop, places in hops]
        return np.unique(np.concatenate(own))

    def mirror(self, edge: int) -> int | None:
        """Returns the place of an edge in its other end's row, if that row lists the edge too."""
        return _mirror(self.csr, edge) if self.is_mirrored else None

    def without(self, edge: int) -> Draw:
        """Returns the draw without an edge and its mirror, wherever in the draw those occur.

        No other edge is drawn in the place of either.
        """
        draw = _without(self.csr, self.draw, edge)
        mirror = self.mirror(edge)
        return draw if mirror is None else _without(self.csr, draw, mirror)


def shrinking(
    sampler: CpuSampler,
    targets: np.ndarray,
    past: Past | None,
    fanouts: Sequence[int],
    *,
    is_mirrored: bool,
) -> Iterator[Neighbourhood]:
    """Yields evaluation's own neighbourhood, and then ever smaller samples, down to no edges.

    Those that are too large to draw are passed over.
    """
    hops = len(fanouts)
    bounds = [[first, *[other] * (hops - 1)] for first, other in _BOUNDS]
    bounds += [[1] * kept + [0] * (hops - kept) for kept in range(hops, -1, -1)]
    bounded = (
        tuple(
            most if each < 0 else min(each, most) for each, most in zip(fanouts, row, strict=True)
        )
        for row in bounds
    )
    whole = None
    for attempt in dict.fromkeys([tuple(fanouts), *bounded]):
        if draw := _draw_unless_huge(sampler, targets, past, attempt):
            if attempt == tuple(fanouts):
                whole = draw.sizes
            yield Neighbourhood(sampler.csr, draw, draw.sizes == whole, is_mirrored)


def _draw_unless_huge(
    sampler: CpuSampler, targets: np.ndarray, past: Past | None, fanouts: Sequence[int]
) -> Draw | None:
    nodes = targets
    for hops, fanout in enumerate(fanouts, 1):
        degree = sampler.csr.in_degree_of(nodes)
        if fanout >= 0:
            degree = degree.clip(max=fanout * (past.relations if past else 1))
        if degree.sum() > _MOST_EDGES:
            return None
        draw = sampler.draw(targets, fanouts[:hops], COUNTERS, past=past)
        nodes = draw.nodes
    return draw


def _row_of(csr: Csr, edge: int) -> int:
    return int(csr.indptr.searchsorted(edge, "right")) - 1


def _mirror(csr: Csr, edge: int) -> int:
    node = _row_of(csr, edge)
    other = int(csr.indices[edge])
    relations = csr.events.relations if csr.events else None

    def alike(row: int, source: int, flipped: int) -> np.ndarray:
        places = csr.indptr[row] + np.flatnonzero(
            csr.indices[csr.indptr[row] : csr.indptr[row + 1]] == source
        )
        if relations is None:
            return places
        return places[relations[places] == relations[edge] ^ flipped]

    # Both rows list the events between two nodes in the same order.
    return int(alike(other, node, 1)[alike(node, other, 0).searchsorted(edge)])


def _without(csr: Csr, draw: Draw, edge: int) -> Draw:
    """Takes the edge at one place of `csr` out of the draw's edges, degrees and counts."""
    assert draw.edge_ids is not None
    node = _row_of(csr, edge)
    relation = 0
    if csr.events and csr.events.relations is not None:
        relation = int(csr.events.relations[edge])
    events = draw.events
    if events and relation >= events.relations:
        return draw

    is_node = draw.nodes == node
    kept = [places != edge for places in draw.edge_ids]
    kept_before = [offsets(each) for each in kept]
    if events:
        assert csr.events is not None
        run_degree = events.run_degree.reshape(-1, events.relations).copy()
        run_degree[is_node[: len(run_degree)], relation] -= 1
        reached = events.reached.copy()
        for hop, places in zip(draw.hops, draw.edge_ids, strict=True):
            is_earlier = (csr.indptr[node] <= places) & (places < edge)
            if csr.events.relations is not None:
                is_earlier &= csr.events.relations[places] == relation
            earlier = hop.indices[is_earlier]
            reached[earlier, RECENCY] = (reached[earlier, RECENCY] - 1).clip(min=0)
        runs = [before[old] for before, old in zip(kept_before, events.run_indptrs, strict=True)]
        run_degree = run_degree.ravel().clip(min=0)  # A node that reads no past has none to lose.
        events = events._replace(reached=reached, run_indptrs=runs, run_degree=run_degree)

    weight = np.float32(1 if csr.weights is None or events else csr.weights[edge])
    return Draw(
        draw.nodes,
        [
            Csr(
                before[hop.indptr],
                hop.indices[mask],
                None if hop.weights is None else hop.weights[mask],
            )
            for hop, mask, before in zip(draw.hops, kept, kept_before, strict=True)
        ],
        (draw.degree - is_node).clip(min=0),
        (draw.in_weight - weight * is_node).clip(min=0),
        [places[mask] for places, mask in zip(draw.edge_ids, kept, strict=True)],
        events,
    )
