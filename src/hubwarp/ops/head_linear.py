"""This op maps each head of a matrix linearly, without the copies that `einsum` makes."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hubwarp.ops.checks import refuse_second_order
from hubwarp.ops.scattered import working_dtype

_STRIPES = 64
_TALL_ROWS = 2**16
_TILE = 128


def head_linear(x: Tensor, weight: Tensor) -> Tensor:
    """Maps [rows, heads * inputs] by [heads, outputs, inputs] to [rows, heads * outputs]."""
    dtype = working_dtype(x)
    return _HeadLinear.apply(x.to(dtype).contiguous(), weight.to(dtype))


def tall_linear(x: Tensor, weight: Tensor) -> Tensor:
    """Computes `linear(x, weight)`. If `x` is tall, the gradients beat those of torch in TF32."""
    is_eager = not (torch.is_autocast_enabled("cuda") or torch.compiler.is_compiling())
    if is_eager and _is_tall(x):
        return head_linear(x, weight[None])
    return functional.linear(x, weight)


def _is_tall(x: Tensor) -> bool:
    """Returns whether `x` has many rows, which a GPU will multiply in TF32."""
    suits = x.is_cuda and x.dtype == torch.float32 and len(x) >= _TALL_ROWS
    return suits and torch.backends.cuda.matmul.fp32_precision == "tf32"


class _HeadLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _times(x, weight.mT)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor]:
        refuse_second_order()
        x, weight = ctx.saved_tensors
        grad = grad.contiguous()
        # Hopper's fastest TF32 kernels read both matrices along the axis that is summed.
        grad_x = _times(grad, weight.mT.contiguous().mT) if ctx.needs_input_grad[0] else None
        if len(weight) == 1 and (len(x) < weight.numel() or len(x) % _STRIPES):
            return grad_x, (grad.T @ x)[None]  # Stripes would cost more than they save.
        return grad_x, _weight_gradient(grad, x, len(weight))


def _weight_gradient(grad: Tensor, x: Tensor, heads: int) -> Tensor:
    """Returns the weight's gradient, with a product for each stripe of rows to fill the GPU."""

    def summed(rows: slice, stripes: int) -> Tensor:
        a, b = (each[rows].view(-1, stripes * heads, each.shape[1] // heads) for each in (grad, x))
        return (
            torch.bmm(a.permute(1, 2, 0), b.transpose(0, 1)).unflatten(0, (stripes, heads)).sum(0)
        )

    whole = len(x) // _STRIPES * _STRIPES
    total = summed(slice(whole), _STRIPES)
    return total if whole == len(x) else total + summed(slice(whole, None), 1)


def _times(x: Tensor, matrices: Tensor) -> Tensor:
    heads, inputs, outputs = matrices.shape
    if heads == 1:
        return x @ matrices[0]
    if _is_tall(x) and heads % 2 == 0 and 2 * min(inputs, outputs) <= _TILE:
        # Two narrow heads fill a tile of the tensor cores together, as one block-diagonal matrix.
        pairs = x.new_zeros((heads // 2, 2, outputs, 2, inputs))
        pairs.diagonal(dim1=1, dim2=3).copy_(matrices.unflatten(0, (-1, 2)).permute(0, 3, 2, 1))
        matrices = pairs.view(heads // 2, 2 * outputs, 2 * inputs).mT
        heads, inputs, outputs = matrices.shape
    out = x.new_empty((len(x), heads, outputs))
    torch.bmm(x.unflatten(1, (heads, inputs)).transpose(0, 1), matrices, out=out.transpose(0, 1))
    return out.flatten(1)
