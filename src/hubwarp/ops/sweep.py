"""A `Sweep` lays a pass of kernels/common/sweep.h over a matrix."""

import torch
from torch import Tensor

from hubwarp._native import dense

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
    """

    def __init__(
        self, like: Tensor, *, sums: int = 0, heads: int = 1, reads: torch.dtype | None = None
    ) -> None:
        rows, width = like.shape
        vector = 4 if width // heads % 4 == 0 else 1
        # The stripes fix the order of the sums, so they follow from the shape alone.
        if like.is_cuda:
            threads = _GPU_THREADS if sums else _GPU_THREADS_WITHOUT_SUMS
            stripes = min(rows // 2, threads * vector // max(width, 1)) + 1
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
        return torch.sum(self._parts, dim=0, out=out)
