"""This module words how `hubwarp init` has read the files, for the user to check."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from hubwarp.config.tables import FEATURE_KEYS, FEATURE_KINDS
from hubwarp.data.columns.encoders import CATEGORY_KINDS
from hubwarp.data.formats.tables.expression import Expression, Filtered
from hubwarp.data.formats.tables.names import is_index
from hubwarp.data.formats.tables.table import Table
from hubwarp.data.formats.tables.wording import abridged, counted, escaped
from hubwarp.init.columns import is_same_file
from hubwarp.init.draft import Draft
from hubwarp.init.wording import KIND_WORDS, aligned, split_counts
from hubwarp.store.record import SIDES, StoreRecord

SHOWN = 3
"""This many edges, categories or names of like columns are shown."""
_MOST_LINES = 20
_LONGEST_CELL = 40
_SETS = {
    **dict.fromkeys(FEATURE_KEYS, "feature"),
    "edges.features": "feature of the edge",
    "edges.outcomes": "outcome, which only later examples read",
}
_SINGLE_COLUMNS = {
    "edges.source": "source",
    "edges.target": "target",
    "edges.weight": "weight",
    "edges.time": "time",
    "edges.label.column": "label of the edge",
    "labels.column": "label",
    "labels.time": "time of the label",
    "split.column": "split",
    **{f"{key}.id": "id" for key in (*FEATURE_KEYS, "labels")},
}
_ROLES: dict[str, tuple[str, str | None]] = {
    **{key: (f"{use}: numbers", None) for key, use in _SETS.items()},
    **{
        f"{key}.{kind}": (f"{use}: {KIND_WORDS.get(kind, kind)}", kind)
        for key, use in _SETS.items()
        for kind in FEATURE_KINDS
    },
    **{key: (role, None) for key, role in _SINGLE_COLUMNS.items()},
}
"""This gives the role and the kind of the columns that each key names. A later key wins."""


class Imported(NamedTuple):
    """What the import on trial has made."""

    record: StoreRecord
    edges: list[list[str]]
    """These are the ids of a few edges' sources and targets."""
    split_details: list[str]


def understood(draft: Draft, tables: Mapping[str, Table], imported: Imported | None) -> str:
    """Returns each column's role, some edges, the nodes and the split. `tables` go by key."""
    lines = []
    rest = dict(tables)
    while rest:
        table = next(iter(rest.values()))
        roles = [role for role, other in rest.items() if is_same_file(table, other)]
        rest = {role: other for role, other in rest.items() if role not in roles}
        lines += [_heading(table), *aligned(_column_lines(draft, table, roles), "  ")]
    facts = [("edges", each) for each in _sample_edges(draft, tables.get("edges"), imported)]
    if imported:
        facts.append(("edges", _edge_count(imported.record)))
        facts.append(("graph", _nodes(draft, imported.record)))
        facts.append(("task", _task(draft, imported.record)))
    elif tables:
        kinds = "two kinds" if draft.values.get("bipartite") else "one kind"
        facts.append(("graph", f"nodes of {kinds}, which only an import can count"))
    facts.append(("split", _split(draft, imported)))
    facts += [("split", line) for line in (imported.split_details if imported else ())]
    return "\n".join(map(escaped, [*lines, *aligned(facts, "")]))


def _heading(table: Table) -> str:
    dialect = table.dialect
    parts = [str(table.path), dialect.table, None if table.named else "without a header"]
    if table.title:
        parts.append(f"below the title {_short(table.title)!r}")
    if isinstance(table, Filtered):
        parts.append(f"{table.kept.sum():,} of {len(table.kept):,} rows, where {dialect.where}")
    return ", ".join(filter(None, parts))


def _column_lines(draft: Draft, table: Table, roles: Sequence[str]) -> list[tuple[str, str]]:
    """Returns names and roles. In a wide table, the columns of one role share a line."""
    found = _column_roles(draft, table, roles)
    has_few_categories = sum(kind in CATEGORY_KINDS for _, kind in found) <= _MOST_LINES
    alike = defaultdict(list)
    for at, (role, kind) in enumerate(found):
        if kind in CATEGORY_KINDS and has_few_categories:
            cells = (row[at] for row in table.head if row[at])
            listed = chain.from_iterable(map(CATEGORY_KINDS[kind]().transform, cells))
            values = list(dict.fromkeys(map(_short, listed)))
            role += f" such as {', '.join(map(repr, values[:SHOWN]))}"
        if kind == "text":
            role += f" such as {_short(next((row[at] for row in table.head if row[at]), ''))!r}"
        line = 0 if len(found) > _MOST_LINES else at
        alike[line, role].append(_short(table.names[at] or "(unnamed)"))
    return [(abridged(names, SHOWN), role) for (_, role), names in alike.items()]


