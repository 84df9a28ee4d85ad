"""GAT (Veličković et al., 2018)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from hubwarp.graph.graph import Graph
from hubwarp.nn.inputs import Edges, Features, Size, refuse_unusual, resolve
from hubwarp.nn.linear import glorot
from hubwarp.ops.attention import attention


class GATConv(nn.Module):
    """Multi-head attention over in-edges, which stores nothing for an edge.

    So it takes no edge features, and cannot return the attention weights.

    Shapes:
        x: [sources, in_channels], or a pair with [targets, in_channels] or None.
        Output: [targets, heads * out_channels], or [targets, out_channels] without `concat`.
    """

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
        return_attention_weights: None = None,
    ) -> Tensor:
        if edge_attr is not None or return_attention_weights is not None:
            raise NotImplementedError(
                "hubwarp's GATConv does not support edge_attr or return_attention_weights"
            )
        graph, x_source, x_target = resolve(x, edge_index, size)
        h = self.lin(x_source) if self._shares_lin else self.lin_src(x_source)
        if self._shares_lin and isinstance(x, Tensor):
            ends: tuple[Tensor, Tensor] = (self.att_src, self.att_dst)
        elif x_target is None:
            ends = (self._score(h, self.att_src), h.new_zeros((graph.num_targets, self.heads)))
        else:
            h_target = self.lin(x_target) if self._shares_lin else self.lin_dst(x_target)
            ends = (self._score(h, self.att_src), self._score(h_target, self.att_dst))
        out = self._attend(graph, h, *ends)
        if self.res is not None and x_target is not None:
            out = out + self.res(x_target)
        # Backward reads the kernel's output, which the caller must not change in place.
        return out.clone() if self.bias is None else out + self.bias

    def _attend(
        self, graph: Graph, h: Tensor, source: Tensor, target: Tensor, seed: Tensor | None = None
    ) -> Tensor:
        out = attention(
            graph,
            h,
            source,
            target,
            slope=self.negative_slope,
            dropout=self.dropout if self.training else 0.0,
            loops=self.add_self_loops,
            seed=seed,
        )
        return out if self.concat else out.unflatten(1, (self.heads, self.out_channels)).mean(dim=1)

    def _score(self, h: Tensor, vector: Tensor) -> Tensor:
        return (h.view(h.shape[0], self.heads, self.out_channels) * vector.float()).sum(dim=2)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, heads={self.heads}"
