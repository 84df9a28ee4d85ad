"""Calling a native kernel on torch's memory and torch's current stream, with its scratch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hubwarp._native import blocks

ELEMENTS = {torch.float32: 0, torch.bfloat16: 1, torch.float16: 2}
"""`Element` of kernels/common/pack.h."""


def addresses(*values: Any) -> tuple[Any, ...]:
    """Tensors as their addresses, None as the null address, and the rest as it is."""
    return tuple([v.data_ptr() if isinstance(v, Tensor) else 0 if v is None else v for v in values])


def current_stream(device: torch.device) -> int:
    # As torch's own compiled kernels get it: the public way costs more than a launch.
    return torch._C._cuda_getCurrentRawStream(device.index)


def on_card(device: torch.device, kernel: Callable[..., None], *arguments: Any) -> None:
    """Calls with `device` as CUDA's current one, which is where a kernel is launched."""
    if device.index == torch.cuda.current_device():
        return kernel(*arguments)
    with torch.cuda.device(device):
        return kernel(*arguments)


def call_on(device: torch.device, kernel: Callable[..., None], *arguments: Any) -> None:
    """For bindings that begin with (on the GPU, CPU threads, stream)."""
    if device.type == "cpu":
        kernel(False, torch.get_num_threads(), 0, *addresses(*arguments))
    else:
        on_card(device, kernel, True, 0, current_stream(device), *addresses(*arguments))


class Workspace:
    """Scratch for kernels/cuda/passes.cuh, for arrays of up to `items`, on one stream at a time."""

    def __init__(self, items: int, device: torch.device, arrays: int = 1) -> None:
        self.integers = torch.empty(arrays * (items + 2), dtype=torch.int32, device=device)
        size = 0
        if device.type == "cuda":
            with torch.cuda.device(device):
                size = blocks.scratch_bytes(items + 1)
        self._bytes = torch.empty(size, dtype=torch.uint8, device=device)
        self.native = (self._bytes.data_ptr(), size)
