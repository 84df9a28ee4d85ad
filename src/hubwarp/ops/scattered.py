"""Scattered feature rows are read where they lie: in the cache, staging or the mapped file."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hubwarp._native import dense
from hubwarp.graph.native_call import call_on
from hubwarp.ops.epilogue import Activated
from hubwarp.ops.sparse_rows import SparseRows
from hubwarp.ops.sweep import Sweep


class Scattered(NamedTuple):
    """A matrix given by the address of each row. It takes no gradient, and is read whole once."""

    addresses: Tensor
    """The address of each row, as int64 [rows].

    On a GPU, each address lies a whole number of rows from a 16-byte boundary.
    """
    width: int
    dtype: torch.dtype
    owner: object
    """An object that keeps the rows' memory alive."""
    release: Callable[[], None] = lambda: None
    """A function to call once the read is queued, so that the next batch can reuse the memory."""
    scales: Tensor | None = None
    """The scales of a `Quantizer`, if the rows are its int8 codes."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.addresses), self.width

    @property
    def device(self) -> torch.device:
        return self.addresses.device

    def collect(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """Returns the rows as one matrix, in float32 or bfloat16."""
        out = self.addresses.new_empty(self.shape, dtype=dtype)
        call_on(
            out.device,
            dense.collect,
            sweep=Sweep(out, reads=self.dtype).native,
            addresses=self.addresses,
            scales=self.scales,
            out=out,
            out_bf16=dtype == torch.bfloat16,
        )
        self.release()
        return out


DenseRows = Tensor | Scattered | Activated
Matrix = DenseRows | SparseRows
NodeRows = Tensor | SparseRows
"""These kinds of matrix can be read any number of times."""


def working_dtype(x: Matrix) -> torch.dtype:
    """Returns the type in which a matrix product will read `x`."""
    device = x.device.type
    if torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.bfloat16:
        return torch.bfloat16
    return x.dtype if isinstance(x, Tensor | Activated) else torch.float32


def as_dense(x: Matrix) -> Tensor:
    return x if isinstance(x, Tensor) else x.collect(working_dtype(x))


def collected(x: Matrix) -> NodeRows:
    """Works like `as_dense`, but leaves sparse rows as they are."""
    return x if isinstance(x, SparseRows) else as_dense(x)


def first_rows(x: Matrix, count: int) -> NodeRows:
    """Returns the first `count` rows. For scattered rows, call this before all rows are read."""
    if isinstance(x, SparseRows):
        return x._replace(num_rows=count)
    if isinstance(x, Scattered):
        return as_dense(x._replace(addresses=x.addresses[:count], release=lambda: None))
    x = as_dense(x)
    return x if count == x.shape[0] else x[:count]  # The gradient of a slice costs a copy.
