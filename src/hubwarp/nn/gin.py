"""This module implements GIN (Xu, Hu, Leskovec and Jegelka, 2019)."""

from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor

from hubwarp.graph.graph import Graph
from hubwarp.nn.convolution import Convolution, Output, multiplies_first, project, takes_block_sum
from hubwarp.nn.inputs import Edges, Features, Size, resolve
from hubwarp.ops.block_sum import block_sum
from hubwarp.ops.epilogue import epilogue
from hubwarp.ops.scattered import Matrix, NodeRows, as_dense, working_dtype
from hubwarp.ops.weighted_sum import weighted_sum


class GINConv(Convolution):
    """A layer that computes `nn((1 + eps) * x_v + sum(x_u))`.

    Shapes:
        x: [sources, width], or a pair with [targets, width] or None.
        Output: what `nn` makes of [targets, width].
    """

    eps: Tensor

    def __init__(
        self,
        nn: Callable[[Tensor], Tensor],
        eps: float = 0.0,
        train_eps: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.nn = nn
        self.initial_eps = eps
        if train_eps:
            self.eps = torch.nn.Parameter(torch.empty(1))
        else:
            self.register_buffer("eps", torch.empty(1))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _reset(self.nn)
        torch.nn.init.constant_(self.eps, self.initial_eps)

    def forward(self, x: Features, edge_index: Edges, size: Size = None) -> Tensor:
        graph, x_source, x_target = resolve(x, edge_index, size)
        if isinstance(x, Tensor):
            return self.convolve(x_source, graph).whole()
        out = weighted_sum(graph, x_source, target_scale=graph.sum_scale())
        return self.nn(out if x_target is None else out + (1 + self.eps) * x_target)

    def convolve(self, x: Matrix, graph: Graph, key: Tensor | None = None) -> Output:
        own = (1 + self.eps.float()).expand(graph.num_targets)
        out = weighted_sum(graph, as_dense(x), target_scale=graph.sum_scale(), self_scale=own)
        return Output(self.nn(out))


class NormedGINConv(GINConv):
    """The workflow's GIN: a trained eps, and Linear, LayerNorm, ReLU and Linear, fused on a block.

    Sums grow with the degree, so the network needs the LayerNorm.
    """

    def __init__(self, in_channels: int, hidden: int, out_channels: int) -> None:
        super().__init__(gin_network(in_channels, hidden, out_channels), train_eps=True)

    def convolve(self, x: Matrix, graph: Graph, key: Tensor | None = None) -> Output:
        first = cast(list[Any], self.nn)[0]
        scale = graph.sum_scale()
        if multiplies_first(x, graph):
            h = project(x, first.weight).whole()
            sums = weighted_sum(graph, h, target_scale=scale)
            out = sums + (1 + self.eps) * h[: graph.num_targets]
        elif takes_block_sum(x, graph):
            both = block_sum(graph, x, working_dtype(x), target_scale=scale, beside=True)
            # With eps folded into the weights, training eps needs no gradient of the features.
            out = Output(both, [first.weight, (1 + self.eps) * first.weight]).whole()
        else:
            return super().convolve(x, graph)
        return self._after_first_product(out)

    def of_sums(self, rows: NodeRows, residual: torch.nn.Linear | None) -> Output:
        weight = cast(list[Any], self.nn)[0].weight
        out = project(rows, weight, (1 + self.eps) * weight, ones=True).whole()
        output = self._after_first_product(out)
        if residual is None:
            return output
        mapped = project(
            rows, torch.zeros_like(residual.weight), residual.weight, ones=True
        ).whole()
        return output.with_bias(residual.bias)._replace(added=mapped)

    def _after_first_product(self, out: Tensor) -> Output:
        first, norm, _, last = cast(list[Any], self.nn)
        hidden = epilogue(out, first.bias, norm=norm, activation="relu")
        return Output(hidden, [last.weight], last.bias)


def gin_network(in_channels: int, hidden: int, out_channels: int) -> torch.nn.Sequential:
    nn = torch.nn
    return nn.Sequential(
        nn.Linear(in_channels, hidden),
        nn.LayerNorm(hidden),
        nn.ReLU(),
        nn.Linear(hidden, out_channels),
    )


def _reset(part: Any) -> None:
    if hasattr(part, "reset_parameters"):
        part.reset_parameters()
    elif isinstance(part, torch.nn.Module):
        for child in part.children():
            _reset(child)
