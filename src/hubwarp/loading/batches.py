"""The training nodes that one rank takes, step by step."""

import numpy as np

from hubwarp.errors import HubwarpError
from hubwarp.graph.store import GraphStore
from hubwarp.partition.parts import PARTITION, open_part
from hubwarp.runtime.job import Job, parts_needed
from hubwarp.runtime.world import World
from hubwarp.sampling.steps import even_shares, shuffled, step_sizes


class RankBatches:
    """A rank's part, and how each epoch deals its training nodes into mini-batches."""

    def __init__(self, job: Job, world: World, store: GraphStore) -> None:
        sampler, counts = job.settings.sampler, _train_counts(job)
        self._seed, self._rank = job.seed, world.rank
        self._reshuffles = sampler.batch_size != "all"
        self.part_index = world.rank if sampler.shuffle == "local" else 0
        self.part = open_part(job.partition, self.part_index, store)
        self._first = 0  # Where this rank's share begins in its part's shuffle.
        if sampler.shuffle == "global":
            counts = even_shares(counts[0], world.size)
            self._first = sum(counts[: world.rank])
        most = max(1, *counts) if sampler.batch_size == "all" else sampler.batch_size
        self._sizes = step_sizes(counts, most, sampler.global_batch_size)
        self.batch_size = int(self._sizes.max(initial=0))
        """The most nodes that any rank takes in a step."""
        self._kept: tuple[int, list[tuple[np.ndarray, int]]] = (-1, [])

    def __len__(self) -> int:
        return self._sizes.shape[1]

    def taken(self, steps: int) -> np.ndarray:
        """[ranks]: the nodes that each takes in an epoch's first steps."""
        return self._sizes[:, :steps].sum(axis=1)

    def steps(self, epoch: int) -> list[tuple[np.ndarray, int]]:
        """Each step's nodes on this rank, and their number over all ranks. It keeps the last."""
        if self._kept[0] != (epoch := epoch * self._reshuffles):
            order = shuffled(self.part.train, self._seed, epoch, self.part_index)[self._first :]
            batches = np.split(order, self._sizes[self._rank].cumsum())[:-1]
            self._kept = (epoch, list(zip(batches, self._sizes.sum(axis=0).tolist(), strict=True)))
        return self._kept[1]


def _train_counts(job: Job) -> list[int]:
    """Each part's number of training nodes, once the partition is seen to suit the job."""
    meta = PARTITION.read(job.partition)
    parts, hops = parts_needed(job.settings), len(job.settings.fanouts)
    if len(meta.parts) != parts or meta.hops < hops:
        raise HubwarpError(
            f"{job.partition} has {len(meta.parts)} parts of {meta.hops} hops; for these "
            f"settings, partition with --parts {parts} --hops {hops}"
        )
    return [part.train for part in meta.parts]
