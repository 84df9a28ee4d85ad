"""This module suggests how the examples of `format: tables` are split."""

from collections.abc import Mapping

from hubwarp.config.tables import FEATURE_KEYS
from hubwarp.data.formats.tables.splits import mask_columns
from hubwarp.data.formats.tables.table import Table
from hubwarp.init.columns import has_more_values
from hubwarp.init.draft import Draft

_DRAWN_SHARES = {"train": 0.6, "valid": 0.2, "test": 0.2}
_SHARES_BY_TIME = {"train": 0.7, "valid": 0.15, "test": 0.15}
_WHY_ONE_CUT = (
    "one cut for all, so that training sees nothing of the test's period; `per: source` tests "
    "every source, but trains on what others did later"
)


def survey_split(draft: Draft, tables: Mapping[str, Table]) -> None:
    """Takes a table's own split, or suggests one. `tables` has the open tables by their keys."""
    if draft.task == "links":
        _split_links(draft, tables)
    elif draft.table("split"):
        return
    elif draft.table("edges.label"):
        _split_labelled_edges(draft, tables)
    elif "labels" in tables:
        _split_nodes(draft, tables)


def _split_links(draft: Draft, tables: Mapping[str, Table]) -> None:
    given = draft.table("split")
    if given.keys() & {"by", "seed", "path"} or draft.table("links"):
        return
    if draft.split_columns.get("edges") and not given:
        _take_own_split(draft, "edges", tables["edges"])
    elif "edges.time" in draft.values:
        draft.suggest("split.by", "time", "the latest links validate and test; or random")
        if draft.values.get("bipartite") and not given:
            draft.notes["split"] = [_WHY_ONE_CUT]
        if "repeats" not in given:
            draft.notes["split"].append("`repeats: true` also predicts links that recur")
    elif not given:
        draft.notes["split"] = ["85, 5 and 10% of the links train, validate and test"]


def _split_labelled_edges(draft: Draft, tables: Mapping[str, Table]) -> None:
    if draft.split_columns.get("edges"):
        _take_own_split(draft, "edges", tables["edges"])
    else:
        _suggest_shares(draft, "edges", timed="edges.time" in draft.values)


def _split_nodes(draft: Draft, tables: Mapping[str, Table]) -> None:
    own_side = FEATURE_KEYS[1 if draft.values.get("labels.side") == "target" else 0]
    for role in ("labels", own_side):
        if found := draft.split_columns.get(role):
            table = tables[role]
            draft.read_from("split", role)
            if not mask_columns(table, found):
                draft.suggest("split.column", table.name_for(found[0]))
            _take_own_split(draft, role, table)
            return
    labels = tables["labels"]
    time = draft.values.get("labels.time")
    timed = time is not None and has_more_values(labels, labels.require(time, "labels.time"), 1)
    if time and not timed:
        draft.suggest("split.by", "random", "all labels are of one time")
    _suggest_shares(draft, "nodes", timed=timed)


def _take_own_split(draft: Draft, role: str, table: Table) -> None:
    draft.own_split = role
    draft.notes["split"] = [f"the table's own, in {table.listed(draft.split_columns[role])}"]


def _suggest_shares(draft: Draft, examples: str, *, timed: bool) -> None:
    if timed:
        draft.suggest("split.by", "time", "the latest labels validate and test")
        draft.notes["split"] = ["`valid` and `test` may be the dates at which they begin"]
    else:
        draft.notes["split"] = [f"stratified shares of the labelled {examples}"]
    for name, share in (_SHARES_BY_TIME if timed else _DRAWN_SHARES).items():
        draft.suggest(f"split.{name}", share)
