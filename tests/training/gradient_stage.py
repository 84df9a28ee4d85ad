"""A stage for tests: each rank saves the gradient of the first step."""

import torch

from hubwarp.store.store import GraphStore
from hubwarp.training.probe import plan_training
from hubwarp.training.trainer import Trainer


def run_rank(job, world):
    store = GraphStore(job.store)
    with Trainer(job, world, store, *plan_training(job, world, store)) as trainer:
        trainer.run_epoch(1, most_steps=1)
        gradient = trainer.step.gradient.clone()
    job.out.mkdir(exist_ok=True)
    torch.save(gradient.cpu(), job.out / f"{world.rank}.pt")