def _column_roles(draft: Draft, table: Table, roles: Sequence[str]) -> list[tuple[str, str | None]]:
    """Returns the role that the draft gives each column, with its kind if it is a feature."""
    found: dict[int, tuple[str, str | None]] = {}
    split = "split" if draft.own_split in roles else "left out: a split that is not used"
    for role in roles:
        found |= dict.fromkeys(draft.split_columns.get(role, ()), (split, None))
    split_path = draft.values.get("split.path", draft.values.get("labels.path"))
    sections = [*roles, "split"] if split_path == draft.values.get(f"{roles[0]}.path") else roles
    places = {name: at for at, name in enumerate(table.names)}
    keys = draft.values | {key: names for key, names in draft.usable.items() if draft.table(key)}
    for key, described in _ROLES.items():
        given = keys.get(key) if key.partition(".")[0] in sections else None
        for name in given if isinstance(given, list) else [given]:
            if name is None or name is False:
                continue
            at = places[name] if name in places else table.find(name)
            if at is not None:
                found[at] = described
    return [
        found.get(at) or (f"left out: {_why_left_out(draft, table, at, roles)}", None)
        for at in range(len(table.names))
    ]


def _why_left_out(draft: Draft, table: Table, at: int, roles: Sequence[str]) -> str:
    name = table.names[at]
    if why := next(filter(None, (draft.left_out.get((role, name)) for role in roles)), None):
        return why
    where = table.dialect.where
    if where and at in Expression(table, where, "where").inputs:
        return "it only chooses the rows"
    if is_index(name):
        return "an index"
    if set(roles) & set(FEATURE_KEYS):
        return "not listed among the features"
    if "edges" not in roles:
        return "only a table under --features gives features"
    return "it has no role, which --weight, --time or --edge-feature would give it"


def _sample_edges(draft: Draft, table: Table | None, imported: Imported | None) -> Iterator[str]:
    arrow = " -> " if draft.values.get("directed") else " -- "
    if table is None:
        yield from map(arrow.join, imported.edges if imported else ())
        return
    named = {role: draft.values.get(f"edges.{role}") for role in (*SIDES, "weight", "time")}
    named["label"] = draft.values.get("edges.label.column")
    places = {role: table.require(name, "") for role, name in named.items() if name}
    source, target = (places[end] for end in SIDES)
    is_bipartite = draft.values.get("bipartite")
    rows = [row for row in table.head if is_bipartite or row[source] != row[target]]
    for row in rows[:SHOWN]:
        cells = {role: _short(row[at]) for role, at in places.items()}
        ends = [cells.pop(end) for end in SIDES]
        if is_bipartite:
            ends = [f"{_kind(draft, end)} {cell}" for end, cell in zip(SIDES, ends, strict=True)]
        values = (f"{role} {cell or 'missing'}" for role, cell in cells.items())
        yield ", ".join([arrow.join(ends), *values])


def _edge_count(record: StoreRecord) -> str:
    direction = "directed" if record.directed else "undirected"
    if record.events:
        width = record.events.width
        features = f", with {counted(width, 'feature')} each" if width else ""
        return f"{record.edges // 2:,} events, {direction}{features}"
    count = record.edges if record.directed else record.edges // 2
    return f"{count:,} {'to train on' if record.examples.are_pairs else 'in all'}, {direction}"


def _kind(draft: Draft, end: str) -> str:
    """Names the type of node at one end of a bipartite graph's edges, by its column if it can."""
    name = draft.values.get(f"edges.{end}")
    return _short(name) if isinstance(name, str) else end


def _nodes(draft: Draft, record: StoreRecord) -> str:
    counts = [f"{each.nodes:,}" for each in record.node_types]
    features = counted(record.width, "feature")
    if record.structural:
        features = "no features of their own"
    if len(counts) == 1:
        return f"{counts[0]} nodes of one kind, with {features}"
    kinds = (f"{count} ({_kind(draft, end)})" for count, end in zip(counts, SIDES, strict=True))
    return f"{record.nodes:,} nodes of two kinds, {' and '.join(kinds)}, with {features}"


def _task(draft: Draft, record: StoreRecord) -> str:
    examples = record.examples
    if examples.are_pairs:
        return "links"
    if not examples.classes:
        return "none, as there are no labels"
    task = f"{examples.task} of {'edges' if examples.of_edges else 'nodes'}"
    if expression := draft.values.get("edges.label.expression"):
        return f"{task}: {expression}"
    names = abridged([repr(_short(name)) for name in examples.classes], SHOWN)
    if examples.measures:
        return f"{task}: {'the logarithm of ' if examples.measures.transform else ''}{names}"
    return f"{task}: {names}"


def _split(draft: Draft, imported: Imported | None) -> str:
    values = draft.values
    how = "at random"
    if draft.dataset().by_time:
        column = values.get("split.column") or values.get("labels.time") or values["edges.time"]
        how = f"by the times in column {column!r}"
    elif draft.own_split or "split.path" in values or draft.table("links"):
        how = "as the files give it"
    elif values["format"] != "tables":
        how = "as the files give it, or else at random"
    return f"{how}: {split_counts(imported.record)}" if imported else how


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 3]}..."
