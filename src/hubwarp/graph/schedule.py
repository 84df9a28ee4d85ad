"""A `Schedule` divides a graph's rows into tasks, which kernels/common/rows.h reads."""

from typing import NamedTuple

import torch
from torch import Tensor

from hubwarp._native import blocks
from hubwarp._native import communities as native
from hubwarp.graph.native_call import Workspace, call_on

SHORTEST_PIECE = 128


class Schedule(NamedTuple):
    """The runs of edges that a kernel's thread teams take, in their order."""

    tasks: Tensor | None
    """int64 [tasks, 2]: the packed tasks. None stands for one task for each row, in order."""
    hubs: Tensor | None
    """int32 [hubs, 3]: a row that is cut into pieces, its first slot and its number of pieces."""
    slots: int
    """The number of pieces of all hubs together. Each piece has a slot for its result."""


WHOLE_ROWS = Schedule(None, None, 0)
"""The schedule in which each row is one task."""


def piece_length(rows: int, edges: int) -> int:
    """Returns the most edges that one task may have.

    A task far longer than the usual row, or than one thread team's share of all edges, would finish
    alone. The length depends on the graph only, since the length fixes the order of the sums.
    """
    return min(max(min(4 * edges // max(rows, 1), edges // 16_384), SHORTEST_PIECE), 1024)


def make_schedule(indptr: Tensor, edges: int, communities: Tensor | None) -> Schedule:
    """Cuts each hub into equal pieces, so that one node cannot hold up a kernel.

    With `communities`, tasks run a community at a time, so that the rows which they read are still
    in the cache. The order of the tasks has no effect on any result.
    """
    degree = indptr.diff()
    limit = piece_length(len(degree), edges)
    if edges == 0 or (communities is None and int(degree.max()) <= limit):
        return WHOLE_ROWS

    pieces = (degree + limit - 1).div(limit, rounding_mode="floor").clamp(min=1)
    first_task = pieces.cumsum(0) - pieces
    row = torch.repeat_interleave(pieces)
    piece = torch.arange(len(row), device=row.device) - first_task[row]
    begin = degree[row] * piece // pieces[row]
    length = degree[row] * (piece + 1) // pieces[row] - begin
    in_hub = pieces[row] > 1
    slot = torch.where(in_hub, in_hub.cumsum(0) - 1, -1)
    tasks = torch.stack([(indptr[row] + begin) << 16 | length, slot << 32 | row], dim=1)
    # Longest first: the teams of a warp then finish together, and a kernel ends on short tasks.
    rank = -length if communities is None else (communities[row].long() << 16) - length
    tasks = tasks[rank.argsort(stable=True)]

    hub_rows = (pieces > 1).nonzero()[:, 0]
    hubs = torch.stack([hub_rows, slot[first_task[hub_rows]], pieces[hub_rows]], dim=1)
    return Schedule(tasks, hubs.int(), int(in_hub.sum()))


def empty_schedule(rows: int, edges: int, like: Tensor) -> Schedule:
    """Allocates a schedule with room for any graph of `rows` rows and up to `edges` edges."""
    slots = 2 * (edges // SHORTEST_PIECE + 1)
    tasks = like.new_zeros((slots + rows, 2), dtype=torch.int64)
    return Schedule(tasks, like.new_zeros((slots // 2, 3), dtype=torch.int32), slots)


def queue_schedule(indptr: Tensor, edges: int, out: Schedule, workspace: Workspace) -> None:
    """Fills `out` without waiting for the GPU: first the hubs' pieces, then a task for each row."""
    call_on(
        indptr.device,
        blocks.schedule,
        scratch=workspace.scratch,
        indptr=indptr,
        rows=len(indptr) - 1,
        edges=edges,
        piece=SHORTEST_PIECE,
        tasks=out.tasks,
        hubs=out.hubs,
        slots=out.slots,
    )


# The features of a smaller graph mostly stay in the cache in any order.
_FEWEST_NODES = 2**16
_ROUNDS = 12


def find_communities(
    indptr: Tensor | int, indices: Tensor | int, num_nodes: int, device: torch.device
) -> Tensor | None:
    """Labels a square graph's communities, as int32 [nodes], by label propagation.

    Returns None if the graph is too small to gain, or is on neither a CPU nor a CUDA device.
    """
    if num_nodes < _FEWEST_NODES or device.type not in ("cpu", "cuda"):
        return None
    labels = torch.arange(num_nodes, dtype=torch.int32, device=device)
    voted = torch.empty_like(labels)
    for round_ in range(_ROUNDS):
        call_on(
            device,
            native.vote,
            indptr=indptr,
            indices=indices,
            num_nodes=num_nodes,
            labels=labels,
            next_labels=voted,
            round=round_,
        )
        labels, voted = voted, labels
    return labels
