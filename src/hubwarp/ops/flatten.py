"""This op copies gradients into one buffer. Its kernel is kernels/common/flatten.h."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hubwarp._native import dense
from hubwarp.graph.native_call import call_on

# Above this many values, copying a tensor takes far longer than launching the copy.
_MOST_VALUES = 2**22


def flatten_into(out: Tensor, tensors: Sequence[Tensor]) -> None:
    """Concatenates flattened float32 tensors into `out`, with no launch for each strided one."""
    if (
        out.is_cuda
        and len(out) <= _MOST_VALUES
        and all(each.dtype == out.dtype for each in tensors)
    ):
        flatten_by_kernel(out, tensors)
    else:
        torch.cat([each.flatten() for each in tensors], out=out)


def flatten_by_kernel(out: Tensor, tensors: Sequence[Tensor]) -> None:
    matrices = [
        each if each.dim() == 2 else each.reshape(1, -1) for each in tensors if each.numel()
    ]
    for start in range(0, len(matrices), dense.MOST_FLATTENED):
        described = []
        values = 0
        for matrix in matrices[start : start + dense.MOST_FLATTENED]:
            described.append(
                dense.StridedMatrix(
                    at=matrix,
                    columns=matrix.shape[1],
                    row_stride=matrix.stride(0),
                    column_stride=matrix.stride(1),
                    first=values,
                )
            )
            values += matrix.numel()
        call_on(out.device, dense.flatten, matrices=described, values=values, out=out)
        out = out[values:]
