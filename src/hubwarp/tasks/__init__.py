"""What a model learns: its examples, loss, metrics and outputs."""

import torch

from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.graph.store import GraphStore
from hubwarp.tasks.classification import Classification
from hubwarp.tasks.regression import Regression
from hubwarp.tasks.task import Task


def new_task(
    settings: Settings, store: GraphStore, device: torch.device, *, detailed: bool = False
) -> Task:
    """If `detailed`, its predictions say all that the model does."""
    if (settings.task == "regression") != (store.meta.measures is not None):
        raise HubwarpError(
            f"{store.folder} was not imported for a {settings.task}; import it with "
            f"`task: {settings.task}` beside `name` and `source`"
        )
    if settings.task == "regression":
        return Regression(settings.train, store)
    return Classification(settings.train, store, device, detailed=detailed)
