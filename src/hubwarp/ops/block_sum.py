"""Sums over a sampled block, for the training step; `BlockSum` in kernels/common/sum.h."""

from typing import Any

import torch
from torch import Tensor

from hubwarp._native import convolve
from hubwarp.graph.graph import Graph
from hubwarp.graph.native_call import ELEMENTS
from hubwarp.ops.launch import Rows, aligned, rows_of, traverse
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
    vector = 4 if width % 4 == 0 else 2 if width % 2 == 0 else 1
    layout = (x_width, out.shape[1], x_width - width, out.shape[1] > width)
    arguments = (dense, out, width, *factors, self_rows, ELEMENTS[x.dtype], where, *layout)
    bf16 = out.dtype == torch.bfloat16
    traverse(convolve.block_sum, rows, out, vector, 1, *arguments, bf16, width=width)
    return out


class _Beside(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor | Scattered, block: Graph, scale: Tensor, dtype: torch.dtype
    ) -> Tensor:
        ctx.block, ctx.scale, ctx.dtype = block, scale, x.dtype
        width = x.shape[1] if isinstance(x, Tensor) else x.width
        out = scale.new_empty((block.num_targets, 2 * width), dtype=dtype)
        return _run(rows_of(block._incoming), x, out, (None, None, scale, None), block.num_targets)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        block, factors = ctx.block, (None, ctx.scale, None, None)
        out = grad.new_empty((block.num_sources, grad.shape[1] // 2), dtype=ctx.dtype)
        _run(rows_of(block._outgoing()), grad.contiguous(), out, factors, block.num_targets)
        return out, None, None, None


def sum_beside_self(
    block: Graph, x: Tensor | Scattered, scale: Tensor, dtype: torch.dtype
) -> Tensor:
    """[targets, 2 * width]: `scale[v] * sum(x[u])`, and then `x[v]`, ready for one product."""
    return _Beside.apply(x.contiguous() if isinstance(x, Tensor) else x, block, scale, dtype)


def scattered_sum(
    block: Graph,
    x: Scattered,
    dtype: torch.dtype,
    *,
    edge_weight: Tensor | None,
    source_scale: Tensor,
    target_scale: Tensor,
    self_scale: Tensor,
    skip_loops: bool,
) -> Tensor:
    """`weighted_sum` of features, which take no gradient."""
    out = self_scale.new_empty((block.num_targets, x.width), dtype=dtype)
    factors = (edge_weight, source_scale, target_scale, self_scale)
    return _run(rows_of(block._incoming, skip_loops), x, out, factors, block.num_targets)
