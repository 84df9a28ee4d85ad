"""Calling a native kernel on torch's memory and torch's current stream, with its scratch."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Concatenate, ParamSpec

import torch

from hubwarp._native import blocks
from hubwarp.errors import HubwarpError
from hubwarp.runtime.devices import obstacle_behind

P = ParamSpec("P")
Queue = tuple[bool, int, int]
"""Whether a call runs on a GPU, the CPU's threads, and the GPU's stream."""


class UnusableGpuError(HubwarpError, RuntimeError):
    """This build's kernels cannot run on a tensor's GPU."""


def current_stream(device: torch.device) -> int:
    # As torch's own compiled kernels get it: the public way costs more than a launch.
    return torch._C._cuda_getCurrentRawStream(device.index)  # noqa: SLF001


def made_current(device: torch.device) -> AbstractContextManager[object]:
    """A kernel is launched on CUDA's current GPU."""
    is_current = device.index == torch.cuda.current_device()
    return nullcontext() if is_current else torch.cuda.device(device)


def explained(error: RuntimeError, device: torch.device) -> RuntimeError:
    """A failed launch's error, with the remedy if the build does not suit the machine."""
    obstacle = obstacle_behind(error, device)
    return UnusableGpuError(f"{obstacle.cause}; {obstacle.remedy}") if obstacle else error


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
    """Scratch for kernels/cuda/passes.cuh, for arrays of up to `items`, on one stream at a time."""

    def __init__(self, items: int, device: torch.device, *, sorts: bool = False) -> None:
        self.integers = torch.empty(3 * items * sorts, dtype=torch.int32, device=device)
        size = 0
        if device.type == "cuda":
            with made_current(device):
                size = blocks.scratch_bytes(items + 1, sorts)
        self.scratch = (torch.zeros(size, dtype=torch.uint8, device=device), size)
