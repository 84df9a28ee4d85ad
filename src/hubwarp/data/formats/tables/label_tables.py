"""This module reads the tables of labels and of the split, and matches their rows to nodes."""

import filecmp
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hubwarp.config.splits import TableSplit
from hubwarp.config.tables import Dialect, LabelFile, MeasureFile
from hubwarp.data.formats.tables import joining
from hubwarp.data.formats.tables.expression import refuse_where
from hubwarp.data.formats.tables.header import Clues
from hubwarp.data.formats.tables.labels import label_columns, node_labels
from hubwarp.data.formats.tables.listing import Listing, read_listing
from hubwarp.data.formats.tables.matrices import FeatureRows
from hubwarp.data.formats.tables.nodes import Nodes
from hubwarp.data.formats.tables.numbers import holds_dates, read_times
from hubwarp.data.formats.tables.opening import open_table
from hubwarp.data.formats.tables.splits import (
    check_parts,
    node_splits,
    own_split,
    row_splits,
    split_columns,
)
from hubwarp.data.formats.tables.table import Table
from hubwarp.data.raw import LabelRows, RawGraph
from hubwarp.data.splits.measures import node_measures
from hubwarp.data.times import unix_unit
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.examples import has_label
from hubwarp.store.record import SPLITS

_LabelReader = Callable[[np.ndarray, int], tuple[np.ndarray, list[str]]]
"""Given each row's example and their number, this returns their labels and the classes."""


