"""Scratch memory for the sums and sorts of kernels/cuda/passes.cuh."""

import torch

from hubwarp._native import blocks


class Workspace:
    """For arrays of up to `items`, on one stream at a time."""

    def __init__(self, items: int, device: torch.device, arrays: int = 1) -> None:
        self.integers = torch.empty(arrays * (items + 2), dtype=torch.int32, device=device)
        size = 0
        if device.type == "cuda":
            with torch.cuda.device(device):
                size = blocks.scratch_bytes(items + 1)
        self._bytes = torch.empty(size, dtype=torch.uint8, device=device)
        self.native = (self._bytes.data_ptr(), size)
