"""This module joins a database's tables by their keys, into nodes, edges and the times of both."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hubwarp.config.database import BorrowedTime, DatabaseTable, time_references
from hubwarp.data.formats.database.clock import own_times
from hubwarp.data.formats.database.references import DANGLING, EMPTY, Target, referred_nodes
from hubwarp.data.formats.database.rows import PrimaryKeys, Rows
from hubwarp.data.formats.tables.ids import as_text, joined
from hubwarp.data.formats.tables.numbers import are_gaps
from hubwarp.data.pairs import NodesById
from hubwarp.data.raw import FeatureSet
from hubwarp.data.times import REST_OF_DAY, are_whole_days
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.record import Relation, Schema, StoreRecord

ALWAYS = -np.inf


class Stored(NamedTuple):
    """The nodes of a store, to which new rows may refer."""

    by_id: Sequence[NodesById]
    """A finder for each type."""
    times: np.ndarray


class Edges(NamedTuple):
    """The edges of one relation."""

    relation: Relation
    ends: np.ndarray
    """int32 [2, edges], sources first."""
    times: np.ndarray


class JoinedTables:
    """Numbers the rows of all tables as nodes, type by type and within a type by id.

    Args:
        specs: The keys of every table.
        tables: The tables that are read. New rows need not come for all.
        withheld: For a table, its columns that are no features.
        entity: The labelled table, whose rows are nodes in any case.
        trained: The record of a model's store, whose types and columns are then taken.
        stored: That store's nodes, if the rows are to be added to them, and numbered after them.
    """

    def __init__(
        self,
        specs: Mapping[str, DatabaseTable],
        tables: Mapping[str, Rows],
        withheld: Mapping[str, Collection[int]],
        entity: str,
        trained: StoreRecord | None = None,
        stored: Stored | None = None,
    ) -> None:
        self.specs = dict(specs)
        self.tables = tables
        self._stored = stored
        self._encodings = {}
        if trained:
            self.type_names = [each.name for each in trained.node_types]
            if not trained.structural:
                self._encodings = {each.name: each.features for each in trained.node_types}
            self._columns = {
                name: rows.trained_columns(self._encodings.get(name))
                for name, rows in tables.items()
            }
        else:
            self._columns = {
                name: rows.feature_columns(withheld.get(name, ())) for name, rows in tables.items()
            }
            self.type_names = sorted(
                name for name in specs if name == entity or not self._only_joins(name)
            )
        self.keys: dict[str, PrimaryKeys] = {}
        self.places: dict[str, np.ndarray] = {}
        """For each type, the place of each row among the type's nodes."""
        self.first_node: dict[str, int] = {}
        count = len(stored.times) if stored else 0
        for name in self.type_names:
            self.keys[name], self.places[name] = self._keys_of(name)
            self.first_node[name] = count
            count += len(self.keys[name])
        self.referred = cache(self._referred)
        self._own_times, self.clock = own_times(tables, trained.events if trained else None)
        # `Schema` describes these three. They come from a trained model, or else from the labels.
        schema = (trained and trained.typed) or Schema(entity=0, whole_ids=[])
        self.whole_days = schema.whole_days
        self.ends_with = schema.ends_with
        self.asked_at_own_times = schema.asked_at_own_times
        self.row_times: dict[str, np.ndarray] = {}
        """The time of each row, for the tables that have times. An unknown one is NaN."""
        self.node_times = np.full(count - (len(stored.times) if stored else 0), ALWAYS)
        """The time of each node that the tables add."""
        self._find_times()

    @property
    def timed(self) -> bool:
        return bool(time_references(self.specs))

    @property
    def last(self) -> float | None:
        """The time of the last row of the table `ends_with`, if there is such a table."""
        if self.ends_with is None:
            return None
        return float(np.nanmax(self.row_times.get(self.ends_with, ALWAYS), initial=ALWAYS))

    def nodes_of_rows(self, name: str) -> np.ndarray:
        return self.first_node[name] + self.places[name]

    def feature_columns(self, name: str) -> list[int]:
        return self._columns[name]

    def leave_out(self, name: str, column: int) -> None:
        """Takes a column out of a table's features, and out of its references."""
        self._columns[name] = [at for at in self._columns[name] if at != column]
        rows = self.tables[name]
        if column in rows.references.values():
            rows.drop_reference(column)
            self.specs[name] = self.specs[name].model_copy(
                update={"references": rows.spec.references}
            )
            self._find_times()

    def wait_for_whole_days(self, asked: np.ndarray) -> None:
        """Sets the `whole_days`, if examples are `asked` of moments within a day.

        A row that has only a date may have come at any hour of that day.
        """
        if self.clock.dated and not are_whole_days(asked):
            self.whole_days = sorted(k for k, own in self.row_times.items() if are_whole_days(own))

    def delay_of(self, name: str) -> float:
        """Returns how long after its time a table's row is read."""
        return REST_OF_DAY if name in self.whole_days else 0

    def times_of(self, nodes: np.ndarray) -> np.ndarray:
        """Returns the nodes' times, and NaN in the place of a key that names no row."""
        times = np.full(len(nodes), np.nan)
        first_new = 0
        if self._stored:
            first_new = len(self._stored.times)
            is_stored = (nodes >= 0) & (nodes < first_new)
            times[is_stored] = self._stored.times[nodes[is_stored]]
        is_new = nodes >= first_new
        times[is_new] = self.node_times[nodes[is_new] - first_new]
        return times

    def feature_sets(self, scratch: Path, first_node: int = 0) -> list[FeatureSet | None]:
        """Returns each type's features, with the nodes numbered from `first_node` as 0."""
        return [
            self.tables[name].features(
                self._columns[name],
                self.places[name],
                self.first_node[name] - first_node,
                scratch,
                self._encodings.get(name),
            )
            if self._columns.get(name)
            else None
            for name in self.type_names
        ]

    def edges(self) -> Iterator[Edges]:
        """Yields the relations of the tables that were read, in the order of their names."""
        for name, rows in sorted(self.tables.items()):
            if name not in self.type_names:
                ends = [(self.referred(name, c), rows.spec.references[c]) for c in rows.references]
                places = [self._in_order_of_ids(rows, column) for column in rows.references]
                yield self._edges(name, rows, ends, np.lexsort(places[::-1]))
                continue
            # In the order of the ids, the order of a file's rows changes nothing.
            order = np.empty_like(self.places[name])
            order[self.places[name]] = np.arange(len(order))
            for column in rows.references:
                target = (self.referred(name, column), rows.spec.references[column])
                ends = [(self.nodes_of_rows(name), name), target]
                yield self._edges(f"{name}.{column}", rows, ends, order)

    def _in_order_of_ids(self, rows: Rows, column: str) -> np.ndarray:
        """Returns numbers that sort as a column's keys do, which a store's nodes do not."""
        nodes = self.referred(rows.name, column)
        if not self._stored or nodes.max() < 0:
            return nodes
        ids = joined([as_text(cells) for cells in rows.cells(column)]).filter(nodes >= 0)
        places = nodes.copy()
        places[nodes >= 0] = PrimaryKeys(ids, rows.name).find(ids)
        return places

    def _edges(
        self, name: str, rows: Rows, ends: Sequence[tuple[np.ndarray, str]], order: np.ndarray
    ) -> Edges:
        """Returns one relation. An edge's time is the latest of its row's and its two ends'."""
        (sources, source_type), (targets, target_type) = ends
        lesser = np.minimum(sources, targets)
        own = self.row_times.get(rows.name, np.broadcast_to(ALWAYS, len(sources)))
        times = np.fmax(np.fmax(self.times_of(sources), self.times_of(targets)), own)
        kept = order[((lesser >= 0) & ~np.isnan(own))[order]]
        relation = Relation(
            name=name,
            source=self.type_names.index(source_type),
            target=self.type_names.index(target_type),
            edges=len(kept),
            empty=int(np.count_nonzero(lesser == EMPTY)),
            dangling=int(np.count_nonzero(lesser == DANGLING)),
        )
        if delay := self.delay_of(rows.name):
            own = own + delay
            times = np.fmax(times, own)
        if rows.time_columns and (early := np.count_nonzero(own[kept] < times[kept])):
            log.warning(
                "%s: %s rows are older than a row that they refer to, and are read only from that "
                "row's time on",
                *(name, f"{early:,}"),
            )
        return Edges(relation, np.stack([sources[kept], targets[kept]]), times[kept])

    def _only_joins(self, name: str) -> bool:
        is_referred_to = any(name in each.references.values() for each in self.specs.values())
        return len(self.specs[name].references) == 2 and not (is_referred_to or self._columns[name])

    def _keys_of(self, name: str) -> tuple[PrimaryKeys, np.ndarray]:
        finder = self._finder(name)
        if name in self.tables:
            rows = self.tables[name]
            keys, places = rows.primary_keys(finder.count if finder else 0)
            if finder and rows.id_at is not None and (known := finder.find(keys.ids) >= 0).any():
                raise HubwarpError(
                    f"{rows.table.path}: the graph has the row '{keys.ids[int(known.argmax())]}' "
                    f"of {name} already; attach only new rows, or give the whole database"
                )
            return keys, places
        ids = joined([])
        if self.specs[name].keys_only:
            ids = joined([ids, *self._keys_referring_to(name)])
            ids = ids.filter(finder.find(ids) < 0) if finder and len(ids) else ids
        keys = PrimaryKeys(ids, name)
        return keys, np.arange(len(keys), dtype=np.int32)

    def _keys_referring_to(self, name: str) -> Iterator[pa.Array]:
        for rows in self.tables.values():
            for column in (c for c, target in rows.spec.references.items() if target == name):
                for cells in rows.cells(column):
                    text = as_text(cells.unique())
                    yield text.filter(~are_gaps(text))

    def _referred(self, name: str, column: str) -> np.ndarray:
        """Returns the node that each row of a table refers to, or `EMPTY` or `DANGLING`."""
        rows = self.tables[name]
        target = rows.spec.references[column]
        if target in self.tables and self.tables[target].id_at is None:
            raise HubwarpError(
                f"{name}.{column} refers to {target}, which has no primary key; set "
                f"tables.{target}.id",
                key=f"tables.{target}.id",
            )
        among = Target(self.keys[target], self.first_node[target], self._finder(target))
        return referred_nodes(rows, column, among)

    def _finder(self, name: str) -> NodesById | None:
        return self._stored.by_id[self.type_names.index(name)] if self._stored else None

    def _find_times(self) -> None:
        self.row_times = {}
        self.node_times[:] = ALWAYS
        for name, lenders in time_references(self.specs).items():
            if name in self.tables:
                self._add_times(name, lenders)

    def _add_times(self, name: str, lenders: Sequence[str]) -> None:
        rows = self.tables[name]
        if rows.time_columns:
            times = self._own_times[name]
        else:
            referred = (self.times_of(self.referred(name, each)) for each in lenders)
            times = reduce(np.fmax, referred)
        borrowed = rows.spec.time
        if isinstance(borrowed, BorrowedTime) and borrowed.offset is not None:
            times += self.clock.length(borrowed.offset, f"{rows.key}.time.offset")
        if borrowed is None:
            given = " and ".join(rows.spec.references[each] for each in lenders)
            log.info("%s has no `time`, so its rows take theirs from %s", name, given)
        if unknown := np.count_nonzero(np.isnan(times)):
            log.warning(
                "%s: %s rows have no time, so their own keys make no edges", name, f"{unknown:,}"
            )
        self.row_times[name] = times
        if name in self.places:
            first_new = len(self._stored.times) if self._stored else 0
            self.node_times[self.nodes_of_rows(name) - first_new] = times
