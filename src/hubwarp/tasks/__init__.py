"""A task defines what a model learns: the examples, the loss, the metrics and the outputs."""

import torch

from hubwarp.config.settings import Settings
from hubwarp.config.tasks import TASK_NAMES
from hubwarp.errors import HubwarpError
from hubwarp.store.store import GraphStore
from hubwarp.tasks.classification import Classification
from hubwarp.tasks.links import Links
from hubwarp.tasks.regression import Regression
from hubwarp.tasks.task import Task


def new_task(
    settings: Settings, store: GraphStore, device: torch.device, *, detailed: bool = False
) -> Task:
    """Returns the settings' task. If `detailed`, predictions give every class's probability."""
    if settings.task != store.meta.task:
        raise HubwarpError(
            f"{store.folder} was not imported for {TASK_NAMES[settings.task]}; import it with "
            f"`task: {settings.task}` beside `name` and `source`"
        )
    if settings.task == "links":
        return Links(settings, store, device)
    if settings.task == "regression":
        return Regression(settings.train, store)
    return Classification(settings.train, store, device, detailed=detailed)
