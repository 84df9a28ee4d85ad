"""This module reads the split of each node or link from one column, or from several masks."""

import re
from collections.abc import Sequence

import numpy as np

from hubwarp.config.splits import TableSplit
from hubwarp.data.formats.tables import names
from hubwarp.data.formats.tables.listing import Listing, first_clash, id_column, read_listing
from hubwarp.data.formats.tables.numbers import GAPS
from hubwarp.data.formats.tables.table import Table
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.record import SPLITS

_HOLDOUT = ("holdout", "hold-out", "hold_out", "hold out", "heldout", "held-out", "held_out")
_SPELLINGS = (
    ("none", "na", "nan", "n/a", "null", "unlabelled", "unlabeled"),
    ("train", "training"),
    ("valid", "val", "validation", "dev"),
    ("test", "testing", *_HOLDOUT),
)
_CODES = {word: code for code, words in enumerate(_SPELLINGS) for word in words}
_MASK_FORMS = ("{}mask", "{}masks", "mask{}", "is{}", "in{}", "{}set", "{}split", "{}flag", "{}")
_MASK_CODES = {
    form.format(word): code for word, code in _CODES.items() if code for form in _MASK_FORMS
}
_SURE_MASK = re.compile(r".*mask.*|(is|in)(train|test|holdout)|(train|test|holdout)(set|split)")
_UNCLEAR_PARTS = {"eval", "evaluation", "tune", "tuning"}
_TRUE = {"1", "1.0", "true", "t", "yes", "y"}
_FALSE = {"0", "0.0", "false", "f", "no", "n", *GAPS}
_TRAIN, _VALID, _TEST = (SPLITS.index(name) for name in ("train", "valid", "test"))
_LEAST_SPLIT_WORDS = 0.9
_MOST_PARTS = 5
"""A column with more distinct values than this is no split, unless nearly all cells name parts."""
_OR_DRAW = "or set `split.by` to random to draw a split"


def columns_like_a_split(table: Table) -> list[int]:
    found = []
    for at in table.others():
        words = {row[at].lower() for row in table.head} - {""}
        if words <= set(_CODES) and any(_CODES[word] for word in words):
            found.append(at)
    return found


def mask_columns(table: Table, among: Sequence[int]) -> dict[int, int]:
    """Finds columns such as PyG's `train_mask`, and returns them by their splits' codes.

    A name such as `test` or `is_valid` may be a feature's, so it counts only beside another mask,
    and `is_valid` only beside that of the training nodes.
    """
    keys = {at: names.key(table.names[at]) for at in among}
    masks = {
        _MASK_CODES[key]: at
        # Of two candidates for one split, the one that calls itself a mask comes last and wins.
        for at, key in sorted(keys.items(), key=lambda each: "mask" in each[1])
        if key in _MASK_CODES and {row[at].lower() for row in table.head} <= _TRUE | _FALSE
    }
    if _TRAIN in masks and len(masks) > 1:
        return masks
    sure = {code: at for code, at in masks.items() if _SURE_MASK.fullmatch(keys[at])}
    is_valid_a_feature = _VALID in masks and keys[masks[_VALID]] in ("valid", "isvalid")
    return masks if sure and not is_valid_a_feature else sure


def own_split(table: Table, among: Sequence[int]) -> list[int]:
    """Returns the column that holds the table's own split, or its masks, or nothing."""
    if masks := mask_columns(table, among):
        return sorted(masks.values())
    for at in among:
        is_named_split = names.key(table.names[at]) == "split"
        if is_named_split and len({row[at] for row in table.head}) <= _MOST_PARTS:
            return [at]
    return next(([at] for at in among if _holds_split_words(table, at)), [])


def _holds_split_words(table: Table, at: int) -> bool:
    """Tells whether a column is meant as a split. Import then names any word that is no part."""
    is_named = names.key(table.names[at]) in (*names.SPLIT, "partition")
    if not is_named and not any(_CODES.get(row[at].lower()) for row in table.head):
        return False
    # The first rows of a column of environments, say, may hold only `dev` and `test`.
    values, cells = read_listing(table, None, [at]).columns[0]
    words = [value.lower() for value in values]
    codes = np.array([_CODES.get(word, -1) for word in words])[cells[cells >= 0]]
    # Beside bus and car, train is no part of a split.
    has_held_out = _VALID in codes or _TEST in codes or not _UNCLEAR_PARTS.isdisjoint(words)
    has_parts = (_TRAIN in codes and has_held_out) or (is_named and (codes > 0).any())
    is_few = len(set(words)) <= _MOST_PARTS
    return bool(has_parts and (is_few or np.mean(codes >= 0) > _LEAST_SPLIT_WORDS))


