"""The weighted sum over in-edges; kernels/common/sum.h is its kernel."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from hubwarp._native import convolve
from hubwarp.graph.graph import Graph
from hubwarp.ops.checks import for_kernel
from hubwarp.ops.launch import ROWS_SCHEMA, Rows, rows_of, traverse, vector_length

torch.library.define(
    "hubwarp::weighted_sum",
    "(Tensor x, Tensor? edge_weight, Tensor? source_scale, Tensor? target_scale, "
    f"Tensor? self_scale, {ROWS_SCHEMA}) -> Tensor",
)


@torch.library.register_fake("hubwarp::weighted_sum")
def _allocate(x: Tensor, *rest: Any) -> Tensor:
    return x.new_empty((Rows(*rest[4:]).indptr.shape[0] - 1, x.shape[1]))


@torch.library.impl("hubwarp::weighted_sum", ("cpu", "cuda"))
def _run(x: Tensor, *rest: Any) -> Tensor:
    factors = [None if each is None else each.contiguous() for each in rest[:4]]
    x, rows = x.contiguous(), Rows(*rest[4:])
    out = x.new_empty((len(rows.indptr) - 1, x.shape[1]))
    self_rows = 0 if factors[3] is None else len(factors[3])
    vector = vector_length(x.shape[1], x, out)
    traverse(convolve.sum, rows, x, vector, 1, x, out, x.shape[1], *factors, self_rows)
    return out


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        source_scale: Tensor | None,
        target_scale: Tensor | None,
        self_scale: Tensor | None,
        graph: Graph,
        skip_loops: bool,
    ) -> Tensor:
        ctx.graph, ctx.skip_loops = graph, skip_loops
        ctx.save_for_backward(source_scale, target_scale, self_scale)
        rows = rows_of(graph._incoming, skip_loops)
        return torch.ops.hubwarp.weighted_sum.default(
            x, None, source_scale, target_scale, self_scale, *rows
        )

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        source_scale, target_scale, self_scale = ctx.saved_tensors
        rows = rows_of(ctx.graph._outgoing(), ctx.skip_loops)
        grad_x = torch.ops.hubwarp.weighted_sum.default(
            grad, None, target_scale, source_scale, self_scale, *rows
        )
        return grad_x, None, None, None, None, None


def weighted_sum(
    graph: Graph,
    x: Tensor,
    *,
    source_scale: Tensor | None = None,
    target_scale: Tensor | None = None,
    self_scale: Tensor | None = None,
    skip_loops: bool = False,
) -> Tensor:
    """`target_scale[v] * sum(source_scale[u] * x[u]) + self_scale[v] * x[v]` for each target v.

    The caller has checked `x`. Scales are float32 constants on the graph's device.
    """
    scales = (source_scale, target_scale, self_scale)
    return _WeightedSum.apply(for_kernel(x), *scales, graph, skip_loops).to(x.dtype)
