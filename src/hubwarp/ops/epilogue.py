"""The bias, norm, activation and dropout after a convolution; kernels/common/epilogue.h."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hubwarp._native import dense
from hubwarp.graph.native_call import call_on
from hubwarp.ops.checks import for_kernel, refuse_second_order
from hubwarp.ops.launch import aligned
from hubwarp.ops.sweep import Sweep

_DRAWS = 2**16


class _Options(NamedTuple):
    norm: nn.LayerNorm | nn.BatchNorm1d | None
    live: Tensor | None
    activation: str
    dropped: int
    key: Tensor | None

    @property
    def kind(self) -> str:
        if self.norm is None:
            return "none"
        return "layer" if isinstance(self.norm, nn.LayerNorm) else "batch"


class _Pass(NamedTuple):
    """What forward and backward both read."""

    options: _Options
    x: Tensor
    shift: Tensor
    weight: Tensor | None
    bias: Tensor | None
    moments: Tensor | None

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

    def measure_columns(self, norm: nn.BatchNorm1d) -> None:
        """Fills the moments, and in training moves the norm's running statistics."""
        sweep, tracks = Sweep(self.x, sums=2), norm.training and norm.running_mean is not None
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


class _Epilogue(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        shift: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        options: _Options,
    ) -> Tensor:
        x, norm = aligned(x.contiguous()), options.norm
        given, ctx.fixed_moments = _Pass(options, x, shift, weight, bias, None), False
        if isinstance(norm, nn.LayerNorm):
            given = given._replace(moments=shift.new_empty((len(x), 2)))
        elif norm is not None:
            if norm.training or norm.running_mean is None or norm.running_var is None:
                given = given._replace(moments=shift.new_empty((2, x.shape[1])))
                given.measure_columns(norm)
            else:
                moments = torch.stack([norm.running_mean, (norm.running_var + norm.eps).rsqrt()])
                given, ctx.fixed_moments = given._replace(moments=moments), True
        out = torch.empty_like(x)
        call_on(x.device, dense.epilogue, epilogue=given.native(Sweep(x), out))
        ctx.options, ctx.from_output = options, norm is None and options.activation == "relu"
        ctx.save_for_backward(out if ctx.from_output else x, shift, weight, bias, given.moments)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        given, grad = _Pass(ctx.options, *ctx.saved_tensors), aligned(grad.contiguous())
        grad_x = torch.empty_like(grad)

        def run(kernel: Any, sums: int, grad_moments: Tensor | None = None) -> Sweep:
            sweep = Sweep(grad, sums=sums)
            call_on(
                grad.device,
                kernel,
                epilogue=given.native(sweep, grad_x),
                grad_out=grad,
                grad_moments=grad_moments,
            )
            return sweep

        if given.moments is None:
            (of_shift,) = run(
                dense.relu_grad if ctx.from_output else dense.epilogue_grad, 1
            ).totals()
            return grad_x, of_shift, None, None, None
        if given.options.kind == "layer":
            return (
                grad_x,
                *run(dense.epilogue_grad, 3, torch.empty_like(given.moments)).totals(),
                None,
            )
        of_weight, of_bias = totals = run(dense.column_grad_sums, 2).totals()
        run(dense.epilogue_grad, 0, torch.zeros_like(totals) if ctx.fixed_moments else totals)
        # A batch's own mean takes the shift away again.
        of_shift = of_bias * given.weight * given.moments[1] if ctx.fixed_moments else None
        return grad_x, of_shift, of_weight, of_bias, None


def epilogue(
    x: Tensor,
    shift: Tensor | None = None,
    *,
    norm: nn.LayerNorm | nn.BatchNorm1d | None = None,
    live: Tensor | None = None,
    activation: str = "identity",
    dropout: float = 0,
    key: Tensor | None = None,
) -> Tensor:
    """`dropout(activation(norm(x + shift)))`, which keeps no mask.

    Args:
        x: [rows, width], checked by the caller.
        norm: a module of float32 parameters for that width, on the device of `x`.
        live: int64 [1] on the device: the first rows, which alone a batch norm counts.
        dropout: it is rounded to a 65,536th.
        key: int64 [1] on the device. What is dropped follows from it and each element's place, so
            rows of padding at the end change nothing before them.
    """

    def or_filled(vector: Tensor | None, value: float) -> Tensor:
        if vector is None:
            return x.new_full(x.shape[1:], value, dtype=torch.float32)
        return aligned(vector.contiguous())

    dropped = min(round(dropout * _DRAWS), _DRAWS - 1)
    assert key is not None or not dropped
    affine = (or_filled(norm.weight, 1), or_filled(norm.bias, 0)) if norm else (None, None)
    options = _Options(norm, live, activation, dropped, key)
    return _Epilogue.apply(for_kernel(x), or_filled(shift, 0), *affine, options).to(x.dtype)
