"""This module takes a database's declared keys, and proposes the others from names and values."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from hubwarp.data.formats.tables import names
from hubwarp.data.formats.tables.ids import integers, respelt
from hubwarp.data.formats.tables.listing import looks_like_ids
from hubwarp.init.columns import holds_times
from hubwarp.init.database.declared import Declared, ForeignKey
from hubwarp.init.database.table_draft import TableDraft
from hubwarp.progress import log

_ENDINGS = ("id", "key", "pk", "fk", "uuid", "code", "no", "number", "ref")
_FOUND_WITH_A_NAME = 0.5
_FOUND_WITHOUT = 0.95
_LEAST_VALUES = 10
_SPARSE = 100
"""Whole numbers that lie this far apart on average are not matched by chance."""


def find_keys(tables: Mapping[str, TableDraft], declared: Mapping[str, Declared]) -> None:
    """Sets each table's `id` and `references`."""
    by_case = {name.casefold(): table for name, table in tables.items()}
    foreign = [
        (tables[name], key, by_case[key.target.casefold()])
        for name in sorted(tables.keys() & declared.keys())
        for key in declared[name].foreign
        if key.target.casefold() in by_case
    ]
    for name, table in tables.items():
        primary = declared[name].primary if name in declared else []
        # Other tables may all refer to a unique column that is not the primary key. SQLite also
        # lets them refer to a column that does not exist.
        referred = {
            tuple(key.referred or primary)
            for _, key, to in foreign
            if to is table and None not in map(table.table.find, key.referred)
        }
        columns = list(referred.pop()) if len(referred) == 1 else primary
        if len(columns) == 1:
            table.keys.setdefault("id", table.table.name_for(table.table.require(columns[0], "id")))
        elif "id" not in table.keys and (at := _proposed_id(table, tables)) is not None:
            table.keys["id"] = table.table.name_for(at)
        elif table.table.find("id") is not None:  # By default, import would take it for the key.
            table.keys.setdefault("id", False)
    for table, key, target in foreign:
        _take_declared(table, key, target)
    for table in tables.values():
        refused = [column for column, target in table.references.items() if not target]
        settled = [*table.reference_columns(), *table.left_out]
        for at in table.table.others(*settled):
            if target_name := _proposed_target(table, at, tables):
                table.references[table.table.names[at]] = target_name
                table.proposed.add(table.table.names[at])
        in_order = sorted(zip(table.reference_columns(), table.references.items(), strict=True))
        table.references = dict(each for _, each in in_order if each[0] not in refused)


def _take_declared(table: TableDraft, key: ForeignKey, target: TableDraft) -> None:
    columns = [table.table.require(each, "references") for each in key.columns]
    if set(columns) & set(table.reference_columns()):
        return
    why = ""
    if len(columns) > 1:
        why = f"part of a key of several columns to {target.name}, which is not followed"
    elif target.id_at is None or (
        key.referred and target.table.find(key.referred[0]) != target.id_at
    ):
        why = f"it refers to a column of {target.name} that is not that table's key"
    else:
        table.references[table.table.names[columns[0]]] = target.name
    if why:
        table.left_out |= dict.fromkeys(columns, why)
        log.warning("%s: %s is left out: %s", table.key, table.table.listed(columns), why)


def _proposed_id(table: TableDraft, tables: Mapping[str, TableDraft]) -> int | None:
    """Returns a column without repeats and gaps that is named as a key, or that comes first."""
    keys = {at: names.key(table.table.names[at]) for at in table.table.others()}
    own_names = ["id", *(stem + ending for ending in _ENDINGS for stem in sorted(table.stems))]
    candidates = [at for name in own_names for at in keys if keys[at] == name]
    for first in list(keys)[:1]:
        others = (each.table.names for each in tables.values() if each is not table)
        is_shared = any(keys[first] in map(names.key, columns) for columns in others)
        cells = table.cells(first)
        is_code = integers(cells) is None and not any(" " in each for each in cells.to_pylist())
        is_named = keys[first].endswith(_ENDINGS)
        if is_named or ((is_shared or is_code) and not holds_times(table.sampled, first)):
            candidates.append(first)
    for at in candidates:
        cells = table.cells(at).to_pylist()
        if all(cells) and looks_like_ids(cells, 1) and len(table.distinct(at)) == table.rows:
            return at
    return None


def _proposed_target(table: TableDraft, at: int, tables: Mapping[str, TableDraft]) -> str | None:
    values = table.filled(at).unique()
    if len(values) == 0:
        return None
    are_whole = integers(respelt(values)) is not None
    found = []
    for target in tables.values():
        if target.id_at is None:
            continue
        # Of two tables with the same ids, the lesser refers to the other.
        if at == table.id_at and _standing(target) <= _standing(table):
            continue
        named = max(map(len, _names_of(target, table, at)), default=0)
        if named:
            is_found = _share_found(values, target) >= _FOUND_WITH_A_NAME
        else:
            is_found = (
                len(values) >= _LEAST_VALUES
                and _has_telling_ids(target, are_whole)
                and _share_found(values, target) >= _FOUND_WITHOUT
            )
        if is_found:
            found.append((named, _standing(target), target.name))
    return max(found)[-1] if found else None


def _names_of(target: TableDraft, table: TableDraft, at: int) -> Iterator[str]:
    """Yields the target's names with which a column's name ends, as `home_team_id` does."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^A-Z\s_.:-]+", table.table.names[at])
    tails = {names.key("".join(words[start:])) for start in range(len(words))}
    whole = names.key(table.table.names[at])
    if at == table.id_at:  # An `order_line_id` is the key of its own table, and not of `lines`.
        tails = {whole}
    known = {stem + ending for stem in target.stems for ending in _ENDINGS}
    known.add(names.key(str(target.keys["id"])))
    if target is table:
        known.add("parentid")
    yield from (tails & known) - set(_ENDINGS)
    is_plural = re.search("[^su]s$", whole)  # A column such as `orders` is a count, and no key.
    if whole in target.stems and not is_plural:
        yield whole


def _standing(table: TableDraft) -> tuple[bool, int, int, str]:
    """Ranks the tables that have the same ids. The one after which those are named comes first."""
    name = names.key(str(table.keys["id"]))
    is_own = name == "id" or any(name.startswith(stem) for stem in table.stems)
    return is_own, table.rows, -len(table.name), table.name


def _has_telling_ids(target: TableDraft, are_whole: bool) -> bool:
    """Tells whether a column's values, which are whole or not, would not be these ids by chance."""
    assert target.id_at is not None
    keys = target.distinct(target.id_at)
    if keys.numeric != are_whole:
        return False
    return not keys.numeric or keys.ids[-1].as_py() - keys.ids[0].as_py() > _SPARSE * len(keys)


def _share_found(values: pa.Array, target: TableDraft) -> float:
    assert target.id_at is not None
    return float(np.mean(target.distinct(target.id_at).find(values) >= 0))
