"""A `DatabaseSurvey` reads a database, and works out the keys of `format: database`."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hubwarp.config.database import DatabaseLabels, check_references, multiple_of
from hubwarp.config.dataset import Dataset
from hubwarp.config.sources import DatabaseSource
from hubwarp.data.formats.database.future import (
    leave_out_latest_keys,
    leave_out_the_future,
    reads_as_of_times,
)
from hubwarp.data.formats.database.joined import JoinedTables
from hubwarp.data.formats.database.locating import LocatedTable, database_tables, table_of_labels
from hubwarp.data.formats.database.reader import open_rows
from hubwarp.data.formats.database.schedule import Schedule
from hubwarp.data.formats.tables.splits import own_split
from hubwarp.errors import HubwarpError, suggest
from hubwarp.files import user_path
from hubwarp.init.database import labels as label_keys
from hubwarp.init.database.active import Active, fitting_active
from hubwarp.init.database.declared import declared_tables
from hubwarp.init.database.features import add_codes, choose_features, leave_out_drift
from hubwarp.init.database.keys import find_keys
from hubwarp.init.database.table_draft import TableDraft
from hubwarp.init.database.times import find_times, tables_read_whole
from hubwarp.init.draft import Draft
from hubwarp.progress import log

_NONE = (None, False, "none")
_HOLDS_LABELS = "it holds the labels, their times or the split"
_NEARLY_ALL = 0.95


class DatabaseSurvey:
    """A survey completes the user's dotted keys, which are `given` and are taken as they are."""

    def __init__(self, given: Mapping[str, Any], task: str) -> None:
        self._asks_time = "labels.time" not in given
        self._rest = Draft({k: v for k, v in given.items() if not k.startswith("tables.")}).source()
        self.labels: dict[str, Any] = self._rest.pop("labels", {})
        self.split: dict[str, Any] = self._rest.pop("split", {})
        self._chooses_active = "forecast" in self.labels and "labels.forecast.active" not in given
        if self.labels.get("forecast", {}).get("active") in (False, "none"):
            del self.labels["forecast"]["active"]
        self.active: Active | None = None
        """The forecast's `active`, if the survey has chosen one."""
        self.task = task
        """The user's task, or the one that the labels show; or nothing, for the default."""
        self.tables: dict[str, TableDraft] = {}
        self.unused: dict[str, str] = {}
        """The reason why each other table of the database is left out."""
        self._path = user_path(self._rest["path"])
        self._declared = declared_tables(self._path)
        self._open_tables(given)

    def run(self) -> JoinedTables:
        """Works out all keys, and returns the tables as those keys join them."""
        find_keys(self.tables, self._declared)
        if self.labels:
            entity = self.entity or label_keys.entity_of(self.labels, self.tables)
            self.labels = {"table": entity} | self.labels
            self._unlink_labels()
        self._drop_unconnected()
        self._find_times()
        withheld = self._survey_labels() if self.labels else []
        for name, table in self.tables.items():
            choose_features(table, withheld if name == self.entity else [])
            add_codes(table, self.tables, self.entity)

        source, database = self._joined()
        if not (reads_as_of_times(source) or (source.timed and not self.labels)):
            if source.timed:
                label_keys.warn_of_labels_without_times(self.labels["table"])
            return database
        future = leave_out_latest_keys(source, database)
        future += leave_out_the_future(source, database, None)
        for column in future:
            self.tables[column.table].unlink(column.at, f"it tells the future, as {column.why}")
        self._settle_tables_read_whole(database)
        leave_out_drift(self.tables, database)
        if self._references() != {name: spec.references for name, spec in source.tables.items()}:
            self._drop_unconnected()
            self._find_times()
            _, database = self._joined()
        return database

    def choose_active(self, database: JoinedTables) -> None:
        """Keeps a forecast to the entities with recent events, if nearly all others are gone."""
        if not self._chooses_active:
            return
        forecast = self.labels["forecast"]
        with suppress(HubwarpError):  # The import reports what is wrong with the forecast.
            schedule = Schedule(DatabaseSource.parse(self.source()), database)
            self.active = fitting_active(schedule)
        if self.active:
            forecast["active"] = multiple_of(forecast["horizon"], self.active.horizons)

    def _joined(self) -> tuple[DatabaseSource, JoinedTables]:
        source = DatabaseSource.parse(self.source())
        check_references(source.tables)
        tables = open_rows(source, database_tables(source))
        return source, JoinedTables(source.tables, tables, {}, self.entity or "")

    def _references(self) -> dict[str, dict[str, str]]:
        return {name: table.references for name, table in self.tables.items()}

    def _find_times(self) -> None:
        """Finds the times anew, as a table may have taken its own by a key that is now gone."""
        for table in self.tables.values():
            if "time" not in table.given:
                table.keys.pop("time", None)
        find_times(self.tables, self.entity)

    def _settle_tables_read_whole(self, database: JoinedTables) -> None:
        """Warns of each table of events that has no times, since every example reads all its rows.

        Such a table is left out if having a row in it sets entities apart. A list of cancellations
        without their times, for example, would tell every example who is to cancel.
        """
        referred = {to for keys in self._references().values() for to in keys.values()}
        for name in tables_read_whole(
            self.tables, self.entity if "forecast" in self.labels else None
        ):
            table = self.tables[name]
            keys = [column for column, to in table.references.items() if to == self.entity]
            if keys and name not in (*referred, self.entity):
                named = np.concatenate([database.referred(name, column) for column in keys])
                entities = len(database.keys[self.labels["table"]])
                if len(np.unique(named[named >= 0])) < _NEARLY_ALL * entities:
                    del self.tables[name]
                    self.unused[name] = (
                        f"it has no time, and which {self.entity} have a row in it may tell the "
                        f"future; give --set {table.key}.time=COLUMN, or if it does not, "
                        f"--set {table.key}.time=none"
                    )
                    continue
            log.warning(
                "%s has no time of its own, so every example reads it whole, also the rows that "
                "came later; if it has such rows, give --set %s.time=COLUMN, or --set %s=none",
                *(name, table.key, table.key),
            )

    @property
    def entity(self) -> str | None:
        return self.labels.get("table")

    def source(self) -> dict[str, Any]:
        """Returns the keys so far, as a config has them."""
        # The columns that the survey lists are not the user's choice, so import checks them.
        listed = (table.given.get("columns", []) for table in self.tables.values())
        honest = [each for own in listed for each in (own if isinstance(own, list) else [own])]
        source = {"format": "database", "path": self._rest["path"]}
        source["tables"] = {name: table.section() for name, table in self.tables.items()}
        source |= {"honest_columns": honest} | self._rest
        sections = {"labels": self.labels, "split": self.split}
        return copy.deepcopy(source | {key: value for key, value in sections.items() if value})

    def dataset(self) -> Dataset:
        dataset = Dataset.parse({"name": "mine", "source": self.source()})
        return dataset.for_task(self.task or "classification", as_events=True)

    def _open_tables(self, given: Mapping[str, Any]) -> None:
        by_table = _keys_by_table(given, list(self._declared))
        label_files = []
        if "path" in self.labels:
            paths = self.labels["path"]
            label_files = [
                Path(each).resolve() for each in ([paths] if isinstance(paths, str) else paths)
            ]
        for name, keys in by_table.items():
            if keys is None:
                self.unused[name] = "as you asked"
                continue
            located = self._located(name, keys)
            is_named = (
                name.casefold() == str(self.labels.get("from")).casefold() and not label_files
            )
            if is_named or any(each.resolve() in label_files for each in located.paths):
                self.unused[name] = "it holds the labels"
            elif (table := TableDraft(name, located, keys)).rows:
                self.tables[name] = table
            else:
                self.unused[name] = "it has no rows"
        if not self.tables:
            raise HubwarpError(f"{self._path} holds no table with rows", "correct --database")

    def _located(self, name: str, keys: Mapping[str, Any]) -> LocatedTable:
        reading = {key: value for key, value in keys.items() if key not in ("time", "references")}
        source = {"format": "database", "path": self._rest["path"], "tables": {name: reading}}
        return database_tables(DatabaseSource.parse(source))[f"tables.{name}"]

    def _drop_unconnected(self) -> None:
        """Leaves out the tables that no keys join to the entity's, or without one to any other."""
        named = {"labels.table": self.entity}
        named["labels.forecast.events"] = self.labels.get("forecast", {}).get("events")
        for table in self.tables.values():
            named |= {f"{table.key}.references.{c}": to for c, to in table.references.items()}
        for key, name in named.items():
            if name is not None and name not in self.tables:
                hint = self.unused.get(name) or suggest(name, self.tables)
                raise HubwarpError(
                    f"there is no table '{name}' to read ({hint})", f"correct `{key}`"
                )
        pairs = [{name, to} for name, t in self.tables.items() for to in t.references.values()]
        reached = {self.entity} if self.entity else set[str]().union(*pairs)
        while more := set[str]().union(*(pair for pair in pairs if pair & reached)) - reached:
            reached |= more
        if not any(pair & reached for pair in pairs):
            raise HubwarpError(
                f"no foreign key is declared or can be found for {self.entity or 'any table'}",
                "name one with --set tables.TABLE.references.COLUMN=OTHER_TABLE",
            )
        # The config's own check names the key that a forecast's events lack.
        for name in sorted(self.tables.keys() - reached - {named["labels.forecast.events"]}):
            del self.tables[name]
            self.unused[name] = f"no key joins it to {self.entity or 'another table'}"

    def _unlink_labels(self) -> None:
        """Takes a column of labels out of the references, as its edge would lead to the answer."""
        table = self.tables.get(self.labels["table"])
        if table and "column" in self.labels and not self.labels.keys() & {"path", "from"}:
            for at in label_keys.label_columns_of(self.labels, table):
                table.unlink(at, _HOLDS_LABELS)

    def _survey_labels(self) -> list[int]:
        """Completes the labels and the task. Returns the entity's columns that are no features."""
        labels = self.labels
        entity = self.tables[labels["table"]]
        if "forecast" in labels:
            shown = label_keys.survey_forecast(labels, self.tables)
            self.task = self.task or shown
            return []
        if not labels.keys() & {"path", "from", "column"}:
            raise HubwarpError(
                f"nothing says what to predict of {entity.name}",
                "give --label-column, --labels or --forecast",
            )
        asks = self._asks_time and any(each.time_columns for each in self.tables.values())
        withheld = own_split(entity.table, entity.table.others())
        if DatabaseLabels.parse(labels, "labels").are_a_column:
            table = entity.table
            columns = label_keys.survey_label_column(labels, self.split, entity, ask_time=asks)
            named = [labels.get("time"), None if self.split.get("by") else self.split.get("column")]
            withheld += [
                *columns,
                *(at for each in named if each and (at := table.find(each)) is not None),
            ]
        else:
            located = table_of_labels(self._path, DatabaseLabels.parse(labels, "labels"))
            table, columns = label_keys.survey_label_file(
                labels, self.split, located, entity, ask_time=asks
            )
        entity.left_out |= dict.fromkeys(withheld, _HOLDS_LABELS)
        self.task = label_keys.task_of(labels, table, columns, self.task)
        return withheld


