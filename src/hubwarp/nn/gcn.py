"""This module implements GCN (Kipf and Welling, 2017)."""

from typing import Any

import torch
from torch import Tensor, nn

from hubwarp.graph.block import Block
from hubwarp.graph.edge_list import EdgeList
from hubwarp.graph.graph import Graph
from hubwarp.nn.convolution import (
    Convolution,
    Output,
    multiplies_first,
    project,
    projected,
    takes_block_sum,
)
from hubwarp.nn.inputs import Edges, entries, is_sparse, resolve
from hubwarp.nn.linear import glorot, is_plain, weight_for
from hubwarp.ops.block_sum import block_sum
from hubwarp.ops.checks import check_fits
from hubwarp.ops.scattered import Matrix, NodeRows, as_dense, working_dtype
from hubwarp.ops.weighted_sum import weighted_sum


class GCNConv(Convolution):
    """A layer that computes `x_v / d_v + sum(w_uv * x_u / sqrt(d_u * d_v))`, mapped linearly.

    Here d is the weighted in-degree plus a loop. On a sampled block, d comes from the whole graph,
    and the sum is scaled up from the drawn in-edges to all in-edges. `cached` changes nothing:
    without edge weights the normalization is kept with the graph, and with them it is computed at
    each call.

    Shapes:
        x: [sources, in_channels]. edge_weight: [edges]. Output: [targets, out_channels].
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        improved: bool = False,
        cached: bool = False,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        bias: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if add_self_loops and not normalize:
            raise ValueError("GCNConv adds loops only when it normalizes")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.improved = improved
        self.cached = cached
        self.normalize = normalize
        self.add_self_loops = normalize if add_self_loops is None else add_self_loops
        self.lin = glorot(in_channels, out_channels)
        self.bias = nn.Parameter(torch.zeros(out_channels)) if bias else None

    @property
    def _loop_weight(self) -> float:
        return 2.0 if self.improved else 1.0

    def reset_parameters(self) -> None:
        self.lin.reset_parameters()
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        if isinstance(x, tuple | list):
            raise ValueError("GCNConv takes one tensor of features, not a pair; try SAGEConv")
        graph, x, _ = resolve(x, edge_index, weighted=True)
        if is_sparse(edge_index):
            if edge_weight is not None:
                raise ValueError("a sparse adjacency matrix holds its own weights; pass none")
            (sources, targets), edge_weight = entries(edge_index)
            # As in PyG, the new loop's weight is added to that of an existing loop.
            if self.normalize and self.add_self_loops:
                edge_weight = edge_weight + self._loop_weight * (sources == targets)
        return self._weighted(x, graph, edge_weight).whole()

    def convolve(self, x: Matrix, graph: Graph, key: Tensor | None = None) -> Output:
        return self._weighted(x, graph, None)

    def with_residual(
        self, x: Matrix, graph: Graph, residual: nn.Linear, key: Tensor | None = None
    ) -> Output:
        sums_first = is_plain(self.lin) and not multiplies_first(x, graph, self.out_channels)
        if not (sums_first and takes_block_sum(x, graph)):
            return super().with_residual(x, graph, residual)
        # With each target's own row beside its sum, one product applies both maps.
        both = block_sum(graph, x, working_dtype(x), **self._factors(graph, None), beside=True)
        weights = [weight_for(self.lin, x.shape[1]), residual.weight]
        return Output(both, weights, self.bias).with_bias(residual.bias)

    def of_sums(self, rows: NodeRows, residual: nn.Linear | None) -> Output:
        own = torch.zeros_like(self.lin.weight) if residual is None else residual.weight
        output = project(rows, self.lin.weight, own, bias=self.bias, ones=True)
        return output if residual is None else output.with_bias(residual.bias)

    def _weighted(self, x: Matrix, graph: Graph, edge_weight: Tensor | None) -> Output:
        factors = self._factors(graph, edge_weight)
        if not is_plain(self.lin) or multiplies_first(x, graph, self.out_channels):
            out = weighted_sum(graph, projected(self.lin, x), **factors)
        elif takes_block_sum(x, graph):
            out = block_sum(graph, x, working_dtype(x), **factors, ones=True)
            return Output(out, [weight_for(self.lin, x.shape[1])], self.bias, ones=True)
        else:
            out = self.lin(weighted_sum(graph, as_dense(x), **factors))
        return Output(out, bias=self.bias)

    def _factors(self, graph: Graph, given_weight: Tensor | None) -> dict[str, Any]:
        """Returns the keyword arguments of `weighted_sum` that weight and normalize the sum."""
        weight = graph.edge_weight if isinstance(graph, Block | EdgeList) else None
        if given_weight is not None:
            weight = _checked_weight(graph, given_weight)
        if not self.normalize:
            return {"edge_weight": weight, "target_scale": graph.sum_scale()}
        if not isinstance(graph, Block) and graph.num_sources != graph.num_targets:
            raise ValueError("GCNConv cannot normalize a bipartite graph; try SAGEConv")
        loops = self.add_self_loops
        if weight is None:  # As in PyG, `improved` then has no effect.
            return graph.derive(("gcn", loops), lambda: _normalization(graph, None, loops, 1.0))
        return _normalization(graph, weight, loops, self._loop_weight)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}"


def normalized_sum(block: Block, x: Tensor) -> Tensor:
    """Returns `GCNConv`'s normalized sum, without added loops and without the linear map."""
    return weighted_sum(block, x, **_normalization(block, block.edge_weight, loops=False, fill=0))


