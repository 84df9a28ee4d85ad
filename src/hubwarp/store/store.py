"""A graph store is a folder of mapped arrays and a record. docs/formats.md describes the format."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import Field

from hubwarp.files import Fields, Made, Record
from hubwarp.store.arrays import map_array, map_csr
from hubwarp.store.ids import map_ids, write_ids
from hubwarp.store.sparse_table import SparseTable, map_sparse

SPLITS = ("none", "train", "valid", "test")
"""The names of the codes in `split.npy`."""
SIDES = ("source", "target")
"""The names of the codes in `sides.npy`."""
HELD_OUT = ("valid", "test")
LINK_ARRAYS = (*HELD_OUT, "valid_negatives", "test_negatives", "unused")
"""The names of the arrays of pairs, each stored as `links-<name>.npy`."""
CONSTANT = "constant"
"""The name of the one column that a `featureless` store has."""
DTYPES = {"fp32": "<f4", "fp16": "<f2"}


class Counts(Fields):
    """The numbers of nodes in each split, of edges that import removed, and of isolated nodes."""

    train: int
    valid: int
    test: int
    loops_removed: int
    repeats_removed: int
    isolated: int


class Degree(Fields):
    """Statistics of the out-degree."""

    mean: float
    median: int
    max: int
    top_percent_share: float
    """The share of the edges that leave the top 1% of the nodes."""


class Scaling(Fields):
    """What `normalize: standard` fitted to each feature column."""

    mean: list[float]
    deviation: list[float]
    offset: list[float] | None = None
    """What was subtracted from each column before it was narrowed to float32 and scaled."""


class Gaps(Fields):
    """How the `missing` key filled the gaps in the features."""

    fills: list[float]
    """The value that fills the gaps of each numeric column."""
    marked: list[str]
    """The columns whose gaps a further column marks."""
    counts: dict[str, int]
    """For each column that has gaps, the number of nodes with one."""


class Reading(Fields):
    """How a graph's tables were read, so that those of a graph to predict on are read alike."""

    source: str | int | None = None
    """The edge list's column of sources, by name or number from 1, as are `target` and `weight`."""
    target: str | int | None = None
    weight: str | int | None = None
    id: str | None = None
    """The feature table's column of ids."""
    named: bool = False
    """Whether the feature table has a header."""
    cells: int | None = None
    """The number of cells in a row of the feature table."""
    places: list[int] = Field(default_factory=list)
    """The positions of the store's `columns` in a row of the feature table, from 0."""
    first_id: int | None = None
    """The id of the first row, in a file whose rows are numbered nodes."""
    repeats: str | None = None
    unknown_nodes: str | None = None
    kinds: dict[str, str] = Field(default_factory=dict)
    """For each column that is not one number, the config key that lists it, such as `dates`."""
    date_format: str | None = None
    vectors: dict[str, int] = Field(default_factory=dict)
    """The length of each column of vectors."""


class Encoding(Fields):
    """How one file's features became a store's columns: numbers, then categories, then marks."""

    width: int
    numbers: int | None = None
    """The number of numeric columns, which come first. None means all but the one-hot ones."""
    scaling: Scaling | None
    gaps: Gaps | None = None
    columns: list[str] | None = None
    categories: dict[str, list[str]] = Field(default_factory=dict)
    """For each categorical column, the values of its one-hot columns."""
    unseen: dict[str, int] = Field(default_factory=dict)
    """For each categorical column, the number of nodes with another value."""
    reading: Reading = Field(default_factory=Reading)

    @property
    def number_count(self) -> int:
        rest = self.width - sum(map(len, self.categories.values()))
        return rest if self.numbers is None else self.numbers


class Measures(Fields):
    """How numeric labels are scaled for training: transformed, and then standardized."""

    transform: str | None
    mean: list[float]
    deviation: list[float]


class LinkCounts(Fields):
    """The numbers of links in each split, and of the negatives that came with them."""

    train: int
    valid: int = 0
    test: int = 0
    valid_negatives: int = 0
    test_negatives: int = 0
    unused: int = 0
    """The number of the user's links that are in no split. They are never recommended."""


class SideRecord(Fields):
    """The sources or the targets of a bipartite graph."""

    nodes: int
    features: Encoding | None


