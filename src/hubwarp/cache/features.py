"""Reading rows of a matrix on the host into a tensor on the model's device."""

import numpy as np
import torch
from torch import Tensor

from hubwarp._native import gather
from hubwarp.graph.arrays import row_blocks
from hubwarp.graph.csr import as_ids


def _copy_rows(
    table: np.ndarray, rows: np.ndarray, out: Tensor, positions: np.ndarray | None = None
) -> None:
    threads = torch.get_num_threads()
    gather.gather_rows(table, table.shape[1], as_ids(rows), positions, out.numpy(), threads)


class HostFeatures:
    """A float32 matrix in memory or mapped from disk."""

    def __init__(self, table: np.ndarray, device: torch.device) -> None:
        self.table, self.device = table, device

    def fetch(self, rows: np.ndarray) -> Tensor:
        out = torch.empty((len(rows), self.table.shape[1]), device=self.device)
        self.fetch_into(out, rows)
        return out

    def fetch_into(self, out: Tensor, rows: np.ndarray, at: np.ndarray | None = None) -> None:
        """Writes the rows to the positions `at` of `out`, by default in order."""
        if self.device.type == "cpu":
            _copy_rows(self.table, rows, out, at)
            return
        # In blocks, so that staging takes little memory and the link works while the CPU gathers.
        # torch does not hand out a pinned block again before its copy is done.
        for block in row_blocks(len(rows), self.table[0].nbytes):
            staged = torch.empty((block.stop - block.start, out.shape[1]), pin_memory=True)
            _copy_rows(self.table, rows[block], staged)
            if at is None:
                out[block].copy_(staged, non_blocking=True)
            else:
                positions = torch.from_numpy(at[block]).to(self.device)
                out.index_copy_(0, positions, staged.to(self.device, non_blocking=True))


class CachedFeatures:
    """Keeps a fixed set of rows on the device; on the CPU, in RAM over the mapped file."""

    def __init__(self, host: HostFeatures, cached: np.ndarray) -> None:
        self._host = host
        self._rows = host.fetch(cached)
        self._slot = np.full(len(host.table), -1, np.int32)
        self._slot[cached] = np.arange(len(cached), dtype=np.int32)

    def count_hits(self, rows: np.ndarray) -> int:
        return int(np.count_nonzero(self._slot[rows] >= 0))

    def fetch(self, rows: np.ndarray) -> Tensor:
        slots, device = self._slot[rows], self._host.device
        out = torch.empty((len(rows), self._rows.shape[1]), device=device)
        missed = np.flatnonzero(slots < 0)
        if device.type == "cpu":
            hit = np.flatnonzero(slots >= 0)
            _copy_rows(self._rows.numpy(), slots[hit], out, hit)
        elif len(missed) < len(rows):
            # Missed rows get slot 0 for now, which spares a second buffer for the hits.
            index = torch.from_numpy(slots.clip(min=0)).to(device)
            torch.index_select(self._rows, 0, index, out=out)
        self._host.fetch_into(out, rows[missed], missed)
        return out
