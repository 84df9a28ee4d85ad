"""This module works out what a row of labels is about: a node, a node at a time, or an edge."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from hubwarp.config.sources import FILE_KEYS
from hubwarp.config.tables import LabelFile
from hubwarp.data.formats.tables import names
from hubwarp.data.formats.tables.labels import label_columns
from hubwarp.data.formats.tables.listing import read_listing
from hubwarp.data.formats.tables.splits import own_split
from hubwarp.data.formats.tables.table import Table
from hubwarp.errors import HubwarpError
from hubwarp.init.columns import NODES_BEGINNING, holds_times, is_same_file
from hubwarp.init.draft import Draft
from hubwarp.init.questions import label_time_question
from hubwarp.store.record import SIDES

OF_EDGES = "to predict a column of the edges, give it as --edge-label COLUMN"
AS_OF = re.compile("asof|asked|cutoff|snapshot|label|observ|predict|^(time|timestamp|date|ts)$")
_BEGINNING = re.compile(f"{NODES_BEGINNING}|creat|open|(?<!period)(?<!window)start|publi|^year$")
"""A date with such a name tells when a node came to be, and not when its label was asked."""
_ASKED = re.compile("^asof|asof$|^(asked|cutoff|snapshot)(at|on|date|day|week|month)?$")
"""A column with such a name holds the labels' times, whatever its cells look like."""
_PERIOD = re.compile("(t|step|tick|round|epoch|period|hour|week|month|quarter)(no|number|index)?")


def check_labels_nodes(draft: Draft, labels: Table, edges: Table) -> None:
    """Refuses labels that belong to the edges, of which each row would be taken for a node."""
    spec = LabelFile.parse(draft.table("labels"), "labels")
    for name in spec.column or ():
        if isinstance(name, str) and labels.find(name) is None and edges.find(name) is not None:
            raise HubwarpError(f"'{name}' is a column of {edges.path}, not {labels.path}", OF_EDGES)
    ends = [edges.require(draft.values[f"edges.{end}"], f"edges.{end}") for end in SIDES]
    is_edge_list = is_same_file(labels, edges)
    if not is_edge_list:
        found = [labels.find(edges.names[at]) for at in ends if edges.named and labels.named]
        ends = [at for at in found if at is not None]
        if len(ends) < len(SIDES):
            return
    try:
        id_at, columns = label_columns(labels, spec)
    except HubwarpError:
        if spec.column or not is_edge_list:
            raise
        id_at, columns = None, []
    if not is_edge_list and (set(columns) & set(ends) or id_at not in (None, *ends)):
        return  # This is a table of nodes whose columns happen to have the ends' names.
    if id_at is None or id_at not in ends or _labels_differ(labels, id_at, columns):
        raise HubwarpError(
            f"{labels.path} has a row for each edge, and not for each node",
            f"{OF_EDGES}, in place of --labels and --label-column. If the column is the same for "
            "all edges of one end, name that end with --label-id",
        )


def survey_label_time(draft: Draft, table: Table, edges: Table, *, has_features: bool) -> None:
    """Suggests `labels.time`, or asks for it where the files do not tell.

    `has_features` says whether the labels' table is also a table of features.
    """
    if "labels.time" in draft.given or is_same_file(table, edges):
        return
    spec = LabelFile.parse(draft.table("labels"), "labels")
    taken = [table.find(name) for name in [spec.id, *(spec.column or ())] if name]
    split_at = _split_column(draft, table)
    if split_at is not None and _BEGINNING.search(names.key(table.names[split_at])):
        taken.append(split_at)  # The user splits the nodes by their age.
    keys = {at: names.key(table.names[at]) for at in table.others(*taken)}
    times = [at for at, key in keys.items() if _ASKED.search(key) or holds_times(table, at)]
    if not times:
        if "edges.time" in draft.values:
            _check_spare_columns(table, spec, split_at, has_features=has_features)
        return
    as_of = [at for at in times if AS_OF.search(keys[at])]
    # Only among features does a name such as `created_at` show that a date is not the label's.
    is_bare = not has_features or len(table.others()) <= 3
    possible = as_of or [at for at in times if is_bare or not _BEGINNING.search(keys[at])]
    candidates = possible or times
    try:
        timed = spec.model_copy(update={"time": table.name_for(candidates[0])})
        id_at, columns = label_columns(table, timed)
    except HubwarpError:
        return  # The survey of the labels' columns reports it.
    changes = id_at is not None and _labels_differ(table, id_at, columns)
    if not changes and not (possible and "edges.time" in draft.values):
        is_asked = any(_ASKED.search(keys[at]) for at in times)
        if is_asked and "edges.time" not in draft.given:
            _check_edges_lack_times(draft, edges)
        return
    if len(candidates) > 1 or not (changes or as_of):
        raise label_time_question(table, candidates)
    if "edges.time" not in draft.values:
        raise HubwarpError(
            f"{table.path} labels a node at several times, and the edges have no times",
            "name their column with --time, or keep one label for each node",
        )
    draft.suggest("labels.time", timed.time, "a label reads the edges up to then")
    if candidates == [split_at]:
        _split_by_label_times(draft)


def _split_column(draft: Draft, labels: Table) -> int | None:
    """Returns the column of the labels' table that the user's `split.column` names, if any."""
    split = draft.table("split")
    path = draft.values["labels.path"]
    if "column" not in split or split.get("path", path) != path:
        return None
    return labels.find(split["column"])


def _split_by_label_times(draft: Draft) -> None:
    """Drops `split.column`, under which a label would read the edges up to its split's end."""
    for key in ("column", *FILE_KEYS):
        value = draft.values.pop(f"split.{key}", None)
        if value is not None and key != "column":
            draft.values.setdefault(f"labels.{key}", value)


def _check_edges_lack_times(draft: Draft, edges: Table) -> None:
    """Asks for the edges' times, which labels with times need, if a spare column may hold them."""
    roles = (draft.values.get(f"edges.{role}") for role in (*SIDES, "weight"))
    if spare := edges.others(*(edges.find(name) for name in roles if name)):
        raise HubwarpError(
            f"the labels have times, and {edges.listed(spare)} in {edges.path} may hold the edges'",
            "name such a column with --time COLUMN, or give --time none",
        )


def _check_spare_columns(
    table: Table, spec: LabelFile, split_at: int | None, *, has_features: bool
) -> None:
    """Asks for the labels' times if a spare column may hold them, as a number of weeks may."""
    id_at, columns = label_columns(table, spec)
    spare = table.others(id_at, *columns, split_at)
    if id_at is None or not spare:
        return
    if _labels_differ(table, id_at, columns):
        raise HubwarpError(
            f"{table.path} gives a node different labels, and also has {table.listed(spare)}",
            "name the column of their times with --label-time, or keep one label for each node",
        )
    unused = [] if has_features else sorted(set(spare) - set(own_split(table, spare)))
    if periods := [at for at in unused if _PERIOD.fullmatch(names.key(table.names[at]))]:
        raise label_time_question(table, periods)


def _labels_differ(table: Table, id_at: int, columns: Sequence[int]) -> bool:
    """Tells whether two rows give one id different labels."""
    listing = read_listing(table, id_at, columns)
    ids = pc.index_in(listing.ids, pc.unique(listing.ids)).to_numpy()
    for column in listing.columns:
        known = column.codes >= 0
        last = np.empty(len(ids), column.codes.dtype)
        last[ids[known]] = column.codes[known]
        if (last[ids[known]] != column.codes[known]).any():
            return True
    return False
