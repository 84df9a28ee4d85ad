"""This module finds how much memory a rank has and uses, and what is left for the cache."""

import threading
from collections.abc import Callable

import psutil
import torch

from hubwarp.runtime.host import free_ram
from hubwarp.runtime.world import World

# Kernels that are loaded later, and libraries, take GPU memory outside torch's allocator.
_GPU_HEADROOM = 512 * 2**20
# A later batch may be larger than the probed ones, and the allocator rounds up to pages.
_PEAK_MARGIN = 0.1
_FIXED_MARGIN = 48 * 2**20
_CPU_CHUNK = 256 * 2**20


def allowance(world: World) -> int:
    """Returns the bytes that this rank may use now, for its steps and its cache together."""
    world.everyone.wait()  # All ranks make their CUDA contexts before any rank measures.
    if world.device.type == "cuda":
        free = torch.cuda.mem_get_info(world.device)[0]
        share = free // world.sharers + torch.cuda.memory_reserved(world.device) - _GPU_HEADROOM
    else:
        # Half of the free RAM is left to the page cache, through which missed rows are read.
        share = free_ram() // 2 // world.sharers
    return max(0, share if world.limit is None else min(share, world.limit))


def rows_that_fit(allowed: int, peak: int, staging: int, row_bytes: int, nodes: int) -> int:
    """Returns the number of feature rows that the cache can hold beside a step's `peak`.

    `staging` is the part of the peak that holds missed rows, which a full cache does not need.
    """
    room = allowed - peak - int(peak * _PEAK_MARGIN) - _FIXED_MARGIN
    return nodes if nodes * row_bytes <= room + staging else max(0, room) // row_bytes


def chunk_bytes(world: World) -> int:
    """Returns the most input that one evaluation chunk holds. All ranks must call this.

    Every rank gets the same size. Chunks decide how results round, so the size follows from the GPU
    and the limit, and never from the memory that happens to be free.
    """
    size = _CPU_CHUNK
    if world.device.type == "cuda":
        size = torch.cuda.get_device_properties(world.device).total_memory // world.sharers // 16
    return int(world.min(size if world.limit is None else min(size, world.limit // 16))[0])


def peak_during(work: Callable[[], None], device: torch.device) -> int:
    """Runs `work`, and returns its peak memory in bytes.

    On a GPU the peak is of the reserved memory. On the CPU it is the most by which the process's
    unshared memory grew.
    """
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
        work()
        return torch.cuda.max_memory_reserved(device)

    process = psutil.Process()
    done = threading.Event()

    def own_memory() -> int:
        memory = process.memory_info()
        return memory.rss - getattr(memory, "shared", 0)  # Pages of mapped files are shared.

    before = peak = own_memory()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.001):
            peak = max(peak, own_memory())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return max(peak, own_memory()) - before
