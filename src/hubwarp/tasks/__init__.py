"""A task defines what a model learns: the examples, the loss, the metrics and the outputs."""

import torch

from hubwarp.config.events import check_suits_events
from hubwarp.config.settings import Settings
from hubwarp.config.tasks import TASK_TERMS
from hubwarp.errors import HubwarpError
from hubwarp.store.store import GraphStore
from hubwarp.tasks.classification import Classification
from hubwarp.tasks.links import Links
from hubwarp.tasks.regression import Regression
from hubwarp.tasks.task import Task
from hubwarp.tasks.timed_links import TimedLinks

TASKS: dict[str, type[Task]] = {
    "classification": Classification,
    "regression": Regression,
    "links": Links,
}


def new_task(
    settings: Settings, store: GraphStore, device: torch.device, *, detailed: bool = False
) -> Task:
    """Returns the settings' task. If `detailed`, predictions give every class's probability."""
    if settings.task != store.meta.examples.task:
        raise HubwarpError(
            f"{store.folder} was not imported for {TASK_TERMS[settings.task].noun}; import it "
            f"with `task: {settings.task}` beside `name` and `source`"
        )
    events = store.meta.events
    timed = bool(events and events.timed)
    check_suits_events(
        settings,
        store.meta.name,
        events=bool(events),
        timed=timed,
        timed_examples=store.meta.examples.timed,
    )
    kind = TASKS[settings.task]
    return (TimedLinks if events and kind is Links else kind)(settings, store, device, detailed)
