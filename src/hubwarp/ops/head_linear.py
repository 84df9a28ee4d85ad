"""A linear map for each head of a matrix, without the copies that `einsum` makes around it."""

from typing import Any

import torch
from torch import Tensor

from hubwarp.ops.checks import refuse_second_order
from hubwarp.ops.scattered import working_dtype


def head_linear(x: Tensor, weight: Tensor) -> Tensor:
    """[rows, heads * outputs], from [rows, heads * inputs] and [heads, outputs, inputs]."""
    dtype = working_dtype(x)
    return _HeadLinear.apply(x.to(dtype), weight.to(dtype))


class _HeadLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _times(x, weight.mT)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        refuse_second_order()
        x, weight = ctx.saved_tensors
        heads, outputs, inputs = weight.shape
        # A batched product would leave each head's long sum to one block of threads.
        all_pairs = (grad.T @ x).view(heads, outputs, heads, inputs)
        return _times(grad, weight), all_pairs.diagonal(dim1=0, dim2=2).permute(2, 0, 1)


def _times(x: Tensor, matrices: Tensor) -> Tensor:
    heads, inputs, outputs = matrices.shape
    out = x.new_empty((len(x), heads, outputs))
    torch.bmm(x.unflatten(1, (heads, inputs)).transpose(0, 1), matrices, out=out.transpose(0, 1))
    return out.flatten(1)
