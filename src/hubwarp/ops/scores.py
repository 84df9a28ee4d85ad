"""GAT's scores of all sources and targets in one pass, and their gradients in another."""

from torch import Tensor

from hubwarp._native import dense
from hubwarp.ops.sweep import sweep


def score(x: Tensor, source: Tensor, target: Tensor, out: Tensor) -> None:
    """Fills `out`, [sources + targets, heads], from vectors of [1, heads, width]."""
    targets = out.shape[0] - x.shape[0]
    sweep(dense.score, x, x, targets, source, target, out, heads=source.shape[1])


def head_sums(x: Tensor, heads: int) -> Tensor:
    """[rows, heads], of a float32 matrix. torch is several times slower over so few columns."""
    out = x.new_empty((x.shape[0], heads))
    sweep(dense.head_sum, x, x, out, heads=heads)
    return out


def score_backward(
    x: Tensor, source: Tensor, target: Tensor, grad: Tensor, grad_x: Tensor
) -> Tensor:
    """Adds to `grad_x`, and returns the two vectors' gradients as [2, heads, width]."""
    _, heads, each = source.shape
    arguments = (x, grad.shape[0] - x.shape[0], source, target, grad, grad_x)
    sums = sweep(dense.score_grad, x, *arguments, sums=2, heads=heads)
    assert sums is not None
    return sums.view(2, heads, each)
