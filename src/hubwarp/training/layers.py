"""The convolutions as a training step runs them on a block, in two halves.

`collect` has no parameters, so for the first layer it reads the features where they lie.
`transform` leaves the bias to the activation. Together they equal the layer's own forward.
"""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from hubwarp.graph.graph import Graph
from hubwarp.nn import GATConv, GCNConv, GINConv, SAGEConv
from hubwarp.nn.sampled import whole_over_drawn
from hubwarp.ops.block_sum import scattered_sum, sum_beside_self
from hubwarp.ops.maximum import maximum
from hubwarp.ops.scattered import Scattered
from hubwarp.ops.weighted_sum import weighted_sum


def collect(conv: nn.Module, x: Tensor | Scattered, block: Graph, dtype: torch.dtype) -> Tensor:
    if isinstance(conv, GCNConv):
        factors = conv._factors(block, None)
        if isinstance(x, Scattered):
            return scattered_sum(block, x, dtype, **factors)
        return weighted_sum(block, x, **factors)
    if isinstance(conv, GINConv) or (isinstance(conv, SAGEConv) and conv.aggr != "max"):
        mean = isinstance(conv, SAGEConv) and conv.aggr == "mean"
        scale = block._inverse_degree() if mean else whole_over_drawn(block)
        assert scale is not None
        return sum_beside_self(block, x, scale, dtype)
    x = x.collect(dtype) if isinstance(x, Scattered) else x
    if isinstance(conv, SAGEConv):
        return torch.cat([maximum(block, x), x[: block.num_targets]], dim=1)
    return x


def transform(conv: nn.Module, x: Tensor, block: Graph, key: Tensor) -> tuple[Tensor, Tensor]:
    """The layer's output without its bias, and the bias. `key` is for attention's dropout."""
    if isinstance(conv, GCNConv):
        out, bias = conv.lin(x), conv.bias
    elif isinstance(conv, SAGEConv):
        weight = torch.cat([conv.lin_l.weight, conv.lin_r.weight], dim=1)
        out, bias = linear(x, weight), conv.lin_l.bias
    elif isinstance(conv, GINConv):
        first, *middle, last = cast(list[nn.Linear], conv.nn)
        # With eps in the weights, the features need no gradient for its sake.
        x = linear(x, torch.cat([first.weight, (1 + conv.eps) * first.weight], dim=1), first.bias)
        for module in middle:
            x = module(x)
        out, bias = linear(x, last.weight), last.bias
    else:
        assert isinstance(conv, GATConv)
        out, bias = conv._attend(block, conv.lin(x), conv.att_src, conv.att_dst, key), conv.bias
    assert bias is not None
    return out, bias
