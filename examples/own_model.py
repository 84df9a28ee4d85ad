"""Two models for `model.name`: `examples/own_model.py:Residual` and `:Normed`."""

from itertools import pairwise

from torch import Tensor, nn

from hubwarp import Block
from hubwarp.nn import BatchNorm, SAGEConv


class Residual(nn.Module):
    """GraphSAGE with a layer norm and a skip connection."""

    capturable = True  # Padding reaches no live row, and the host decides nothing.

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_layers: int,
        hidden: int,
        dropout: float,
        aggr: str = "mean",
    ) -> None:
        super().__init__()
        widths = [in_channels, *[hidden] * (num_layers - 1), out_channels]
        self.convs = nn.ModuleList(SAGEConv(*pair, aggr=aggr) for pair in pairwise(widths))
        self.norms = nn.ModuleList(self.new_norm(hidden) for _ in widths[2:])
        self.dropout = nn.Dropout(dropout)

    def new_norm(self, width: int) -> nn.Module:
        return nn.LayerNorm(width)

    def forward(self, layer: int, x: Tensor, block: Block) -> Tensor:
        out = self.convs[layer](x, block)
        if layer == len(self.convs) - 1:
            return out
        out = self.dropout(self.norms[layer](out).relu())
        return out + x[: block.num_targets] if layer > 0 else out


class Normed(Residual):
    """With hubwarp's batch norm, which unlike torch's leaves out a captured step's padding."""

    def new_norm(self, width: int) -> nn.Module:
        return BatchNorm(width)
