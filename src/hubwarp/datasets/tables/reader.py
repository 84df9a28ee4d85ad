"""Joining a data set's tables into one graph."""

import filecmp
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hubwarp.config.sources import TablesSource
from hubwarp.datasets.layout import source_files
from hubwarp.datasets.raw import RawGraph
from hubwarp.datasets.tables.edges import Adjacency, EdgeList, lines_of_edge, open_edges
from hubwarp.datasets.tables.ends import edge_columns
from hubwarp.datasets.tables.features import FeatureTable, open_features
from hubwarp.datasets.tables.header import Clues
from hubwarp.datasets.tables.ids import Distinct
from hubwarp.datasets.tables.joining import (
    check_row_order,
    ids_for_labels,
    ids_of_rows,
    nodes_of_edges,
    note_stray_text,
    with_a_row_a_node,
)
from hubwarp.datasets.tables.labels import label_columns, node_labels, open_labels
from hubwarp.datasets.tables.listing import Listing, first_clash, read_listing
from hubwarp.datasets.tables.matrices import DenseFeatures, SparseFeatures, read_lists, read_market
from hubwarp.datasets.tables.nodes import Nodes
from hubwarp.datasets.tables.opening import kind_of
from hubwarp.datasets.tables.splits import node_splits, open_split, split_columns
from hubwarp.datasets.tables.table import Table
from hubwarp.errors import HubwarpError
from hubwarp.graph.store import Reading, StoreRecord
from hubwarp.progress import log

Features = FeatureTable | DenseFeatures | SparseFeatures


def read_tables(source: TablesSource, scratch: Path, trained: StoreRecord | None) -> RawGraph:
    """With the record of a `trained` store, its columns are read, and no labels."""
    return _Join(source, scratch, trained).graph()


