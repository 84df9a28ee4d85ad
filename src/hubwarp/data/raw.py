"""This module defines what every reader returns, and the checks that the readers share."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import coo_array, csr_array

from hubwarp.errors import HubwarpError
from hubwarp.store.arrays import row_blocks
from hubwarp.store.encoding import Reading
from hubwarp.store.ids import NodeNames, TextKeys
from hubwarp.store.record import EventReading, Relation, Schema

if TYPE_CHECKING:
    from hubwarp.data.splits.examples import KnownSplits

FeatureBlock: TypeAlias = np.ndarray | csr_array
"""Consecutive rows of features. A sparse block has no duplicate entries."""
PLACEHOLDERS = {
    "unknown",
    "unk",
    "unlabelled",
    "unlabeled",
    "undefined",
    "missing",
    "tbd",
    "?",
    "-",
}
"""The words that people write for a value that they do not know, in lower case."""


class Categorical(NamedTuple):
    """A feature column that holds text."""

    values: Sequence[str]
    codes: np.ndarray
    """Each node's position in `values`, or -1 for an empty cell."""


@dataclass
class FeatureSet:
    """One file's features, with a row for each of the nodes that it describes."""

    blocks: Iterable[FeatureBlock]
    """The numeric columns, in blocks of consecutive rows."""
    width: int
    """The number of columns in `blocks`."""
    nodes: np.ndarray
    """The sorted numbers of the nodes that the rows describe."""
    columns: Sequence[str] | None = None
    """The names of the file's feature columns, including the categorical ones."""
    categorical: Mapping[str, Categorical] = field(default_factory=dict)
    """The columns of categories and of free text. They are not in `blocks`, and follow those."""
    missing: str | None = None
    """What replaces NaN: `mean` or `zero`. By default NaN is refused."""
    reading: Reading = field(default_factory=Reading)
    key: str = "features"
    """The config key that names the file."""
    counted: str = "nodes"
    """What the number of `nodes` was counted from, for messages: "nodes" or "labels"."""
    has_future: bool = False
    """Whether rows that training does not see may be later ones. Their gaps then add no column,
    and a column that is constant in training is muted."""

    @property
    def noun(self) -> str:
        """What a row describes, for messages."""
        return "edge" if self.key.startswith("edges.") else "node"

    def texts(self) -> list[str]:
        """Returns the names of the columns in `categorical` that hold free text."""
        return [name for name in self.categorical if self.reading.kinds.get(name) == "text"]

    def number_names(self) -> list[str]:
        """Returns a name for each column of `blocks`. A vector's elements share its name."""
        if self.columns is None:
            return [str(number + 1) for number in range(self.width)]
        names = (name for name in self.columns if name not in self.categorical)
        return [name for name in names for _ in range(self.reading.vectors.get(name, 1))]


class EdgeValues(NamedTuple):
    """What an edge list says of each event besides its ends, time and weight, row by row."""

    features: FeatureSet | None = None
    outcomes: FeatureSet | None = None
    labels: np.ndarray | None = None
    """Codes in `classes`, with -1 for none; or float64 [rows, 1], with NaN for none."""
    classes: Sequence[str] = ()
    reading: EventReading | None = None


class LabelRows(NamedTuple):
    """Labels of nodes, each as of a time. A node may have several rows."""

    nodes: np.ndarray
    times: np.ndarray
    labels: np.ndarray
    """The labels in the form of `RawGraph.labels`, but with one for each row."""
    splits: np.ndarray | None = None
    """Each row's code in `SPLITS`, if the files give the split."""


class Typing(NamedTuple):
    """What a typed graph has besides its types. Its edges are listed relation by relation."""

    relations: Sequence[Relation]
    """The relations, each with the number of its `edges`."""
    schema: Schema
    node_times: np.ndarray | None = None
    """The times that `GraphStore.node_times` describes."""
    keys: TextKeys | None = None
    """The ids that are text, to which `RawGraph.ids` then holds positions."""
    last: float | None = None
    """The end of the data, unless that is the time of the last edge."""

    def relation_of_edges(self) -> np.ndarray:
        counts = [each.edges or 0 for each in self.relations]
        return np.arange(len(counts), dtype=np.int8).repeat(counts)


