"""This module calls native kernels on torch's memory and current stream, with their scratch."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Concatenate, ParamSpec

import torch

from hubwarp._native import blocks
from hubwarp.errors import HubwarpError
from hubwarp.runtime.devices import obstacle_behind

P = ParamSpec("P")
Queue = tuple[bool, int, int]
"""Where a call runs: whether on a GPU, the number of CPU threads, and the GPU's stream."""


class UnusableGpuError(HubwarpError, RuntimeError):
    """This build's kernels cannot run on a tensor's GPU."""


def current_stream(device: torch.device) -> int:
    # Torch's own compiled kernels use this call too, as the public one costs more than a launch.
    return torch._C._cuda_getCurrentRawStream(device.index)  # noqa: SLF001


def made_current(device: torch.device) -> AbstractContextManager[object]:
    """Makes `device` CUDA's current GPU for a block, since kernels are launched on that GPU."""
    is_current = device.index == torch.cuda.current_device()
    return nullcontext() if is_current else torch.cuda.device(device)


def explained(error: RuntimeError, device: torch.device) -> RuntimeError:
    """Returns a failed launch's error, with the remedy if the build does not suit the machine."""
    obstacle = obstacle_behind(error, device)
    return UnusableGpuError(obstacle.cause, obstacle.remedy) if obstacle else error


def call_on(
    device: torch.device,
    kernel: Callable[Concatenate[Queue, P], None],
    /,
    *arguments: P.args,
    **keywords: P.kwargs,
) -> None:
    if device.type == "cpu":
        return kernel((False, torch.get_num_threads(), 0), *arguments, **keywords)
    try:
        with made_current(device):
            return kernel((True, 0, current_stream(device)), *arguments, **keywords)
    except RuntimeError as error:
        raise explained(error, device) from None


class Workspace:
    """Scratch memory for kernels/cuda/passes.cuh, for up to `items` and one stream at a time."""

    def __init__(self, items: int, device: torch.device, *, sorts: bool = False) -> None:
        self.integers = torch.empty(3 * items if sorts else 0, dtype=torch.int32, device=device)
        size = 0
        if device.type == "cuda":
            with made_current(device):
                size = blocks.scratch_bytes(items + 1, sorts)
        self.scratch = (torch.zeros(size, dtype=torch.uint8, device=device), size)
