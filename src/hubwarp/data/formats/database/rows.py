"""`Rows` are one table of a database: its keys, its own times and its features."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hubwarp.config.database import DatabaseTable
from hubwarp.data.formats.tables.features import read_columns
from hubwarp.data.formats.tables.header import Clues
from hubwarp.data.formats.tables.ids import as_text, joined
from hubwarp.data.formats.tables.listing import first_clash, read_listing
from hubwarp.data.formats.tables.nodes import Nodes
from hubwarp.data.formats.tables.numbers import Cells, are_gaps, holds_dates, read_times
from hubwarp.data.formats.tables.opening import open_table
from hubwarp.data.formats.tables.table import Table
from hubwarp.data.raw import FeatureSet
from hubwarp.data.times import unix_unit
from hubwarp.errors import HubwarpError
from hubwarp.store.encoding import Encoding
from hubwarp.store.ids import TextKeys

CLOCK = r"^(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?Z?$"


class PrimaryKeys(Nodes):
    """The sorted ids of one table's rows. `origin` is the table's name."""

    def unknown(self, table: Table, row: int, given: pa.Array) -> HubwarpError:
        return table.fault(
            row,
            f"{self.origin} has no row '{given[0]}'",
            "correct the id, or set `unknown_nodes` to drop",
        )


class Rows:
    """Reads one table. Whatever it returns for each row is in the order of the table's file."""

    def __init__(
        self, name: str, spec: DatabaseTable, paths: Sequence[Path], *, are_new: bool = False
    ) -> None:
        """Of rows that `are_new`, the table's `where` may keep none."""
        self.name = name
        self.spec = spec
        self.key = f"tables.{name}"
        table = open_table(paths, spec, Clues(), may_keep_none=are_new)
        self.table = table
        self.references = {
            column: table.require(column, f"{self.key}.references")
            for column in sorted(spec.references)
        }
        self.time_columns = [table.require(each, f"{self.key}.time") for each in spec.time_columns]
        self.id_at = table.find("id") if spec.id is None else None
        if spec.id:
            self.id_at = table.require(spec.id, f"{self.key}.id")

    def drop_reference(self, column: int) -> None:
        self.references = {name: at for name, at in self.references.items() if at != column}
        kept = {k: target for k, target in self.spec.references.items() if k in self.references}
        self.spec = self.spec.model_copy(update={"references": kept})

    def primary_keys(self, stored: int = 0) -> tuple[PrimaryKeys, np.ndarray]:
        """Returns the ids, and each row's place among them.

        Without a key, the rows count from 1, or on from the number that are `stored` already.
        """
        listing = read_listing(self.table, self.id_at, [], f"{self.key}.where")
        if listing.ids is None:
            numbers = np.arange(listing.rows, dtype=np.int32)
            return PrimaryKeys(pa.array(numbers + stored + 1, pa.int64()), self.name), numbers
        keys = PrimaryKeys(listing.ids, self.name)
        places = keys.find(listing.ids)
        if len(keys) < listing.rows:
            first, second = first_clash(places, np.arange(len(places)), len(keys)) or (0, 0)
            raise self.table.fault(
                second,
                f"{self.name} has the primary key '{listing.ids[second]}' on "
                f"{self.table.place(first)} too; keep one row for each key, or set "
                f"{self.key}.id to another column, or to false",
                key=f"{self.key}.id",
            )
        return keys, places

    def cells(self, column: str) -> Iterable[pa.Array]:
        """Yields the cells of one of the `references`, in batches."""
        return (cells for _, (cells,) in self.table.batches([self.references[column]]))

    @property
    def has_dates(self) -> bool:
        return holds_dates(self.table, self.time_columns[0])

    def own_times(self) -> np.ndarray:
        """Returns the times in the table's own columns, with NaN for a gap."""
        key = f"{self.key}.time"
        day, *clock = self.time_columns
        times = read_times(self.table, day, key, gaps=True)
        if not clock:
            return times
        per_second = 1 if self.has_dates else unix_unit(times)
        if per_second is None:
            raise HubwarpError(
                f"{self.table.path}: {self.table.listed([day])} holds numbers, to which the times "
                f"of day in {self.table.listed(clock)} cannot be added",
                f"if the numbers are dates, set `{self.key}.date_format`, such as %Y%m%d; or else "
                f"set `{key}` to that column alone",
                key=f"{self.key}.date_format",
            )
        for first, (cells,) in self.table.batches(clock):
            seconds = _seconds_of_day(Cells(self.table, clock[0], first, cells, key))
            times[first : first + len(cells)] += seconds * per_second
        return times

    def feature_columns(self, withheld: Collection[int]) -> list[int]:
        """Returns the columns of features. Those that are `withheld` hold labels or the split."""
        table = self.table
        listed = table.plain_columns(self.spec, self.key)
        listed += table.columns_of_a_kind(self.spec, self.key)
        if leaked := sorted(set(listed).intersection(withheld)):
            raise HubwarpError(
                f"{table.path}: {table.listed(leaked)} would give the labels or the split away; "
                f"take it out of the features of {self.name}"
            )
        if self.spec.columns is not None:
            return list(dict.fromkeys(listed))
        ids = table.find("id") if self.spec.id is False else self.id_at
        roles = (ids, *self.references.values(), *self.time_columns, *withheld)
        return sorted({*table.others(*roles), *listed})

    def trained_columns(self, trained: Encoding | None) -> list[int]:
        """Returns the columns that a model was trained on."""
        names = (trained.columns or []) if trained else []
        found = [self.table.find(name) for name in names]
        if None in found:
            raise HubwarpError(
                f"{self.table.path}: {self.name} has no column '{names[found.index(None)]}', which "
                "the model was trained on; add it"
            )
        return [at for at in found if at is not None]

    def features(
        self,
        columns: list[int],
        places: np.ndarray,
        first_node: int,
        scratch: Path,
        trained: Encoding | None,
    ) -> FeatureSet:
        """Reads the `columns`, so that row i describes the node `first_node + places[i]`."""
        missing = self.spec.missing
        kinds = {} if trained else self.table.columns_of_a_kind(self.spec, self.key)
        model = self.spec.text_model
        rows = read_columns(self.table, None, columns, kinds, missing, self.key, trained, model)
        nodes = np.arange(first_node, first_node + len(places), dtype=np.int32)
        return rows.in_order(places, nodes, missing, self.key, scratch)


