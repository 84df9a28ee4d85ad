"""Sums over a sampled block, on rows that may be scattered; `BlockSum` in kernels/common/sum.h."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from hubwarp._native import convolve
from hubwarp.graph.block import Block
from hubwarp.ops.checks import refuse_second_order
from hubwarp.ops.launch import Rows, Traversal, aligned, long_vector, rows_of
from hubwarp.ops.scattered import Scattered
from hubwarp.ops.sweep import ELEMENTS


class _Terms(NamedTuple):
    edge_weight: Tensor | None
    source_scale: Tensor | None
    target_scale: Tensor | None
    self_scale: Tensor | None
    self_rows: int
    skip_loops: bool


def _run(rows: Rows, x: Tensor | Scattered, out: Tensor, terms: _Terms) -> Tensor:
    """If `out` is twice as wide as `x`, the self term goes beside the sum; if half, it lies so."""
    dense, addresses = (aligned(x), None) if isinstance(x, Tensor) else (None, x.addresses)
    width = min(x.shape[1], out.shape[1])
    # Not `vector_length`: one kernel serves rows of 16 and of 32 bits, in 4 columns at the most.
    vector = 4 if width % 4 == 0 else 2 if width % 2 == 0 else 1
    vector = (dense is not None and long_vector(rows, dense, width)) or vector
    Traversal(rows, out, width, vector, tiled=False).run(
        convolve.block_sum,
        sum=convolve.Sum(
            x=dense,
            out=out,
            width=width,
            edge_weight=terms.edge_weight,
            source_scale=terms.source_scale,
            target_scale=terms.target_scale,
            self_scale=terms.self_scale,
            self_rows=terms.self_rows,
        ),
        element=ELEMENTS[x.dtype],
        addresses=addresses,
        x_stride=x.shape[1],
        out_stride=out.shape[1],
        self_column=x.shape[1] - width,
        beside=out.shape[1] > width,
        out_bf16=out.dtype == torch.bfloat16,
    )
    return out


class _BlockSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor | Scattered,
        block: Block,
        terms: _Terms,
        dtype: torch.dtype,
        beside: bool,
    ) -> Tensor:
        ctx.block, ctx.terms, ctx.dtype, ctx.width = block, terms, x.dtype, x.shape[1]
        shape = (block.num_targets, ctx.width * (1 + beside))
        out = torch.empty(shape, dtype=dtype, device=block.device)
        return _run(rows_of(block.incoming, terms.skip_loops), x, out, terms)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        terms, edges = ctx.terms, ctx.block.outgoing()
        transposed = terms._replace(
            edge_weight=None if terms.edge_weight is None else edges.arrange(terms.edge_weight),
            source_scale=terms.target_scale,
            target_scale=terms.source_scale,
        )
        out = grad.new_empty((ctx.block.num_sources, ctx.width), dtype=ctx.dtype)
        _run(rows_of(edges, terms.skip_loops), grad.contiguous(), out, transposed)
        return out, None, None, None, None


def block_sum(
    block: Block,
    x: Tensor | Scattered,
    dtype: torch.dtype,
    *,
    edge_weight: Tensor | None = None,
    source_scale: Tensor | None = None,
    target_scale: Tensor | None = None,
    self_scale: Tensor | None = None,
    skip_loops: bool = False,
    beside: bool = False,
) -> Tensor:
    """`weighted_sum`, with factors that take no gradient.

    With `beside`, each target's own row follows its sum, as [targets, 2 * width], ready for one
    product.
    """
    self_rows = block.num_targets if beside or self_scale is not None else 0
    terms = _Terms(edge_weight, source_scale, target_scale, self_scale, self_rows, skip_loops)
    if isinstance(x, Tensor):
        return _BlockSum.apply(x.contiguous(), block, terms, dtype, beside)
    out = _BlockSum.apply(x, block, terms, dtype, beside)
    x.release()
    return out
