"""This op takes the columnwise maximum over in-edges. Its kernel is kernels/common/max.h.

Sources that tie for a maximum share its gradient evenly.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from hubwarp._native import convolve
from hubwarp.graph.edge_list import EdgeList
from hubwarp.graph.graph import Graph
from hubwarp.ops import portable
from hubwarp.ops.checks import for_kernel, refuse_forward_mode, refuse_second_order
from hubwarp.ops.launch import Rows, aligned, plain_traversal, registered, rows_of


@registered
def _max(rows: Rows, x: Tensor, count_ties: bool) -> Iterator[tuple[Tensor, Tensor]]:
    """Gives the maxima, and with `count_ties` how many in-edges attain each maximum."""
    width = x.shape[1]
    ties = x.new_empty((rows.size if count_ties else 0, width), dtype=torch.float32)
    out = x.new_empty((rows.size, width))
    yield out, ties
    plain_traversal(rows, x).run(
        convolve.max, x=aligned(x), out=out, width=width, ties=ties if count_ties else None
    )


@registered
def _max_grad(rows: Rows, x: Tensor, out: Tensor, share: Tensor) -> Iterator[Tensor]:
    """Gives the gradient of `x`, by a traversal of the out-edges in `rows`.

    `share` is the gradient of `out` divided by the number of ties. A source receives the share of
    each maximum that its value equals.
    """
    grad_x = x.new_empty(x.shape)
    yield grad_x
    x, out, share = map(aligned, (x, out, share))
    plain_traversal(rows, x).run(
        convolve.max_grad, x=x, out=out, width=x.shape[1], share=share, grad_x=grad_x
    )


class _Maximum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, graph: Graph) -> Tensor:
        out, ties = _max(*rows_of(graph.incoming), x, True)
        ctx.graph = graph
        ctx.save_for_backward(x, out, ties)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        refuse_second_order()
        x, out, ties = ctx.saved_tensors
        return _max_grad(*rows_of(ctx.graph.outgoing()), x, out, grad / ties), None


def maximum(graph: Graph, x: Tensor) -> Tensor:
    """Returns each target's columnwise maximum over its sources.

    The caller must have checked that `x` suits the graph. An `EdgeList` uses torch's own scatter
    instead of the kernel.
    """
    if isinstance(graph, EdgeList):
        return portable.maximum(graph, x)
    refuse_forward_mode(x)
    if torch.is_grad_enabled() and x.requires_grad:
        out = _Maximum.apply(for_kernel(x), graph)
    else:
        out = _max(*rows_of(graph.incoming), for_kernel(x), False)[0]
    return out.to(x.dtype)
