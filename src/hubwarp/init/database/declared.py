"""This module lists a database's tables, with the keys that its file declares."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from hubwarp.data.formats.tables.kinds import kind_of
from hubwarp.data.formats.tables.sqlite import opened_sqlite, sqlite_tables
from hubwarp.errors import HubwarpError

_TABLE_FILE = re.compile(
    r"(.+?)\.(csv|tsv|tab|psv|parquet|pq|feather|arrow|jsonl|ndjson|xlsx|xls|ods)(\.(gz|bz2|xz|zst|zip))?",
    re.IGNORECASE,
)


class ForeignKey(NamedTuple):
    """The `columns` refer to the `referred` columns of `target`, or else to its primary key."""

    columns: list[str]
    target: str
    referred: list[str]


class Declared(NamedTuple):
    """The keys that one table declares."""

    primary: list[str]
    foreign: list[ForeignKey]


def declared_tables(path: Path) -> dict[str, Declared]:
    """Returns the tables by name. Those of a folder declare no keys."""
    if not path.exists():
        raise HubwarpError(f"{path} does not exist; correct --database")
    if path.is_dir():
        return {name: Declared([], []) for name in _tables_in_folder(path)}
    kind = kind_of([path])
    if kind not in ("SQLite", "DuckDB"):
        raise HubwarpError(
            f"{path} is {kind}",
            "give --database a SQLite or DuckDB file, or a folder with a file for each table",
        )
    return _of_sqlite(path) if kind == "SQLite" else _of_duckdb(path)


def _tables_in_folder(folder: Path) -> list[str]:
    """Returns the names of the tables' files, and of the folders that hold a table's parts."""
    names = set()
    for path in folder.glob("[!._~]*"):
        if path.is_dir():
            parts = (each for each in path.rglob("[!._]*") if each.is_file())
            if (first := next(parts, None)) and _TABLE_FILE.fullmatch(first.name):
                names.add(path.name)
        elif match := _TABLE_FILE.fullmatch(path.name):
            names.add(match[1])
    return sorted(names)


def _of_sqlite(path: Path) -> dict[str, Declared]:
    tables = {}
    for name in sorted(sqlite_tables(path)):
        parts = defaultdict(list)
        sql = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
        with opened_sqlite(path) as database:
            rows = database.execute("SELECT name FROM pragma_table_info(?) WHERE pk", [name])
            primary = [column for (column,) in rows]
            for number, target, *pair in database.execute(sql, [name]):
                parts[number, target].append(pair)
        foreign = [
            ForeignKey([own for own, _ in pairs], target, [other for _, other in pairs if other])
            for (_, target), pairs in parts.items()
        ]
        tables[name] = Declared(primary, foreign)
    return tables


def _of_duckdb(path: Path) -> dict[str, Declared]:
    from hubwarp.data.formats.tables.duck import duckdb_tables, opened_duckdb  # It is slow to load.

    tables = {name: Declared([], []) for name in sorted(duckdb_tables(path))}
    with opened_duckdb(path) as database:
        constraints = database.sql(
            "SELECT schema_name, table_name, constraint_type, constraint_column_names, "
            "referenced_table, referenced_column_names FROM duckdb_constraints()"
        ).fetchall()
    for schema, name, kind, columns, target, referred in constraints:
        prefix = "" if schema == "main" else f"{schema}."
        if kind == "PRIMARY KEY":
            tables[prefix + name].primary.extend(columns)
        elif kind == "FOREIGN KEY":
            tables[prefix + name].foreign.append(ForeignKey(columns, prefix + target, referred))
    return tables
