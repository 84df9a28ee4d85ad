"""This module implements the graph Transformer of Shi et al. (2021)."""

from typing import Any

import torch
from torch import Tensor

from hubwarp.graph.graph import Graph
from hubwarp.nn.attention import Attended, Attention, WithWeights
from hubwarp.nn.convolution import Output, projected
from hubwarp.nn.inputs import Edges, Features
from hubwarp.nn.linear import linear
from hubwarp.ops.head_attention import Terms
from hubwarp.ops.scattered import NodeRows


class TransformerConv(Attention):
    """Scaled dot-product attention over in-edges, plus `lin_skip(x_v)`.

    With `beta`, a learnt gate mixes the attention's result and the skip term.

    Shapes:
        x: [sources, in_channels], or a pair with [targets, in_channels].
        Output: [targets, heads * out_channels], or [targets, out_channels] without `concat`.
    """

    _supported = Attention._supported | {"add_self_loops": (False,)}  # noqa: SLF001

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        beta: bool = False,
        dropout: float = 0.0,
        edge_dim: None = None,
        bias: bool = True,
        root_weight: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(in_channels, out_channels, heads, concat, dropout, edge_dim, **options)
        self.beta = beta and root_weight
        self.root_weight = root_weight
        source, target = self._inputs
        self.lin_key = linear(source, heads * out_channels, bias)
        self.lin_query = linear(target, heads * out_channels, bias)
        self.lin_value = linear(source, heads * out_channels, bias)
        # PyG saves this map even if it is unused.
        self.lin_skip = linear(target, self._outputs, bias)
        self.lin_beta = linear(3 * self._outputs, 1, bias=False) if self.beta else None

    def forward(
        self,
        x: Features,
        edge_index: Edges,
        edge_attr: None = None,
        return_attention_weights: bool | None = None,
    ) -> WithWeights:
        """As in PyG, `return_attention_weights=False` returns the weights too. GAT's does not."""
        return self._forward(x, edge_index, edge_attr, None, return_attention_weights is not None)

    def _of_pair(
        self, graph: Graph, x_source: NodeRows, x_target: NodeRows | None, key: Tensor | None
    ) -> Attended:
        x_target = self._needed(x_target)
        terms = Terms(
            "dot",
            self.heads,
            value=projected(self.lin_value, x_source),
            query=projected(self.lin_query, x_target),
            key=projected(self.lin_key, x_source),
        )
        out = self._joined(self._attend_by_head(graph, terms, key))
        if self.root_weight and self.lin_beta is not None:
            own = projected(self.lin_skip, x_target)
            gate = self.lin_beta(torch.cat([out, own, out - own], dim=1)).sigmoid()
            out = out.lerp(own, gate)
        elif self.root_weight:
            out = out + projected(self.lin_skip, x_target)
        return Attended(Output(out), terms.edge_scores)
