"""This module makes errors and warnings name the arguments of `fit`, and not flags or files."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from hubwarp.config.sources import TablesSource
from hubwarp.errors import HubwarpError
from hubwarp.fitting.keywords import KEYS_OF_EDGES
from hubwarp.init.questions import Question
from hubwarp.progress import reworded_log

_EXPERIMENT = "experiments.baseline"
_KEYWORD_OF = {key: keyword for keyword, key in KEYS_OF_EDGES.items()} | {"labels.column": "label"}
_KEY_OF_FLAG = {
    "--database": "tables",
    "--edge-feature": "edges.features",
    "--edge-label": "edges.label",
    "--entity": "labels.table",
    "--feature-id": "features.id",
    "--features": "nodes",
    "--forecast": "labels.forecast.value",
    "--horizon": "labels.forecast.horizon",
    "--label-column": "labels.column",
    "--label-id": "labels.id",
    "--label-time": "labels.time",
    "--labels": "labels",
    "--task": "task",
    "--time": "edges.time",
    "--weight": "edges.weight",
}
"""These are the flags that the messages of `hubwarp init` name."""
_NAME = re.compile(
    r"`(?P<key>[a-z_.]+)`"
    r"|--set (?P<setting>tables\.[^=\n]+)=(?P<set_to>\w+)"
    r"|(?P<flag>--[a-z-]+)( (?P<value>COLUMN|none|links|\d+d|'[^']*'))?"
)


class Wording:
    """Rewords the messages of one call. `names` gives the argument that each written file holds."""

    def __init__(self, names: Mapping[Path, str], *, has_database_file: bool) -> None:
        self._names = names
        self._has_database_file = has_database_file

    def of(self, text: str) -> str:
        """Returns a message with arguments in place of files, keys and flags."""
        return _NAME.sub(self._respelt, self._without_files(text))

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Rewords the errors and the log of the block."""
        try:
            with reworded_log(self.of):
                yield
        except HubwarpError as error:
            raise self._reworded(error) from None

    def _reworded(self, error: HubwarpError) -> HubwarpError:
        if isinstance(error, Question):
            error = self._asked(error)
        places = filter(None, map(_without_the_config, error.places))
        error.places = [self._without_files(place) for place in places]
        error.cause = self._without_files(error.cause.removeprefix(f"{_EXPERIMENT}."))
        error.fix = self.of(error.fix)
        if error.value is not None and error.key:
            error.note = f"For example, add {self._keyword(error.key, repr(error.value))}"
        return error

    def _asked(self, question: Question) -> HubwarpError:
        lines = [f"{self.of(question.doubt)}; say which with one of:"]
        for answer in question.answers:
            keywords = (self._keyword(key, repr(value)) for key, value in answer.keys.items())
            lines.append(f"  {', '.join(keywords)}  ({answer.meaning})")
        return HubwarpError("\n".join(lines))

    def _without_files(self, text: str) -> str:
        for path, name in self._names.items():
            text = re.sub(rf"(?<![\w/]){re.escape(str(path))}", name.replace("\\", r"\\"), text)
        return text

    def _respelt(self, name: re.Match[str]) -> str:
        if name["setting"]:
            return self._keyword(name["setting"], _as_python(name["set_to"]))
        if name["flag"] in _KEY_OF_FLAG:
            key = _KEY_OF_FLAG[name["flag"]]
            if name["value"]:
                return self._keyword(key, _as_python(name["value"]))
        elif name["key"] and "." in name["key"] and TablesSource.is_key_for_reading(name["key"]):
            key = name["key"]
        else:
            return name[0]
        return f"`{self._keyword(key, '...').removesuffix('=...')}`"

    def _keyword(self, key: str, value: str) -> str:
        """Spells a dotted key and its value as a keyword, such as labels={'id': 'user'}."""
        section = next((each for each in _KEYWORD_OF if f"{key}.".startswith(f"{each}.")), "")
        keyword, *inner = (_KEYWORD_OF.get(section, "") + key.removeprefix(section)).split(".")
        is_of_a_table = keyword == "tables" and bool(inner)
        for depth, name in reversed(list(enumerate(inner))):
            # The caller's dict of tables keeps each table's data beside that table's keys.
            has_data = is_of_a_table and depth == 1 and not self._has_database_file
            data = "'path': ..., " if has_data else ""
            value = f"{{{data}{name!r}: {value}}}"
        file = "path=..., " if is_of_a_table and self._has_database_file else ""
        return f"{file}{keyword}={value}"


def _as_python(word: str) -> str:
    """Spells the value of a flag as Python does. A word in capitals stands for the user's own."""
    if word == "none":
        return "None"
    return word if word.isupper() else repr(word.strip("'"))


def _without_the_config(place: str) -> str:
    for section in (_EXPERIMENT, "datasets.mine", "mine"):
        if f"{place}.".startswith(f"{section}."):
            return place[len(section) + 1 :]
    return place
