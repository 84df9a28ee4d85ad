"""This op takes the columnwise maximum over in-edges. Its kernel is kernels/common/max.h.

Sources that tie for a maximum share its gradient evenly.
"""

from typing import Any

import torch
from torch import Tensor

from hubwarp._native import convolve
from hubwarp.graph.edge_list import EdgeList
from hubwarp.graph.graph import Graph
from hubwarp.ops import portable
from hubwarp.ops.checks import for_kernel, refuse_forward_mode, refuse_second_order
from hubwarp.ops.launch import Rows, aligned, plain_traversal, register, rows_of


def _new_outputs(rows: Rows, x: Tensor, count_ties: bool) -> tuple[Tensor, Tensor]:
    ties = x.new_empty((rows.size if count_ties else 0, x.shape[1]), dtype=torch.float32)
    return x.new_empty((rows.size, x.shape[1])), ties


def _run_max(rows: Rows, x: Tensor, count_ties: bool) -> tuple[Tensor, Tensor]:
    """Returns the maxima, and with `count_ties` how many in-edges attain each maximum."""
    out, ties = _new_outputs(rows, x, count_ties)
    width = x.shape[1]
    plain_traversal(rows, x).run(
        convolve.max, x=aligned(x), out=out, width=width, ties=ties if count_ties else None
    )
    return out, ties


def _new_gradient(rows: Rows, x: Tensor, *_: Tensor) -> Tensor:
    return x.new_empty(x.shape)


def _run_max_grad(rows: Rows, x: Tensor, out: Tensor, share: Tensor) -> Tensor:
    """Returns the gradient of `x`, by a traversal of the out-edges in `rows`.

    `share` is the gradient of `out` divided by the number of ties. A source receives the share of
    each maximum that its value equals.
    """
    grad_x = _new_gradient(rows, x)
    width = x.shape[1]
    plain_traversal(rows, x).run(
        convolve.max_grad,
        x=aligned(x),
        out=aligned(out),
        width=width,
        share=aligned(share),
        grad_x=grad_x,
    )
    return grad_x


_max = register("max", "Tensor x, bool count_ties", "(Tensor, Tensor)", _run_max, _new_outputs)
_max_grad = register(
    "max_grad", "Tensor x, Tensor out, Tensor share", "Tensor", _run_max_grad, _new_gradient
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
