"""This module implements GraphSAGE (Hamilton, Ying and Leskovec, 2017)."""

from typing import Any

import torch
from torch import Tensor, nn

from hubwarp.graph.graph import Graph
from hubwarp.nn.convolution import Convolution, Output, multiplies_first, project, takes_block_sum
from hubwarp.nn.inputs import Edges, Features, Size, resolve
from hubwarp.nn.linear import is_plain, linear, weight_for
from hubwarp.ops.aggregation import REDUCTIONS, aggregate
from hubwarp.ops.block_sum import block_sum
from hubwarp.ops.scattered import Matrix, NodeRows, as_dense, collected, first_rows, working_dtype


class SAGEConv(Convolution):
    """A layer that computes `lin_l(aggr(x_u)) + lin_r(x_v)`, where `aggr` is mean, sum or max.

    Shapes:
        x: [sources, in_channels], or a pair with [targets, in_channels] or None.
        Output: [targets, out_channels].
    """

    _supported = Convolution._supported | {"aggr": (*REDUCTIONS, "add")}  # noqa: SLF001
    _fixed = ("aggr",)

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        aggr: str = "mean",
        normalize: bool = False,
        root_weight: bool = True,
        project: bool = False,
        bias: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.aggr = aggr
        self.normalize = normalize
        self.root_weight = root_weight
        self.project = project
        source, target = (in_channels,) * 2 if isinstance(in_channels, int) else in_channels
        if project:
            if source <= 0:
                raise ValueError("SAGEConv needs in_channels for project=True")
            self.lin = linear(source, source, bias=True)
        self.lin_l = linear(source, out_channels, bias)
        if root_weight:
            self.lin_r = linear(target, out_channels, bias=False)

    @property
    def sums_first(self) -> bool:
        return not self.project

    @property
    def _has_plain_maps(self) -> bool:
        plain_root = not self.root_weight or is_plain(self.lin_r)
        return plain_root and is_plain(self.lin_l, may_have_bias=True)

    def forward(self, x: Features, edge_index: Edges, size: Size = None) -> Tensor:
        graph, x_source, x_target = resolve(x, edge_index, size)
        if isinstance(x, Tensor):
            return self.convolve(x_source, graph).whole()
        return self._of_pair(graph, x_source, x_target, None).whole()

    def convolve(self, x: Matrix, graph: Graph, key: Tensor | None = None) -> Output:
        return self._of_sources(x, graph, None)

    def with_residual(
        self, x: Matrix, graph: Graph, residual: nn.Linear, key: Tensor | None = None
    ) -> Output:
        if self.normalize or not (self.root_weight and self._has_plain_maps):
            return super().with_residual(x, graph, residual)
        # The residual's weight is added to the root weight, so it needs no product of its own.
        return self._of_sources(x, graph, residual).with_bias(residual.bias)

    def of_sums(self, rows: NodeRows, residual: nn.Linear | None) -> Output:
        root = self._root_weight(self.lin_l.in_features, residual)
        output = project(rows, self.lin_l.weight, root, bias=self.lin_l.bias, ones=True)
        return output if residual is None else output.with_bias(residual.bias)

    def _of_sources(self, x: Matrix, graph: Graph, residual: nn.Linear | None) -> Output:
        if self.aggr == "max" or self.project:
            x = as_dense(x)
        one_product = self.root_weight and not self.project and not self._multiplies_first(x, graph)
        if not (one_product and self._has_plain_maps and takes_block_sum(x, graph)):
            x = collected(x)
            return self._of_pair(graph, x, first_rows(x, graph.num_targets), residual)
        if self.aggr == "max":
            both = torch.cat(
                [self._reduce(graph, x), as_dense(first_rows(x, graph.num_targets))], dim=1
            )
        else:
            scale = graph.inverse_degree() if self.aggr == "mean" else graph.sum_scale()
            both = block_sum(graph, x, working_dtype(x), target_scale=scale, beside=True, ones=True)
        weights = [weight_for(self.lin_l, x.shape[1]), self._root_weight(x.shape[1], residual)]
        return self._normalized(Output(both, weights, self.lin_l.bias, ones=self.aggr != "max"))

    def _of_pair(
        self,
        graph: Graph,
        x_source: NodeRows,
        x_target: NodeRows | None,
        residual: nn.Linear | None,
    ) -> Output:
        if self.project:
            x_source = self.lin(x_source).relu()
        bias: Tensor | None = None
        if self._has_plain_maps and self._multiplies_first(x_source, graph):
            weight = weight_for(self.lin_l, x_source.shape[1])
            out = self._reduce(graph, project(x_source, weight).whole())
            bias = self.lin_l.bias
        else:
            out = self.lin_l(self._reduce(graph, x_source))
        if not self.root_weight or x_target is None:
            output = Output(out if bias is None else (out + bias).to(out.dtype))
        elif self._has_plain_maps:
            root = self._root_weight(x_target.shape[1], residual)
            output = project(x_target, root, bias=bias).plus(out)
        else:
            output = Output(out + self.lin_r(x_target))
        return self._normalized(output)

    def _multiplies_first(self, x: Matrix, graph: Graph) -> bool:
        return self.aggr != "max" and multiplies_first(x, graph, self.out_channels)

    def _root_weight(self, inputs: int, residual: nn.Linear | None) -> Tensor:
        weight = weight_for(self.lin_r, inputs)
        return weight if residual is None else weight + residual.weight

    def _reduce(self, graph: Graph, x: Matrix) -> Tensor:
        return aggregate(graph, as_dense(x), "sum" if self.aggr == "add" else self.aggr)

    def _normalized(self, output: Output) -> Output:
        return Output(nn.functional.normalize(output.whole(), dim=-1)) if self.normalize else output

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, aggr={self.aggr}"
