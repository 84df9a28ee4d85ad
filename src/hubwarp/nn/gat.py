"""GAT (Veličković et al., 2018)."""

import math
from typing import Any, cast

import torch
from torch import Tensor, nn

from hubwarp.graph.block import Block
from hubwarp.graph.edge_list import EdgeList
from hubwarp.graph.graph import Graph
from hubwarp.nn.convolution import Convolution, Output
from hubwarp.nn.inputs import Edges, Features, Size, is_sparse, refuse_unusual, resolve
from hubwarp.nn.linear import glorot
from hubwarp.ops.attention import attention
from hubwarp.ops.portable import attention_weights
from hubwarp.ops.scattered import Matrix, as_dense, first_rows
from hubwarp.ops.sparse_rows import SparseRows


class GATConv(Convolution):
    """Multi-head attention over in-edges, which stores nothing for an edge.

    So it takes no edge features, and computes the attention weights apart if asked for them.

    Shapes:
        x: [sources, in_channels], or a pair with [targets, in_channels] or None.
        Output: [targets, heads * out_channels], or [targets, out_channels] without `concat`.
    """

    sums_first = False

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        negative_slope: float = 0.2,
        dropout: float = 0.0,
        add_self_loops: bool = True,
        edge_dim: None = None,
        fill_value: float | Tensor | str = "mean",
        bias: bool = True,
        residual: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        # `fill_value` concerns edge features only, so in PyG too it does nothing without them.
        refuse_unusual(
            self, options | {"edge_dim": edge_dim}, aggr=("add", "sum"), edge_dim=(None,)
        )
        if heads < 1 or out_channels < 1 or not 0 <= dropout <= 1:
            raise ValueError(
                "GATConv needs heads and out_channels of 1 or more, and dropout 0 to 1"
            )
        self.in_channels, self.out_channels, self.heads = in_channels, out_channels, heads
        self.concat, self.negative_slope, self.dropout = concat, negative_slope, dropout
        self.add_self_loops, self.residual = add_self_loops, residual

        self._shares_lin = isinstance(in_channels, int)
        source, target = (in_channels,) * 2 if isinstance(in_channels, int) else in_channels
        if self._shares_lin:
            self.lin = glorot(source, heads * out_channels)
        else:
            self.lin_src = glorot(source, heads * out_channels)
            self.lin_dst = glorot(target, heads * out_channels)
        self.att_src = nn.Parameter(torch.empty(1, heads, out_channels))
        self.att_dst = nn.Parameter(torch.empty(1, heads, out_channels))
        width = out_channels * (heads if concat else 1)
        self.res = glorot(target, width) if residual else None
        self.bias = nn.Parameter(torch.empty(width)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for layer in self.children():
            layer.reset_parameters()  # type: ignore[operator]
        bound = math.sqrt(6 / (self.heads + self.out_channels))
        nn.init.uniform_(self.att_src, -bound, bound)
        nn.init.uniform_(self.att_dst, -bound, bound)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(
        self,
        x: Features,
        edge_index: Edges,
        edge_attr: None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Tensor | tuple[Tensor, tuple[Tensor, Tensor]]:
        if edge_attr is not None:
            raise NotImplementedError("hubwarp's GATConv does not support edge_attr")
        graph, x_source, x_target = resolve(x, edge_index, size)
        if isinstance(x, Tensor):
            output = self.convolve(x_source, graph)
        else:
            output = self._of_pair(graph, x_source, x_target, None)
        # Backward reads the kernel's output, which the caller must not change in place.
        out = output.x.clone() if self.bias is None else output.whole()
        if not return_attention_weights:
            return out
        is_listed = isinstance(edge_index, Tensor) and not is_sparse(edge_index)
        ends = cast(Tensor, edge_index).long() if is_listed else graph.edge_index
        edges = EdgeList(ends, graph.num_sources, graph.num_targets)
        return out, self._weights(edges, *self._project(graph, x_source, x_target)[1])

    def _weights(self, edges: EdgeList, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """As in PyG: the given edges in order, but for replaced loops, and then the new loops."""
        looped, weights = attention_weights(
            edges, source, target, self.negative_slope, self.add_self_loops
        )
        kept = torch.ones_like(looped.sources, dtype=torch.bool)
        if self.add_self_loops:
            kept[: len(edges.sources)] = edges.sources != edges.targets
        return looped.edge_index[:, kept], weights[kept]

    def convolve(self, x: Matrix, graph: Graph, key: Tensor | None = None) -> Output:
        if isinstance(x, SparseRows) and self._shares_lin and self.res is None:
            h = x.times(self.lin.weight)
            return self._attend(graph, h, (self.att_src, self.att_dst), None, key)
        x = as_dense(x)
        x_target = first_rows(x, graph.num_targets)
        if not self._shares_lin:
            return self._of_pair(graph, x, x_target, key)
        h = self.lin(x)
        ends: tuple[Tensor, Tensor] = (self.att_src, self.att_dst)
        if isinstance(graph, Block) and not x.requires_grad and x.shape[1] < h.shape[1]:
            # The scores come more cheaply from the narrow features than from `h`.
            by_head = self.lin.weight.view(self.heads, self.out_channels, -1)
            source, target = (torch.cat(ends).unsqueeze(3) * by_head).sum(dim=2)
            ends = (nn.functional.linear(x, source), nn.functional.linear(x_target, target))
        return self._attend(graph, h, ends, x_target, key)

    def _of_pair(
        self, graph: Graph, x_source: Tensor, x_target: Tensor | None, key: Tensor | None
    ) -> Output:
        return self._attend(graph, *self._project(graph, x_source, x_target), x_target, key)

    def _project(
        self, graph: Graph, x_source: Tensor, x_target: Tensor | None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """The sources' messages, and the scores of the sources and of the targets."""
        h = self.lin(x_source) if self._shares_lin else self.lin_src(x_source)
        if x_target is None:
            of_targets = h.new_zeros((graph.num_targets, self.heads))
        else:
            h_target = self.lin(x_target) if self._shares_lin else self.lin_dst(x_target)
            of_targets = head_scores(h_target, self.att_dst)
        return h, (head_scores(h, self.att_src), of_targets)

    def _attend(
        self,
        graph: Graph,
        h: Tensor,
        ends: tuple[Tensor, Tensor],
        x_target: Tensor | None,
        key: Tensor | None,
    ) -> Output:
        out = attention(
            graph,
            h,
            *ends,
            slope=self.negative_slope,
            dropout=self.dropout if self.training else 0.0,
            loops=self.add_self_loops,
            seed=key,
        )
        if not self.concat:
            out = out.unflatten(1, (self.heads, self.out_channels)).mean(dim=1)
        if self.res is not None and x_target is not None:
            out = out + self.res(x_target)
        return Output(out, bias=self.bias)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, heads={self.heads}"


def head_scores(h: Tensor, vector: Tensor) -> Tensor:
    """[rows, heads]: each head of each row, times that head of a [1, heads, width] vector."""
    return (h.view(h.shape[0], *vector.shape[1:]) * vector.float()).sum(dim=2)
