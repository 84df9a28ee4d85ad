"""A rank's place among the others: its device, its share of it, and their sums."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from hubwarp.config.settings import Settings, TrainSettings
from hubwarp.config.sizes import format_bytes, parse_bytes
from hubwarp.errors import HubwarpError
from hubwarp.graph.native_call import why_no_gpu
from hubwarp.ops import assignment
from hubwarp.progress import log
from hubwarp.threads import thread_budget

# Ranks wait for the first one's validation. A dead rank is for torchrun to notice, not a timeout.
_PATIENCE = timedelta(days=1)
_MOST_THREADS = 32
_SHRINK = "lower sampler.batch_size, sampler.fanouts, model.hidden or cache.size"


@dataclass(frozen=True)
class World:
    rank: int
    size: int
    device: torch.device
    sharers: int
    """The ranks on this device, this one included."""
    backend: str | None
    """None for a lone rank outside torchrun."""
    limit: int | None
    """This rank's share of `train.memory_limit`, in bytes."""

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU"

    def sum(self, *values: float) -> list[float]:
        """The sums over all ranks, each of which must call this."""
        return self._reduce(values, dist.ReduceOp.SUM)

    def max(self, *values: float) -> list[float]:
        return self._reduce(values, dist.ReduceOp.MAX)

    def min(self, *values: float) -> list[float]:
        return self._reduce(values, dist.ReduceOp.MIN)

    def _reduce(self, values: tuple[float, ...], operation: Any) -> list[float]:
        device = self.device if self.backend == "nccl" else "cpu"
        tensor = torch.tensor(values, dtype=torch.float64, device=device)
        if self.backend is not None:
            dist.all_reduce(tensor, operation)
        return tensor.tolist()


def place(rank: int, ranks: int, cards: int) -> tuple[torch.device, int, str]:
    """A rank's device, how many ranks are on that, and the backend of all of them."""
    if cards == 0:
        return torch.device("cpu"), ranks, "gloo"
    card = rank % cards
    # NCCL takes no two ranks on one card.
    backend = "nccl" if ranks <= cards else "gloo"
    return torch.device("cuda", card), len(range(card, ranks, cards)), backend


@contextmanager
def join(settings: Settings, *, distributed: bool) -> Iterator[World]:
    """Sets this process up as one rank, and explains it if the GPU's memory runs out."""
    train = settings.train
    # Batches differ in size at every step, and would fragment fixed segments.
    if "PYTORCH_ALLOC_CONF" not in os.environ:
        os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
    torch.set_num_threads(min(thread_budget(), _MOST_THREADS))
    rank, size = (int(os.environ["RANK"]), train.ranks) if distributed else (0, 1)
    device, sharers, backend = place(rank, size, count_cards(*settings.wanted_device))
    limit = None if train.memory_limit is None else parse_bytes(train.memory_limit) // sharers
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cuda.matmul.allow_tf32 = train.precision != "fp32"
    if distributed:
        taken = _connect(backend, device)
        limit = None if limit is None else max(0, limit - taken)
    if device.type == "cuda" and limit is not None:
        total = torch.cuda.mem_get_info(device)[1]
        torch.cuda.set_per_process_memory_fraction(min(1.0, limit / total), device)

    world = World(rank, size, device, sharers, backend if distributed else None, limit)
    over = f" over {backend}" if distributed else ""
    log.info("%d rank%s on %s%s", size, "s" * (size > 1), world.device_name, over)
    try:
        with assignment(settings.kernel.assignment):
            yield world
    except torch.OutOfMemoryError as error:
        raise HubwarpError(_explain_no_memory(world, train, error)) from None
    except RuntimeError as error:
        if "can't allocate memory" not in str(error):  # torch has no class for this on the CPU.
            raise
        raise HubwarpError(f"rank {rank} ran out of RAM; {_SHRINK}") from None
    if distributed:
        world.sum(0)  # No rank may hang up while another still reads from it.
        dist.destroy_process_group()


def count_cards(wanted: str, key: str) -> int:
    """The GPUs to use, for the value `wanted` of the config's `key`."""
    if wanted == "cpu":
        return 0
    if (lack := why_no_gpu()) is None:
        return torch.cuda.device_count()
    if wanted == "cuda":
        raise HubwarpError(f"{key} is cuda, but {lack}; use a machine with a GPU, or change it")
    log.info("%s auto chose the CPU: %s", key, lack)
    return 0


def _connect(backend: str, device: torch.device) -> int:
    """Joins the ranks, and returns the GPU memory that this took outside torch's allocator."""
    if backend == "gloo":
        dist.init_process_group(backend, timeout=_PATIENCE)
        return 0
    greeting = torch.zeros(1, device=device)
    free = torch.cuda.mem_get_info(device)[0]
    dist.init_process_group(backend, timeout=_PATIENCE, device_id=device)
    dist.all_reduce(greeting)
    torch.cuda.synchronize(device)
    return max(0, free - torch.cuda.mem_get_info(device)[0])


def _explain_no_memory(world: World, train: TrainSettings, error: Exception) -> str:
    request = str(error).partition("Tried to allocate ")[2].partition(". ")[0] or "more"
    bound, remedy = "the card had no more", ""
    if world.limit is not None:
        bound = f"train.memory_limit of {train.memory_limit} leaves it {format_bytes(world.limit)}"
        remedy = "raise train.memory_limit, or "
    return (
        f"rank {world.rank} ran out of GPU memory: it held up to "
        f"{format_bytes(torch.cuda.max_memory_reserved(world.device))} and asked for {request}, "
        f"but {bound}; {remedy}{_SHRINK}"
    )
