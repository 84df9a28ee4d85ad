"""This module decides which training nodes or links a rank takes in each step."""

from collections.abc import Sequence

import numpy as np

from hubwarp.errors import HubwarpError
from hubwarp.partition.parts import PARTITION, open_part
from hubwarp.runtime.job import Job, parts_needed
from hubwarp.runtime.world import World
from hubwarp.sampling.capacity import capacity_for, find_capacity
from hubwarp.sampling.draws import CpuSampler, Sizes
from hubwarp.sampling.links import TrainingLinks, links_per_step
from hubwarp.sampling.steps import Examples, even_shares, shuffled, step_sizes
from hubwarp.store.store import GraphStore

# No run has this seed, so a trial batch never repeats one of a run's own batches.
_TRIAL = 2**63


class RankBatches:
    """Holds a rank's part, and deals the part's examples into each epoch's mini-batches."""

    def __init__(self, job: Job, world: World, store: GraphStore) -> None:
        sampler = job.settings.sampler
        counts = _train_counts(job)
        self._seed = job.seed
        self._rank = world.rank
        self._reshuffles = sampler.batch_size != "all"
        self.part_index = world.rank if sampler.shuffle == "local" else 0
        self.part = open_part(job.partition, self.part_index, store)
        self._examples: Examples = self.part.train
        self.links = TrainingLinks(store, sampler) if store.meta.links else None
        """The training links are the examples of a link task. Other tasks have None here."""
        if self.links:
            parts = (open_part(job.partition, index, store) for index in range(len(counts)))
            owned = [self.links.owned_by(part.train) for part in parts]
            self._examples = owned[self.part_index]
            counts = list(map(len, owned))
        if sampler.shuffle == "global":
            counts = even_shares(counts[0], world.size)
        largest_batch = max(1, *counts) if sampler.batch_size == "all" else sampler.batch_size
        if store.meta.links:
            largest_batch = links_per_step(job.settings, store.meta)
        sizes = step_sizes(counts, largest_batch, sampler.global_batch_size)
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
            order = shuffled(self._examples, self._seed, epoch, self.part_index, self._drawn)
            batches = np.split(order[self._first :], self._sizes[self._rank].cumsum())[:-1]
            totals = self._sizes.sum(axis=0).tolist()
            self._cached_steps = (epoch, list(zip(batches, totals, strict=True)))
        return self._cached_steps[1]

    @property
    def most_targets(self) -> int:
        return self.links.most_targets(self.batch_size) if self.links else self.batch_size

    def trial_targets(self, trial: int) -> np.ndarray:
        """Returns the targets of a batch like this rank's, whatever the run's seed is."""
        size = self.batch_size
        examples = shuffled(self._examples, _TRIAL, trial, self.part_index, size)
        return self.links.batch(examples, size, (_TRIAL, trial)).targets if self.links else examples

    def capacity(self, sampler: CpuSampler, fanouts: Sequence[int]) -> Sizes:
        if self.links:
            return capacity_for(sampler, self.trial_targets, self.most_targets, fanouts)
        return find_capacity(sampler, self.part.train, self.batch_size, fanouts)


def _train_counts(job: Job) -> list[int]:
    """Checks that the partition suits the job, and counts each part's training nodes."""
    meta = PARTITION.read(job.partition)
    parts = parts_needed(job.settings)
    hops = len(job.settings.fanouts)
    if len(meta.parts) != parts or meta.hops < hops:
        raise HubwarpError(
            f"{job.partition} has {len(meta.parts)} parts of {meta.hops} hops; for these "
            f"settings, partition with --parts {parts} --hops {hops}"
        )
    return [part.train for part in meta.parts]
