"""Laying a pass of kernels/common/sweep.h over a matrix."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hubwarp.graph.native_call import ELEMENTS, call_on

# Enough loads in flight to fill an H100's memory, and few enough sums to add up afterwards.
_GPU_THREADS = 2**17
_CPU_STRIPES, _CPU_STRIPE_ELEMENTS = 64, 2**15


def sweep(
    kernel: Callable[..., None],
    like: Tensor,
    *arguments: Any,
    sums: int = 0,
    heads: int = 1,
    reads: torch.dtype | None = None,
) -> Tensor | None:
    """Runs over a matrix of the shape, type and device of `like`; returns float32 [sums, width].

    Args:
        sums: the functor's kSums.
        heads: the equal parts of a row, which no load straddles.
        reads: the type that is read, if it is not that of `like`.
    """
    rows, width = like.shape
    vector = 4 if width // heads % 4 == 0 else 1
    # The stripes fix the order of the sums, so they follow from the shape alone.
    if like.is_cuda:
        stripes = min(rows // 2, _GPU_THREADS * vector // max(width, 1)) + 1
    else:
        stripes = min(rows * width // _CPU_STRIPE_ELEMENTS, _CPU_STRIPES - 1) + 1
    parts = like.new_empty((stripes, sums, width), dtype=torch.float32) if sums else None
    start = 0 if parts is None else parts.data_ptr()
    shape = (rows, width, heads, ELEMENTS[reads or like.dtype], vector, stripes, start)
    call_on(like.device, kernel, shape, *arguments)
    return None if parts is None else parts.sum(dim=0)
