"""These samplers draw as PyG's `NeighborLoader` does: one subgraph, each node expanded once.

A hop of the workflow's samplers draws anew for every node reached so far. Here a hop draws only for
its frontier, which is the nodes that the hop before it reached first. Its other rows are empty.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from hubwarp.graph.block import Block
from hubwarp.graph.csr import Csr, as_ids, offsets
from hubwarp.sampling.blocks import PaddedBatch, PaddedHop
from hubwarp.sampling.device import DeviceSampler
from hubwarp.sampling.draws import NOTHING_HIDDEN, CpuSampler, Draw, Hidden, keys_of
from hubwarp.sampling.trees import Past


class Subgraph(NamedTuple):
    """A sampled subgraph, whose edges are grouped by target. It owns its int64 tensors."""

    nodes: Tensor
    """The seeds, with any repeats, and then the other nodes in the order reached."""
    indptr: Tensor
    """[nodes + 1]: the offset of each node's in-edges."""
    edge_index: Tensor
    """[2, edges]: the edges' ends as places in `nodes`, with the sources first."""
    edge_ids: Tensor
    """The edges' places in the whole graph."""

    @classmethod
    def of_hops(cls, nodes: Tensor, hops: Sequence[Block]) -> Self:
        """Joins a draw's blocks, from the seeds outward, without waiting for the GPU."""
        sources = torch.cat([hop.incoming.indices for hop in hops])
        edge_ids = torch.cat([hop.edge_ids for hop in hops if hop.edge_ids is not None])
        indptr = edge_ids.new_full((len(nodes) + 1,), len(sources))
        first_row = first_edge = 0
        for hop in hops:
            frontier = slice(first_row, hop.num_targets)
            torch.add(hop.incoming.indptr[frontier], first_edge, out=indptr[frontier])
            first_row = hop.num_targets
            first_edge += hop.num_edges
        targets = torch.repeat_interleave(indptr.diff(), output_size=len(sources))
        return cls(nodes.long(), indptr, torch.stack([sources.long(), targets]), edge_ids)

    def with_edges(self, edge_index: Tensor, edge_ids: Tensor) -> Self:
        """Returns the same nodes with other edges, which must be grouped by target."""
        bounds = torch.arange(len(self.indptr), device=edge_index.device)
        indptr = torch.searchsorted(edge_index[1], bounds)
        return self._replace(indptr=indptr, edge_index=edge_index, edge_ids=edge_ids)

    def both_ways(self) -> Self:
        """Returns the subgraph with each edge and its reverse, once each.

        A reverse edge that was not drawn takes the id of the edge that was.
        """
        edge_index = torch.cat([self.edge_index, self.edge_index.flip(0)], dim=1)
        sources, targets = edge_index
        keys, order = (targets * len(self.nodes) + sources).sort(stable=True)
        distinct = order[keys.diff(prepend=keys[:1] - 1) > 0]
        return self.with_edges(edge_index[:, distinct], self.edge_ids.repeat(2)[distinct])


class _Hop(NamedTuple):
    """What the CPU has drawn for a frontier."""

    indptr: np.ndarray
    sources: np.ndarray
    """The edges' sources, as places in `nodes`."""
    edge_ids: np.ndarray
    nodes: np.ndarray
    """The nodes that were listed before the hop, followed by the new ones."""


