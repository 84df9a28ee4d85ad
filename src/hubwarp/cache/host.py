"""The host holds the whole feature matrix, and copies rows from it to the device."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hubwarp._native import gather
from hubwarp.config.sizes import format_bytes
from hubwarp.graph.host_memory import Readable, as_tensor, pinned_copy, readable
from hubwarp.graph.native_call import call_on
from hubwarp.ops.scattered import Scattered
from hubwarp.progress import log
from hubwarp.runtime.host import MOST_PINNED, free_ram, ranks_here, total_ram
from hubwarp.store.arrays import row_blocks, rows_per_block

# This many thread blocks fill PCIe, and still leave most of the GPU to the training step.
_PULLING_BLOCKS = 8
# In a table this large, a GPU may wait longer to translate the addresses than to read the rows.
_LARGE_TABLE_BYTES = 4 * 2**30
# The GPU's own reads leave the CPU free, so they are used unless they take this many times as long
# as staging by the CPU.
_MOST_SLOWDOWN = 1.5


class HostFeatures:
    """A feature matrix in memory or mapped from disk, in float32, 16 bits or int8 codes."""

    def __init__(
        self,
        table: np.ndarray | Tensor,
        device: torch.device,
        *,
        pin: bool = False,
        scales: Tensor | None = None,
    ) -> None:
        """With `pin`, a GPU reads the rows itself, where doing so is possible and fast enough.

        Otherwise the CPU gathers the rows and sends them to the GPU. A table of int8 codes has the
        `scales` of its `Quantizer`, and its rows may end in padding.
        """
        self.table = as_tensor(table)
        self.device = device
        self._scales = None if scales is None else scales.to(device)
        self.width = (self.table if scales is None else scales).shape[1]
        self.row_bytes = self.table.shape[1] * self.table.element_size()
        self.local = self.table.device == device
        """Whether the device's kernels can read the rows at no extra cost."""
        self._pinned = _pin(self.table, device) if pin and not self.local else None
        self._pulls = self._pinned is not None
        """Whether a GPU reads the rows itself."""
        if self._pulls and self.table.nbytes >= _LARGE_TABLE_BYTES:
            self._pulls = self._pulling_pays()

    def cache_shape(self, rows: int) -> tuple[int, int]:
        """Returns the shape of an array like `table` that can hold any `rows` nodes' features."""
        return rows, self.table.shape[1]

    def rows_at(
        self, addresses: Tensor, owner: object, release: Callable[[], None] = lambda: None
    ) -> Scattered:
        """Returns the matrix of some of the table's rows, or copies, that lie at the addresses."""
        return Scattered(addresses, self.width, self.table.dtype, owner, release, self._scales)

    def copy_rows(self, rows: Tensor, out: Tensor) -> None:
        """Copies the rows with these int32 ids to the top of `out`. Both are on the device."""
        if self.local:
            self._copy(self.table, rows, out)
        elif self._pulls:
            self._pull(rows, out)
        else:
            self._push(rows, out)

    def _pull(self, rows: Tensor, out: Tensor) -> None:
        """Has the GPU read the rows from pinned host memory."""
        assert self._pinned is not None
        self._copy(self._pinned.address, rows, out)

    def _push(self, rows: Tensor, out: Tensor) -> None:
        """Has the CPU gather the rows and send them to the GPU."""
        rows = rows.cpu()
        # Copying in blocks keeps staging small, and lets PCIe work while the CPU gathers.
        # torch does not hand out a pinned block again before its copy is done.
        for block in row_blocks(len(rows), self.row_bytes):
            staged = torch.empty(out[block].shape, dtype=out.dtype, pin_memory=True)
            self._copy(self.table, rows[block], staged)
            out[block].copy_(staged, non_blocking=True)

    def seconds_a_row(self, out: Tensor) -> float:
        """Times `copy_rows` on random rows, which overwrite the top of `out`."""
        return self._seconds_a_row(self.copy_rows, out)

    def _seconds_a_row(self, way: Callable[[Tensor, Tensor], None], out: Tensor) -> float:
        count = min(len(out), rows_per_block(self.row_bytes))
        seconds = []
        for ids in np.random.default_rng().integers(len(self.table), size=(4, count)):
            rows = torch.from_numpy(ids).to(self.device, torch.int32)
            began = time.perf_counter()
            way(rows, out)
            torch.cuda.synchronize(self.device)
            seconds.append(time.perf_counter() - began)
        return min(seconds) / count

    def _pulling_pays(self) -> bool:
        """Times `_pull` against `_push`. The choice changes no result."""
        shape = self.cache_shape(rows_per_block(self.row_bytes))
        out = self.table.new_empty(shape, device=self.device)
        pull = self._seconds_a_row(self._pull, out)
        push = self._seconds_a_row(self._push, out)
        if pull < _MOST_SLOWDOWN * push:
            return True
        log.info(
            "the CPU stages the missed rows, %.1f times as fast as the GPU reads them", pull / push
        )
        return False

    def _copy(self, table: Tensor | int, rows: Tensor, out: Tensor) -> None:
        call_on(
            out.device,
            gather.copy_rows,
            blocks=_PULLING_BLOCKS,
            table=table,
            row_bytes=self.row_bytes,
            rows=rows,
            count=len(rows),
            out=out,
        )


def _pin(table: Tensor, device: torch.device) -> Readable | None:
    """Pins the table for a GPU to read, or warns and returns None.

    A table that is pinned in place is shared by all ranks. Where the host refuses, each rank pins a
    copy, if the RAM holds all the copies.
    """
    size = format_bytes(table.nbytes)
    if table.nbytes > MOST_PINNED * total_ram():
        cause, remedy = "the RAM is too small to pin", "allow more memory, or narrow train.storage"
    elif found := readable(table, device):
        return found
    elif not _copies_fit(table.nbytes):
        cause = "the RAM holds no copy for each rank, and the host refuses to pin in place"
        remedy = "allow more memory, or work on a local disk"
    elif found := pinned_copy(table, device):
        log.info("the host refuses to pin %s of features in place, so a copy is pinned", size)
        return found
    else:
        cause, remedy = "the host refuses to pin", "cache more rows, or narrow train.storage"
    log.warning("%s %s of features, so the CPU stages the missed rows; %s", cause, size, remedy)
    return None


def _copies_fit(size: int) -> bool:
    """Returns whether a copy for each rank fits in RAM, whichever ranks have made theirs yet."""
    return ranks_here() * size <= MOST_PINNED * total_ram() and size <= MOST_PINNED * free_ram()
