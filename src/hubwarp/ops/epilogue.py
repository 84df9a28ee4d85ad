"""An epilogue applies the bias, norm, activation and dropout that follow a convolution.

Its kernels are in kernels/common/epilogue.h.
"""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from hubwarp._native import dense
from hubwarp.graph.native_call import call_on
from hubwarp.ops import portable
from hubwarp.ops.checks import for_kernel, refuse_second_order
from hubwarp.ops.launch import aligned
from hubwarp.ops.sweep import Sweep

_DROPOUT_LEVELS = 2**16


class _Options(NamedTuple):
    norm: nn.LayerNorm | nn.BatchNorm1d | None
    live: Tensor | None
    activation: str
    dropped: int
    key: Tensor | None
    fixed_moments: bool
    """Whether a batch norm's moments are its running statistics."""

    @property
    def kind(self) -> str:
        if self.norm is None:
            return "none"
        return "layer" if isinstance(self.norm, nn.LayerNorm) else "batch"


class Pass(NamedTuple):
    """The tensors and options that an epilogue's forward and backward passes both read."""

    options: _Options
    moments: Tensor | None
    x: Tensor
    shift: Tensor | None
    weight: Tensor | None
    bias: Tensor | None

    @property
    def leaves(self) -> tuple[Tensor | None, ...]:
        """Returns the tensors for which `gradients` gives a gradient, in the same order."""
        return self.x, self.shift, self.weight, self.bias

    def native(self, sweep: Sweep, out: Tensor | None = None) -> dense.Epilogue:
        options = self.options
        return dense.Epilogue(
            sweep=sweep.native,
            x=self.x,
            shift=self.shift,
            norm=getattr(dense.Norm, options.kind),
            weight=self.weight,
            bias=self.bias,
            eps=options.norm.eps if options.norm else 0,
            moments=self.moments,
            live=options.live,
            activation=getattr(dense.Activation, options.activation),
            key=options.key,
            dropped=options.dropped,
            out=out,
        )

    @torch.no_grad()
    def with_moments(self) -> Self:
        """Adds the norm's moments. A layer norm's are yet to be filled, by whoever reads `x`."""
        x = self.x
        norm = self.options.norm
        if norm is None:
            return self
        if isinstance(norm, nn.LayerNorm):
            return self._replace(moments=x.new_empty((len(x), 2), dtype=torch.float32))
        if self.options.fixed_moments:
            assert norm.running_mean is not None and norm.running_var is not None
            inverse = (norm.running_var + norm.eps).rsqrt()
            return self._replace(moments=torch.stack([norm.running_mean, inverse]))
        given = self._replace(moments=x.new_empty((2, x.shape[1]), dtype=torch.float32))
        given.measure_columns(norm)
        return given

    def measure_rows(self) -> None:
        """Fills a layer norm's moments, for a reader other than the epilogue's own kernel."""
        if self.options.kind == "layer":
            call_on(self.x.device, dense.row_moments, epilogue=self.native(Sweep(self.x)))

    def measure_columns(self, norm: nn.BatchNorm1d) -> None:
        """Fills a batch norm's moments, and in training updates its running statistics."""
        sweep = Sweep(self.x, sums=2)
        tracks = norm.training and norm.running_mean is not None
        if tracks and norm.num_batches_tracked is not None:
            norm.num_batches_tracked += 1
        if len(self.x) == 0:
            return
        call_on(self.x.device, dense.column_sums, epilogue=self.native(sweep))
        call_on(
            self.x.device,
            dense.column_moments,
            epilogue=self.native(sweep),
            all_rows=len(self.x),
            totals=sweep.totals(),
            running_mean=norm.running_mean if tracks else None,
            running_var=norm.running_var if tracks else None,
            batches=norm.num_batches_tracked,
            momentum=-1 if norm.momentum is None else norm.momentum,
        )

    def gradients(self, grad: Tensor, *, from_output: bool = False) -> tuple[Tensor | None, ...]:
        """Returns the gradients of the `leaves`. With `from_output`, `x` is a ReLU's output."""
        grad = aligned(grad.contiguous())
        grad_x = torch.empty_like(grad)
        grad_weight = None
        grad_bias = None

        def run(kernel: Any, sums: int, grad_moments: Tensor | None = None) -> Sweep:
            sweep = Sweep(grad, sums=sums, folds=self.options.kind == "layer")
            call_on(
                grad.device,
                kernel,
                epilogue=self.native(sweep, grad_x),
                grad_out=grad,
                grad_moments=grad_moments,
            )
            return sweep

        if self.moments is None:
            sweep = run(dense.relu_grad if from_output else dense.epilogue_grad, 1)
            grad_shift = None if self.shift is None else sweep.totals()[0]
        elif self.options.kind == "layer":
            sweep = run(dense.epilogue_grad, 3, torch.empty_like(self.moments))
            grad_shift, grad_weight, grad_bias = sweep.totals()
        else:
            totals = run(dense.column_grad_sums, 2).totals()
            grad_weight, grad_bias = totals
            fixed = self.options.fixed_moments
            run(dense.epilogue_grad, 0, torch.zeros_like(totals) if fixed else totals)
            # Subtracting a batch's own mean cancels the shift, which then has no gradient.
            grad_shift = grad_bias * self.weight * self.moments[1] if fixed else None
        return grad_x, None if self.shift is None else grad_shift, grad_weight, grad_bias


