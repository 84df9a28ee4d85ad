"""Adam and AdamW with a schedule and clipping, in a form that a CUDA graph can replay."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

from hubwarp.config.settings import TrainSettings


def learning_rate(train: TrainSettings, step: int, steps_an_epoch: int) -> float:
    """Of a step, counted from 0 over all epochs."""
    warm, total = train.warmup * steps_an_epoch, train.epochs * steps_an_epoch
    if step < warm:
        return train.lr * (step + 1) / warm
    if train.schedule == "constant":
        return train.lr
    return train.lr * (1 + math.cos(math.pi * min(1, (step - warm) / max(1, total - warm)))) / 2


class Optimizer:
    """torch's fused kernel, without the class that costs a job seconds by importing the compiler.

    `gradient` is where each step finds all parameters' gradients, one after another.
    """

    def __init__(
        self, parameters: Sequence[Tensor], gradient: Tensor, train: TrainSettings
    ) -> None:
        self._parameters, self._gradient, self._train = list(parameters), gradient, train
        parts = zip(gradient.split([each.numel() for each in parameters]), parameters, strict=True)
        self._grads = [part.view_as(parameter) for part, parameter in parts]
        # On the device, since a captured step would keep a Python number for good.
        self._rate, self._last_set = gradient.new_full((), train.lr), train.lr
        self.state = {
            "means": [torch.zeros_like(each) for each in self._grads],
            "squares": [torch.zeros_like(each) for each in self._grads],
            "steps": [each.new_zeros(()) for each in self._grads],
        }

    def set_rate(self, rate: float) -> None:
        """For the steps that are queued from now on."""
        if rate != self._last_set:
            self._rate.fill_(rate)
            self._last_set = rate

    @torch.no_grad()
    def step(self) -> None:
        if (clip := self._train.clip) is not None:
            self._gradient *= (clip / (self._gradient.norm() + 1e-6)).clamp(max=1)
        means, squares, steps = self.state.values()
        adam(
            self._parameters,
            self._grads,
            exp_avgs=means,
            exp_avg_sqs=squares,
            max_exp_avg_sqs=[],
            state_steps=steps,
            fused=True,
            capturable=self._rate.is_cuda,
            decoupled_weight_decay=self._train.optimizer == "adamw",
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._rate,
            weight_decay=self._train.weight_decay,
            eps=1e-8,
            maximize=False,
        )
