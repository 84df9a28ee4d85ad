"""Matrices on the host, of which each rank writes a run of rows and then reads all."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hubwarp.graph.csr import offsets
from hubwarp.graph.host_memory import SMALLEST_IN_PLACE, in_place
from hubwarp.runtime.host import free_ram
from hubwarp.runtime.world import World
from hubwarp.store.arrays import row_blocks

_SPILL_BYTES = 2**30


def spills(size: int, all_tables: int) -> bool:
    """Whether a table of `size` bytes goes to the disk, if those held at once take `all_tables`."""
    return size > _SPILL_BYTES and all_tables > free_ram() // 2


def even_spans(costs: np.ndarray, count: int) -> list[slice]:
    before = offsets(costs)
    ends = np.searchsorted(before, before[-1] * np.arange(count + 1) // count).tolist()
    return [slice(*pair) for pair in pairwise(ends)]


class HostBuffer:
    """float32 memory for the ranks of a host: on a disk, or in RAM, which a GPU reads in place."""

    def __init__(self, world: World, length: int, disk: Path | None) -> None:
        if disk is None and world.host.size == 1:
            # NumPy asks for huge pages.
            self._memory = torch.from_numpy(np.empty(length, np.float32))
        else:
            self._memory = world.host.shared((length,), torch.float32, disk)
        self.pinnable, self._pin = disk is None, None
        if self.pinnable and world.device.type == "cuda" and 4 * length >= SMALLEST_IN_PLACE:
            if world.host.size == 1:
                self._memory.zero_()  # All threads take the page faults, which pinning would alone.
            self._pin = in_place(self._memory, world.device, read_only=False)

    def __len__(self) -> int:
        return len(self._memory)

    def table(self, *shape: int) -> Tensor:
        return self._memory[: math.prod(shape)].view(shape)


def new_tables(world: World, rows: int, widths: Sequence[int], scratch: Path) -> list[Tensor]:
    """For results, which are written once and never read by a GPU."""
    total = 4 * rows * sum(widths)
    return [
        world.host.shared(
            (rows, width), torch.float32, scratch if spills(4 * rows * width, total) else None
        )
        for width in widths
    ]


def exchange(world: World, table: Tensor, spans: Sequence[slice], *, shared: bool) -> None:
    """Completes a table of which each rank has written its span.

    If `shared`, the ranks of a host have the same memory; else each has its own.
    """
    host = world.host
    torch.get_device_module(world.device).synchronize(world.device)
    for owner, span in enumerate(spans):
        rows = table[span]
        if not shared:
            world.broadcast(rows, owner)
        elif host.size < world.size:
            keeps = host.rank == 0 and owner // host.size != world.rank // host.size
            for block in row_blocks(len(rows), 4 * table.shape[1]):
                in_table = keeps or owner == world.rank
                world.broadcast(rows[block] if in_table else torch.empty_like(rows[block]), owner)
    host.wait()