def _seconds_of_day(cells: Cells) -> np.ndarray:
    """Reads times of day such as 14:30. A gap is midnight."""
    text = as_text(cells.values)
    parts = pd.Series(text.to_pandas()).str.extract(CLOCK).astype(float)
    wrong = np.flatnonzero(parts[0].isna().to_numpy() & ~are_gaps(text))
    if len(wrong):
        cause = f"is '{text[wrong[0]].as_py()[:40]}', which is no time of day"
        raise cells.fault(int(wrong[0]), cause, "write it as 14:30 or 14:30:59")
    return parts.fillna(0).to_numpy() @ [3600, 60, 1]


def stored_ids(by_type: Iterable[PrimaryKeys]) -> tuple[np.ndarray, TextKeys | None]:
    """Returns the `ids` and the `keys` of `NodeNames` for all rows of some tables."""
    ids = []
    texts: list[pa.Array] = []
    for keys in by_type:
        if keys.numeric:
            ids.append(keys.ids.to_numpy())
        else:
            ids.append(sum(map(len, texts)) + np.arange(len(keys)))
            texts.append(keys.ids)
    if not texts:
        return np.concatenate(ids), None
    _, starts, content = joined(texts).buffers()
    starts = np.frombuffer(starts, np.int64, 1 + sum(map(len, texts)))
    return np.concatenate(ids), TextKeys(starts, np.frombuffer(content, np.uint8, starts[-1]))
