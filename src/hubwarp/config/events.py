"""This module refuses the settings that do not suit a graph of events, or that need one."""

from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError


def check_suits_events(
    settings: Settings, name: str, *, events: bool, timed: bool, timed_examples: bool
) -> None:
    """Checks the settings against the data set `name`.

    `events` says whether it is a graph of events, `timed` whether those have times, and
    `timed_examples` whether each example has a time of its own too.
    """
    model = settings.model
    if events and model.preaggregate:
        raise HubwarpError(
            f"model.preaggregate sums each node's neighbours once, and on {name} what an example "
            "may read depends on its time",
            "remove model.preaggregate",
        )
    if events and settings.loss == "softmax" and model.targets_read_links:
        raise HubwarpError(
            f"train.loss: softmax shares its negatives among links of different times, so on "
            f"{name} {model.name} would read their future",
            "set model.name to two_tower, or train.loss to bpr",
        )
    if events and settings.sampler.labor:
        raise HubwarpError(
            f"sampler.strategy: labor shares neighbours among a batch's examples, and on {name} "
            "each example samples its own past",
            "remove sampler.strategy",
        )
    if model.name == "relational" and not events:
        raise HubwarpError(
            f"relational reads events, and {name} was imported as a static graph",
            "import it with `as_events: true` beside `name` and `source`",
        )
    need_times = {
        "sampler.strategy: latest": settings.sampler.strategy == "latest",
        "evaluate.history: frozen": settings.evaluate.history == "frozen",
    }
    for setting, is_set in need_times.items():
        if is_set and not timed:
            raise HubwarpError(
                f"`{setting}` needs examples that have times, and those of {name} have none",
                "remove it, or set the data set's `edges.time` and split it by time",
            )
    if settings.evaluate.history == "frozen" and not timed_examples:
        raise HubwarpError(
            f"`evaluate.history: frozen` would change nothing, since the labels of {name} have no "
            "times, and all nodes of a split read the same events",
            "remove it, or set the data set's `labels.time`",
        )