class StoreRecord(Encoding, Made):
    """A store's `meta.json`. The defaults stand for the keys that earlier versions lack."""

    id: str
    """A hash of the content."""
    name: str
    synthetic: bool
    nodes: int
    edges: int
    nonzeros: int | None = None
    """The number of nonzero features, if the features are stored sparse."""
    dtype: str = "fp32"
    """The type of the features, if they are stored dense."""
    directed: bool
    weighted: bool
    timed: bool = False
    sides: list[SideRecord] | None = None
    """The sources and the targets of a bipartite graph, or None for any other graph."""
    order: str
    """The order of the nodes: `given` or `out-degree`."""
    counts: Counts
    degree: Degree | None = None
    fold: int | None = None
    """Which of an npz file's own splits the store holds."""
    classes: list[str]
    multilabel: bool = False
    measures: Measures | None = None
    """The labels' scaling, if they are numbers. `classes` then names their columns."""
    links: LinkCounts | None = None
    """The counts of a store for links, whose edges are the training links and whose nodes all
    train. Any other store has None."""
    positive: bool = False
    """Whether the user named the positive class."""
    labelled: int = 0
    class_counts: list[int] = Field(default_factory=list)
    """The number of nodes in each class, or of positives in each task."""
    metric: str
    ogb_name: str | None
    normalize: str
    structural: bool = False
    """Whether the graph came without features, so that import made some."""
    hashes: dict[str, str]
    """The SHA-256 of each source file."""

    @property
    def task(self) -> str:
        """The task for which the store was imported."""
        return "links" if self.links else "regression" if self.measures else "classification"

    @property
    def featureless(self) -> bool:
        """Whether the features are only a constant, as they are for links if none are given.

        Degrees would count the links that a step hides, so models read `model.counts` instead.
        """
        return self.structural and self.columns == [CONSTANT]

    def encodings(self) -> list[Encoding | None]:
        """Returns one encoding for all nodes, or one for each side."""
        return (
            [side.features for side in self.sides] if self.sides and not self.structural else [self]
        )


STORE = Record("hubwarp-graph", 4, "meta.json", StoreRecord)


class GraphStore:
    """An imported graph, with its arrays mapped from their files."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.meta = STORE.read(folder)
        self.id: str = self.meta.id
        """Stores of equal content have equal ids. Whatever is made from a store records the id."""
        nodes = self.meta.nodes
        self.csr = map_csr(folder, nodes, self.meta.edges, weighted=self.meta.weighted)
        self.features: np.ndarray | SparseTable = (
            map_array(folder / "features.npy", DTYPES[self.meta.dtype], (nodes, self.meta.width))
            if self.meta.nonzeros is None
            else map_sparse(folder, nodes, self.meta.width, self.meta.nonzeros)
        )
        self.features_folder = folder
        """The features' folder, which changes when `preaggregated` replaces them with sums."""
        self.classes: list[str] = self.meta.classes
        """The names of the classes, or of the tasks if `multilabel`. Empty without labels."""
        self.multilabel: bool = self.meta.multilabel
        shape = (nodes, len(self.classes)) if self.multilabel or self.meta.measures else (nodes,)
        dtype = np.float64 if self.meta.measures else _label_type(shape)
        self.labels = map_array(folder / "labels.npy", dtype, shape)
        """Each node's position in `classes`, or if `multilabel` a 0 or 1 for each task, with -1
        where missing. With `measures`, the labels are the user's numbers, with NaN where
        missing."""
        self.split = map_array(folder / "split.npy", np.int8, (nodes,))
        self.sides = map_array(folder / "sides.npy", np.int8, (nodes,)) if self.meta.sides else None
        """Each node's position in `SIDES`, if the graph is bipartite."""
        edges = self.meta.edges
        timed = self.meta.timed
        self.times = map_array(folder / "times.npy", np.float64, (edges,)) if timed else None
        """The time of each edge, in the order of `csr.indices`, if the edges have times."""
        self.links = {
            name: _map_links(folder, name, count)
            for name, count in self.meta.links or ()
            if name in LINK_ARRAYS
        }
        """The pairs of each of the `LINK_ARRAYS`, as rows of a source and a target."""
        self._read_ids = map_ids(folder, nodes)

    @cached_property
    def ids(self) -> np.ndarray:
        """The user's own id of each node: int64 or text. A source and a target may share an id."""
        return self._read_ids()

    def nodes_in(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.split == SPLITS.index(split)).astype(np.int32)


def write_links(folder: Path, links: Mapping[str, np.ndarray]) -> None:
    for name, pairs in links.items():
        if _has_file(name, len(pairs)):
            np.save(folder / f"links-{name}.npy", pairs)


def _map_links(folder: Path, name: str, count: int) -> np.ndarray:
    if not _has_file(name, count):
        return np.empty((0, 2), np.int32)
    return map_array(folder / f"links-{name}.npy", np.int32, (count, 2))


def _has_file(name: str, count: int) -> bool:
    """Tells whether an array of links has a file.

    An empty `unused` has no file, so the store has the same files and id as before version 4.
    """
    return name != "unused" or count > 0


def has_label(labels: np.ndarray) -> np.ndarray:
    """Marks the nodes that have a label, as bool [nodes], given labels as a store holds them."""
    known = ~np.isnan(labels) if labels.dtype.kind == "f" else labels >= 0
    return np.any(known.reshape(len(labels), -1), axis=1)


def write_node_arrays(folder: Path, labels: np.ndarray, split: np.ndarray, ids: np.ndarray) -> None:
    dtype = np.float64 if labels.dtype.kind == "f" else _label_type(labels.shape)
    np.save(folder / "labels.npy", labels.astype(dtype))
    np.save(folder / "split.npy", split.astype(np.int8))
    write_ids(folder, ids)


def _label_type(shape: tuple[int, ...]) -> type[np.integer]:
    return np.int8 if len(shape) == 2 else np.int32
