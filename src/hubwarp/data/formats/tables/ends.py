"""This module finds the columns of an edge list that hold the ends, the weight and the time."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import pyarrow.compute as pc

from hubwarp.config.tables import EdgeFile
from hubwarp.data.formats.tables import names
from hubwarp.data.formats.tables.delimited import OR_ADJACENCY
from hubwarp.data.formats.tables.expression import is_numeric
from hubwarp.data.formats.tables.header import is_number, shape
from hubwarp.data.formats.tables.ids import as_text
from hubwarp.data.formats.tables.numbers import GAPS
from hubwarp.data.formats.tables.table import Table
from hubwarp.errors import HubwarpError
from hubwarp.store.encoding import Reading

_USUAL = {**names.ENDS, "weight": names.WEIGHT}
_ROW_NUMBERS = ("id", "edgeid", "index")
_ROLES = re.compile(
    "source|target|destination|src|dst|from|^to|start|^end|first|second|left|right|other|node|"
    r"^home|^away|vertex|u?id$|\d|^[a-z]$|(?<=...)[ab]$"
)
_ONE_KIND = re.compile(
    "friend|follow|send|receiv|recipient|parent|child|pay|cit|call|manag|winner|loser|head|tail|"
    "origin|trust|neighbo|repl|mention|refer|buyer|seller"
)
_YES = {"1", "1.0", "true", "t", "yes", "y", "positive", "pos"}
_NO = {"0", "0.0", "false", "f", "no", "n", "negative", "neg"}
_MOST_COLUMNS_OF_A_LIST = 6
"""A table with at most this many free columns is taken for a list, however few its rows."""
_MANY_VALUES = 10
"""This many distinct values is more than ratings or edge types have, or than match by chance."""


def edge_columns(
    table: Table, spec: EdgeFile, earlier: Reading, taken: Collection[int] = ()
) -> dict[str, int]:
    """Returns the columns of the source, the target and any weight and time, by role.

    `earlier` records the columns that a trained graph was read from. No role is guessed for
    the columns that are `taken`.
    """
    found = named_columns(table, spec, earlier, taken)
    free = table.others(*found.values(), *taken)
    missing = [role for role in ("source", "target") if role not in found]
    guessed = free[: len(missing)]
    found |= dict(zip(missing, _source_first(table, guessed), strict=False))
    if not {"source", "target"} <= set(found) or len(set(found.values())) < len(found):
        cause = f"{table.path} needs a column of sources and another of targets, but has "
        if len(table.names) > 1:
            raise HubwarpError(
                cause + table.listed(range(len(table.names))),
                "set `edges.source` and `edges.target`, or the table's `delimiter`",
                key="edges.delimiter",
            )
        raise HubwarpError(
            f"{cause}one column, with cells such as {[table.names, *table.head][-1][0][:60]!r}",
            f"set `edges.delimiter` to what divides the cells, such as ::. {OR_ADJACENCY}",
        )
    ends = (found["source"], found["target"])
    if len(free) > len(missing) > 0 and _is_doubtful(table, ends, guessed, free):
        undated = [at for at in free if _kind([row[at] for row in table.head]) != "date"]
        twins = _twins(table, undated) if len(missing) == 2 else None
        if twins is None:
            raise HubwarpError(
                f"{table.path}: it is not clear which of {table.listed(undated or free)} are an "
                "edge's ends",
                "set `edges.source` and `edges.target`",
            )
        found |= dict(zip(missing, _source_first(table, twins), strict=True))
    return found


def suggests_two_kinds(table: Table, columns: Mapping[str, int]) -> bool:
    """Tells whether the ends are named as two things, such as users and items, with like ids."""
    ends = [columns["source"], columns["target"]]
    source, target = ({shape(row[at]) for row in table.head} for at in ends)
    # Neo4j names an id space in brackets, as in START_ID(User).
    spaces = [re.search(r"(?i)_id\((\w+)\)", table.names[at]) for at in ends]
    stems = {
        space[1] if space else _ROLES.sub("", names.key(table.names[at]))
        for at, space in zip(ends, spaces, strict=True)
    }
    return len(stems - {""}) == 2 and bool(source & target) and not any(map(_ONE_KIND.match, stems))


def row_conditions(table: Table, at: int) -> list[str]:
    """Returns SQL for the rows that say yes and those that say no, if the whole column says so.

    Such a column may mark which rows are links, as in a table of clicks and impressions.
    """
    noes = {*_NO, "-1"} if names.key(table.names[at]) in names.LINK_MARK else _NO
    values = {row[at].lower() for row in table.head}
    batches = table.batches([at])
    while values <= {*_YES, *noes, *GAPS} and (batch := next(batches, None)):
        values.update(pc.utf8_lower(as_text(batch.columns[0]).unique()).to_pylist())
    yes, no = sorted(values & _YES), sorted(values & noes)
    if not (yes and no) or values.difference(yes, no, GAPS):
        return []
    column = names.in_sql(table.names[at])
    if is_numeric(table, at):
        return [f"{column} = 1", f"{column} < 1"]
    return [f"lower({column}) IN ({', '.join(map(repr, words))})" for words in (yes, no)]


def named_columns(
    table: Table, spec: EdgeFile, earlier: Reading, taken: Collection[int] = ()
) -> dict[str, int]:
    """Returns the columns whose roles the config, a trained graph or the header settles."""
    given = {role: getattr(spec, role) for role in _USUAL}
    found = {role: table.require(name, f"edges.{role}") for role, name in given.items() if name}
    if spec.time:
        found["time"] = table.require(spec.time, "edges.time")
    used = earlier.model_dump(include=set(_USUAL), exclude_none=True)
    numbers = {role: column for role, column in used.items() if isinstance(column, int)}
    alike = not table.named and max(numbers.values(), default=0) <= len(table.names)
    for role in (role for role, name in given.items() if name is None):
        known: Sequence[str] = _USUAL[role]
        if role in used and (alike if role in numbers else table.named):
            known = (names.key(str(used[role])), *known)
        at = table.usual(known, table.others(*found.values(), *taken))
        if at is not None:
            found[role] = at
    return found


def _source_first(table: Table, columns: Sequence[int]) -> Sequence[int]:
    is_reversed = len(columns) == 2 and names.source_among(*(table.names[at] for at in columns))
    return columns[::-1] if is_reversed else columns


def _twins(table: Table, columns: Sequence[int]) -> tuple[int, int] | None:
    """Returns two columns such as home_team and away_team, unless others may be the ends as well.

    Such columns share most of their values, and their names differ by one word. Numbers must be
    named as ids, since home_score and away_score would pass too.
    """
    values = {at: {row[at] for row in table.head} for at in columns}
    kinds = {at: _kind(list(values[at])) for at in columns}
    ids = [at for at in columns if kinds[at] == "text" or names.ends_in_id(table.names[at])]
    sharing = [
        (first, second)
        for first, second in itertools.combinations(ids, 2)
        if len(values[first] & values[second])
        > max(_MANY_VALUES, min(len(values[first]), len(values[second])) / 2)
    ]
    twins = [pair for pair in sharing if names.differ_by_a_word(*(table.names[at] for at in pair))]
    if len(twins) != 1 or any(set(pair).isdisjoint(twins[0]) for pair in sharing):
        return None
    return twins[0]


def _is_doubtful(
    table: Table, ends: tuple[int, int], guessed: Sequence[int], free: Sequence[int]
) -> bool:
    """Tells whether the first rows speak against ends that were guessed from their position."""
    if len(free) > max(_MOST_COLUMNS_OF_A_LIST, len(table.head) - 1):
        raise HubwarpError(
            f"{table.path} has {len(free):,} columns, so it seems to be a matrix",
            "give an edge a row, or save an adjacency matrix with scipy.io.mmwrite. If it is a "
            "list, set `edges.source` and `edges.target`",
        )
    cells = {at: [row[at] for row in table.head] for at in (*ends, *free)}
    other_end = dict([ends, ends[::-1]])
    rivals = [at for at in free if at not in guessed and len(set(cells[at])) > _MANY_VALUES]
    return names.key(table.names[guessed[0]]) in _ROW_NUMBERS or any(
        _suits_better(cells[rival], cells[at], cells[other_end[at]])
        for at, rival in itertools.product(guessed, rivals)
    )


def _suits_better(rival: Sequence[str], taken: Sequence[str], other_end: Sequence[str]) -> bool:
    """Tells whether the `rival` column looks more like an end than the `taken` column does."""
    if _kind(rival) != _kind(other_end):
        return False
    if _kind(taken) != _kind(other_end):
        return True
    if all(each.isdecimal() and len(each) < 20 for each in taken) and all(
        int(after) - int(before) == 1 for before, after in itertools.pairwise(taken)
    ):
        return True  # The taken column only counts the rows.
    nodes = set(other_end)
    return len(nodes.intersection(rival)) > 2 * len(nodes.intersection(taken)) + _MANY_VALUES


def _kind(cells: Sequence[str]) -> str:
    def of(cell: str) -> str:
        if is_number(cell):
            return "whole" if re.fullmatch(r"-?\d+([.,]0+)?", cell) else "fraction"
        return "date" if re.match(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b", cell) else "text"

    return Counter(map(of, cells)).most_common(1)[0][0]