class CpuFrontierSampler(CpuSampler):
    """The CPU's sampler of subgraphs. With `replace`, a node may draw one edge several times."""

    def __init__(self, csr: Csr, threads: int, *, replace: bool) -> None:
        super().__init__(csr, csr, threads, edge_ids=True)
        self._replace = replace
        self._degree = csr.in_weight()

    def draw(
        self,
        targets: np.ndarray,
        fanouts: Sequence[int],
        counters: Sequence[int] = (),
        hidden: Hidden = NOTHING_HIDDEN,
        past: Past | None = None,
        *,
        labor: bool = False,
    ) -> Draw:
        assert past is None and not labor
        assert len(hidden.edges) == 0
        nodes = as_ids(targets)
        expanded = 0
        hops = []
        edge_ids = []
        keys = keys_of(counters, len(fanouts)).view(np.uint64).tolist()
        for fanout, key in zip(fanouts, keys, strict=True):
            expand = self._with_replacement if self._replace and fanout > 0 else self._expand
            hop = expand(nodes, expanded, fanout, key)
            hops.append(Csr(np.pad(hop.indptr, (expanded, 0)), hop.sources))
            edge_ids.append(hop.edge_ids)
            expanded = len(nodes)
            nodes = hop.nodes
        degree = self._degree[nodes]
        return Draw(nodes, hops, degree, degree, edge_ids)

    def induced(self, drawn: Subgraph) -> Subgraph:
        """Returns the subgraph with all of the graph's edges between its nodes."""
        nodes = as_ids(drawn.nodes.cpu().numpy())
        hop = self._draw_for_all(nodes, -1, 0)
        inside = np.flatnonzero(hop.sources < len(nodes))
        targets = np.arange(len(nodes)).repeat(np.diff(inside.searchsorted(hop.indptr)))
        arrays = (np.stack([hop.sources[inside], targets]), hop.edge_ids[inside])
        return drawn.with_edges(*(torch.from_numpy(each).to(drawn.nodes) for each in arrays))

    def _draw_for_all(self, nodes: np.ndarray, fanout: int, key: int) -> _Hop:
        indptr, sources, _, edge_ids, listed = self._native.draw(
            nodes, fanout, False, key, NOTHING_HIDDEN.edges, True, self._threads
        )
        return _Hop(indptr, sources, edge_ids, listed)

    def _expand(self, nodes: np.ndarray, expanded: int, fanout: int, key: int) -> _Hop:
        """Draws for the nodes after the first `expanded`.

        The native sampler knows only the nodes that it draws for, so it gets them all, with the
        frontier first. What the others draw then comes last, and is cut off.
        """
        known = len(nodes)
        frontier = known - expanded
        hop = self._draw_for_all(np.roll(nodes, frontier), fanout, key)
        edges = hop.indptr[frontier]
        places = np.arange(len(hop.nodes), dtype=np.int32)
        places[:known] = np.roll(places[:known], frontier)
        sources = places.take(hop.sources[:edges])
        nodes = np.concatenate([nodes, hop.nodes[known : sources.max(initial=0) + 1]])
        return _Hop(hop.indptr[: frontier + 1], sources, hop.edge_ids[:edges], nodes)

    def _with_replacement(self, nodes: np.ndarray, expanded: int, fanout: int, key: int) -> _Hop:
        import pandas as pd

        frontier = nodes[expanded:]
        degree = self.csr.in_degree_of(frontier)
        counts = fanout * (degree > 0)
        chosen = np.random.default_rng(key).integers(degree.repeat(counts))
        edge_ids = self.csr.indptr[frontier].repeat(counts) + chosen
        codes, distinct = pd.factorize(np.concatenate([nodes, self.csr.indices[edge_ids]]))
        first_places = np.flatnonzero(~pd.Index(nodes).duplicated())
        new = distinct[len(first_places) :]
        places = as_ids(np.concatenate([first_places, len(nodes) + np.arange(len(new))]))
        sources = places[codes[len(nodes) :]]
        return _Hop(offsets(counts), sources, edge_ids, np.concatenate([nodes, new]))


class DeviceFrontierSampler(DeviceSampler):
    """A GPU's sampler of subgraphs, which draws what the CPU's draws without replacement."""

    def __init__(self, csr: Csr, device: torch.device, *, resident: bool) -> None:
        self._isolated = csr.num_nodes
        """This node is added to the graph, and has no edges."""
        padded = Csr(np.append(csr.indptr, csr.num_edges), csr.indices)
        super().__init__(padded, None, device, resident=resident)

    def _hops_to_draw(self, batch: PaddedBatch) -> Iterator[PaddedHop]:
        """While a hop is drawn, the isolated node stands in for each node that has been expanded.

        Those nodes draw nothing then, but keep their places in the sampler's table.
        """
        yield batch.hops[0]
        for hop, before, most in zip(batch.hops[1:], batch.hops, batch.capacity.hops, strict=False):
            nodes = batch.nodes[: most.targets]
            ids = nodes.clone()
            expanded = torch.arange(most.targets, device=nodes.device) < before.live[:1]
            nodes.masked_fill_(expanded, self._isolated)
            yield hop
            nodes.copy_(torch.where(expanded, ids, nodes))
