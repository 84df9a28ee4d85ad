"""GraphSAGE (Hamilton, Ying and Leskovec, 2017)."""

from typing import Any

from torch import Tensor, nn

from hubwarp.graph.graph import Graph
from hubwarp.nn.inputs import Edges, Features, Size, refuse_unusual, resolve
from hubwarp.nn.linear import linear, plus_bias, weight_for
from hubwarp.nn.sampled import whole_over_drawn
from hubwarp.ops.aggregation import REDUCTIONS, aggregate
from hubwarp.ops.weighted_sum import weighted_sum


class SAGEConv(nn.Module):
    """`lin_l(aggr(x_u)) + lin_r(x_v)`, where `aggr` is mean, sum or max.

    Shapes:
        x: [sources, in_channels], or a pair with [targets, in_channels] or None.
        Output: [targets, out_channels].
    """

    _estimates_whole_sum = False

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
        super().__init__()
        refuse_unusual(self, options | {"aggr": aggr}, aggr=(*REDUCTIONS, "add"))
        self.in_channels, self.out_channels, self.aggr = in_channels, out_channels, aggr
        self.normalize, self.root_weight, self.project = normalize, root_weight, project
        source, target = (in_channels,) * 2 if isinstance(in_channels, int) else in_channels
        if project:
            if source <= 0:
                raise ValueError("SAGEConv needs in_channels for project=True")
            self.lin = linear(source, source, bias=True)
        self.lin_l = linear(source, out_channels, bias)
        if root_weight:
            self.lin_r = linear(target, out_channels, bias=False)

    def reset_parameters(self) -> None:
        for layer in self.children():
            layer.reset_parameters()  # type: ignore[operator]

    def forward(self, x: Features, edge_index: Edges, size: Size = None) -> Tensor:
        graph, x_source, x_target = resolve(x, edge_index, size)
        if self.project:
            x_source = self.lin(x_source).relu()
        # A sum or mean commutes with the linear map, so it is taken over the narrower rows.
        if self.aggr != "max" and self.out_channels < x_source.shape[1]:
            narrow = nn.functional.linear(x_source, weight_for(self.lin_l, x_source))
            out = self._reduce(graph, narrow)
            out = plus_bias(out, self.lin_l.bias).to(out.dtype)
        else:
            out = self.lin_l(self._reduce(graph, x_source))
        if self.root_weight and x_target is not None:
            out = out + self.lin_r(x_target)
        return nn.functional.normalize(out, dim=-1) if self.normalize else out

    def _reduce(self, graph: Graph, x: Tensor) -> Tensor:
        if self.aggr in ("mean", "max"):
            return aggregate(graph, x, self.aggr)
        growth = whole_over_drawn(graph) if self._estimates_whole_sum else None
        return weighted_sum(graph, x, target_scale=growth)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, aggr={self.aggr}"
