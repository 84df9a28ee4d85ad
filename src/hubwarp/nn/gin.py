"""GIN (Xu, Hu, Leskovec and Jegelka, 2019)."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hubwarp.nn.inputs import Edges, Features, Size, refuse_unusual, resolve
from hubwarp.nn.sampled import whole_over_drawn
from hubwarp.ops.weighted_sum import weighted_sum


class GINConv(torch.nn.Module):
    """`nn((1 + eps) * x_v + sum(x_u))`.

    Shapes:
        x: [sources, width], or a pair with [targets, width] or None.
        Output: what `nn` makes of [targets, width].
    """

    eps: Tensor
    _estimates_whole_sum = False

    def __init__(
        self,
        nn: Callable[[Tensor], Tensor],
        eps: float = 0.0,
        train_eps: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        refuse_unusual(self, options, aggr=("add", "sum"))
        self.nn, self.initial_eps = nn, eps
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
        growth = whole_over_drawn(graph) if self._estimates_whole_sum else None
        if isinstance(x, Tensor):  # The targets' rows are among the sources', so all is one kernel.
            own = (1 + self.eps.float()).expand(graph.num_targets)
            return self.nn(weighted_sum(graph, x, target_scale=growth, self_scale=own))
        out = weighted_sum(graph, x_source, target_scale=growth)
        return self.nn(out if x_target is None else out + (1 + self.eps) * x_target)


def _reset(part: Any) -> None:
    if hasattr(part, "reset_parameters"):
        part.reset_parameters()
    elif isinstance(part, torch.nn.Module):
        for child in part.children():
            _reset(child)
