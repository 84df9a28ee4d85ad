"""One rank's training state, and its step. The probe and the train stage both drive it."""

import time
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from hubwarp.cache.features import CachedFeatures, HostFeatures
from hubwarp.cache.policy import by_degree
from hubwarp.errors import HubwarpError
from hubwarp.graph.store import GraphStore
from hubwarp.partition.parts import PARTITION, open_part
from hubwarp.progress import progress
from hubwarp.sampling.sampler import Sample, Sampler
from hubwarp.sampling.steps import even_shares, shuffled, step_sizes
from hubwarp.training.inference import Inference
from hubwarp.training.job import Job, parts_needed
from hubwarp.training.memory import chunk_bytes
from hubwarp.training.model import Network
from hubwarp.training.world import World


class Epoch(NamedTuple):
    """Over all ranks."""

    loss: float
    seconds: float
    targets: int
    inputs: int
    """Distinct input vertices, counted once a batch."""
    hits: int


class Trainer:
    def __init__(self, job: Job, world: World, store: GraphStore, cache_rows: int) -> None:
        self._job, self._world, self._store = job, world, store
        sampler, train = job.settings.sampler, job.settings.train

        shares = _train_counts(job)
        self._part_index = world.rank if sampler.shuffle == "local" else 0
        self._part = open_part(job.partition, self._part_index, store)
        self._first = 0  # Where this rank's share begins in its part's shuffle.
        if sampler.shuffle == "global":
            shares = even_shares(shares[0], world.size)
            self._first = sum(shares[: world.rank])
        self._sizes = step_sizes(shares, sampler.batch_size, sampler.global_batch_size)
        self._sampler = Sampler(self._part.csr, store.csr)
        host = HostFeatures(store.features, world.device)
        self.features = CachedFeatures(host, by_degree(self._part, cache_rows))

        torch.manual_seed(job.seed)
        network = Network(job.settings, store.features.shape[1], len(store.classes))
        self.model = network.to(world.device)
        self._replica = DistributedDataParallel(self.model) if world.backend else self.model
        self._optimizer = torch.optim.Adam(
            self.model.parameters(), train.lr, weight_decay=train.weight_decay, fused=True
        )
        self._class_weight = None
        if train.class_weight == "balanced":
            self._class_weight = _balanced_weights(store).to(world.device)

    def validation(self) -> Inference:
        nodes = self._store.nodes_in("valid")
        return Inference(self._store, self.model, nodes, chunk_bytes(self._world))

    def run_epoch(self, epoch: int, most_steps: int | None = None) -> Epoch:
        """Every rank must call this. Its randomness follows from the seed and `epoch` alone."""
        began, world, seed = time.perf_counter(), self._world, self._job.seed
        dropout_seed = np.random.SeedSequence([seed, epoch, world.rank]).generate_state(1)[0]
        torch.manual_seed(int(dropout_seed))
        order = shuffled(self._part.train, seed, epoch, self._part_index)[self._first :]
        sizes = self._sizes[:, :most_steps]
        batches = np.split(order, sizes[world.rank].cumsum())[:-1]

        self._replica.train()
        loss = torch.zeros((), dtype=torch.float64, device=world.device)
        inputs = hits = 0
        with progress(f"epoch {epoch}", len(batches), "steps", quiet=world.rank > 0) as advance:
            for step, targets in enumerate(batches):
                fanouts = self._job.settings.sampler.fanouts
                sample = self._sampler.sample(targets, fanouts, (seed, epoch, step))
                loss += self._step(targets, sample, int(sizes[:, step].sum()))
                inputs += len(sample.inputs)
                hits += self.features.count_hits(sample.inputs)
                advance(1)
        total, *counts = world.sum(loss.item(), sum(map(len, batches)), inputs, hits)
        return Epoch(total / counts[0], time.perf_counter() - began, *map(int, counts))

    def _step(self, targets: np.ndarray, sample: Sample, all_targets: int) -> Tensor:
        """Returns this rank's summed loss. With no targets it still joins the exchange."""
        device = self._world.device
        blocks = [block.to(device) for block in sample.blocks]
        labels = torch.from_numpy(self._store.labels[targets]).long().to(device)
        logits = self._replica(self.features.fetch(sample.inputs), blocks)
        loss = torch.nn.functional.cross_entropy(
            logits, labels, self._class_weight, reduction="sum"
        )
        self._optimizer.zero_grad()
        # DDP averages over the ranks; this makes that the mean over the targets of all of them.
        (loss * (self._world.size / all_targets)).backward()
        self._optimizer.step()
        return loss.detach()


def _train_counts(job: Job) -> list[int]:
    """Each part's number of training vertices, once the partition is seen to suit the job."""
    meta = PARTITION.read(job.partition)
    parts, hops = parts_needed(job.settings), len(job.settings.sampler.fanouts)
    if len(meta["parts"]) != parts or meta["hops"] < hops:
        raise HubwarpError(
            f"{job.partition} has {len(meta['parts'])} parts of {meta['hops']} hops; for these "
            f"settings, partition with --parts {parts} --hops {hops}"
        )
    return [part["train"] for part in meta["parts"]]


def _balanced_weights(store: GraphStore) -> Tensor:
    """Equal in total for each class that is trained, and 1 on average over the training nodes."""
    counts = np.bincount(store.labels[store.nodes_in("train")], minlength=len(store.classes))
    return torch.from_numpy(counts.sum() / np.count_nonzero(counts) / counts.clip(min=1)).float()