class _Epilogue(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, given: Pass, x: Tensor, *parameters: Tensor | None) -> Tensor:
        out = torch.empty_like(x)
        options = given.options
        sweep = Sweep(x, folds=options.kind == "layer")
        call_on(x.device, dense.epilogue, epilogue=given.native(sweep, out))
        ctx.options = options
        ctx.from_output = options.norm is None and options.activation == "relu"
        ctx.save_for_backward(given.moments, out if ctx.from_output else x, *parameters)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        given = Pass(ctx.options, *ctx.saved_tensors)
        return None, *given.gradients(grad, from_output=ctx.from_output)


class Activated:
    """The deferred value of `dropout(activation(norm(x + shift)))`. It keeps no dropout mask.

    The value is computed when it is first collected. `block_sum` can instead apply the epilogue as
    it reads the rows.

    Args:
        x: [rows, width], checked by the caller.
        norm: a module of float32 parameters for that width, on the device of `x`.
        live: int64 [1] on the device: how many of the first rows a batch norm counts.
        dropout: the share of elements that are dropped, rounded to a 65,536th.
        key: int64 [1] on the device. The key and an element's place decide whether it is dropped,
            so rows of padding at the end change nothing before them.
    """

    def __init__(
        self,
        x: Tensor,
        shift: Tensor | None = None,
        *,
        norm: nn.LayerNorm | nn.BatchNorm1d | None = None,
        live: Tensor | None = None,
        activation: str = "identity",
        dropout: float = 0,
        key: Tensor | None = None,
    ) -> None:
        self.shape, self.dtype, self.device = x.shape, x.dtype, x.device
        self.collected: Tensor | None = None
        dropped = min(round(dropout * _DROPOUT_LEVELS), _DROPOUT_LEVELS - 1)
        assert key is not None or not dropped
        if torch.compiler.is_exporting():
            self.collected = portable.epilogue(x, shift, norm, activation)
            return
        fixed = isinstance(norm, nn.BatchNorm1d) and not (norm.training or norm.running_var is None)
        x = aligned(for_kernel(x).contiguous())
        given = Pass(
            _Options(norm, live, activation, dropped, key, fixed),
            moments=None,
            x=x,
            shift=None if shift is None else aligned(shift.contiguous()),
            weight=_or_filled(norm.weight, 1, x) if norm else None,
            bias=_or_filled(norm.bias, 0, x) if norm else None,
        )
        self.given = given.with_moments()

    def collect(self, dtype: torch.dtype | None = None) -> Tensor:
        """Returns the value as a matrix of the type of `x`, whatever `dtype` is."""
        if self.collected is None:
            self.collected = _Epilogue.apply(self.given, *self.given.leaves).to(self.dtype)
        return self.collected


def _or_filled(vector: Tensor | None, value: float, x: Tensor) -> Tensor:
    if vector is None:
        return x.new_full(x.shape[1:], value, dtype=torch.float32)
    return aligned(vector.contiguous())


def epilogue(x: Tensor, shift: Tensor | None = None, **options: Any) -> Tensor:
    """Computes the value of an `Activated` at once."""
    return Activated(x, shift, **options).collect()
