"""A `Sweep` lays a pass of kernels/common/sweep.h over a matrix."""

import torch
from torch import Tensor

from hubwarp._native import dense
from hubwarp.graph.native_call import call_on
from hubwarp.ops.launch import aligned
from hubwarp.ops.tuning import WARP

ELEMENTS = {
    torch.float32: dense.Element.float32,
    torch.bfloat16: dense.Element.bfloat16,
    torch.float16: dense.Element.float16,
    torch.int8: dense.Element.int8,
}

# These threads keep enough loads in flight to saturate an H100's memory, and leave few enough
# partial sums to add up afterwards.
_GPU_THREADS = 2**17
_GPU_THREADS_WITHOUT_SUMS = 2**21
_CPU_STRIPES = 64
_CPU_STRIPE_ELEMENTS = 2**15


class Sweep:
    """The stripes of a pass over a matrix of the shape, type and device of `like`.

    Args:
        sums: how many sums the pass keeps for each column.
        heads: the number of equal parts of a row. No load straddles two parts.
        reads: the type that is read, if it differs from the type of `like`.
        folds: whether the pass is a layer norm's, which first folds each row.
    """

    def __init__(
        self,
        like: Tensor,
        *,
        sums: int = 0,
        heads: int = 1,
        reads: torch.dtype | None = None,
        folds: bool = False,
    ) -> None:
        rows, width = like.shape
        vector = 4 if width // heads % 4 == 0 else 1
        # The stripes fix the order of the sums, so they follow from the shape alone.
        if like.is_cuda:
            threads = _GPU_THREADS if sums else _GPU_THREADS_WITHOUT_SUMS
            a_stripe = max(width // vector, 1)
            if folds and vector > 1 and width <= dense.WIDEST_IN_ONE_PASS:
                a_stripe = min(a_stripe, WARP)
            stripes = min(rows // 2, threads // a_stripe) + 1
        else:
            stripes = min(rows * width // _CPU_STRIPE_ELEMENTS, _CPU_STRIPES - 1) + 1
        self._parts = like.new_empty((stripes, sums, width), dtype=torch.float32) if sums else None
        self.native = dense.Sweep(
            rows=rows,
            width=width,
            heads=heads,
            element=ELEMENTS[reads or like.dtype],
            vector=vector,
            stripes=stripes,
            sums=self._parts,
        )

    def totals(self, out: Tensor | None = None) -> Tensor:
        """Returns the column sums as float32 [sums, width]. Call it after the pass is queued."""
        assert self._parts is not None
        if not self._parts.is_cuda:
            return torch.sum(self._parts, dim=0, out=out)
        stripes, sums, width = self._parts.shape
        out = self._parts.new_empty((sums, width)) if out is None else out
        # torch's own sum takes several times as long on a matrix of this shape.
        call_on(out.device, dense.add_stripes, self._parts, stripes, sums * width, out)
        return out


def column_totals(matrix: Tensor) -> Tensor:
    """Returns the sum of each column, as float32 [1, columns]."""
    matrix = aligned(matrix.contiguous())
    sweep = Sweep(matrix, sums=1)
    call_on(matrix.device, dense.column_total, sweep=sweep.native, x=matrix)
    return sweep.totals()