class _Join:
    """The features define the nodes; failing those a matrix of edges, or all ids that occur."""

    def __init__(self, source: TablesSource, scratch: Path, trained: StoreRecord | None) -> None:
        self._source, self._scratch, self._trained = source, scratch, trained
        self._files = source_files(source)
        self._earlier = trained.reading if trained else Reading()
        self._reading: dict[str, Any] = {}
        self._tables: dict[str, tuple[Table, int | None, list[int]]] = {}
        """The labels and the split: each one's table, column of ids, and columns of values."""
        self._nodes: Nodes | None = None
        self._row_ids: pa.Array | None = None
        """The ids in the order of the rows of the file that defines the nodes."""

    def graph(self) -> RawGraph:
        features = self._features()
        if features is not None and features.ids is not None:
            origin = f"add the node to {features.path}"
            if isinstance(features, FeatureTable):
                origin += f", whose ids are read from column '{features.id_name}' (`features.id`)"
            note_stray_text(features.ids, features.path)
            self._define(features.ids, origin)
        labels = self._listing("labels")
        if features is not None and features.ids is None:
            ids = self._ids_of_rows(features.path, features.rows, _listed(labels), 0)
            self._define(ids, _numbered_origin(features.path, ids))
        places = None if features is None else self._places(features)

        raw = RawGraph((), None, 0, None, reading=self._reading)
        if kind_of(self._files["edges"], self._source.edges) == "market":
            nodes = self._add_adjacency(raw, labels)
        else:
            nodes = self._add_edge_list(raw, labels)
        raw.ids = nodes.to_numpy()
        if features is not None and places is not None:
            raw.features, raw.width = features.blocks(places, self._scratch), features.width
            if isinstance(features, FeatureTable):
                raw.columns, raw.categorical = features.names, features.categorical(places)
                self._reading.update(features.reading)
        if self._trained is None:
            self._add_targets(raw, labels, nodes)
        return raw

    def _define(self, ids: pa.Array, origin: str) -> Nodes:
        self._nodes, self._row_ids = Nodes(ids, origin), ids
        return self._nodes

    def _ids_of_rows(
        self, path: Path, rows: int, listed: tuple[Path, pa.Array] | None, default: int | None
    ) -> pa.Array:
        """Where nothing else tells, they start where those of the trained graph did."""
        if self._earlier.first_id is not None:
            default = self._earlier.first_id
        ids = ids_of_rows(path, rows, self._source.first_id, listed, default)
        if pa.types.is_int64(ids.type) and (np.diff(ids.to_numpy()) == 1).all():
            self._reading["first_id"] = ids[0].as_py()
        return ids

    def _clues(self) -> Clues:
        return Clues((), self._nodes.has, True) if self._nodes else Clues()

    def _opened(self, role: str) -> tuple[Table, int | None, list[int]]:
        source, path = self._source, self._files[role]
        if role in self._tables:
            return self._tables[role]
        if role == "labels" and source.labels:
            table = open_labels(path, source.labels, self._clues())
            id_at, columns = label_columns(table, source.labels)
        elif source.split:
            table = open_split(path, source.split, self._clues())
            id_at, *columns = split_columns(table, source.split)
        ids = "no ids" if id_at is None else f"ids in '{table.names[id_at]}'"
        log.info("%s: %s; %s in %s", path, ids, role, table.listed(columns))
        return self._tables.setdefault(role, (table, id_at, columns))

    def _listing(self, role: str) -> Listing | None:
        return read_listing(*self._opened(role)) if role in self._files else None

    def _features(self) -> Features | None:
        if (spec := self._source.features) is None:
            return None
        path, trained = self._files["features"], self._trained
        if trained is not None and trained.structural:
            trained = None  # These features only list the nodes.
        if (kind := kind_of(path, spec)) in ("text", "parquet"):
            shared = [
                r
                for r in ("labels", "split")
                if r in self._files and filecmp.cmp(path, self._files[r], shallow=False)
            ]
            withheld = [at for role in shared for at in self._opened(role)[2]]
            return FeatureTable(open_features(path, spec, trained), spec, withheld, trained)
        if spec.id or spec.columns or spec.categorical:
            raise HubwarpError(f"{path} has no named columns; leave only the path under `features`")
        if kind == "json" and trained and trained.columns:
            raise HubwarpError(f"{path} is JSON, but the model was trained on a table; give one")
        if kind == "json":
            return read_lists(path, spec, trained.width if trained else None)
        return DenseFeatures(path) if kind == "npy" else read_market(path, spec)

    def _places(self, features: Features) -> np.ndarray:
        """The node of each row of features."""
        assert self._nodes is not None and self._row_ids is not None
        places = self._nodes.find(self._row_ids)
        if clash := first_clash(places, np.arange(len(places)), len(self._nodes)):
            twice = f"the id '{self._row_ids[clash[1]]}'"
            if not isinstance(features, FeatureTable):
                raise HubwarpError(f"{features.path} has {twice} twice; keep one")
            raise features.table.fault(
                clash[1],
                f"{twice} is on {features.table.place(clash[0])} too; keep one row a node, or "
                "set `features.id` to another column or to false",
            )
        return places

    def _add_edge_list(self, raw: RawGraph, labels: Listing | None) -> Nodes:
        source, path, clues = self._source, self._files["edges"], self._clues()
        if self._nodes is None and labels is not None and labels.ids is not None:
            clues = Clues((), Nodes(labels.ids, "").has)
        table = open_edges(path, source.edges, clues)
        columns = edge_columns(table, source.edges, self._earlier)
        edges = EdgeList(table, columns, self._scratch)
        if self._nodes is None:
            edges.scan(distinct := Distinct())
            nodes = self._nodes_of_edges(distinct.all(), labels)
        else:
            edges.scan(None)
            nodes = self._nodes
        self._reading.update(edges.reading)
        self._add_edges(raw, table, lambda: edges.blocks(nodes), edges.weights)
        return nodes

    def _nodes_of_edges(self, ends: pa.Array, labels: Listing | None) -> Nodes:
        if labels is None or labels.ids is not None:
            return nodes_of_edges(ends, self._files["edges"], labels)
        ids = ids_for_labels(labels, ends, self._source.first_id)
        return self._define(ids, _numbered_origin(labels.table.path, ids))

    def _add_adjacency(self, raw: RawGraph, labels: Listing | None) -> Nodes:
        source, path = self._source, self._files["edges"]
        matrix = Adjacency(path, source.edges, directed=source.directed)
        size, listed = matrix.table.shape[0], _listed(labels)
        if self._nodes is None:
            ids = self._ids_of_rows(path, size, listed, None if listed else 1)
            nodes = self._define(ids, _numbered_origin(path, ids))
        else:
            nodes, listed = self._nodes, (self._files["features"], self._row_ids)
            if len(nodes) != size:
                raise HubwarpError(
                    f"{path} has {size:,} rows, but {listed[0]} has {len(nodes):,}; give features "
                    "for each of the matrix's nodes"
                )
            ids = self._ids_of_rows(path, size, listed, None)
        node_of_row = _all_found(path, nodes, ids)
        self._add_edges(raw, matrix.table, lambda: matrix.blocks(node_of_row), matrix.weights)
        return nodes

    def _add_edges(
        self,
        raw: RawGraph,
        table: Table,
        blocks: Callable[[], Iterator[np.ndarray]],
        weights: np.ndarray | None,
    ) -> None:
        raw.edges, raw.weights = blocks(), weights
        if weights is not None:
            directed = self._source.directed
            raw.find_edge = lambda *ends: lines_of_edge(table, blocks(), ends, weights, directed)

    def _add_targets(self, raw: RawGraph, labels: Listing | None, nodes: Nodes) -> None:
        labelled: np.ndarray = np.ones(len(nodes), bool)
        if labels is not None and self._source.labels is not None:
            labels, of_rows = self._matched("labels", labels, nodes)
            columns = self._opened("labels")[2]
            raw.labels, raw.classes = node_labels(
                labels, columns, self._source.labels, of_rows, len(nodes)
            )
            labelled = raw.labels.reshape(len(nodes), -1).max(axis=1) >= 0
            for name in {labels.table.names[at] for at in columns}.intersection(raw.columns or ()):
                if labels.table.named and not name.isdigit():
                    log.warning(
                        "the features have a column '%s' too; if it holds the labels, leave it "
                        "out with `features.columns`",
                        name,
                    )
        if (split := self._listing("split")) is not None:
            raw.splits = node_splits(*self._matched("split", split, nodes), labelled)

    def _matched(self, role: str, listing: Listing, nodes: Nodes) -> tuple[Listing, np.ndarray]:
        """The rows, and the node of each."""
        if listing.ids is not None:
            return listing, listing.nodes_of_rows(nodes)
        listing = with_a_row_a_node(listing, self._opened(role)[2], len(nodes))
        path, ids = listing.table.path, self._row_ids
        if self._source.first_id is None and ids is not None:
            check_row_order(path, ids, nodes.find(ids))
            log.info("%s has no ids, so its rows are taken in the order of the nodes' rows", path)
        else:
            ids = ids_of_rows(path, len(nodes), self._source.first_id, None, 0)
        return listing, _all_found(path, nodes, ids)


def _listed(listing: Listing | None) -> tuple[Path, pa.Array] | None:
    return None if listing is None or listing.ids is None else (listing.table.path, listing.ids)


def _numbered_origin(path: Path, ids: pa.Array) -> str:
    return (
        f"give it a row in {path}, which has no ids, so that its rows stand for {ids[0]} to "
        f"{ids[-1]} (`first_id` sets the first)"
    )


def _all_found(path: Path, nodes: Nodes, ids: pa.Array) -> np.ndarray:
    found = nodes.find(ids)
    if found.min() < 0:
        raise HubwarpError(
            f"{path} has no ids, and its rows cannot be nodes {ids[0]} to {ids[-1]}, since there "
            f"is no node {ids[int(found.argmin())]}; give it ids, or correct `first_id`"
        )
    return found
