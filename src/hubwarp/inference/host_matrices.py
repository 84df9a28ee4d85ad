"""Each rank writes a span of the rows of these host matrices, and then reads all rows."""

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
    """Says whether a table of `size` bytes goes to the disk.

    `all_tables` is the size of all the tables that are held at once.
    """
    return size > _SPILL_BYTES and all_tables > free_ram() // 2


def even_spans(costs: np.ndarray, count: int) -> list[slice]:
    """Divides the items into `count` consecutive spans of about equal cost."""
    before = offsets(costs)
    ends = np.searchsorted(before, before[-1] * np.arange(count + 1) // count).tolist()
    return [slice(*pair) for pair in pairwise(ends)]


class HostBuffer:
    """The ranks of a host share this float32 memory.

    The memory lies on a disk, or in RAM, where a GPU reads it in place.
    """

    def __init__(self, world: World, length: int, disk: Path | None) -> None:
        if disk is None and world.host.size == 1:
            # NumPy asks for huge pages.
            self._memory = torch.from_numpy(np.empty(length, np.float32))
        else:
            self._memory = world.host.shared((length,), torch.float32, disk)
        self.pinnable = disk is None
        self._pin = None
        if self.pinnable and world.device.type == "cuda" and 4 * length >= SMALLEST_IN_PLACE:
            if world.host.size == 1:
                # Zeroing takes the page faults on all threads, where pinning would use only one.
                self._memory.zero_()
            self._pin = in_place(self._memory, world.device, read_only=False)

    def __len__(self) -> int:
        return len(self._memory)

    def table(self, *shape: int) -> Tensor:
        return self._memory[: math.prod(shape)].view(shape)


def new_tables(world: World, rows: int, widths: Sequence[int], scratch: Path) -> list[Tensor]:
    """Allocates tables for results, which are written once and never read by a GPU."""
    total = 4 * rows * sum(widths)
    return [
        world.host.shared(
            (rows, width), torch.float32, scratch if spills(4 * rows * width, total) else None
        )
        for width in widths
    ]


def exchange(world: World, table: Tensor, spans: Sequence[slice], *, shared: bool) -> None:
    """Completes a table of which each rank has written its span.

    If `shared`, the ranks of a host have the table in common. Otherwise each rank has its own.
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
