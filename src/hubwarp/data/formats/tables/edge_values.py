"""This module reads an edge list's features, outcomes and label, as a config or a record says."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from hubwarp.config.tables import EdgeColumns, EdgeFile, EdgeLabel, LabelFile
from hubwarp.data.columns.categories import respellings
from hubwarp.data.formats.tables.expression import Expression, is_numeric
from hubwarp.data.formats.tables.features import read_columns
from hubwarp.data.formats.tables.labels import MISSING, node_labels
from hubwarp.data.formats.tables.listing import read_listing
from hubwarp.data.formats.tables.table import Table
from hubwarp.data.raw import EdgeValues, FeatureSet, placeholders_among
from hubwarp.data.splits.measures import read_measures
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.encoding import Encoding
from hubwarp.store.record import EventReading, StoreRecord


@dataclass
class ValueColumns:
    """The columns of an edge list that hold values. Each set maps a column to its kind."""

    table: Table
    features: dict[int, str]
    outcomes: dict[int, str]
    label: EdgeLabel | None
    label_inputs: list[int]
    """The columns that the label is made from."""
    missing: tuple[str | None, str]
    """What fills the gaps of the features, and of the outcomes, which a coming event lacks."""
    trained: StoreRecord | None = None
    text_models: Mapping[str, str | None] = field(default_factory=dict)
    """The `text_model` of the features and of the outcomes, by their keys."""

    @classmethod
    def of(cls, table: Table, spec: EdgeFile) -> Self:
        """Finds the config's columns. Whatever the label is made from is no feature."""
        features = _kinds(table, spec.features, "edges.features")
        outcomes = _kinds(table, spec.outcomes, "edges.outcomes")
        label = spec.label
        inputs = []
        if label and label.column is not None:
            inputs = [table.require(label.column, "edges.label")]
            outcomes.pop(inputs[0], None)  # The label is stored for later examples anyway.
        elif label and label.expression:
            named = (spec.source, spec.target, spec.time)
            roles = [table.find(column) for column in named if column]
            inputs = Expression(table, label.expression, "edges.label.expression").inputs
            inputs = [at for at in inputs if at not in roles]
            numbers = {at: "number" for at in inputs if is_numeric(table, at)}
            outcomes = numbers | {at: features[at] for at in inputs if at in features} | outcomes
        if moved := [at for at in features if at in inputs or at in outcomes]:
            log.info("%s: only later examples read %s", table.path, table.listed(moved))
        features = {at: kind for at, kind in features.items() if at not in moved}
        sets = {"edges.features": spec.features, "edges.outcomes": spec.outcomes}
        models = {key: each.text_model for key, each in sets.items() if each}
        missing = (
            spec.features.missing if spec.features else None,
            (spec.outcomes.missing if spec.outcomes else None) or "mean",
        )
        return cls(table, features, outcomes, label, inputs, missing, text_models=models)

    @classmethod
    def like(cls, table: Table, trained: StoreRecord) -> Self:
        """Finds a trained model's columns. The outcomes and the label may be absent.

        So may the features of links, since a new user's first choices often come as a bare list.
        """
        events = trained.events
        assert events is not None
        reading = events.reading
        sets = []
        for encoding in (events.features, events.outcomes):
            wanted = _as_recorded(encoding)
            found = [recorded_column(table, column, reading) for column in wanted]
            are_features = encoding is events.features
            if set(found) == {None} and are_features and trained.examples.are_pairs:
                message = "%s has no column '%s', so its links count as average ones"
                log.warning(message, table.path, wanted[0])
            elif None in found and (are_features or set(found) != {None}):
                raise HubwarpError(
                    f"{table.path} has no column '{wanted[found.index(None)]}', which the model "
                    "was trained on; give the edges the columns that they had in training"
                )
            sets.append({at: "number" for at in found if at is not None})
        found = [recorded_column(table, column, reading) for column in reading.label_columns]
        inputs = [at for at in found if at is not None]
        has_label = reading.label and len(inputs) == len(found)
        label = EdgeLabel.parse(reading.label) if has_label else None
        missing = "mean" if events.features and events.features.gaps else None
        return cls(table, sets[0], sets[1], label, inputs, (missing, "mean"), trained)

    def places(self) -> set[int]:
        return {*self.features, *self.outcomes, *self.label_inputs}

    def read(self, numeric: bool, time: int | None) -> EdgeValues:
        """Reads the values. The labels are `numeric` or classes, and `time` is a column."""
        table = self.table
        events = self.trained.events if self.trained else None
        earlier = (events.features, events.outcomes) if events else (None, None)
        features = self._set(self.features, "edges.features", self.missing[0], earlier[0])
        outcomes = self._set(self.outcomes, "edges.outcomes", self.missing[1], earlier[1])
        reading = EventReading(
            cells=len(table.names),
            time=None if time is None else table.name_for(time),
            date_format=table.dialect.date_format,
            label=self.label.changed() if self.label else {},
            label_columns=[table.name_for(at) for at in self.label_inputs],
        )
        if self.label is None:
            return EdgeValues(features, outcomes, reading=reading)
        with _naming_the_label():
            return EdgeValues(features, outcomes, *self._labels(self.label, numeric), reading)

    def _set(
        self, kinds: dict[int, str], key: str, missing: str | None, earlier: Encoding | None
    ) -> FeatureSet | None:
        if not kinds:
            return None
        log.info("%s: %s in %s", self.table.path, key, self.table.listed(list(kinds)))
        special = {at: kind for at, kind in kinds.items() if kind != "number"}
        model = self.text_models.get(key)
        rows = read_columns(self.table, None, list(kinds), special, missing, key, earlier, model)
        assert isinstance(rows.numbers, Iterator)
        return FeatureSet(
            rows.numbers if rows.width else [np.empty((rows.rows, 0), np.float32)],
            rows.width,
            np.arange(rows.rows, dtype=np.int32),
            rows.names,
            rows.categorical,
            missing,
            rows.reading,
            key,
        )

    def _labels(self, spec: EdgeLabel, numeric: bool) -> tuple[np.ndarray, Sequence[str]]:
        table = self.table
        if spec.expression:
            table = Expression(table, spec.expression, "edges.label.expression")
        columns = [0] if spec.expression else self.label_inputs
        if numeric:
            if spec.positive is not None:
                raise HubwarpError("the task is a regression", "remove `edges.label.positive`")
            return read_measures(table, columns, spec.missing or ()), [table.names[columns[0]]]
        listing = read_listing(table, None, columns)
        values, codes = listing.columns[0]
        missing = spec.missing
        if missing is None:  # Unlike a node's label, an edge's is often a sign or a signed grade.
            missing = [value for value in values if value.lower() in MISSING]
            missing += placeholders_among(set(values).difference(missing))
        if self.trained is None:
            as_file = LabelFile(path=str(table.path), positive=spec.positive, missing=missing)
            return node_labels(listing, columns, as_file, np.arange(listing.rows), listing.rows)
        classes = self.trained.examples.classes
        position = {name: at for at, name in enumerate(classes)}
        respelt = respellings(set(values).difference(classes, missing), classes)
        position |= {value: position[name] for value, name in respelt.items()}
        if unknown := set(values).difference(position, missing):
            message = "%s: %r was no class in training, and counts as no label"
            log.warning(message, table.path, min(unknown))
        places = np.array([*(position.get(value, -1) for value in values), -1], np.int32)
        return places[codes], classes