def split_columns(table: Table, spec: TableSplit) -> tuple[int | None, list[int]]:
    """Returns the column of ids, if there is one, and the split's column or masks."""
    if spec.column is not None:
        column = table.require(spec.column, "split.column")
    elif masks := sorted(mask_columns(table, table.others()).values()):
        return id_column(table, spec.id, "split.id", masks), masks
    elif (usual := table.usual(names.SPLIT, table.others())) is not None:
        column = usual
    elif len(likely := columns_like_a_split(table)) == 1:
        column = likely[0]
    elif 0 < len(table.others()) <= 2:
        column = table.others()[-1]
    else:
        raise HubwarpError(
            f"{table.path}: it is not clear which of {table.listed(range(len(table.names)))} "
            "holds train, valid and test",
            "set `split.column`",
        )
    id_at = id_column(table, spec.id, "split.id", [column])
    if id_at is None and spec.id is None and len(table.names) == 2:
        id_at = 1 - column
    return id_at, [column]


def row_splits(listing: Listing, columns: Sequence[int]) -> np.ndarray:
    """Returns each row's code in `SPLITS`. The listing holds the table's `columns`."""
    table = listing.table
    if masks := mask_columns(table, columns):
        return _masked_rows(listing, {code: columns.index(at) for code, at in masks.items()})
    values, codes = listing.columns[0]
    words = {value.lower() for value in values}
    if words & {*_HOLDOUT} and words & {"test", "testing"}:
        raise HubwarpError(
            f"{table.path}: {table.listed(columns)} has both a holdout and a test part",
            f"call them valid and test, {_OR_DRAW}",
        )
    by_row = np.array([*(_CODES.get(value.lower(), -1) for value in values), 0], np.int8)[codes]
    if by_row.min() < 0:
        row = int(by_row.argmin())
        raise table.fault(
            row,
            f"'{values[codes[row]][:40]}' is no split",
            f"use train, valid, test or nothing, {_OR_DRAW}",
        )
    return by_row


def _masked_rows(listing: Listing, places: dict[int, int]) -> np.ndarray:
    """Returns each row's code in `SPLITS`. `places` maps a code to its mask in the listing."""
    table = listing.table
    by_row = np.zeros(listing.rows, np.int8)
    for code, place in sorted(places.items()):
        values, codes = listing.columns[place]
        for at, value in enumerate(values):
            if value.lower() not in _TRUE | _FALSE:
                raise table.fault(
                    int((codes == at).argmax()),
                    f"the mask of {SPLITS[code]} is '{value[:40]}'; use true or false",
                )
        inside = np.array([*(value.lower() in _TRUE for value in values), False])[codes]
        twice = np.flatnonzero(inside & (by_row > 0))
        if len(twice):
            row = int(twice[0])
            raise table.fault(
                row, f"the row is in both {SPLITS[by_row[row]]} and {SPLITS[code]}; keep it in one"
            )
        by_row[inside] = code
    if _TRAIN not in places:
        by_row[by_row == 0] = _TRAIN
    return by_row


def check_parts(table: Table, by_row: np.ndarray, needed: Sequence[str]) -> None:
    """Refuses a split that lacks one of the `needed` parts."""
    for name in needed:
        if SPLITS.index(name) not in by_row:
            raise HubwarpError(
                f"{table.path}: the {name} split is empty",
                f"mark some rows as '{name}', {_OR_DRAW}",
            )


def node_splits(
    listing: Listing,
    columns: Sequence[int],
    nodes: np.ndarray,
    labelled: np.ndarray,
    *,
    asked: bool,
) -> dict[str, np.ndarray]:
    """Returns the nodes in each part of the split.

    `nodes` has the node of each row, or -1 for a dropped row. `labelled` says which nodes a split
    may hold. A node without a label is refused in a column that the source `asked` for, and is
    otherwise left out.
    """
    table = listing.table
    by_row = row_splits(listing, columns)
    by_row[nodes < 0] = 0
    masks = mask_columns(table, columns)
    if list(masks) == [_TRAIN]:
        # A mask of training nodes alone leaves the other labelled nodes to the test.
        is_given = listing.columns[0].codes >= 0
        by_row[(by_row == 0) & is_given & labelled[nodes]] = _TEST
    if masks and _TRAIN not in masks:
        by_row[(by_row == _TRAIN) & ~labelled[nodes]] = 0
    unlabelled = (by_row > 0) & ~labelled[nodes]
    if unlabelled.any() and (masks or not asked):
        message = "%s: %s nodes of the split have no label, and so are in no part of it"
        log.warning(message, table.path, f"{unlabelled.sum():,}")
        by_row[unlabelled] = 0
    check_parts(table, by_row, ["train", "test"])
    rows = np.flatnonzero(by_row)
    if clash := first_clash(nodes[rows], by_row[rows], len(labelled)):
        before, row = (int(rows[at]) for at in clash)
        raise table.fault(
            row,
            f"{listing.id_at(row)} is in {SPLITS[by_row[row]]}, and in {SPLITS[by_row[before]]} "
            f"on {table.place(before)}; keep it in one",
        )
    unlabelled_rows = rows[~labelled[nodes[rows]]]
    if len(unlabelled_rows):
        row = int(unlabelled_rows[0])
        raise table.fault(
            row,
            f"{listing.id_at(row)} is in {SPLITS[by_row[row]]} but has no label; label it, or "
            "take it out of the split: every node gets a prediction",
        )
    parts = {name: nodes[by_row == code] for code, name in enumerate(SPLITS) if code}
    return {name: part for name, part in parts.items() if len(part)}
