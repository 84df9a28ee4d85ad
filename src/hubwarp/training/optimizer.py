"""This module has Adam and AdamW, with a schedule and clipping, in a form a CUDA graph replays."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

from hubwarp.config.settings import TrainSettings

_PIECES = 24
_BLOCK_VALUES = 2**16


def learning_rate(train: TrainSettings, step: int, steps_an_epoch: int) -> float:
    """Returns the learning rate of a step, which is counted from 0 over all epochs."""
    warmup_steps = train.warmup * steps_an_epoch
    total = train.epochs * steps_an_epoch
    if step < warmup_steps:
        return train.lr * (step + 1) / warmup_steps
    if train.schedule == "constant":
        return train.lr
    progress = min(1, (step - warmup_steps) / max(1, total - warmup_steps))
    return train.lr * (1 + math.cos(math.pi * progress)) / 2


def clip_(gradient: Tensor, max_norm: float | None) -> None:
    if max_norm is not None:
        gradient *= (max_norm / (gradient.norm() + 1e-6)).clamp(max=1)


def adam_step(
    values: list[Tensor],
    grads: list[Tensor],
    means: list[Tensor],
    squares: list[Tensor],
    steps: list[Tensor],
    rate: Tensor,
    *,
    weight_decay: float = 0,
    decoupled: bool = False,
) -> None:
    """Calls torch's fused Adam kernel. torch's class would take seconds to import the compiler."""
    adam(
        values,
        grads,
        exp_avgs=means,
        exp_avg_sqs=squares,
        max_exp_avg_sqs=[],
        state_steps=steps,
        fused=True,
        capturable=rate.is_cuda,
        decoupled_weight_decay=decoupled,
        amsgrad=False,
        beta1=0.9,
        beta2=0.999,
        lr=rate,
        weight_decay=weight_decay,
        eps=1e-8,
        maximize=False,
    )


class Optimizer:
    """Updates a model's dense parameters, of which LightGCN has none.

    `gradient` is the flat buffer in which each step finds all parameters' gradients, in order.
    """

    def __init__(
        self, parameters: Sequence[Tensor], gradient: Tensor, train: TrainSettings
    ) -> None:
        self._parameters = list(parameters)
        for each in self._parameters:  # A user's model may hold a transposed one, as QR gives.
            each.data = each.data.contiguous()
        self._gradient = gradient
        self._train = train
        self._means = torch.zeros_like(gradient)
        self._squares = torch.zeros_like(gradient)
        # The kernel gives a tensor one block of threads for each 65,536 values. A small model's
        # parameters are therefore split into pieces, so that a GPU runs more blocks.
        small = gradient.is_cuda and len(gradient) < _PIECES * _BLOCK_VALUES
        self._piece_size = (len(gradient) // _PIECES // 2048 + 1) * 2048 if small else len(gradient)
        sizes = [len(each) for each in self._pieces()]
        self._parts = [list(each.split(sizes)) for each in (gradient, self._means, self._squares)]
        self._steps = [gradient.new_zeros(()) for _ in sizes]
        # The rate lies on the device, since a captured step would keep a Python number for good.
        self.rate = gradient.new_full((), train.lr)
        self._last_set = train.lr

    def state(self) -> dict[str, list[Tensor]]:
        """Returns a copy of Adam's state on the CPU, with a tensor for each parameter."""

        def by_parameter(flat: Tensor) -> list[Tensor]:
            parts = flat.to("cpu", copy=True).split([each.numel() for each in self._parameters])
            return [
                part.view(parameter.shape)
                for part, parameter in zip(parts, self._parameters, strict=True)
            ]

        return {
            "means": by_parameter(self._means),
            "squares": by_parameter(self._squares),
            "steps": [each.to("cpu", copy=True) for each in self._steps[:1]]
            * len(self._parameters),
        }

    def restore(self, state: dict[str, list[Tensor]]) -> None:
        for flat, name in ((self._means, "means"), (self._squares, "squares")):
            flat.copy_(torch.cat([torch.empty(0), *(each.flatten() for each in state[name])]))
        for steps in self._steps:
            steps.copy_(state["steps"][0])

    def set_rate(self, rate: float) -> None:
        """Sets the learning rate of the steps that are queued from now on."""
        if rate != self._last_set:
            self.rate.fill_(rate)
            self._last_set = rate

    @torch.no_grad()
    def step(self) -> None:
        clip_(self._gradient, self._train.clip)
        grads, means, squares = self._parts
        adam_step(
            self._pieces(),
            grads,
            means,
            squares,
            self._steps,
            self.rate,
            weight_decay=self._train.weight_decay,
            decoupled=self._train.optimizer == "adamw",
        )

    def _pieces(self) -> list[Tensor]:
        return [
            piece
            for each in self._parameters
            for piece in each.data.view(-1).split(self._piece_size)
        ]
