"""A user's model, as docs/extending.md of the release has it, with a file that it imports."""

from itertools import pairwise

from own_gate import Gate
from torch import nn

from hubwarp.nn import SAGEConv


class Gated(nn.Module):
    def __init__(self, in_channels, out_channels, num_layers, hidden, dropout, slope=0.0):
        super().__init__()
        widths = [in_channels, *[hidden] * (num_layers - 1), out_channels]
        self.convs = nn.ModuleList(SAGEConv(*pair, aggr="sum") for pair in pairwise(widths))
        self.gate = Gate(hidden, slope)

    def forward(self, layer, x, block):
        out = self.convs[layer](x, block)
        return self.gate(out) if layer < len(self.convs) - 1 else out
