"""This module decides what import does about columns that give the labels away."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from hubwarp.config.sources import DatabaseSource, TablesSource
from hubwarp.config.tables import FEATURE_KEYS, FEATURE_KINDS, EdgeColumns
from hubwarp.data.formats.tables.names import key
from hubwarp.data.formats.tables.wording import abridged
from hubwarp.data.raw import FeatureSet
from hubwarp.errors import HubwarpError
from hubwarp.progress import log

_NAMES_SHOWN = 40
_Source = TypeVar("_Source", bound=TablesSource | DatabaseSource)


HonestColumns = Mapping[str, Sequence[str | int]]
"""For each key of features, the columns that stay even if they give the labels away."""


def honest_columns(source: object) -> HonestColumns:
    """Returns the source's `honest_columns`, or else each feature table's listed `columns`."""
    given = getattr(source, "honest_columns", None)
    tables = {key: getattr(source, key, None) for key in FEATURE_KEYS}
    if isinstance(source, DatabaseSource):
        tables = {f"tables.{name}": table for name, table in source.tables.items()}
    if given is not None:
        return dict.fromkeys(tables, given)
    return {key: getattr(table, "columns", None) or [] for key, table in tables.items()}


class LabelLeak(HubwarpError):
    """Columns of a table give the labels away, so the import must start again without them."""

    fate = "is left out"

    def __init__(self, features: FeatureSet, names: Sequence[str]) -> None:
        super().__init__(f"{_quoted(names)} would give the label away", key=features.key)
        self.names = names
        self._features = features

    def leaves(self, columns: Sequence[str | int]) -> list[str | int]:
        """Returns the columns that do not leak, of those that a config names or numbers."""
        return [each for each in columns if _name_of(self._features, each) not in self.names]

    def removed_from(self, source: _Source) -> _Source:
        """Returns the source with a list of the table's other columns."""
        columns = self.leaves(self._features.columns or ())
        if isinstance(source, DatabaseSource):
            name = self.key.removeprefix("tables.")
            table = source.tables[name]
            kinds = {kind: self.leaves(getattr(table, kind)) for kind in FEATURE_KINDS}
            # A key's edge would give the label away as its column does.
            kept = self.leaves(list(table.references))
            references = {
                k: to for k, to in table.references.items() if k in kept or not table.can_lose(k)
            }
            table = table.model_copy(update={**kinds, "columns": columns, "references": references})
            return source.model_copy(update={"tables": source.tables | {name: table}})
        spec = getattr(source, self.key)
        if not columns:
            raise HubwarpError(
                f"{self.key}: {self}, and the table has no other feature",
                f"remove `{self.key}`, or list the column in `honest_columns` if it is known "
                "before the label is",
            )
        # Unless the id column is named, a column that is left out could be taken for the ids.
        ids = self._features.reading.id
        changes = {kind: self.leaves(getattr(spec, kind)) for kind in FEATURE_KINDS}
        changes |= {"columns": columns}
        spec = spec.model_copy(update={**changes, "id": False if ids is None else ids})
        return source.model_copy(update={self.key: spec})


class OutcomeLeak(LabelLeak):
    """Features of edges give their own edge's label away, and so must become outcomes."""

    fate = "becomes one of `edges.outcomes`, which only later examples read"

    def removed_from(self, source: _Source) -> _Source:
        assert isinstance(source, TablesSource)
        features = source.edges.features
        assert features is not None
        stay = features.changed()
        moved = source.edges.outcomes.changed() if source.edges.outcomes else {}
        for kind in stay.keys() & {"columns", *FEATURE_KINDS}:
            given = stay[kind]
            stay[kind] = self.leaves(given)
            moved[kind] = moved.get(kind, []) + [each for each in given if each not in stay[kind]]
        if features.text_model and moved.get("text"):
            moved.setdefault("text_model", features.text_model)
        changes = {
            "features": EdgeColumns.parse(stay) if self.leaves(features.listed()) else None,
            "outcomes": EdgeColumns.parse(moved),
        }
        return source.model_copy(update={"edges": source.edges.model_copy(update=changes)})


def handle_leaks(features: FeatureSet, names: Sequence[str], honest: Sequence[str | int]) -> None:
    """Raises for the leaky columns that the user has not called `honest`, and warns of the rest.

    A table's error is `LabelLeak`. An array is refused, as a new graph's must have its width.
    """
    vouched_for = {_name_of(features, column) for column in honest}
    leaks = [name for name in names if name not in vouched_for]
    if leaks and features.columns is not None:
        raise (OutcomeLeak if features.noun == "edge" else LabelLeak)(features, leaks)
    if leaks:
        raise HubwarpError(
            f"{features.key}: {_quoted(leaks)}, counting from 1, would give the label away",
            "remove it from the file, or if it is known before the label is, list its number in "
            "`honest_columns`",
        )
    if names:
        log.warning(
            "%s: %s gives the label away, and stays because the config lists it; unless it is "
            "known before the label is, take it out, or the scores will flatter",
            *(features.key, _quoted(names)),
        )


def _name_of(features: FeatureSet, column: str | int) -> str:
    """Returns the features' own name for a column that a config gives by name or by number."""
    names = list(features.columns or ())
    text = str(column)
    if text in names:
        return text
    alike = [name for name in names if key(name) == key(text)]
    if alike or isinstance(column, str):
        return next(iter(alike), text)
    by_number = dict(zip((at + 1 for at in features.reading.places), names, strict=True))
    return by_number.get(column, text)


def _quoted(names: Sequence[str]) -> str:
    shown = abridged(list(map(repr, names)), _NAMES_SHOWN)
    return f"column {shown}" if len(names) == 1 else f"each of the columns {shown}"