@dataclass
class RawGraph:
    """A graph as its files give it. Edges and features are streams, and are read once."""

    edges: Iterable[np.ndarray]
    """The edges in blocks [2, n], sources first. Nodes are numbered from 0, whatever their `ids`.

    An end that `unknown_nodes` drops is -1.
    """
    features: Iterable[FeatureBlock] | None
    """The features in blocks of rows. Without these or `tables`, the nodes get structural ones."""
    width: int
    """The number of columns in `features`."""
    labels: np.ndarray | None
    """Each node's label, as text or a whole number. Empty text, NaN or below 0 means no label.

    A multi-label task has [nodes, tasks] of 0 and 1, with NaN or below 0 where missing. The field
    is None if the files have no labels, as for a graph to predict on; then `ids` or `nodes` must be
    given.
    """
    splits: Mapping[str, np.ndarray] | None = None
    """The nodes of train, test and perhaps valid, if the files name them."""
    weights: np.ndarray | None = None
    """The weight of each edge."""
    ids: np.ndarray | None = None
    """The user's id of each node: distinct whole numbers or text. The default is its number."""
    classes: Sequence[str] | None = None
    """The names of the labels 0, 1 and so on, or of the tasks. Of two, the second is positive."""
    nodes: int | None = None
    """The number of nodes, for a graph that has neither `labels` nor `ids`."""
    tables: Sequence[FeatureSet | None] = ()
    """The alternative to `features`: one feature set for each type of node."""
    typed: Mapping[str, int] | None = None
    """The number of nodes of each type, if there are several. They are numbered type by type."""
    typing: Typing | None = None
    """The relations between those types, unless the graph is bipartite."""
    times: np.ndarray | None = None
    """The time of each edge. In a typed graph, minus infinity means that it was always there."""
    dated: bool = False
    """Whether the times, of edges, labels and nodes alike, were dates."""
    edge_values: EdgeValues = field(default_factory=EdgeValues)
    label_rows: LabelRows | None = None
    """The alternative to `labels`, for labels that have times."""
    links: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The held-out pairs that come with the files, under their names in `LINK_ARRAYS`."""
    edge_splits: np.ndarray | None = None
    """Each edge's code in `SPLITS`, if the files say which are held out."""
    earlier_splits: "KnownSplits | None" = None
    """For a warm start, the splits that the earlier runs gave to the examples."""
    node_times: np.ndarray | None = None
    """The time of each node, for a split by time. NaN keeps a node out of every split."""
    reading: Mapping[str, Any] = field(default_factory=dict)
    """What the reader records in the store, to read a graph to predict on in the same way."""
    find_edge: Callable[[list[tuple[int, int]]], tuple[str, tuple[int, int]]] | None = None
    """A function that locates an edge for a message. Given the edge's directions, it returns where
    the files list the edge, and the direction that they list first."""

    def feature_sets(self) -> Sequence[FeatureSet | None]:
        if self.features is None:
            return self.tables
        counted = "nodes" if self.labels is None else "labels"
        return [FeatureSet(self.features, self.width, np.arange(self.num_nodes), counted=counted)]

    @property
    def num_nodes(self) -> int:
        counted = self.ids if self.labels is None else self.labels
        return (self.nodes or 0) if counted is None else len(counted)

    @property
    def node_types(self) -> Mapping[str, int]:
        return self.typed or {"node": self.num_nodes}

    def type_of_nodes(self) -> np.ndarray:
        """Returns each node's position in `node_types`, as int8."""
        sizes = list(self.node_types.values())
        return np.arange(len(sizes), dtype=np.int8).repeat(sizes)

    def names(self) -> NodeNames:
        names = NodeNames(checked_user_ids(self), self.type_of_nodes(), list(self.node_types))
        if self.typing is None:
            return names
        return names._replace(whole_ids=self.typing.schema.whole_ids, keys=self.typing.keys)

    def entities(self) -> slice:
        """Returns the nodes that may have labels: all, or a typed graph's nodes of one type."""
        if self.typing is None:
            return slice(0, self.num_nodes)
        sizes = list(self.node_types.values())
        entity = self.typing.schema.entity
        return slice(sum(sizes[:entity]), sum(sizes[: entity + 1]))


def in_blocks(matrix: np.ndarray) -> Iterator[np.ndarray]:
    return (matrix[block] for block in row_blocks(len(matrix), matrix[:1].nbytes))


