"""Trains through the pipeline of a GPU, on either device, to compare ways of making a step."""

import numpy as np
import pytest
import torch

from hubwarp.loading.builder import MemoryLayout
from hubwarp.runtime.world import join
from hubwarp.sampling.draws import CpuSampler
from hubwarp.store.store import GraphStore
from hubwarp.training.trainer import Trainer
from support import batches_of, relative_error

SAMPLER = "sampler: {fanouts: [3, 4], batch_size: 100%s}"


def fit(job, *, cached=300, pipeline=True, squeeze=False, low_memory=False, resident=True, **hot):
    """Two epochs, and the parameters and buffers after them."""
    store = GraphStore(job.store)
    with join(job.settings, distributed=False) as world:
        share, fanouts = batches_of(job, world, store), job.settings.fanouts
        sampler = CpuSampler(share.part.csr, store.csr, 1)
        *capacity, edges, nodes = share.capacity(sampler, fanouts)
        if squeeze:  # About half of the batches then pass the capacity.
            draws = [share.trial_batch(trial).drawn_by(sampler, fanouts) for trial in range(9)]
            edges = int(np.mean([draw.sizes.hops[-1].edges for draw in draws]))
        layout = MemoryLayout(
            capacity=[*capacity, edges, nodes],
            low_memory=low_memory,
            resident=resident,
            edge_cache=hot,
        )
        with Trainer(job, world, store, cached, layout if pipeline else None) as trainer:
            epochs = [trainer.run_epoch(number) for number in (1, 2)]
            return epochs, torch.cat(
                [each.flatten() for each in trainer.model.state_dict().values()]
            )


def assert_close(ours, theirs):
    assert [e.loss for e in ours[0]] == pytest.approx([e.loss for e in theirs[0]], rel=1e-5)
    assert [(e.inputs, e.hits) for e in ours[0]] == [(e.inputs, e.hits) for e in theirs[0]]
    assert relative_error(ours[1].cpu(), theirs[1].cpu()) < 1e-3
