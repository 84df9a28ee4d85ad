"""Calling a native kernel on torch's memory and torch's current stream."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def addresses(*values: Any) -> tuple[Any, ...]:
    """Tensors as their addresses, None as the null address, and the rest as it is."""
    return tuple([v.data_ptr() if isinstance(v, Tensor) else 0 if v is None else v for v in values])


def call_on(device: torch.device, kernel: Callable[..., None], *arguments: Any) -> None:
    """For bindings that begin with (on the GPU, CPU threads, stream)."""
    if device.type == "cpu":
        kernel(False, torch.get_num_threads(), 0, *addresses(*arguments))
        return
    with torch.cuda.device(device):
        kernel(True, 0, torch.cuda.current_stream().cuda_stream, *addresses(*arguments))