def recorded_column(table: Table, column: str | int | None, reading: EventReading) -> int | None:
    """Finds a column of training in a new table: by its name, or by its number in a like table."""
    if isinstance(column, str):
        return table.find(column)
    is_alike = not table.named and len(table.names) == reading.cells
    return column - 1 if column and is_alike else None


def recorded_time(table: Table, reading: EventReading) -> int | None:
    """Finds a new table's times: in the column of training, or else in one called `time`.

    The column of training also gives the table the `date_format` of training, if it has none.
    """
    at = recorded_column(table, reading.time, reading)
    if at is None:
        return table.find("time")
    date_format = table.dialect.date_format or reading.date_format
    table.dialect = table.dialect.model_copy(update={"date_format": date_format})
    return at


def unrecorded_columns(table: Table, trained: StoreRecord) -> list[int]:
    """Lists a new table's columns that held no feature, outcome, weight or label in training."""
    events = trained.events
    assert events is not None
    values = [*_as_recorded(events.features), *_as_recorded(events.outcomes)]
    recorded = [*values, trained.reading.weight, *events.reading.label_columns]
    return table.others(*(recorded_column(table, each, events.reading) for each in recorded))


def _as_recorded(encoding: Encoding | None) -> list[str | int]:
    if encoding is None:
        return []
    if encoding.reading.named:
        return list(encoding.columns or ())
    return [at + 1 for at in encoding.reading.places]


def _kinds(table: Table, spec: EdgeColumns | None, key: str) -> dict[int, str]:
    if spec is None:
        return {}
    numbers = dict.fromkeys(table.plain_columns(spec, key), "number")
    return numbers | table.columns_of_a_kind(spec, key)


@contextmanager
def _naming_the_label() -> Iterator[None]:
    """Makes the errors of the labels' readers name the keys of `edges.label`."""
    try:
        yield
    except HubwarpError as error:
        error.respell(
            {f"labels.{key}": f"`edges.label.{key}`" for key in EdgeLabel.model_fields}.get
        )
        error.key = error.key.replace("labels.", "edges.label.")
        raise
