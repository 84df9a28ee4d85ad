"""These rules lay a traversal out on a GPU. None depends on a timing made at run time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from hubwarp.errors import suggest

ASSIGNMENTS = ("auto", "hardware", "software", "paper")
WARP = 32

_BLOCK_THREADS = 128
_POOL_CHUNK = 2
# The assignment holds for the whole process, since autograd runs backward on threads of its own.
_assignment = "auto"


class ThreadLayout(NamedTuple):
    """How threads lie over a traversal: fields of `Launch` in kernels/common/convolve.h."""

    threads: int
    lanes: int
    ways: int
    pool_chunk: int


@contextmanager
def assignment(name: str) -> Iterator[None]:
    """Chooses, inside the block, how a GPU's warps get their nodes. Results stay the same.

    `hardware` leaves the choice to the block scheduler, `software` has warps take nodes from a task
    pool, `paper` is TLPGNN's rule for choosing between the two, and `auto` is hubwarp's rule.
    """
    global _assignment
    if name not in ASSIGNMENTS:
        raise ValueError(f"{name!r} is not an assignment; {suggest(name, ASSIGNMENTS)}")
    former, _assignment = _assignment, name
    try:
        yield
    finally:
        _assignment = former


def paper_prefers_pool(rows: int, edges: int) -> bool:
    return rows > 1_000_000 or edges > 50 * rows


def has_short_rows(rows: int, edges: int) -> bool:
    """Returns whether rows are so short, as in a sampled block, that starting them costs most."""
    return edges < 12 * rows


def layout(
    rows: int, edges: int, loads_per_row: int, tiled: bool = True, least_lanes: int = 1
) -> ThreadLayout:
    return _layout(rows, edges, loads_per_row, tiled, least_lanes, _assignment)


@lru_cache(maxsize=256)
def _layout(
    rows: int, edges: int, loads_per_row: int, tiled: bool, least_lanes: int, name: str
) -> ThreadLayout:
    degree = edges // max(rows, 1)
    # Narrow tiles keep more rows in the caches, but each tile reads the indices again and starts
    # its rows again. Only long rows repay that.
    if degree >= 128:
        widest = 8
    elif tiled or not has_short_rows(rows, edges):
        widest = 16
    else:
        widest = WARP
    lanes = min(1 << (loads_per_row - 1).bit_length(), max(widest, least_lanes))
    # A row gets as many ways as it can keep busy; short rows share a warp instead.
    busy = max(degree // (4 * max(lanes, 4)), 1)
    ways = min(1 << (busy.bit_length() - 1), WARP // lanes)
    # With hubs cut up and tasks sorted, the pool has nothing left to balance, so auto is hardware.
    pool = name == "software" or (name == "paper" and paper_prefers_pool(rows, edges))
    return ThreadLayout(_BLOCK_THREADS, lanes, ways, _POOL_CHUNK if pool else 0)
