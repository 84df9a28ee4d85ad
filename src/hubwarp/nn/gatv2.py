"""This module implements GATv2 (Brody, Alon and Yahav, 2022)."""

from typing import Any

import torch
from torch import Tensor, nn

from hubwarp.graph.graph import Graph
from hubwarp.nn.attention import Attended, VectorAttention, WithWeights
from hubwarp.nn.convolution import projected
from hubwarp.nn.inputs import Edges, Features
from hubwarp.nn.linear import glorot
from hubwarp.ops.head_attention import Terms
from hubwarp.ops.scattered import NodeRows


class GATv2Conv(VectorAttention):
    """Attention in which an edge scores `att . leaky_relu(lin_l(x_u) + lin_r(x_v))`.

    Shapes:
        x: [sources, in_channels], or a pair with [targets, in_channels].
        Output: [targets, heads * out_channels], or [targets, out_channels] without `concat`.
    """

    _fixed = ("share_weights",)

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
        share_weights: bool = False,
        residual: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(in_channels, out_channels, heads, concat, dropout, edge_dim, **options)
        self.negative_slope = negative_slope
        self.add_self_loops = add_self_loops
        self.share_weights = share_weights
        source, target = self._inputs
        self.lin_l = glorot(source, heads * out_channels, bias)
        self.lin_r = self.lin_l if share_weights else glorot(target, heads * out_channels, bias)
        self.att = nn.Parameter(torch.empty(1, heads, out_channels))
        self._add_residual_and_bias(residual, bias)

    def forward(
        self,
        x: Features,
        edge_index: Edges,
        edge_attr: None = None,
        return_attention_weights: bool | None = None,
    ) -> WithWeights:
        return self._forward(x, edge_index, edge_attr, None, return_attention_weights)

    def _of_pair(
        self, graph: Graph, x_source: NodeRows, x_target: NodeRows | None, key: Tensor | None
    ) -> Attended:
        x_target = self._needed(x_target)
        value = projected(self.lin_l, x_source)
        is_same = self.share_weights and x_target is x_source
        query = value if is_same else projected(self.lin_r, x_target)
        vector = self.att.flatten(1)
        terms = Terms("gatv2", self.heads, value, query, vector=vector, slope=self.negative_slope)
        output = self._output(self._attend_by_head(graph, terms, key), x_target)
        return Attended(output, terms.edge_scores)
