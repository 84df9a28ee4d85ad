"""A `Quantizer` rounds each column of features to 256 values, for `train.storage: int8`."""

from torch import Tensor, nn


class Quantizer(nn.Module):
    """Turns features into int8 codes, each of which stands for `code * step + centre`.

    `scales` is float32 [2, width], and holds each column's step and centre. A step is a power of
    two that divides the centre, so that kernels/common/decoder.h decodes without rounding.
    """

    scales: Tensor

    def __init__(self, scales: Tensor) -> None:
        super().__init__()
        self.register_buffer("scales", scales, persistent=False)

    def codes(self, x: Tensor) -> Tensor:
        """Returns the nearest codes, as float32. A value beyond a column's range gets its end."""
        return (x.float() - self.scales[1]).div_(self.scales[0]).round_().clamp_(-128, 127)

    def forward(self, x: Tensor) -> Tensor:
        """Returns the values that the codes of `x` stand for. Gradients pass straight to `x`."""
        rounded = self.codes(x.detach()) * self.scales[0] + self.scales[1]
        return rounded + (x - x.detach()) if x.requires_grad else rounded
