"""`block_sum` sums rows over a sampled block. They may be scattered, or not yet activated.

The kernels are `BlockSum` in kernels/common/sum.h, and the ones in kernels/common/activated.h.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hubwarp._native import convolve, dense
from hubwarp.graph.adjacency import Adjacency
from hubwarp.graph.graph import Graph
from hubwarp.ops.checks import refuse_second_order
from hubwarp.ops.epilogue import Activated, Pass
from hubwarp.ops.launch import Traversal, aligned, long_vector, rows_of
from hubwarp.ops.scattered import DenseRows, Scattered
from hubwarp.ops.sweep import ELEMENTS, Sweep, column_totals
from hubwarp.ops.tuning import has_short_rows
from hubwarp.ops.weighted_sum import Factors

# A CPU waits on arithmetic and not on memory, so it gives the epilogue a pass of its own.
_FUSING_DEVICES = ("cuda",)
BIAS_COLUMNS = convolve.BIAS_COLUMNS
# If a source is read more often than this on average, an epilogue is cheaper in a pass of its own.
_MOST_READS = 2
# Short rows of int8 codes wait on their loads, and not for bytes, so a thread takes more columns.
_CODES_A_THREAD = 8


class _Fused(NamedTuple):
    """A kernel of activated.h, its epilogue, and a bit mask of the values that pass through."""

    kernel: Any
    epilogue: dense.Epilogue
    passed: Tensor | None


class _Sum(NamedTuple):
    """The factors and the column layout of a sum, or of the sum's gradient."""

    edges: Adjacency
    width: int
    factors: Factors
    self_rows: int
    skip_loops: bool
    self_column: int = 0
    """If not 0, the column of the input at which the gradient of a row's copy begins."""
    beside: bool = False
    ones: bool = False

    def transposed(self, edges: Adjacency) -> "_Sum":
        factors = self.factors.transposed(edges)
        self_column = self.width if self.beside else 0
        return _Sum(edges, self.width, factors, self.self_rows, self.skip_loops, self_column)

    def run(self, x: Tensor | Scattered, dtype: torch.dtype, fused: _Fused | None = None) -> Tensor:
        rows = rows_of(self.edges, self.skip_loops)
        width = self.width
        columns = 2 * width if self.beside else width
        if self.ones:
            columns += BIAS_COLUMNS
        out = torch.empty((rows.size, columns), dtype=dtype, device=x.device)
        matrix, addresses = (aligned(x), None) if isinstance(x, Tensor) else (None, x.addresses)
        native = convolve.BlockSum(
            sum=self.factors.native(matrix, out, width, self.self_rows),
            element=ELEMENTS[x.dtype],
            addresses=addresses,
            scales=None if isinstance(x, Tensor) else x.scales,
            x_stride=x.shape[1],
            out_stride=out.shape[1],
            self_column=self.self_column,
            beside=self.beside,
            out_bf16=dtype == torch.bfloat16,
            ones=self.ones,
        )
        if fused:
            traversal = Traversal(rows, out, width, convolve.ACTIVATED_COLUMNS, tiled=False)
            traversal.run(fused.kernel, sum=native, epilogue=fused.epilogue, passed=fused.passed)
            return out
        # `vector_length` does not apply: one kernel loads up to 4 columns of any type.
        vector = math.gcd(width, 4)
        if matrix is not None:
            vector = long_vector(rows, matrix, width) or vector
        elif x.dtype == torch.int8 and has_short_rows(rows.size, len(rows.indices)):
            vector = math.gcd(width, _CODES_A_THREAD)
        Traversal(rows, out, width, vector, tiled=False).run(convolve.block_sum, sum=native)
        return out


class _BlockSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor | Scattered, block: Graph, terms: _Sum, dtype: torch.dtype
    ) -> Tensor:
        ctx.block = block
        ctx.terms = terms
        ctx.dtype = x.dtype
        return terms.run(x, dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        transposed = ctx.terms.transposed(ctx.block.outgoing())
        return transposed.run(grad.contiguous(), ctx.dtype), None, None, None


class _ActivatedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, block: Graph, terms: _Sum, given: Pass, *leaves: Tensor | None) -> Tensor:
        ctx.block = block
        ctx.terms = terms
        ctx.options = given.options
        x = given.x
        ctx.epilogue = given.native(Sweep(x))
        ctx.has_shift = given.shift is not None
        given.measure_rows()
        passed = None
        if given.moments is None and x.requires_grad:
            passed = x.new_empty((len(x), x.shape[1] // 8), dtype=torch.uint8)
        ctx.save_for_backward(passed, *(() if passed is not None else (given.moments, *leaves)))
        return terms.run(x, x.dtype, _Fused(convolve.activated_sum, ctx.epilogue, passed))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        passed, *saved = ctx.saved_tensors
        grad = grad.contiguous()
        transposed = ctx.terms.transposed(ctx.block.outgoing())
        if passed is not None:  # This kernel reads only the dropout rate from the epilogue.
            fused = _Fused(convolve.activated_grad, ctx.epilogue, passed)
            grad_x = transposed.run(grad, grad.dtype, fused)
            grad_shift = column_totals(grad_x)[0] if ctx.has_shift else None
            return None, None, None, grad_x, grad_shift, None, None
        # A norm's gradient needs sums down the columns, which a traversal cannot compute.
        given = Pass(ctx.options, *saved)
        return None, None, None, *given.gradients(transposed.run(grad, grad.dtype))


def block_sum(
    block: Graph,
    x: DenseRows,
    dtype: torch.dtype,
    *,
    skip_loops: bool = False,
    beside: bool = False,
    ones: bool = False,
    **given: Tensor | None,
) -> Tensor:
    """Computes a `weighted_sum` laid out for one matrix product. The factors take no gradient.

    With `beside`, each target's own row follows its sum. With `ones`, a 1 and zeros follow, in
    `BIAS_COLUMNS` columns, so that the product adds the bias and finds its gradient.
    """
    factors = Factors(**given)
    self_rows = block.num_targets if beside or factors.self_scale is not None else 0
    terms = _Sum(
        block.incoming, x.shape[1], factors, self_rows, skip_loops, beside=beside, ones=ones
    )
    if isinstance(x, Activated):
        if _activates_as_it_reads(block, x, dtype):
            return _ActivatedSum.apply(block, terms, x.given, *x.given.leaves)
        x = x.collect()
    if isinstance(x, Tensor):
        return _BlockSum.apply(x.contiguous(), block, terms, dtype)
    out = _BlockSum.apply(x, block, terms, dtype)
    x.release()
    return out


def _activates_as_it_reads(block: Graph, x: Activated, dtype: torch.dtype) -> bool:
    suits = x.given.x.dtype == dtype and x.shape[1] % convolve.ACTIVATED_COLUMNS == 0
    suits = suits and x.given.options.activation == "relu" and x.device.type in _FUSING_DEVICES
    return suits and x.collected is None and block.num_edges <= _MOST_READS * block.num_sources
