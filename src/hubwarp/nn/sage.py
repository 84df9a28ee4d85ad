"""GraphSAGE (Hamilton, Ying and Leskovec, 2017)."""

from torch import Tensor, nn

from hubwarp.graph.graph import Graph
from hubwarp.ops.aggregation import aggregate


class SAGEConv(nn.Module):
    """x: [sources, in_channels] -> [targets, out_channels]."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.in_channels, self.out_channels = in_channels, out_channels
        self.lin_l = nn.Linear(in_channels, out_channels)
        self.lin_r = nn.Linear(in_channels, out_channels, bias=False)

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        if self.out_channels < self.in_channels:
            narrow = nn.functional.linear(x, self.lin_l.weight)
            out = aggregate(graph, narrow, "mean") + self.lin_l.bias
        else:
            out = self.lin_l(aggregate(graph, x, "mean"))
        return out + self.lin_r(x[: graph.num_targets])
