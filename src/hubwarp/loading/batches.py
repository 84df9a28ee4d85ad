"""This module decides which training examples a rank takes in each step."""

from collections.abc import Sequence

import numpy as np

from hubwarp.cache.policy import Workload
from hubwarp.errors import HubwarpError
from hubwarp.partition.parts import PARTITION, StoredPart, open_part
from hubwarp.runtime.job import Job, parts_needed
from hubwarp.runtime.world import World
from hubwarp.sampling.capacity import capacity_for, find_capacity
from hubwarp.sampling.draws import CpuSampler, Sizes
from hubwarp.sampling.requests import Request
from hubwarp.sampling.steps import TRIAL_SEED, TrainingExamples, even_shares, shuffled, step_sizes
from hubwarp.store.store import GraphStore


class RankBatches:
    """Holds a rank's part, and deals the part's examples into each epoch's mini-batches."""

    def __init__(
        self, job: Job, world: World, store: GraphStore, examples: TrainingExamples
    ) -> None:
        sampler = job.settings.sampler
        self.examples = examples
        self._seed = job.seed
        self._rank = world.rank
        self._labor = sampler.labor
        self._is_plain = examples.are_nodes and not sampler.labor
        """Whether a batch follows from its nodes alone, so that no trial batch is needed."""
        self._reshuffles = sampler.batch_size != "all"
        self.part_index = world.rank if sampler.shuffle == "local" else 0
        parts = _open_parts(job, store)
        owned = [examples.owned_by(part.train) for part in parts]
        self.part = parts[self.part_index]
        self._own = owned[self.part_index]
        counts = list(map(len, owned))
        if sampler.shuffle == "global":
            counts = even_shares(counts[0], world.size)
        sizes = step_sizes(counts, examples.batch_size, sampler.global_batch_size)
        self._sizes = sizes[:, : sampler.steps]
        self.batch_size = int(self._sizes.max(initial=0))
        """The batch size is the most examples that any rank takes in a step."""
        taken = self.taken(len(self))
        is_global = sampler.shuffle == "global"
        # An epoch draws `_drawn` examples of the part, and this rank's begin at `_first`.
        self._drawn = int(taken.sum() if is_global else taken[world.rank])
        self._first = int(taken[: world.rank].sum()) if is_global else 0
        self._cached_steps: tuple[int, list[tuple[np.ndarray, int]]] = (-1, [])

    def __len__(self) -> int:
        return self._sizes.shape[1]

    def taken(self, steps: int) -> np.ndarray:
        """Returns how many examples each rank takes in an epoch's first `steps`, as [ranks]."""
        return self._sizes[:, :steps].sum(axis=1)

    def steps(self, epoch: int) -> list[tuple[np.ndarray, int]]:
        """Returns each step's examples on this rank, and their number over all ranks.

        The result for the most recently requested epoch is cached.
        """
        if not self._reshuffles:
            epoch = 0
        if self._cached_steps[0] != epoch:
            order = shuffled(self._own, self._seed, epoch, self.part_index, self._drawn)
            batches = np.split(order[self._first :], self._sizes[self._rank].cumsum())[:-1]
            totals = self._sizes.sum(axis=0).tolist()
            self._cached_steps = (epoch, list(zip(batches, totals, strict=True)))
        return self._cached_steps[1]

    @property
    def most_targets(self) -> int:
        most = self.examples.most_targets(self.batch_size)
        graph = self.part.csr
        return most if graph.events else min(most, graph.num_nodes)

    def trial_batch(self, trial: int) -> Request:
        """Returns a batch like this rank's, whatever the run's seed is."""
        numbers = shuffled(self._own, TRIAL_SEED, trial, self.part_index, self.batch_size)
        batch = self.examples.batch(numbers, self.batch_size, (TRIAL_SEED, trial))
        return Request(batch.targets, (trial,), {}, past=batch.past, labor=self._labor)

    def capacity(self, sampler: CpuSampler, fanouts: Sequence[int]) -> Sizes:
        if self._is_plain:
            return find_capacity(sampler, self.part.train, self.batch_size, fanouts)
        return capacity_for(sampler, self.trial_batch, self.most_targets, fanouts)

    def workload(self, fanouts: Sequence[int]) -> Workload:
        """Describes this rank's batches to a cache's policy."""
        trials = None if self._is_plain else self.trial_batch
        return Workload(self.part, fanouts, self.most_targets, trials)


def _open_parts(job: Job, store: GraphStore) -> list[StoredPart]:
    """Opens all parts, after checking that the partition suits the job."""
    meta = PARTITION.read(job.partition)
    parts = parts_needed(job.settings)
    hops = len(job.settings.fanouts)
    if len(meta.parts) != parts or meta.hops < hops:
        raise HubwarpError(
            f"{job.partition} has {len(meta.parts)} parts of {meta.hops} hops; for these "
            f"settings, partition with --parts {parts} --hops {hops}"
        )
    return [open_part(job.partition, index, store) for index in range(parts)]