def _keys_by_table(given: Mapping[str, Any], known: list[str]) -> dict[str, dict[str, Any] | None]:
    """Nests the keys that begin with `tables.`. A table that the user leaves out gets None."""
    tables: dict[str, dict[str, Any] | None] = {name: {} for name in known}
    for dotted, value in given.items():
        if not dotted.startswith("tables."):
            continue
        rest = dotted.removeprefix("tables.")
        # A table's name may have dots of its own.
        fitting = [name for name in tables if f"{rest}.".startswith(f"{name}.")]
        name = max(fitting, key=len, default=rest.partition(".")[0])
        if not fitting and f"tables.{name}.path" not in given:
            raise HubwarpError(f"{dotted}: there is no table '{name}'; {suggest(name, known)}")
        key, _, inner = rest[len(name) + 1 :].partition(".")
        keys = tables.setdefault(name, {})
        if not key and value not in _NONE:
            raise HubwarpError(
                f"--set takes one key of a table at a time, as in {dotted}.id=COLUMN"
            )
        if key == "references" and not inner and not isinstance(value, dict):
            raise HubwarpError(
                f"--set takes one foreign key at a time, as in {dotted}.COLUMN=TABLE"
            )
        if key == "keys_only":
            raise HubwarpError(
                f"`init` reads only the tables that are stored; leave out --set {dotted}, and add "
                "that key to the config afterwards"
            )
        if not key or keys is None:
            tables[name] = None
        elif inner:
            keys.setdefault(key, {})[inner] = None if value in _NONE else value
        else:
            keys[key] = False if key in ("id", "time") and value in _NONE else value
    return tables
