"""The middle of GIN's network in two passes; kernels/common/norm.h is its kernel."""

from typing import Any

import torch
from torch import Tensor, nn

from hubwarp._native import dense
from hubwarp.ops.launch import aligned
from hubwarp.ops.sweep import sweep


class _NormAndRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, parameters: Tensor, eps: float) -> Tensor:
        x = aligned(x.contiguous())
        out, moments = torch.empty_like(x), parameters.new_empty((x.shape[0], 2))
        sweep(dense.norm, x, x, parameters, eps, moments, out)
        ctx.save_for_backward(x, parameters, moments)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, parameters, moments = ctx.saved_tensors
        grad, grad_x = aligned(grad.contiguous()), torch.empty_like(x)
        arguments = (x, parameters, moments, grad_x, grad, torch.empty_like(moments))
        return grad_x, sweep(dense.norm_grad, x, *arguments, sums=3), None


def norm_and_relu(x: Tensor, shift: Tensor, norm: nn.LayerNorm) -> Tensor:
    """`relu(norm(x + shift))`, in the type of `x`."""
    return _NormAndRelu.apply(x, torch.stack([shift, norm.weight, norm.bias]), norm.eps)
