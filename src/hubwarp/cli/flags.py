"""This module translates between a data set's keys and the flags that stand for them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path

from hubwarp.cli.arguments import inline
from hubwarp.errors import HubwarpError
from hubwarp.files import user_path

_INITS_FLAGS = {
    "edges.source": "--source",
    "edges.target": "--target",
    "edges.time": "--time",
    "edges.where": "--where",
    "edges.label": "--edge-label",
    "edges.label.expression": "--edge-label",
    "edges.features.columns": "--edge-feature",
    "labels.time": "--label-time",
    "features.id": "--feature-id",
    "labels.id": "--label-id",
    "labels.column": "--label-column",
    "labels.table": "--entity",
    "labels.forecast": "--forecast",
    "labels.forecast.value": "--forecast",
    "labels.forecast.events": "--events",
    "labels.forecast.horizon": "--horizon",
    "labels.forecast.every": "--every",
}
_INITS_FIXES = {
    "header": "give --header or --no-header",
    "labels.column": "set --label-column to one, or repeat it for a multi-label task",
}
"""These replace the fix of an error about a key whose flag takes another form of value."""
_PREDICTS_FLAGS = {"features": "--features", "target_features": "--target-features"}
_EDGE_SECTIONS = ("edges.label", "edges.features", "edges.outcomes")


def column_given(text: str) -> str | int:
    """Parses a column's name or number. A number counts from 1, or back from -1."""
    return int(text) if re.fullmatch(r"-?[1-9][0-9]{0,8}", text) else text


def time_given(text: str) -> str | int | None:
    """Parses a column of times, or `none`, which keeps `init` from looking for one."""
    return None if text == "none" else column_given(text)


def split_given(text: str) -> dict[str, object]:
    """Parses --split, which holds the keys of `split` as YAML, with or without the braces."""
    keys = inline(text if text.lstrip().startswith("{") else f"{{{text}}}")
    if None in keys.values():
        raise HubwarpError(
            f"--split {text} is not understood; write it as 'valid: 2024-01-01, test: 2024-07-01' "
            "or 'train: 0.8, valid: 0.1, test: 0.1'"
        )
    return {f"split.{key}": value for key, value in keys.items()}


def forecast_given(
    entity: str, value: str, events: str, horizon: str, every: str
) -> dict[str, object]:
    """Returns the keys of a database's labels. A length of time without a unit is a number."""
    keys: dict[str, object] = {"labels.table": entity}
    keys |= {"labels.forecast.events": events, "labels.forecast.value": value}
    for name, text in (("horizon", horizon), ("every", every)):
        is_number = re.fullmatch(r"(0|[1-9][0-9]*)(\.[0-9]+)?", text)
        keys[f"labels.forecast.{name}"] = json.loads(text) if is_number else text
    return {key: given for key, given in keys.items() if given != ""}


def refuse_keys_of_edges(keys: Mapping[str, object], *, directed: bool | None) -> None:
    of_edges = ("edges.", "features.", "target_features.", "bipartite", "first_id")
    if directed is not None or any(key.startswith(of_edges) for key in keys):
        raise HubwarpError(
            "--database takes none of the flags for edges and features; give a table's own keys "
            "as --set tables.orders.time=placed"
        )


def keys_given(settings: Sequence[str]) -> dict[str, object]:
    """Parses each `--set KEY=VALUE`. A value is YAML, but for a date format, SQL or symbols."""
    keys: dict[str, object] = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        is_a_key = re.fullmatch(r"\w+(\.\w+){0,2}|tables\..+", key)
        if not equals or not is_a_key or key in ("format", "path", "tables", "labels.forecast"):
            raise HubwarpError(
                f"--set {setting} is not understood; write it as edges.delimiter=tab"
            )
        if key in ("edges", "features", "target_features", "labels", "split"):
            raise HubwarpError(f"--set takes one key of a table at a time, as in {key}.path=FILE")
        if key in _EDGE_SECTIONS:
            first = "column" if key == "edges.label" else "columns"
            raise HubwarpError(f"--set takes one key at a time, as in {key}.{first}=NAME")
        is_text = key.endswith(("date_format", "expression", "where", ".value")) or re.fullmatch(
            r"[^\w\s'\"\[{]+|\W", value
        )
        keys[key] = value if is_text else inline(f"value: {value}")["value"]
    return keys


@contextmanager
def told_for_init(given: Mapping[str, object]) -> Iterator[None]:
    """Makes the readers' errors, which name a config's keys, name the flags of `init`."""
    from hubwarp.config.sources import TablesSource
    from hubwarp.config.tables import Dialect

    try:
        yield
    except HubwarpError as error:
        error.places = [place for place in error.places if place != "mine"]
        if error.key in _INITS_FIXES:
            raise HubwarpError(error.cause, _INITS_FIXES[error.key]) from None
        role = error.key.partition(".")[0] or _role_of(error.file, given)
        error.respell(_INITS_FLAGS.get)
        if "path" in given:  # No flag stands for a key of a database's tables.
            if any(key not in _INITS_FLAGS for key in error.keys):
                error.note = "Give such a key as --set KEY=VALUE"
            raise
        keys = [f"{role}.{key}" if key in Dialect.model_fields else key for key in error.keys]
        for key in filter(TablesSource.is_key_for_reading, keys):
            if key not in (*_INITS_FLAGS, *_EDGE_SECTIONS):
                error.note = f"Give such a key as --set {key}=VALUE"
                break
        raise


def _role_of(file: Path | None, keys: Mapping[str, object]) -> str:
    """Returns the key of the table that the file is, or is a part of."""
    for key, given in keys.items():
        role, _, name = key.partition(".")
        if file and name == "path":
            paths = [
                user_path(str(each)) for each in (given if isinstance(given, list) else [given])
            ]
            if any(file.is_relative_to(path) or fnmatch(str(file), str(path)) for path in paths):
                return role
    return "edges"


@contextmanager
def told_for_predict() -> Iterator[None]:
    """Makes errors name the flags of `predict`, or `--dataset` for a key that has no flag."""
    from hubwarp.config.sources import TablesSource

    try:
        yield
    except HubwarpError as error:
        if any(map(TablesSource.is_key_for_reading, error.keys)):
            error.note = (
                "No flag sets such a key: give the graph as --dataset "
                "'{format: tables, edges: {path: ...}, ...}'"
            )
        error.respell(_PREDICTS_FLAGS.get)
        raise
