"""A table of features: a node a row, and a feature a column."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hubwarp.config.tables import FeatureFile
from hubwarp.datasets.raw import Categorical
from hubwarp.datasets.tables.header import Clues
from hubwarp.datasets.tables.listing import id_column, read_listing
from hubwarp.datasets.tables.numbers import Numbers
from hubwarp.datasets.tables.opening import open_table
from hubwarp.datasets.tables.ordering import in_order
from hubwarp.datasets.tables.splits import split_masks
from hubwarp.datasets.tables.table import Table
from hubwarp.errors import HubwarpError
from hubwarp.graph.store import Reading, StoreRecord
from hubwarp.progress import log

_TEXT_FIX = (
    "correct it, list the column in `features.categorical`, or leave it out of `features.columns`"
)


def open_features(path: Path, spec: FeatureFile, trained: StoreRecord | None) -> Table:
    wanted = [spec.id, *(spec.columns or ()), *spec.categorical]
    fitted = [name for name in (trained and trained.columns) or () if not name.isdigit()]
    return open_table(path, spec, Clues([*wanted, *fitted]))


class FeatureTable:
    """The ids and the categories are read at once, and the numbers when they are asked for."""

    def __init__(
        self,
        table: Table,
        spec: FeatureFile,
        withheld: Sequence[int],
        trained: StoreRecord | None,
    ) -> None:
        """`withheld` are the columns that hold the labels and the split."""
        self.table, self.path = table, table.path
        by_name = _by_name(table, trained)
        listed = [table.require(each, "features.columns") for each in spec.columns or ()]
        texts = [table.require(each, "features.categorical") for each in spec.categorical]
        if leaked := sorted({*listed, *texts}.intersection(withheld)):
            raise HubwarpError(
                f"{table.path}: {table.listed(leaked)} would give the labels or the split away; "
                "take it out of the features"
            )
        wanted, earlier = spec.id, trained.reading if trained else Reading()
        places = earlier.places
        if not (listed or table.named or earlier.named) and earlier.cells == len(table.names):
            by_name = places  # Without a header, the columns' numbers are their names.
        if wanted is None and by_name and earlier.id and table.find(earlier.id) is not None:
            wanted = earlier.id
        id_at = id_column(table, wanted, "features.id", [*withheld, *listed, *texts, *by_name])
        self.id_name = None if id_at is None else table.names[id_at]

        chosen = by_name or list(
            dict.fromkeys([*listed, *texts] if listed else table.others(id_at, *withheld))
        )
        if not chosen:
            raise HubwarpError(
                f"{table.path} has no column of features; add some, set the table's `delimiter`, "
                "or remove `features` to get structural ones"
            )
        if not (by_name or listed) and len(places) == len(chosen):
            # The trained table's config may have listed them in another order than its file.
            chosen = [chosen[rank] for rank in np.argsort(np.argsort(places))]
        if not listed and trained is None and (masks := split_masks(table, chosen)):
            raise HubwarpError(
                f"{table.path}: '{table.names[masks[0]]}' looks like a split, not a feature; list "
                "the features in `features.columns`, and for `split` give one column of train, "
                "valid and test"
            )
        self.names = _names(table, chosen, trained)
        self.reading: dict[str, Any] = {"id": self.id_name, "named": table.named}
        self.reading |= {"places": chosen, "cells": len(table.names)}
        if trained is not None:
            categories = trained.categories
            texts = [at for at, name in zip(chosen, self.names, strict=True) if name in categories]
        coded = {at: name for at, name in zip(chosen, self.names, strict=True) if at in texts}
        self._numeric, self._coded = [at for at in chosen if at not in coded], list(coded.values())
        self._listing = read_listing(table, id_at, list(coded))
        self.ids, self.rows, self.width = self._listing.ids, self._listing.rows, len(self._numeric)

        ids = "no ids" if id_at is None else f"ids in '{self.id_name}'"
        log.info("%s: %s; features %s", table.path, ids, table.listed(chosen))
        if unused := table.others(id_at, *chosen, *withheld):
            log.info("%s: columns that are not used: %s", table.path, table.listed(unused))

    def blocks(self, places: np.ndarray, scratch: Path) -> Iterator[np.ndarray]:
        if not self._numeric:
            return iter([np.empty((self.rows, 0), np.float32)])
        blocks = (block for _, block in Numbers(self.table, self._numeric, _TEXT_FIX).blocks())
        return in_order(blocks, places, self.width, scratch)

    def categorical(self, places: np.ndarray) -> dict[str, Categorical]:
        found = {}
        for name, (values, by_row) in zip(self._coded, self._listing.columns, strict=True):
            codes = np.empty_like(by_row)
            codes[places] = by_row
            found[name] = Categorical(values, codes)
        return found


def _by_name(table: Table, trained: StoreRecord | None) -> list[int]:
    """The columns that a model was trained on, if both its table and this one name theirs."""
    if not (trained and trained.columns and trained.reading.named and table.named):
        return []
    exact = {name: at for at, name in enumerate(table.names)}
    clear = len(exact) == len(table.names)
    found = [exact[n] if clear and n in exact else table.find(n) for n in trained.columns]
    if None in found or len(set(found)) < len(found):
        name = next(
            n
            for n, at in zip(trained.columns, found, strict=True)
            if at is None or found.count(at) > 1
        )
        raise HubwarpError(
            f"{table.path} has no column '{name}', which the model was trained on; add it"
        )
    return [at for at in found if at is not None]


def _names(table: Table, chosen: Sequence[int], trained: StoreRecord | None) -> list[str]:
    own = [table.names[at] or "index" for at in chosen]
    if trained is None and len(set(own)) < len(own):
        twice = next(name for name in own if own.count(name) > 1)
        raise HubwarpError(f"{table.path} has two columns named '{twice}'; rename one")
    if trained is None:
        return own
    if not (table.named and trained.reading.named):
        log.info("%s: the features are matched to the model's by their order", table.path)
    fitted = trained.columns or own
    if len(fitted) != len(own):
        raise HubwarpError(
            f"{table.path} has {len(own):,} columns of features, but the model was trained on "
            f"{len(fitted):,}; give the same features"
        )
    return list(fitted)
