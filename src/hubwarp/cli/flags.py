"""This module translates between a data set's keys and the flags that stand for them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from hubwarp.cli.stages import inline
from hubwarp.config.tables import QUOTED_KEY
from hubwarp.errors import HubwarpError

_INITS_FLAGS = {
    "`edges.source`": "--source",
    "`edges.target`": "--target",
    "`edges.time`": "--time",
    "`features.id`": "--feature-id",
    "`labels.id`": "--label-id",
    "`labels.column`": "--label-column",
    "or to a list for": "or repeat it for",
    "with `bipartite`": "with --bipartite or --no-bipartite",
    "set the table's `header` to true or false": "give --header or --no-header",
}


def column_given(text: str) -> str | int:
    """Parses a column's name or number. A number counts from 1, or back from -1."""
    return int(text) if re.fullmatch(r"-?[1-9][0-9]{0,8}", text) else text


def keys_given(settings: Sequence[str]) -> dict[str, object]:
    """Parses each `--set KEY=VALUE`. A value is YAML, unless it is a date format or one symbol."""
    keys: dict[str, object] = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals or not re.fullmatch(r"\w+(\.\w+)?", key) or key in ("format", "path"):
            raise HubwarpError(
                f"--set {setting} is not understood; write it as edges.delimiter=tab"
            )
        if key in ("edges", "features", "target_features", "labels", "split"):
            raise HubwarpError(f"--set takes one key of a table at a time, as in {key}.path=FILE")
        is_text = key.endswith("date_format") or re.fullmatch(r"\W", value)
        keys[key] = value if is_text else inline(f"value: {value}")["value"]
    return keys


@contextmanager
def told_for_init(files: Mapping[str, Path | None]) -> Iterator[None]:
    """Rewords the readers' errors, which name a config's keys, in terms of `init`'s flags."""
    try:
        yield
    except HubwarpError as error:
        message = str(error).removeprefix("mine: ")
        for key, flag in _INITS_FLAGS.items():
            message = message.replace(key, flag)
        roles = [role for role, path in files.items() if path and f"{path}" in message]
        role = min(roles, key=lambda each: message.index(str(files[each])), default="edges")
        message = message.replace("the table's `", f"`{role}.").replace(
            "`encoding", f"`{role}.encoding"
        )
        if key_named := QUOTED_KEY.search(message):
            message += f"\nGive such a key as --set {key_named[1]}=VALUE"
        raise HubwarpError(message) from None


@contextmanager
def told_for_predict() -> Iterator[None]:
    """Adds a hint about `--dataset` to an error that names a key for which there is no flag."""
    try:
        yield
    except HubwarpError as error:
        if not QUOTED_KEY.search(str(error)):
            raise
        raise HubwarpError(
            f"{error}\nNo flag sets such a key: give the graph as --dataset "
            "'{format: tables, edges: {path: ...}, ...}'"
        ) from None
