"""This module replays a user's training step as a CUDA graph for each `BlockLoader` batch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, register_optimizer_step_pre_hook
from torch.utils._pytree import tree_map_only

from hubwarp.loading.capture import capture, warm_up
from hubwarp.loading.feed import Loaded
from hubwarp.loading.loader import Loader
from hubwarp.loading.slot import Slot

Result = TypeVar("Result")

# The warm-up takes real steps, in which the optimizer makes its state and libraries initialize.
_STEPS_TO_WARM = 2
_CAPTURE_ADVICE = (
    "BlockLoader.capture could not record this step. It must not wait for the GPU, as .item() and "
    "print do, nor use a block's edge_index; and Adam needs capturable=True."
)


class CapturedLoop(Generic[Result]):
    """Trains an epoch in each pass, and yields what the step returns for each batch."""

    def __init__(
        self,
        loader: Loader[Any],
        new_pass: Callable[[], Iterator[Loaded]],
        step: Callable[[Loaded, bool], Result],
    ) -> None:
        """`step` takes a batch, and a flag that says whether to read the batch with its padding."""
        self._loader = loader
        self._new_pass = new_pass
        self._step = step
        self._warm_steps = 0
        self._recorded: dict[Loaded, Callable[[], Result]] = {}
        self._pool: Any = None
        self._recorded_groups: dict[Optimizer, list[dict[str, Any]]] = {}

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Result]:
        for loaded in self._new_pass():
            if not self._can_replay(loaded):
                yield self._run(loaded, padded=False)
            else:
                # The result lies in memory that the next step overwrites.
                yield tree_map_only(Tensor, torch.clone, self._run_padded(loaded))

    def _can_replay(self, loaded: Loaded) -> bool:
        """Accepts only a full batch in a slot, since a loss would count a short one's padding."""
        return isinstance(loaded, Slot) and loaded.sizes.targets == loaded.batch.capacity.targets

    def _run(self, loaded: Loaded, *, padded: bool) -> Result:
        return tree_map_only(Tensor, Tensor.detach, self._step(loaded, padded))

    def _run_padded(self, loaded: Loaded) -> Result:
        work = partial(self._run, loaded, padded=True)
        if self._warm_steps < _STEPS_TO_WARM:
            result = warm_up(work, self._loader.device)
            self._warm_steps += 1
            return result
        if loaded not in self._recorded:
            self._recorded[loaded] = self._record(work)
        self._check_optimizers()
        return self._recorded[loaded]()

    def _record(self, work: Callable[[], Result]) -> Callable[[], Result]:
        self._pool = self._pool or torch.cuda.graph_pool_handle()
        try:
            with register_optimizer_step_pre_hook(self._note_optimizer):
                return capture(work, self._loader.device, self._pool)
        except RuntimeError as error:
            if not isinstance(error, torch.OutOfMemoryError):
                error.add_note(_CAPTURE_ADVICE)
            raise

    def _note_optimizer(self, optimizer: Optimizer, *_: Any) -> None:
        groups = [dict(group) for group in optimizer.param_groups]
        self._recorded_groups.setdefault(optimizer, groups)

    def _check_optimizers(self) -> None:
        """Raises if an optimizer's setting has changed, since a replay keeps the recorded one."""
        for optimizer, recorded in self._recorded_groups.items():
            for before, group in zip(recorded, optimizer.param_groups, strict=False):
                for name, value in before.items():
                    if name == "params" or group[name] is value:
                        continue
                    if isinstance(value, Tensor) or group[name] != value:
                        raise RuntimeError(
                            f"the optimizer's {name} has changed since the step was recorded, "
                            "and a replay would ignore that; call capture again, or give the "
                            "optimizer a learning rate that is a tensor on the GPU, and change it "
                            "in place, as torch's schedulers do"
                        )
