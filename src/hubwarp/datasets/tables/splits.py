"""A table that names each node's split."""

from collections.abc import Sequence

import numpy as np

from hubwarp.config.sources import TableSplit
from hubwarp.datasets.tables import names
from hubwarp.datasets.tables.listing import Listing, first_clash, id_column
from hubwarp.datasets.tables.table import Table
from hubwarp.errors import HubwarpError
from hubwarp.graph.store import SPLITS

_SPELLINGS = (
    ("none", "na", "nan", "n/a", "null", "unlabelled", "unlabeled"),
    ("train", "training"),
    ("valid", "val", "validation", "dev"),
    ("test", "testing"),
)
_CODES = {word: code for code, words in enumerate(_SPELLINGS) for word in words}


def columns_like_a_split(table: Table) -> list[int]:
    found = []
    for at in table.others():
        words = {row[at].lower() for row in table.head} - {""}
        if words <= set(_CODES) and any(_CODES[word] for word in words):
            found.append(at)
    return found


def split_masks(table: Table, among: Sequence[int]) -> list[int]:
    """Columns such as PyG's train_mask, which are not read as a split."""
    masks = {f"{word}mask" for word, code in _CODES.items() if code}
    return [at for at in among if names.key(table.names[at]) in masks]


def split_columns(table: Table, spec: TableSplit) -> tuple[int | None, int]:
    """The column of ids, if there is one, and that of the splits."""
    if spec.column is not None:
        column = table.require(spec.column, "split.column")
    elif (usual := table.usual(names.SPLIT, table.others())) is not None:
        column = usual
    elif len(likely := columns_like_a_split(table)) == 1:
        column = likely[0]
    elif 0 < len(table.others()) <= 2:
        column = table.others()[-1]
    else:
        raise HubwarpError(
            f"{table.path}: it is not clear which of {table.listed(range(len(table.names)))} "
            "holds train, valid and test; set `split.column`"
        )
    id_at = id_column(table, spec.id, "split.id", [column])
    if id_at is None and spec.id is None and len(table.names) == 2:
        id_at = 1 - column
    return id_at, column


def node_splits(listing: Listing, nodes: np.ndarray, labelled: np.ndarray) -> dict[str, np.ndarray]:
    """`nodes` has the node of each row, and `labelled` says which nodes a split may hold."""
    table, (values, codes) = listing.table, listing.columns[0]
    by_row = np.array([*(_CODES.get(value.lower(), -1) for value in values), 0], np.int8)[codes]
    if by_row.min() < 0:
        row = int(by_row.argmin())
        raise table.fault(
            row, f"'{values[codes[row]][:40]}' is no split; use train, valid, test or nothing"
        )
    for code, name in enumerate(SPLITS[1:], 1):
        if code not in by_row:
            raise HubwarpError(
                f"{table.path}: the {name} split is empty; mark some nodes '{name}', or set "
                "`split` to shares"
            )
    rows = np.flatnonzero(by_row)
    if clash := first_clash(nodes[rows], by_row[rows], len(labelled)):
        before, row = (int(rows[at]) for at in clash)
        raise table.fault(
            row,
            f"{listing.id_at(row)} is in {SPLITS[by_row[row]]}, and in {SPLITS[by_row[before]]} "
            f"on {table.place(before)}; keep it in one",
        )
    if len(bare := rows[~labelled[nodes[rows]]]):
        row = int(bare[0])
        raise table.fault(
            row,
            f"{listing.id_at(row)} is in {SPLITS[by_row[row]]} but has no label; label it, or "
            "take it out of the split: every node gets a prediction",
        )
    return {name: nodes[by_row == code] for code, name in enumerate(SPLITS) if code}
