"""This module finds the files of a database's tables, labels and split. It imports no reader."""

import glob
import re
from pathlib import Path
from typing import Any, NamedTuple

from hubwarp.config.database import DatabaseLabels
from hubwarp.config.sources import FILE_KEYS, DatabaseSource
from hubwarp.config.splits import DatabaseSplit, TableSplit
from hubwarp.config.tables import LabelFile
from hubwarp.data.formats.paths import existing, table_parts
from hubwarp.errors import HubwarpError, within
from hubwarp.files import user_path


class LocatedTable(NamedTuple):
    """A table's files, and how they are read. In a database's file, the keys name the `table`."""

    paths: list[Path]
    spec: Any


def database_tables(source: DatabaseSource, *, partial: bool = False) -> dict[str, LocatedTable]:
    """Finds a database's tables, labels and split, by their keys.

    A `partial` database's folder may lack some tables.
    """
    database = existing(user_path(source.path)) if source.path else None
    found = {}
    for name, spec in source.tables.items():
        if not spec.keys_only:
            table = _located(database, f"tables.{name}", spec, name, may_lack=partial)
            if table.paths:
                found[f"tables.{name}"] = table
    labels = source.labels
    if labels is None or labels.forecast:
        return found
    if labels.are_a_column:
        found["labels"] = _column_of_labels(labels, found[f"tables.{labels.table}"])
    else:
        found["labels"] = table_of_labels(database, labels)
    split = source.split or DatabaseSplit()
    if split.path or split.column:
        found["split"] = _split(database, split, found["labels"])
    for name, listed in split.lists or ():
        if listed:
            found[f"split.lists.{name}"] = _located(database, f"split.lists.{name}", listed)
    return found


def table_of_labels(database: Path | None, labels: DatabaseLabels) -> LocatedTable:
    """Finds the labels that have a `path`, or that come `from` a table of the database."""
    is_in_a_file = labels.path or (database and database.is_file())
    spec = labels.model_copy(update={"table": labels.from_ if is_in_a_file else None})
    paths, spec = _located(database, "labels", spec, labels.from_ or "")
    keys = spec.model_dump(exclude_defaults=True, exclude={"from_"})
    return LocatedTable(paths, LabelFile.parse(keys | {"path": str(paths[0])}))


def _column_of_labels(labels: DatabaseLabels, entity: LocatedTable) -> LocatedTable:
    keys = labels.model_dump(exclude_defaults=True, exclude={"table"})
    return LocatedTable(entity.paths, LabelFile.parse(keys | _file_keys(entity)))


def _split(database: Path | None, split: DatabaseSplit, labels: LocatedTable) -> LocatedTable:
    """Finds the split. One in the labels' table has the labels' ids, and is read as they are."""
    keys = split.changed()
    if split.path:
        own = _located(database, "split", TableSplit.parse(keys))
        if own.paths != labels.paths or split.table not in (None, labels.spec.table):
            return own
    return LocatedTable(labels.paths, TableSplit.parse(_file_keys(labels) | keys))


def _file_keys(table: LocatedTable) -> dict[str, Any]:
    keys = table.spec.model_dump(exclude_defaults=True, include={*FILE_KEYS})
    return keys | {"path": str(table.paths[0])}


def _located(
    database: Path | None, key: str, spec: Any, name: str = "", *, may_lack: bool = False
) -> LocatedTable:
    """Finds the table at the spec's `path`, or else the database's table of that `name`."""
    with within(key):
        if spec.path:
            return LocatedTable(table_parts(spec.path, _start_of(spec.path, database)), spec)
        if database and database.is_file():
            return LocatedTable([database], spec.model_copy(update={"table": spec.table or name}))
        files = _named_files(database, name) if database else []
        if not (files or may_lack):
            cause = f"{database} has no file named {name}" if database else "is not given"
            raise HubwarpError(f"{cause}; add it, or set its `path`")
        return LocatedTable(files, spec)


def _start_of(given: str | list[str], database: Path | None) -> Path:
    """Returns the database's folder if that holds the path, and else the working directory."""
    first = given if isinstance(given, str) else given[0]
    if database and database.is_dir() and glob.glob(first, root_dir=database):  # noqa: PTH207
        return database
    return Path()


def _named_files(folder: Path, name: str) -> list[Path]:
    """Returns the files of the folder's one table that is called `name`, with any suffixes."""
    pattern = re.compile(rf"{re.escape(name)}(\.\w+){{0,2}}", re.IGNORECASE)
    found = sorted(each for each in folder.iterdir() if pattern.fullmatch(each.name))
    # A file goes before a folder, which may be the workflow's own results/.
    found = [each for each in found if each.is_file()] or found
    if len(found) > 1:
        raise HubwarpError(f"both {found[0]} and {found[1]} may be the table", "set its `path`")
    return table_parts(str(found[0])) if found else []
