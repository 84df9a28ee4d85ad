"""This module implements GAT (Veličković et al., 2018)."""

from typing import Any

import torch
from torch import Tensor, nn

from hubwarp.config.limits import MAX_HEAD_WIDTH
from hubwarp.graph.block import Block
from hubwarp.graph.graph import Graph
from hubwarp.nn.attention import Attended, VectorAttention, WithWeights
from hubwarp.nn.convolution import Output, multiplies_first, projected
from hubwarp.nn.inputs import Edges, Features, Size
from hubwarp.nn.linear import glorot, is_plain
from hubwarp.ops.attention import attention
from hubwarp.ops.head_attention import Terms
from hubwarp.ops.head_linear import head_linear
from hubwarp.ops.portable import gat_scores
from hubwarp.ops.scattered import Matrix, NodeRows, as_dense, collected, first_rows


class GATConv(VectorAttention):
    """Attention in which an edge scores `leaky_relu(att_src . lin(x_u) + att_dst . lin(x_v))`.

    Shapes:
        x: [sources, in_channels], or a pair with [targets, in_channels] or None.
        Output: [targets, heads * out_channels], or [targets, out_channels] without `concat`.
    """

    widest_head = None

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
        # `fill_value` concerns only edge features. Without them it does nothing, as in PyG.
        super().__init__(in_channels, out_channels, heads, concat, dropout, edge_dim, **options)
        self.negative_slope = negative_slope
        self.add_self_loops = add_self_loops
        source, target = self._inputs
        if isinstance(in_channels, int):
            self.lin = glorot(source, heads * out_channels)
        else:
            self.lin_src = glorot(source, heads * out_channels)
            self.lin_dst = glorot(target, heads * out_channels)
        self.att_src = nn.Parameter(torch.empty(1, heads, out_channels))
        self.att_dst = nn.Parameter(torch.empty(1, heads, out_channels))
        self._add_residual_and_bias(residual, bias)

    @property
    def _shares_lin(self) -> bool:
        return getattr(self, "lin", None) is not None

    @property
    def sums_first(self) -> bool:
        is_narrow = 0 < self._inputs[0] <= min(2 * self.out_channels, MAX_HEAD_WIDTH)
        return self._shares_lin and is_narrow and self.negative_slope >= 0

    @property
    def working_width(self) -> int:
        return self.heads * self.out_channels

    def forward(
        self,
        x: Features,
        edge_index: Edges,
        edge_attr: None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> WithWeights:
        return self._forward(x, edge_index, edge_attr, size, return_attention_weights)

    def convolve(self, x: Matrix, graph: Graph, key: Tensor | None = None) -> Output:
        if not self._shares_lin:
            return super().convolve(x, graph, key)
        x = collected(x)
        x_target = first_rows(x, graph.num_targets)
        may_defer = (
            isinstance(graph, Block) and is_plain(self.lin) and not multiplies_first(x, graph)
        )
        if may_defer and not as_dense(x).requires_grad:
            out = self._of_features(graph, as_dense(x), as_dense(x_target), key)
        else:
            out = self._attend(graph, projected(self.lin, x), (self.att_src, self.att_dst), key)
        return self._output(out, x_target)

    def _of_features(self, graph: Graph, x: Tensor, x_target: Tensor, key: Tensor | None) -> Tensor:
        """Attends over a block's input features, which need no gradient, in the cheapest way."""
        if self.sums_first and _has_few_targets(graph):
            return self._attend_first(graph, x, x_target, key)
        h = self.lin(x)
        if x.shape[1] >= h.shape[1]:
            return self._attend(graph, h, (self.att_src, self.att_dst), key)
        # The scores come more cheaply from the narrow features than from `h`.
        source, target = self._vectors_of_features()
        ends = (nn.functional.linear(x, source), nn.functional.linear(x_target, target))
        return self._attend(graph, h, ends, key)

    def _vectors_of_features(self) -> Tensor:
        """Returns the vectors [2, heads, in_channels] that score source and target features."""
        by_head = self.lin.weight.view(self.heads, self.out_channels, -1)
        return (torch.cat([self.att_src, self.att_dst]).unsqueeze(3) * by_head).sum(dim=2)

    def _attend_first(
        self, graph: Graph, x: Tensor, x_target: Tensor, key: Tensor | None
    ) -> Tensor:
        """Sums the features in each head and then projects them, so that no source is projected."""
        source, target = self._vectors_of_features()
        query = nn.functional.linear(x_target, target)
        vector = source.view(1, -1)
        terms = Terms("gat", self.heads, x, query, vector=vector, slope=self.negative_slope)
        by_head = self.lin.weight.view(self.heads, self.out_channels, -1)
        return head_linear(self._attend_by_head(graph, terms, key), by_head)

    def _of_pair(
        self, graph: Graph, x_source: NodeRows, x_target: NodeRows | None, key: Tensor | None
    ) -> Attended:
        h = projected(self.lin if self._shares_lin else self.lin_src, x_source)
        if x_target is None:
            of_targets = h.new_zeros((graph.num_targets, self.heads))
        else:
            of_target = self.lin if self._shares_lin else self.lin_dst
            of_targets = head_scores(projected(of_target, x_target), self.att_dst)
        ends = (head_scores(h, self.att_src), of_targets)
        output = self._output(self._attend(graph, h, ends, key), x_target)
        return Attended(output, gat_scores(*ends, self.negative_slope))

    def _attend(
        self, graph: Graph, h: Tensor, ends: tuple[Tensor, Tensor], key: Tensor | None
    ) -> Tensor:
        return attention(
            graph,
            h,
            *ends,
            slope=self.negative_slope,
            dropout=self._rate,
            loops=self.add_self_loops,
            seed=key,
        )


def _has_few_targets(block: Graph) -> bool:
    """Returns whether the block has few enough targets for attending first to pay.

    A padded block always counts, since it has no transpose if the layer says that it sums first.
    """
    if isinstance(block, Block) and block.padded:
        return True
    return block.num_sources >= 2 * block.num_targets and not torch.compiler.is_compiling()


def head_scores(h: Tensor, vector: Tensor) -> Tensor:
    """Returns [rows, heads]: each head's dot product with a [1, heads, width] vector."""
    return (h.view(h.shape[0], *vector.shape[1:]) * vector.float()).sum(dim=2)
