"""GCN (Kipf and Welling, 2017)."""

import torch
from torch import Tensor, nn

from hubwarp.graph.graph import Graph
from hubwarp.ops.checks import check_features
from hubwarp.ops.weighted_sum import weighted_sum


class GCNConv(nn.Module):
    """x: [sources, in_channels] -> [targets, out_channels]."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.in_channels, self.out_channels = in_channels, out_channels
        self.lin = nn.Linear(in_channels, out_channels, bias=False)
        self.bias = nn.Parameter(torch.zeros(out_channels))
        nn.init.xavier_uniform_(self.lin.weight)

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        check_features(graph, x, graph.num_sources)
        if self.out_channels < self.in_channels:
            return _propagate(graph, self.lin(x)) + self.bias
        return self.lin(_propagate(graph, x)) + self.bias


def _propagate(graph: Graph, x: Tensor) -> Tensor:
    source, target, own = graph._derive("gcn", lambda: _scales(graph))
    return weighted_sum(
        graph, x, source_scale=source, target_scale=target, self_scale=own, skip_loops=True
    )


def _scales(graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
    ones = torch.ones(graph.num_sources, 1, device=graph.device)
    drawn = weighted_sum(graph, ones, skip_loops=True)[:, 0]
    whole = drawn if graph._whole_degree is None else graph._whole_degree
    source, targets = (whole + 1).rsqrt(), slice(graph.num_targets)
    return source, source[targets] * whole[targets] / drawn.clamp(min=1), 1 / (whole[targets] + 1)