class LabelTables:
    """The tables `labels` and `split`, of which `specs` has those that are given.

    `clues` tells a header from a row. With `drop`, a row of an unknown id is left out. With
    `rows_are_nodes`, the labels are a column of the nodes' own table, which then needs no ids.
    """

    def __init__(
        self,
        specs: Mapping[str, Dialect],
        files: Mapping[str, Sequence[Path]],
        split: TableSplit | None,
        clues: Callable[[], Clues],
        *,
        drop: bool,
        first_id: int | None = None,
        rows_are_nodes: bool = False,
    ) -> None:
        self._specs = specs
        self._files = files
        labels = specs.get("labels")
        self._spec = labels if isinstance(labels, LabelFile) else None
        self._split_keys = split
        self._clues = clues
        self._drop = drop
        self._first_id = first_id
        self._rows_are_nodes = rows_are_nodes
        self._opened = cache(self._open)
        self._listing: Listing | None = None
        self._nodes: Nodes | None = None
        self._row_ids: pa.Array | None = None
        self._offset = 0
        self._features: FeatureRows | None = None

    def read(self) -> Listing:
        """Reads the labels' ids, and their cells unless those are numbers."""
        table, id_at, columns = self._opened("labels")
        is_numeric = isinstance(self._spec, MeasureFile)
        self._listing = read_listing(table, id_at, [] if is_numeric else columns)
        return self._listing

    def columns_in(self, path: Path, spec: Dialect) -> list[int]:
        """Returns the columns of a table of features that hold the labels or the split."""
        by_time = self._split_keys and self._split_keys.by_time
        columns = []
        for role, own in self._specs.items():
            sheets = {(each.table or "").casefold() for each in (spec, own)} - {""}
            is_shared = len(sheets) < 2 and filecmp.cmp(path, self._files[role][0], shallow=False)
            if is_shared and (role == "labels" or not by_time):
                table, _, held = self._opened(role)
                columns += held
                if isinstance(own, LabelFile) and own.time:
                    columns.append(table.require(own.time, "labels.time"))
        return columns

    def add_to(
        self,
        raw: RawGraph,
        labelled_nodes: Nodes,
        row_ids: pa.Array | None,
        offset: int,
        features: FeatureRows | None = None,
    ) -> None:
        """Gives the graph its labels, and either its split or the node times for a split.

        `row_ids` are the nodes' ids in the order of their own file, and `offset` is the graph's
        number for the first of the nodes. The `features` may hold the split.
        """
        self._nodes = labelled_nodes
        self._row_ids = row_ids
        self._offset = offset
        self._features = features
        count = raw.num_nodes
        spec = self._spec
        labelled: np.ndarray = np.ones(count, bool)
        if self._listing and spec:
            columns = self._opened("labels")[2]
            labels, nodes = self._matched(self._listing, columns)
            labels_of = node_measures if isinstance(spec, MeasureFile) else node_labels
            if spec.time:
                self._add_label_rows(raw, nodes, partial(labels_of, labels, columns, spec))
                return
            raw.labels, raw.classes = labels_of(labels, columns, spec, nodes, count)
            labelled = has_label(raw.labels)
        split = self._split()
        if split is None:
            return
        table, id_at, columns = split
        if self._split_keys and self._split_keys.by_time:
            _, nodes = self._matched(read_listing(table, id_at, []), columns)
            found = _times_like_edges(raw, table, columns[0], "split.column", gaps=True)
            raw.node_times = np.full(count, np.nan)
            np.fmin.at(raw.node_times, nodes[nodes >= 0], found[: len(nodes)][nodes >= 0])
        else:
            listing, nodes = self._matched(read_listing(table, id_at, columns), columns)
            asked = "split" in self._specs
            raw.splits = node_splits(listing, columns, nodes, labelled, asked=asked)

    def _add_label_rows(self, raw: RawGraph, nodes: np.ndarray, labels_of: _LabelReader) -> None:
        """Gives the graph labels that have times. Rows of one node and one time count once."""
        spec = self._spec
        assert spec is not None
        assert spec.time is not None
        table, id_at, _ = self._opened("labels")
        if id_at is None and not self._rows_are_nodes:
            raise HubwarpError(f"{table.path} has times but no column of ids", "set `labels.id`")
        times = _times_like_edges(
            raw, table, table.require(spec.time, "labels.time"), "labels.time"
        )
        splits = None
        if split := self._split():
            given, given_id, columns = split
            listing = read_listing(given, given_id, columns)
            splits = row_splits(listing, columns)
            check_parts(given, splits, ["train", "test"])
            if not given.has_rows_of(table):  # Another table gives all of a node's rows one split.
                listing, listed = self._matched(listing, columns)
                everyone = np.ones(raw.num_nodes, bool)
                parts = node_splits(listing, columns, listed, everyone, asked=True)
                by_node = np.zeros(raw.num_nodes, np.int8)
                for name, part in parts.items():
                    by_node[part] = SPLITS.index(name)
                splits = by_node[nodes]
        examples = pd.factorize(pd.factorize(times)[0] * (raw.num_nodes + 1) + nodes)[0]
        labels, raw.classes = labels_of(np.where(nodes < 0, -1, examples), len(examples))
        rows = np.unique(examples, return_index=True)[1]
        rows = rows[nodes[rows] >= 0]
        splits = None if splits is None else splits[rows]
        raw.label_rows = LabelRows(nodes[rows], times[rows], labels[examples[rows]], splits)

    def _split(self) -> tuple[Table, int | None, list[int]] | None:
        """Finds the split's table, ids and columns: the source's, or else the tables' own."""
        if "split" in self._specs:
            return self._opened("split")
        if self._split_keys is not None or self._listing is None:
            return None
        table, id_at, labels = self._opened("labels")
        columns = own_split(table, table.others(id_at, *labels))
        if not columns and self._features and self._features.table:
            table = self._features.table
            id_at = self._features.id_at
            columns = list(self._features.split_columns)
        if not columns:
            return None
        log.info("%s: split in %s", table.path, table.listed(columns))
        return table, id_at, columns

    def _open(self, role: str) -> tuple[Table, int | None, list[int]]:
        """Opens the labels or the split, and returns the table, its id column and value columns."""
        paths = self._files[role]
        spec = self._specs[role]
        table = open_table(paths, spec, self._clues())
        if isinstance(spec, LabelFile):
            id_at, columns = label_columns(table, spec)
        elif isinstance(spec, TableSplit):
            id_at, columns = split_columns(table, spec)
        if id_at is None:
            refuse_where(table.path, spec)
        ids = "no ids" if id_at is None else f"ids in '{table.names[id_at]}'"
        log.info("%s: %s; %s in %s", table.path, ids, role, table.listed(columns))
        return table, id_at, columns

    def _matched(self, listing: Listing, columns: list[int]) -> tuple[Listing, np.ndarray]:
        """Returns the listing, and the graph's node for each row. A dropped row gets -1."""
        nodes = self._nodes
        assert nodes is not None
        if listing.ids is not None:
            places = listing.nodes_of_rows(nodes, drop=self._drop)
            return listing, np.where(places < 0, -1, self._offset + places)
        path = listing.table.path
        ids = self._row_ids
        listing = joining.with_a_row_a_node(listing, columns, len(ids or nodes))
        if self._first_id is None and ids is not None:
            joining.check_row_order(path, ids, nodes.find(ids))
            log.info("%s has no ids, so its rows are taken in the order of the nodes' rows", path)
        else:
            ids = joining.ids_of_rows(path, listing.rows, self._first_id, None, 0)
        return listing, self._offset + all_found(path, nodes, ids)


def _times_like_edges(
    raw: RawGraph, table: Table, at: int, key: str, gaps: bool = False
) -> np.ndarray:
    """Reads a column of times, which must be of the same kind as any that the edges have."""
    times = read_times(table, at, key, gaps)
    dated = holds_dates(table, at)
    if raw.typing and raw.dated and not dated and (unit := unix_unit(times)):
        return times / unit
    is_timed = raw.typing.schema.timed if raw.typing else raw.times is not None
    if is_timed and dated != raw.dated:
        own, other = ("dates", "numbers") if dated else ("numbers", "dates")
        rows, theirs = ("rows", "the tables' `time`") if raw.typing else ("edges", "`edges.time`")
        raise HubwarpError(
            f"{table.path}: '{table.names[at]}' holds {own}, but the {rows}' times are {other}",
            f"write `{key}` and {theirs} alike, as dates or as numbers in one unit",
        )
    raw.dated = dated
    return times


def all_found(path: Path, nodes: Nodes, ids: pa.Array) -> np.ndarray:
    """Returns the nodes of the `ids` that were made up for a file's rows. Each must be a node."""
    found = nodes.find(ids)
    if found.min() < 0:
        raise HubwarpError(
            f"{path} has no ids, and its rows cannot be nodes {ids[0]} to {ids[-1]}, since there "
            f"is no node {ids[int(found.argmin())]}",
            "give it ids, or correct `first_id`",
        )
    return found
