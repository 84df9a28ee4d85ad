"""What a model learns: its examples, loss, metrics and outputs."""

import torch

from hubwarp.config.settings import Settings
from hubwarp.graph.store import GraphStore
from hubwarp.tasks.classification import Classification
from hubwarp.tasks.task import Task


def new_task(
    settings: Settings, store: GraphStore, device: torch.device, *, detailed: bool = False
) -> Task:
    """If `detailed`, its predictions say all that the model does."""
    return Classification(settings.train, store, device, detailed=detailed)