def _checked_weight(graph: Graph, weight: Tensor) -> Tensor:
    if isinstance(graph, Block):
        raise ValueError("a sampled block carries its own edge weights; pass none")
    if not isinstance(weight, Tensor) or weight.shape[1:] not in ((), (1,)) or weight.is_complex():
        raise ValueError("edge_weight must be a tensor of shape [edges] or [edges, 1]")
    weight = weight.flatten().float()
    check_fits(graph, weight, graph.num_edges, "edge_weight")
    return weight if isinstance(graph, EdgeList) else graph.incoming.arrange(weight)


def _normalization(graph: Graph, weight: Tensor | None, loops: bool, fill: float) -> dict[str, Any]:
    own = _loop_weights(graph, weight, fill) if loops else None
    if isinstance(graph, Block):
        degree = graph.whole_in_weight
        if loops and graph.whole_loops is not None:
            degree = degree - graph.whole_loops
    elif weight is not None or isinstance(graph, EdgeList):
        ones = torch.ones((graph.num_sources, 1), dtype=torch.float32, device=graph.device)
        degree = weighted_sum(graph, ones, edge_weight=weight, skip_loops=loops)[:, 0]
    elif loops:
        looped = graph.incoming.indices[graph.loops()]
        degree = graph.degree().index_add(0, looped, torch.full_like(looped, -1).float())
    else:
        degree = graph.degree()
    if own is not None:
        degree = degree + own

    unreached = degree == 0
    targets = slice(graph.num_targets)
    scale = degree.masked_fill(unreached, 1).rsqrt().masked_fill(unreached, 0)
    growth = graph.whole_over_drawn() if isinstance(graph, Block) else None
    return {
        "edge_weight": weight,
        "source_scale": scale,
        "target_scale": scale[targets] if growth is None else scale[targets] * growth,
        "self_scale": None if own is None else (own * scale * scale)[targets],
        "skip_loops": loops and not (isinstance(graph, Block) and graph.whole_loops is None),
    }


def _loop_weights(graph: Graph, weight: Tensor | None, fill: float) -> Tensor:
    """Returns [sources]: the weight of each node's last loop, or `fill` if the node has none."""
    filled = torch.full((graph.num_sources,), fill, dtype=torch.float32, device=graph.device)
    # An edge list takes a node's heaviest loop instead.
    if weight is not None and isinstance(graph, EdgeList):
        heaviest = graph.reduce(weight.where(graph.sources == graph.targets, -1), largest=True)
        return heaviest.where(heaviest >= 0, filled)
    if weight is None:
        return filled
    places = graph.loops()
    if places.shape[0] == 0:
        return filled
    nodes = graph.incoming.indices[places].long()
    last = places.new_full(filled.shape, -1).scatter_reduce(0, nodes, places, "amax")
    return torch.where(last >= 0, weight.index_select(0, last.clamp(min=0)), filled)
