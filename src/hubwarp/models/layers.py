"""The convolutions as a training step runs them on a block, in two halves.

`collect` has no parameters, so for the first layer it reads the features where they lie.
`transform` leaves the bias to the activation. Together they equal the layer's own forward.
"""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from hubwarp.graph.graph import Graph
from hubwarp.nn import GATConv, GCNConv, GINConv, SAGEConv
from hubwarp.nn.sampled import whole_over_drawn
from hubwarp.ops.block_sum import block_sum
from hubwarp.ops.maximum import maximum
from hubwarp.ops.norm import norm_and_relu
from hubwarp.ops.scattered import Scattered


def collect(conv: nn.Module, x: Tensor | Scattered, block: Graph, dtype: torch.dtype) -> Tensor:
    if isinstance(conv, GCNConv):
        factors = conv._factors(block, None)
        # A store has no loops to skip.
        return block_sum(block, x, dtype, **{k: v for k, v in factors.items() if k != "skip_loops"})
    if isinstance(conv, GINConv) or (isinstance(conv, SAGEConv) and conv.aggr != "max"):
        mean = isinstance(conv, SAGEConv) and conv.aggr == "mean"
        scale = block.inverse_degree() if mean else whole_over_drawn(block)
        return block_sum(block, x, dtype, target_scale=scale, beside=True)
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
        first, norm, _, last = cast(list[Any], conv.nn)
        # With eps in the weights, the features need no gradient for its sake.
        x = linear(x, torch.cat([first.weight, (1 + conv.eps) * first.weight], dim=1))
        x = norm_and_relu(x, first.bias, norm)
        out, bias = linear(x, last.weight), last.bias
    else:
        assert isinstance(conv, GATConv)
        out, bias = (
            conv._attend(block, conv.lin(x), *_attention_ends(conv, x, block), key),
            conv.bias,
        )
    assert bias is not None
    return out, bias


def _attention_ends(conv: GATConv, x: Tensor, block: Graph) -> tuple[Tensor, Tensor]:
    """The two vectors; or the scores, if they come more cheaply from narrow features."""
    weight = conv.lin.weight
    if x.requires_grad or x.shape[1] >= weight.shape[0]:
        return conv.att_src, conv.att_dst
    by_head = weight.view(conv.heads, conv.out_channels, -1)
    source, target = (torch.cat([conv.att_src, conv.att_dst]).unsqueeze(3) * by_head).sum(dim=2)
    return linear(x, source), linear(x[: block.num_targets], target)
