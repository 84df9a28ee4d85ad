"""The whole feature matrix, and the way by which its rows reach the device."""

import numpy as np
import torch
from torch import Tensor

from hubwarp._native import gather
from hubwarp.config.sizes import format_bytes
from hubwarp.graph.arrays import row_blocks
from hubwarp.graph.host_memory import Readable, as_tensor, pinned_copy, readable
from hubwarp.graph.native_call import call_on
from hubwarp.progress import log
from hubwarp.runtime.host import MOST_PINNED, free_ram, ranks_here, total_ram

# Enough to fill the link, and few enough to leave most of the chip to the step.
_PULLING_BLOCKS = 8


class HostFeatures:
    """A matrix in memory or mapped from disk, in float32 or a 16-bit type."""

    def __init__(
        self, table: np.ndarray | Tensor, device: torch.device, *, pin: bool = False
    ) -> None:
        """With `pin`, a GPU reads the rows itself if it can. Otherwise the CPU stages them."""
        self.table, self.device = as_tensor(table), device
        self.row_bytes = self.table.shape[1] * self.table.element_size()
        self.local = self.table.device == device
        """Whether the device's kernels can read the rows at no extra cost."""
        self._pinned = _pin(self.table, device) if pin and not self.local else None

    def cache_shape(self, rows: int) -> tuple[int, int]:
        """Of memory like `table` that holds the features of any so many nodes."""
        return rows, self.table.shape[1]

    def copy_rows(self, rows: Tensor, out: Tensor) -> None:
        """Writes the rows with these int32 ids to the first rows of `out`, both on the device."""
        if self.local or self._pinned is not None:
            table = self.table if self._pinned is None else self._pinned.address
            self._copy(table, rows, out)
            return
        rows = rows.cpu()
        # In blocks, so that staging takes little memory and the link works while the CPU gathers.
        # torch does not hand out a pinned block again before its copy is done.
        for block in row_blocks(len(rows), self.row_bytes):
            staged = torch.empty(out[block].shape, dtype=out.dtype, pin_memory=True)
            self._copy(self.table, rows[block], staged)
            out[block].copy_(staged, non_blocking=True)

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
    """In place, where all ranks share it; or else a copy for each rank, if the RAM holds them."""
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
    """The other ranks may have made theirs already, or not yet."""
    return ranks_here() * size <= MOST_PINNED * total_ram() and size <= MOST_PINNED * free_ram()
