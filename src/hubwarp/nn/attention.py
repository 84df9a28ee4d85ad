"""This module holds what the three attention layers share."""

import math
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from hubwarp.config.limits import MAX_HEAD_WIDTH
from hubwarp.graph.edge_list import EdgeList
from hubwarp.graph.graph import Graph
from hubwarp.nn.convolution import Convolution, Output, projected
from hubwarp.nn.inputs import Edges, Features, Size, is_sparse, refuse_unusual, resolve
from hubwarp.nn.linear import glorot
from hubwarp.ops.head_attention import Terms, head_attention
from hubwarp.ops.portable import EdgeScores, attention_weights
from hubwarp.ops.scattered import Matrix, NodeRows, collected, first_rows

WithWeights = Tensor | tuple[Tensor, tuple[Tensor, Tensor]]


class Attended(NamedTuple):
    """A layer's result, and a function that scores the layer's edges in plain torch."""

    output: Output
    scores_of: EdgeScores


class Attention(Convolution):
    """Multi-head attention over in-edges, which stores nothing for an edge.

    The layer therefore takes no edge features, and computes the attention weights separately if
    they are asked for.
    """

    add_self_loops = False
    root_weight = False
    widest_head: int | None = MAX_HEAD_WIDTH

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int,
        concat: bool,
        dropout: float,
        edge_dim: None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        name = type(self).__name__
        refuse_unusual(self, {"edge_dim": edge_dim}, edge_dim=(None,))
        if heads < 1 or out_channels < 1 or not 0 <= dropout <= 1:
            raise ValueError(
                f"{name} needs heads and out_channels of 1 or more, and dropout 0 to 1"
            )
        if self.widest_head and out_channels > self.widest_head:
            raise ValueError(
                f"{name} takes out_channels up to {self.widest_head:,}, not {out_channels:,}; use "
                "more and narrower heads"
            )
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.heads = heads
        self.concat = concat
        self.dropout = dropout

    @property
    def sums_first(self) -> bool:
        return False

    @property
    def working_width(self) -> int:
        """Returns the width of a plain layer that needs as much memory.

        Keys and queries double the width of the values.
        """
        return 2 * self.heads * self.out_channels

    @property
    def _inputs(self) -> tuple[int, int]:
        """The widths of the sources and of the targets."""
        given = self.in_channels
        return (given, given) if isinstance(given, int) else given

    @property
    def _outputs(self) -> int:
        return self.out_channels * (self.heads if self.concat else 1)

    @property
    def _rate(self) -> float:
        if not 0 <= self.dropout <= 1:
            raise ValueError(f"{type(self).__name__} needs dropout 0 to 1, not {self.dropout}")
        return self.dropout if self.training else 0.0

    def convolve(self, x: Matrix, graph: Graph, key: Tensor | None = None) -> Output:
        x = collected(x)
        return self._of_pair(graph, x, first_rows(x, graph.num_targets), key).output

    def _of_pair(
        self, graph: Graph, x_source: NodeRows, x_target: NodeRows | None, key: Tensor | None
    ) -> Attended:
        raise NotImplementedError

    def _forward(
        self, x: Features, edge_index: Edges, edge_attr: None, size: Size, weights: bool | None
    ) -> WithWeights:
        if edge_attr is not None:
            raise NotImplementedError(f"hubwarp's {type(self).__name__} does not support edge_attr")
        graph, x_source, x_target = resolve(x, edge_index, size)
        if isinstance(x, Tensor) and not weights:
            return self._whole(self.convolve(x_source, graph))
        output, scores_of = self._of_pair(graph, x_source, x_target, None)
        if not weights:
            return self._whole(output)
        is_listed = isinstance(edge_index, Tensor) and not is_sparse(edge_index)
        ends = cast(Tensor, edge_index).long() if is_listed else graph.edge_index
        edges = EdgeList(ends, graph.num_sources, graph.num_targets)
        return self._whole(output), self._weights(edges, scores_of)

    def _whole(self, output: Output) -> Tensor:
        """Returns a result that may be changed in place, unlike the output that backward reads."""
        return output.x.clone() if output.bias is None and not self.root_weight else output.whole()

    def _weights(self, edges: EdgeList, scores_of: EdgeScores) -> tuple[Tensor, Tensor]:
        """Returns the edges and their attention weights in PyG's order.

        The given edges come first, without any loops that were replaced, and the new loops follow.
        """
        looped, weights = attention_weights(edges, scores_of, self.add_self_loops)
        kept = torch.ones_like(looped.sources, dtype=torch.bool)
        if self.add_self_loops:
            kept[: edges.num_edges] = edges.sources != edges.targets
        return looped.edge_index[:, kept], weights[kept]

    def _attend_by_head(self, graph: Graph, terms: Terms, key: Tensor | None) -> Tensor:
        return head_attention(graph, terms, dropout=self._rate, loops=self.add_self_loops, seed=key)

    def _joined(self, out: Tensor) -> Tensor:
        return out if self.concat else out.unflatten(1, (self.heads, self.out_channels)).mean(dim=1)

    def _needed(self, x_target: NodeRows | None) -> NodeRows:
        if x_target is None:
            raise ValueError(f"{type(self).__name__} needs the targets' features; x[1] is None")
        return x_target

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, heads={self.heads}"


class VectorAttention(Attention):
    """The base of GAT and GATv2, with learnt scoring vectors, a linear residual and a bias."""

    def _add_residual_and_bias(self, residual: bool, bias: bool) -> None:
        """Ends the constructor, by adding the last parameters and initializing them all."""
        self.residual = residual
        self.res = glorot(self._inputs[1], self._outputs) if residual else None
        self.bias = nn.Parameter(torch.empty(self._outputs)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        bound = math.sqrt(6 / (self.heads + self.out_channels))
        for own in self.parameters(recurse=False):
            if own is self.bias:
                nn.init.zeros_(own)
            else:
                nn.init.uniform_(own, -bound, bound)

    def _output(self, out: Tensor, x_target: NodeRows | None) -> Output:
        out = self._joined(out)
        if self.res is not None and x_target is not None:
            out = out + projected(self.res, x_target)
        return Output(out, bias=self.bias)
