"""One update of the model, eager or replayed.

It has two halves. The first finds this rank's gradient, and is captured once for each slot of the
pipeline. The second sums the ranks' gradients and applies them. All ranks always run the same
second half, so one of them may take the slow path through the first while the others do not.
"""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
import torch.distributed as dist

from hubwarp.config.settings import TrainSettings
from hubwarp.loading.capture import Replayed, capture, warm_up
from hubwarp.loading.feed import Inputs, Loaded
from hubwarp.loading.slot import Slot
from hubwarp.loading.stopwatch import Stopwatch
from hubwarp.models.network import Model
from hubwarp.models.own import OwnNetwork
from hubwarp.progress import log
from hubwarp.runtime.world import World
from hubwarp.tasks.classification import Objective
from hubwarp.training.optimizer import Adam


def pack_extra(all_targets: int, keys: list[int], labels: np.ndarray) -> np.ndarray:
    """What a step needs beside its blocks."""
    return np.concatenate([[all_targets], np.array(keys, np.uint64).view(np.int64), labels])


class Step:
    def __init__(
        self,
        model: Model,
        train: TrainSettings,
        world: World,
        objective: Objective,
        clock: Stopwatch,
        *,
        tight: bool,
    ) -> None:
        self._model, self._world, self._objective = model, world, objective
        self._own = model if isinstance(model, OwnNetwork) else None
        self._clock, self._tight = clock, tight
        self.captures = train.capture and world.device.type == "cuda"
        self._parameters = [each for each in model.parameters() if each.requires_grad]
        sizes = [each.numel() for each in self._parameters]
        # All gradients and then the loss, so that one exchange carries them.
        self._sums = torch.zeros(sum(sizes) + 1, device=world.device)
        self.gradient = self._sums[:-1]
        grads = zip(self.gradient.split(sizes), self._parameters, strict=True)
        views = [grad.view_as(parameter) for grad, parameter in grads]
        self.optimizer = Adam(self._parameters, views, train.lr, train.weight_decay)
        self._loss = torch.zeros(1, dtype=torch.float64, device=world.device)
        self._exchange_in_graph = world.backend == "nccl" and not clock.on
        self._second_half = Replayed(world.device)
        self._replays: dict[Slot, Callable[[], None]] = {}
        self._pool: object = None

    def run(self, batch: Loaded, seed: int) -> None:
        """Every rank must call this. With no targets it still joins the exchange.

        `seed` is for a user's model, which draws from torch's generator.
        """
        with self._clock("compute"):
            replay = None
            if self.captures and isinstance(batch, Slot):
                replay = self._replays.get(batch) or self._capture(batch)
            if self._own:
                torch.manual_seed(seed)
            if replay:
                replay()
            else:
                self.make_room()
                self._find_gradient(batch.inputs(), batch)
        if self._world.backend and not self._exchange_in_graph:
            with self._clock("exchange"):
                dist.all_reduce(self._sums, group=self._world.group)
        with self._clock("compute"):
            self._second_half(self._apply) if self.captures else self._apply()

    def take_loss(self) -> float:
        """Summed over the targets of all ranks, since the last call. It waits for the device."""
        loss = self._loss.item()
        self._loss.zero_()
        return loss

    def make_room(self) -> None:
        """For work outside the captured step, where the memory does not hold both."""
        if self._tight and self._replays:
            torch.cuda.synchronize(self._world.device)
            self._replays.clear()
            torch.cuda.empty_cache()

    def close(self) -> None:
        """NCCL cannot shut down while a graph holds one of its calls."""
        self._second_half = Replayed(self._world.device)
        self._replays.clear()

    def _capture(self, slot: Slot) -> Callable[[], None] | None:
        def work() -> None:
            self._find_gradient(slot.inputs(padded=True), slot)

        if self._pool is None:
            if self._own and (cause := self._own.why_eager(work)):
                asked = getattr(self._own.net, "capturable", False)
                (log.warning if asked else log.info)("the step runs eagerly: %s", cause)
                self.captures = False
                return None
            warm_up(work, self._world.device)
        if not self._replays:
            self._pool = torch.cuda.graph_pool_handle()
        self._replays[slot] = capture(work, self._world.device, self._pool)
        return self._replays[slot]

    def _find_gradient(self, inputs: Inputs, batch: Loaded) -> None:
        count = self._model.num_keys
        all_targets, keys, labels = inputs.extra.tensor_split([1, 1 + count])
        logits = self._model(inputs.rows, inputs.blocks, keys, batch.release_rows)
        loss = self._objective.loss(logits, labels)
        with self._own.plugin.blamed() if self._own else nullcontext():
            mean = loss / all_targets[0]
            grads = torch.autograd.grad(mean, self._parameters, materialize_grads=True)
        torch.cat([each.flatten() for each in (*grads, loss.detach())], out=self._sums)

    def _apply(self) -> None:
        if self._exchange_in_graph:
            dist.all_reduce(self._sums, group=self._world.group)
        self._loss += self._sums[-1:]
        self.optimizer.step()
