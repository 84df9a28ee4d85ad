"""This module lists the tasks, and the metrics and losses of each."""

import re
from itertools import chain
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, WithJsonSchema

from hubwarp.errors import suggest

TaskName = Literal["classification", "regression", "links"]


class TaskTerms(NamedTuple):
    """Says what a config may ask of a task, and what import makes for it."""

    noun: str
    """The task's name in messages."""
    examples: Literal["classes", "numbers", "links"]
    metrics: tuple[str, ...]
    losses: tuple[str, ...] = ()


TASK_TERMS = {
    "classification": TaskTerms(
        "a classification", "classes", ("accuracy", "macro_f1", "roc_auc", "average_precision")
    ),
    "regression": TaskTerms(
        "a regression", "numbers", ("rmse", "mae", "r2"), ("squared", "absolute", "huber")
    ),
    "links": TaskTerms(
        "links",
        "links",
        ("roc_auc", "mrr", "hits@K", "recall@K", "ndcg@K"),
        ("binary", "bpr", "softmax"),
    ),
}
LOWER_IS_BETTER = ("rmse", "mae")

_ALL_METRICS = list(dict.fromkeys(chain(["auto"], *(each.metrics for each in TASK_TERMS.values()))))
_CUT_OFF = "@[1-9][0-9]{0,5}$"


def kind_of_metric(name: str) -> str:
    """Returns a metric's name as `TASK_TERMS` lists it: recall@20 becomes recall@K."""
    return re.sub(_CUT_OFF, "@K", name)


def _check_metric(given: object) -> object:
    stem = str(given).partition("@")[0]
    if f"{stem}@K" in _ALL_METRICS:
        if not re.fullmatch(stem + _CUT_OFF, str(given)):
            raise ValueError(f"{given!r} needs a cut-off from 1 to 999999, as in {stem}@20")
    elif given not in _ALL_METRICS:
        raise ValueError(f"{given!r} is not valid; {suggest(given, _ALL_METRICS)}")
    return given


_SPELLINGS = [
    {"enum": [name for name in _ALL_METRICS if "@" not in name]},
    {"pattern": f"^(hits|recall|ndcg){_CUT_OFF}"},
]
MetricName = Annotated[
    str, BeforeValidator(_check_metric), WithJsonSchema({"type": "string", "anyOf": _SPELLINGS})
]
