"""Handing tensors to the native traversal, and choosing how it is laid on the hardware."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from hubwarp.graph.adjacency import Adjacency

ROWS_SCHEMA = "Tensor indptr, Tensor indices, Tensor? tasks, Tensor? hubs, SymInt slots, bool skip"
"""The fields of `Rows`, with which the schema of every op ends."""

_WARP = 32
_BLOCK_THREADS = 128


class Rows(NamedTuple):
    """An adjacency, flat, since a registered op takes only tensors and scalars."""

    indptr: Tensor
    indices: Tensor
    tasks: Tensor | None
    hubs: Tensor | None
    slots: int
    skip_loops: bool


def rows_of(edges: Adjacency, skip_loops: bool = False) -> Rows:
    schedule = edges.schedule
    return Rows(
        edges.indptr, edges.indices, schedule.tasks, schedule.hubs, schedule.slots, skip_loops
    )


def vector_length(unit: int, *matrices: Tensor) -> int:
    """The most columns to a load that divide `unit` and suit the address of every matrix."""
    size = matrices[0].element_size()
    for length in (16 // size, 2):
        if unit % length == 0 and all(each.data_ptr() % (length * size) == 0 for each in matrices):
            return length
    return 1


@lru_cache(maxsize=1024)
def team_shape(loads_per_row: int, edges_per_task: int) -> tuple[int, int]:
    """The lanes across the columns, and the neighbours that are read side by side."""
    lanes = min(1 << (loads_per_row - 1).bit_length(), 16)
    return lanes, _WARP // lanes


def traverse(
    kernel: Callable[..., None],
    rows: Rows,
    like: Tensor,
    vector: int,
    state_per_column: int,
    *arguments: Tensor | float | None,
) -> None:
    """Runs a kernel of `_native.convolve` for features of the type, width and device of `like`.

    `state_per_column` is its functor's kStatePerColumn. Tensors must be contiguous.
    """
    width, device = like.shape[1], like.device
    num_tasks = len(rows.indptr) - 1 if rows.tasks is None else len(rows.tasks)
    if num_tasks == 0 or width == 0:
        return
    partials = None
    if rows.slots:
        partials = like.new_empty((rows.slots, width, state_per_column), dtype=torch.float32)
    arrays = (rows.indptr, rows.indices, rows.tasks, rows.hubs, partials)
    num_hubs = 0 if rows.hubs is None else len(rows.hubs)
    native_rows = (*map(_address, arrays), num_tasks, num_hubs, rows.skip_loops)
    bf16 = like.dtype == torch.bfloat16

    if device.type == "cpu":
        launch = (False, bf16, vector, torch.get_num_threads(), 0, 0, 0, 0, 0)
        kernel(native_rows, launch, *map(_address, arguments))
        return
    lanes, ways = team_shape(width // vector, len(rows.indices) // num_tasks)
    with torch.cuda.device(device):
        stream = torch.cuda.current_stream().cuda_stream
        launch = (True, bf16, vector, _BLOCK_THREADS, lanes, ways, 0, 0, stream)
        kernel(native_rows, launch, *map(_address, arguments))


def _address(value: Tensor | float | None) -> float:
    return value.data_ptr() if isinstance(value, Tensor) else 0 if value is None else value
