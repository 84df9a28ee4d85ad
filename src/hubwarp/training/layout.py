"""How a rank lays training out in a GPU's memory. The probe decides, and training follows."""

from hubwarp.files import Fields
from hubwarp.graph.store import GraphStore
from hubwarp.runtime.host import thread_budget
from hubwarp.runtime.job import Job
from hubwarp.runtime.world import World
from hubwarp.sampling.capacity import find_capacity
from hubwarp.sampling.device import topology_bytes
from hubwarp.sampling.draws import CpuSampler
from hubwarp.training.batches import RankBatches


class MemoryLayout(Fields):
    """Only the capacity has an effect on results, and it does not depend on the memory."""

    capacity: list[int]
    """Of a batch's buffers."""
    tight: bool
    """Whether a batch is a large share of the memory. Then only one batch's misses are staged at a
    time, and the captured step gives its memory back while anything else needs some."""
    resident: bool
    """Whether the GPU's sampler has the edges on the GPU, or reads them from the host."""

    @property
    def turns(self) -> int:
        return 1 if self.tight else 2


def plan_layout(
    job: Job, world: World, store: GraphStore, row_bytes: int, allowed: int
) -> MemoryLayout | None:
    """Every rank must call this, and gets the same. The CPU needs none."""
    if world.device.type == "cpu":
        return None
    share, settings = RankBatches(job, world, store), job.settings
    sampler = CpuSampler(share.part.csr, share.part.csr, thread_budget())
    own = find_capacity(sampler, share.part.train, share.batch_size, settings.sampler.fanouts)
    topology, *capacity = map(int, world.max(topology_bytes(share.part.csr), *own))
    tight = capacity[-1] * max(row_bytes, 4 * settings.model.width) > allowed // 16
    resident = topology <= allowed // (16 if tight else 4)
    return MemoryLayout(capacity=capacity, tight=tight, resident=resident)
