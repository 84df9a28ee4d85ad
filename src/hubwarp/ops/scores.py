"""GAT's scores of all sources and targets in one pass, and their gradients in another."""

from torch import Tensor

from hubwarp._native import dense
from hubwarp.ops.sweep import sweep


def score(x: Tensor, source: Tensor, target: Tensor, out: Tensor) -> None:
    """Fills `out`, [sources + targets, heads], from vectors of [1, heads, width]."""
    _, heads, each = source.shape
    sweep(dense.score, x, x, heads, out.shape[0] - x.shape[0], source, target, out, unit=each)


def score_backward(
    x: Tensor, source: Tensor, target: Tensor, grad: Tensor, grad_x: Tensor
) -> Tensor:
    """Adds to `grad_x`, and returns the two vectors' gradients as [2, heads, width]."""
    _, heads, each = source.shape
    arguments = (x, heads, grad.shape[0] - x.shape[0], source, target, grad, grad_x)
    sums = sweep(dense.score_grad, x, *arguments, sums=2, unit=each)
    assert sums is not None
    return sums.view(2, heads, each)
