"""Ranks that exchange things in the host's memory, over gloo."""

import math
import mmap
import os
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from hubwarp.runtime.host import new_descriptor

T = TypeVar("T")


class HostGroup(NamedTuple):
    """Ranks that exchange things through the host. All must make the same calls, in one order."""

    rank: int = 0
    size: int = 1
    group: dist.ProcessGroup | None = None

    def wait(self) -> None:
        self.reduced(np.zeros(1), dist.ReduceOp.SUM)

    def reduced(self, values: np.ndarray, operation: Any) -> np.ndarray:
        """Combines the ranks' arrays in place."""
        if self.size > 1:
            dist.all_reduce(torch.from_numpy(values), operation, self.group)
        return values

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, self.group)
        return values

    def first(self, value: T) -> T:
        """The first rank's value."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box, group=self.group, group_src=0)
        return box[0]

    def shared(self, shape: tuple[int, ...], dtype: torch.dtype, folder: Path | None) -> Tensor:
        """One new tensor for a group on one host: in RAM, or else on the disk of `folder`.

        If any rank cannot have it, all raise the OSError.
        """
        size = math.prod(shape) * dtype.itemsize
        if size == 0 or (self.size == 1 and folder is None):
            return torch.empty(shape, dtype=dtype)
        descriptor, memory, failure = None, None, None
        try:
            if self.rank == 0:
                descriptor = new_descriptor(folder)
                os.posix_fallocate(descriptor, 0, size)  # A full disk would later mean SIGBUS.
        except OSError as error:
            failure = error
        link = self.first(None if failure else f"/proc/{os.getpid()}/fd/{descriptor}")
        try:
            if link:
                descriptor = os.open(link, os.O_RDWR) if descriptor is None else descriptor
                memory = mmap.mmap(descriptor, size)
        except OSError as error:
            failure = error
        failures = [each for each in self.gather(failure) if each]
        if descriptor is not None:
            os.close(descriptor)
        if failures:
            raise failures[0]
        return torch.frombuffer(memory, dtype=dtype).view(shape)