def dense_blocks(blocks: Iterable[FeatureBlock]) -> Iterator[np.ndarray]:
    for block in blocks:
        if isinstance(block, np.ndarray):
            yield block
        else:
            for rows in row_blocks(block.shape[0], 8 * block.shape[1]):
                yield block[rows].toarray()


def checked_nodes(ids: np.ndarray, num_nodes: int, what: str) -> np.ndarray:
    """Returns the ids as int32, after checking that each is the number of a node."""
    if ids.dtype.kind not in "iuf":
        raise HubwarpError(f"{what} must be node numbers, but are of type {ids.dtype}")
    known = (ids >= 0) & (ids < num_nodes)
    if ids.dtype.kind == "f":
        known &= ids == np.floor(ids)
    if not known.all():
        raise HubwarpError(
            f"{what} name node {ids[~known][0]}, but the nodes are numbered 0 to {num_nodes - 1}"
        )
    return ids.astype(np.int32, copy=False)


def checked_user_ids(raw: RawGraph) -> np.ndarray:
    """Returns the user's ids as int64 or text, after checking them."""
    ids = np.arange(raw.num_nodes) if raw.ids is None else raw.ids
    if ids.shape != (raw.num_nodes,):
        raise HubwarpError(
            f"the ids have shape {ids.shape}; give one for each of {raw.num_nodes} nodes"
        )
    if ids.dtype.kind not in "iuUO":
        raise HubwarpError(f"the ids are of type {ids.dtype}; use whole numbers or text")
    if ids.dtype.kind in "iu":
        ids = ids.astype(np.int64 if ids.max() < 2**63 else str, copy=False)
    if raw.typed is None and not (ids[:-1] < ids[1:]).all():
        ordered = np.sort(ids)
        twice = ordered[1:][ordered[:-1] == ordered[1:]]
        if len(twice):
            raise HubwarpError(f"two nodes have the id {twice[0]}; give each its own")
    return ids


def _as_float32(values: FeatureBlock, what: str) -> FeatureBlock:
    """Converts to float32. A value that is too large becomes infinite, for the caller to refuse."""
    if values.dtype.kind not in "biuf":
        raise HubwarpError(f"{what} must be numbers, but are of type {values.dtype}")
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False)


def checked_features(given: FeatureSet) -> Iterator[FeatureBlock]:
    """Yields the blocks, and refuses a wrong number of rows or a value too large for float32.

    Dense blocks keep their type, so that they can be scaled before they are narrowed.
    """
    if given.width < 1 and not given.categorical:
        raise HubwarpError("the features have no columns; give each node at least one")

    def is_refused(values: np.ndarray) -> np.ndarray:
        return np.isinf(values) if given.missing else ~np.isfinite(values)

    rows = 0
    for block in given.blocks:
        values = _as_float32(block, "the features")
        stored = values if isinstance(values, np.ndarray) else values.data
        if is_refused(stored).any():
            entries = coo_array(values)
            first = is_refused(entries.data).argmax()
            row, column = entries.row[first], entries.col[first]
            raise HubwarpError(
                f"feature {column} of node {rows + row} is {block[row, column]}; replace it with "
                "a finite number that float32 can hold"
            )
        rows += values.shape[0]
        yield block if isinstance(block, np.ndarray) else values
    if rows != len(given.nodes):
        raise HubwarpError(
            f"there are {rows} rows of features but {len(given.nodes)} {given.counted}; give "
            "one of each for every node (among labels, an empty line counts as a missing one)"
        )


def checked_weights(weights: np.ndarray) -> np.ndarray:
    values = _as_float32(weights, "the edge weights")
    wrong = np.flatnonzero(~np.isfinite(values) | (values < 0))
    if len(wrong):
        raise HubwarpError(
            f"edge {wrong[0]} has the weight {weights[wrong[0]]}; use finite weights of 0 or more"
        )
    return values


def placeholders_among(labels: Collection[str]) -> set[str]:
    """Returns the labels that mean no label, such as `unknown`, if two classes remain."""
    found = {label for label in labels if label.lower() in PLACEHOLDERS}
    if "+" in labels:
        found.discard("-")
    return found if len(labels) - len(found) > 1 else set()
