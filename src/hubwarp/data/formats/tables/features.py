"""This module reads a table of features, with a row for each node and a column for each feature."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hubwarp.config.tables import FEATURE_KINDS, FeatureFile
from hubwarp.data.formats.tables.listing import id_column, read_listing
from hubwarp.data.formats.tables.matrices import in_order
from hubwarp.data.formats.tables.numbers import Numbers, as_lists, elements, seconds
from hubwarp.data.formats.tables.splits import own_split
from hubwarp.data.formats.tables.table import RowBatch, Table
from hubwarp.data.raw import Categorical
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.encoding import Encoding, Reading


class FeatureTable:
    """This reads a table's ids and categories at once, and its numbers only when asked."""

    def __init__(
        self, table: Table, spec: FeatureFile, key: str, held: list[int], trained: Encoding | None
    ) -> None:
        """`held` lists the columns that hold the labels and the split."""
        self.table = table
        self.path = table.path
        self._key = key
        by_name = _by_name(table, trained)
        listed = [table.require(each, f"{key}.columns") for each in spec.columns or ()]
        kinds = {
            table.require(each, f"{key}.{kind}"): kind
            for kind in FEATURE_KINDS
            for each in getattr(spec, kind)
        }
        self.split_columns = [] if trained else own_split(table, table.others(*held))
        """These columns hold the table's own split. They are never features."""
        held = [*held, *self.split_columns]
        if leaked := sorted({*listed, *kinds}.intersection(held)):
            raise HubwarpError(
                f"{table.path}: {table.listed(leaked)} would give the labels or the split away; "
                "take it out of the features"
            )
        wanted = spec.id
        earlier = trained.reading if trained else Reading()
        places = earlier.places
        if not (listed or table.named or earlier.named) and earlier.cells == len(table.names):
            by_name = places  # Without a header, the columns' numbers are their names.
        if wanted is None and by_name and earlier.id and table.find(earlier.id) is not None:
            wanted = earlier.id
        id_at = id_column(table, wanted, f"{key}.id", [*held, *listed, *kinds, *by_name])
        self.id_at = id_at
        self.id_name = None if id_at is None else table.names[id_at]

        chosen = by_name or list(
            dict.fromkeys([*listed, *kinds] if listed else table.others(id_at, *held))
        )
        if not chosen:
            raise HubwarpError(
                f"{table.path} has no column of features",
                f"add some, set the table's `delimiter`, or remove `{key}` to get structural ones",
                key=f"{key}.delimiter",
            )
        if not (by_name or listed) and len(places) == len(chosen):
            # The trained table's config may have listed the columns in another order than its file.
            chosen = [chosen[rank] for rank in np.argsort(np.argsort(places))]
        self.names = _names(table, chosen, trained)
        names = dict(zip(chosen, self.names, strict=True))
        kind_of = {names[at]: kinds[at] for at in chosen if at in kinds}
        if trained is not None:
            kind_of = dict.fromkeys(trained.categories, "categorical") | earlier.kinds
        kind = {at: kind_of.get(names[at]) for at in chosen}
        self._coded = {at: names[at] for at in chosen if kind[at] in ("categorical", "multi_hot")}
        self._numeric = {at: kind[at] for at in chosen if at not in self._coded}
        vectors = [at for at in chosen if kind[at] == "vectors"]
        lengths = earlier.vectors or {names[at]: _length(table, at) for at in vectors}
        self._lengths = {at: lengths.get(names[at], 1) for at in self._numeric}
        self._listing = read_listing(table, id_at, list(self._coded))
        self.ids = self._listing.ids
        self.rows = self._listing.rows
        self.width = sum(self._lengths.values())
        self._gaps = bool(spec.missing)
        self.reading = Reading(
            id=self.id_name,
            named=table.named,
            places=chosen,
            cells=len(table.names),
            kinds=kind_of,
            date_format=spec.date_format,
            vectors=lengths,
        )
        ids = "no ids" if id_at is None else f"ids in '{self.id_name}'"
        log.info("%s: %s; features %s", table.path, ids, table.listed(chosen))
        if unused := table.others(id_at, *chosen, *held):
            log.info("%s: columns that are not used: %s", table.path, table.listed(unused))

    def blocks(self, places: np.ndarray, file: Path) -> Iterator[np.ndarray]:
        if not self._numeric:
            return iter([np.empty((self.rows, 0), np.float32)])
        columns = [at for at, length in self._lengths.items() for _ in range(length)]
        numbers = Numbers(self.table, columns, self._key, self._gaps)
        batches = map(self._unfolded, self.table.batches(list(self._numeric)))
        return in_order(map(numbers.of, batches), places, file)

    def categorical(self, places: np.ndarray) -> dict[str, Categorical]:
        order = np.argsort(places)
        columns = zip(self._coded.values(), self._listing.columns, strict=True)
        return {name: Categorical(values, codes[order]) for name, (values, codes) in columns}

    def _unfolded(self, batch: RowBatch) -> RowBatch:
        """Returns the batch with one number in each cell: vectors spread out, dates as seconds."""
        table = self.table
        first = batch.first
        columns = []
        for (at, kind), cells in zip(self._numeric.items(), batch.columns, strict=True):
            if kind == "vectors":
                columns += elements(table, at, first, cells, self._lengths[at], self._key)
            else:
                columns.append(seconds(table, at, first, cells, self._key) if kind else cells)
        return RowBatch(first, columns)


def _length(table: Table, at: int) -> int:
    """Returns the length of a column's first vector, or 1 if the column has none."""
    found = (as_lists(table, cells).drop_null() for _, (cells,) in table.batches([at]))
    return next((len(lists[0]) for lists in found if len(lists)), 1)


def _by_name(table: Table, trained: Encoding | None) -> list[int]:
    """Returns the columns that a model was trained on, if its table and this one have headers."""
    if not (trained and trained.columns and trained.reading.named and table.named):
        return []
    exact = {name: at for at, name in enumerate(table.names)}
    clear = len(exact) == len(table.names)
    found = [exact[n] if clear and n in exact else table.find(n) for n in trained.columns]
    counts = Counter(found)
    for name, at in zip(trained.columns, found, strict=True):
        if at is None or counts[at] > 1:
            raise HubwarpError(
                f"{table.path} has no column '{name}', which the model was trained on; add it"
            )
    return [at for at in found if at is not None]


def _names(table: Table, chosen: Sequence[int], trained: Encoding | None) -> list[str]:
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
