"""Calling a native kernel on torch's memory and torch's current stream."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hubwarp._native import convolve

ELEMENTS = {torch.float32: 0, torch.bfloat16: 1, torch.float16: 2}
"""`Element` of kernels/common/pack.h."""


def why_no_gpu() -> str | None:
    if not convolve.with_cuda:
        return "hubwarp was built without CUDA (put nvcc on the PATH and install it again)"
    if not torch.cuda.is_available():
        return "torch finds no GPU" if torch.version.cuda else "this build of torch has no CUDA"
    return None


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
