"""This module translates between the keywords of `fit` and the keys of a config."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hubwarp.config.experiment import Experiment
from hubwarp.config.section import flatten
from hubwarp.config.settings import ModelSettings, SamplerSettings, TrainSettings
from hubwarp.config.sources import DatabaseSource, NpzSource, TablesSource
from hubwarp.config.tables import EdgeFile
from hubwarp.errors import HubwarpError, suggest
from hubwarp.files import user_path
from hubwarp.plugins import Plugin

_RENAMED = ("features", "label")
KEYS_OF_EDGES = {
    **{name: f"edges.{name}" for name in EdgeFile.model_fields.keys() - {"path", *_RENAMED}},
    **{f"edge_{name}": f"edges.{name}" for name in _RENAMED},
}
"""The argument `edges` is the table itself, so each of the table's keys is a keyword of its own."""
_SHORT_FOR = {"edges.label": "column", "edges.features": "columns", "edges.outcomes": "columns"}
_NOT_KEYWORDS = {"format", "path", "edges", "tables", "dataset", "task"}
SECTIONS = ("model", "sampler", "train", "evaluate", "cache", "partition", "kernel")
_NONE_IS_ABSENT = (*SECTIONS, "edge_label")
"""For other keywords None is a value: `time=None`, for example, says that there are no times."""
_OWN_CODE = ("model.name", "cache.policy", "partition.method")


def split_keywords(
    given: Mapping[str, Any], *, is_database: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the data set's keys, dotted, and the experiment's, nested."""
    sources = (DatabaseSource,) if is_database else (TablesSource, NpzSource)
    own = {name for each in sources for name in each.model_fields} - _NOT_KEYWORDS
    renamed = {name: name for name in own} | ({} if is_database else KEYS_OF_EDGES)
    experiment_keys = Experiment.model_fields.keys() - _NOT_KEYWORDS
    dataset: dict[str, Any] = {}
    experiment: dict[str, Any] = {}
    for name, value in given.items():
        value = plain_value(value)
        if value is None and name in _NONE_IS_ABSENT:
            continue
        if name in renamed:
            key = renamed[name]
            if key in _SHORT_FOR and not isinstance(value, Mapping):
                value = {_SHORT_FOR[key]: value}
            dataset[key] = value
        elif name in experiment_keys:
            experiment[name] = value
        else:
            hint = _hint(name, value, [*renamed, *experiment_keys])
            raise HubwarpError(f"fit has no keyword '{name}'; {hint}")
    return flatten(dataset), _with_absolute_paths(experiment)


def _hint(name: str, value: Any, keywords: Collection[str]) -> str:
    sections = {
        "train": TrainSettings.model_fields,
        "model": ModelSettings.model_fields,
        "sampler": SamplerSettings.model_fields,
    }
    for keyword, keys in sections.items():
        if name in keys:
            return f"write {keyword}={ {name: value} }"
    return suggest(name, sorted(keywords))


def plain_value(value: Any) -> Any:
    """Turns ranges, tuples and NumPy's values into those that YAML can hold."""
    if isinstance(value, Mapping):
        return {name: plain_value(each) for name, each in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray | pd.Index):
        return [plain_value(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def _with_absolute_paths(keys: Mapping[str, Any], section: str = "") -> dict[str, Any]:
    """Makes the caller's paths absolute, since the workflow runs in another folder."""
    found = {}
    for name, value in keys.items():
        key = f"{section}.{name}"
        if isinstance(value, Mapping):
            value = _with_absolute_paths(value, key)
        elif key.endswith(".train.init_from") and value:
            value = str(user_path(str(value)).absolute())
        elif key.endswith(_OWN_CODE) and isinstance(value, str) and (own := Plugin.named(value)):
            value = str(Plugin(own.path.absolute(), own.name))
        found[name] = value
    return found
