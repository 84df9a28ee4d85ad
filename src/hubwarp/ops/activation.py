"""Bias, ReLU and dropout in one pass, which keeps no mask."""

from typing import Any

import torch
from torch import Tensor

from hubwarp._native import dense
from hubwarp.ops.launch import aligned
from hubwarp.ops.sweep import sweep

_DRAWS = 2**16


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor, dropout: float, key: Tensor) -> Tensor:
        dropped = min(round(dropout * _DRAWS), _DRAWS - 1)
        x, ctx.scale = aligned(x.contiguous()), _DRAWS / (_DRAWS - dropped)
        out = torch.empty_like(x)
        sweep(dense.activate, x, x, bias, out, key, dropped, ctx.scale)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (out,) = ctx.saved_tensors
        grad, grad_x = aligned(grad.contiguous()), torch.empty_like(out)
        sums = sweep(dense.activate_grad, out, out, grad, grad_x, ctx.scale, sums=1)
        assert sums is not None
        return grad_x, sums[0], None, None


def activate(x: Tensor, bias: Tensor, dropout: float, key: Tensor) -> Tensor:
    """`dropout(relu(x + bias))`, with the rate rounded to a 65,536th.

    What is dropped follows from `key`, int64 [1] on the device, and each element's place. So rows
    of padding at the end change nothing before them.
    """
    return _Activate.apply(x, bias, dropout, key)
