"""Feature rows that are read where they lie: in the cache, in staging or in the mapped file."""

from typing import NamedTuple

import torch
from torch import Tensor

from hubwarp._native import dense
from hubwarp.ops.sweep import sweep


class Scattered(NamedTuple):
    addresses: Tensor
    """int64 [rows]. On a GPU, they lie a whole number of rows from a 16-byte boundary."""
    width: int
    dtype: torch.dtype
    owner: object
    """Keeps the rows' memory alive."""

    def collect(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """The rows as one matrix, in float32 or bfloat16."""
        out = self.addresses.new_empty((len(self.addresses), self.width), dtype=dtype)
        sweep(dense.collect, out, self.addresses, out, dtype == torch.bfloat16, reads=self.dtype)
        return out
