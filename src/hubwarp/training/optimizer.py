"""torch's fused Adam, without the class that costs every job seconds by importing the compiler."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(
        self, parameters: Sequence[Tensor], grads: Sequence[Tensor], lr: float, weight_decay: float
    ) -> None:
        """`grads` are where each step finds the gradients."""
        self._parameters, self._grads = list(parameters), list(grads)
        self._lr, self._weight_decay = lr, weight_decay
        self.state = {
            "means": [torch.zeros_like(each) for each in grads],
            "squares": [torch.zeros_like(each) for each in grads],
            "steps": [each.new_zeros(()) for each in grads],
        }

    @torch.no_grad()
    def step(self) -> None:
        means, squares, steps = self.state.values()
        adam(
            *(self._parameters, self._grads, means, squares, [], steps),
            fused=True,
            capturable=steps[0].is_cuda,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._lr,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
