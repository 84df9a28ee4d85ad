"""Sums over a sampled block, for the training step; `BlockSum` in kernels/common/sum.h."""

from typing import Any

import torch
from torch import Tensor

from hubwarp._native import convolve
from hubwarp.graph.graph import Graph
from hubwarp.graph.native_call import ELEMENTS
from hubwarp.ops.launch import Rows, aligned, long_vector, rows_of, traverse
from hubwarp.ops.scattered import Scattered


def _run(
    rows: Rows,
    x: Tensor | Scattered,
    out: Tensor,
    factors: tuple[Tensor | None, ...],
    self_rows: int,
) -> Tensor:
    """If `out` is twice as wide as `x`, the self term goes beside the sum; if half, it lies so."""
    x_width = x.shape[1] if isinstance(x, Tensor) else x.width
    dense, where = (aligned(x), None) if isinstance(x, Tensor) else (None, x.addresses)
    width = min(x_width, out.shape[1])
    # Not `vector_length`: one kernel serves rows of 16 and of 32 bits, in 4 columns at the most.
    vector = 4 if width % 4 == 0 else 2 if width % 2 == 0 else 1
    vector = (dense is not None and long_vector(rows, dense, width)) or vector
    layout = (x_width, out.shape[1], x_width - width, out.shape[1] > width)
    arguments = (dense, out, width, *factors, self_rows, ELEMENTS[x.dtype], where, *layout)
    bf16 = out.dtype == torch.bfloat16
    traverse(convolve.block_sum, rows, out, vector, 1, *arguments, bf16, width=width, tiled=False)
    return out


class _BlockSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor | Scattered,
        block: Graph,
        factors: tuple[Tensor | None, ...],
        dtype: torch.dtype,
        beside: bool,
    ) -> Tensor:
        ctx.block, ctx.factors, ctx.dtype = block, factors, x.dtype
        ctx.width = x.shape[1] if isinstance(x, Tensor) else x.width
        shape = (block.num_targets, ctx.width * (1 + beside))
        out = torch.empty(shape, dtype=dtype, device=block.device)
        return _run(rows_of(block.incoming), x, out, factors, block.num_targets)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        block, edges = ctx.block, ctx.block.outgoing()
        weight, source_scale, target_scale, self_scale = ctx.factors
        weight = None if weight is None else edges.arrange(weight)
        out = grad.new_empty((block.num_sources, ctx.width), dtype=ctx.dtype)
        factors = (weight, target_scale, source_scale, self_scale)
        _run(rows_of(edges), grad.contiguous(), out, factors, block.num_targets)
        return out, None, None, None, None


def block_sum(
    block: Graph,
    x: Tensor | Scattered,
    dtype: torch.dtype,
    *,
    edge_weight: Tensor | None = None,
    source_scale: Tensor | None = None,
    target_scale: Tensor | None = None,
    self_scale: Tensor | None = None,
    beside: bool = False,
) -> Tensor:
    """`weighted_sum` with factors that take no gradient, and with a self scale of 1 by default.

    With `beside`, the self term is not added but follows the sum, as [targets, 2 * width], ready
    for one product.
    """
    factors = (edge_weight, source_scale, target_scale, self_scale)
    x = x.contiguous() if isinstance(x, Tensor) else x
    return _BlockSum.apply(x, block, factors, dtype, beside)
