"""The graph store: a folder of mapped arrays and a record. docs/formats.md describes it."""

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
"""The names of the pairs in `links-<name>.npy`."""
CONSTANT = "constant"
"""The name of the one column that a `featureless` store has."""
DTYPES = {"fp32": "<f4", "fp16": "<f2"}


class Counts(Fields):
    """The nodes of each split, the edges that import removed, and the nodes without edges."""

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
    """Of the edges, those that leave the top 1% of the nodes."""


class Scaling(Fields):
    """What `normalize: standard` fitted to each feature column."""

    mean: list[float]
    deviation: list[float]
    offset: list[float] | None = None
    """What was taken from each column before it was narrowed to float32 and then scaled."""


class Gaps(Fields):
    """What `missing` fitted."""

    fills: list[float]
    """For each column of numbers."""
    marked: list[str]
    """The columns whose gaps a further column marks."""
    counts: dict[str, int]
    """For each column that has gaps, the number of nodes with one."""


class Reading(Fields):
    """How a graph's tables were read, so that those of a graph to predict on are read alike."""

    source: str | int | None = None
    """A column of the edge list, by name or by number from 1; so are `target` and `weight`."""
    target: str | int | None = None
    weight: str | int | None = None
    id: str | None = None
    """The feature table's column of ids."""
    named: bool = False
    """Whether the feature table has a header."""
    cells: int | None = None
    """In a row of the feature table."""
    places: list[int] = Field(default_factory=list)
    """Where the store's `columns` lie in that row, from 0."""
    first_id: int | None = None
    """Of a file whose rows are numbered nodes."""
    repeats: str | None = None
    unknown_nodes: str | None = None
    kinds: dict[str, str] = Field(default_factory=dict)
    """For each column that is not one number, the key that listed it."""
    date_format: str | None = None
    vectors: dict[str, int] = Field(default_factory=dict)
    """The length of each."""


class Encoding(Fields):
    """How one file's features became a store's columns: numbers, then categories, then marks."""

    width: int
    numbers: int | None = None
    """How many of the columns come first. By default all but those of categories."""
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
    """The links of each split, and the negatives that came with them."""

    train: int
    valid: int = 0
    test: int = 0
    valid_negatives: int = 0
    test_negatives: int = 0
    unused: int = 0
    """The links of the user's files that are in no split. They are never recommended."""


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
    """Of the features, if they are stored sparse."""
    dtype: str = "fp32"
    """Of the features, if they are dense."""
    directed: bool
    weighted: bool
    timed: bool = False
    sides: list[SideRecord] | None = None
    """Only of a bipartite graph."""
    order: str
    """Of the nodes: `given` or `out-degree`."""
    counts: Counts
    degree: Degree | None = None
    fold: int | None = None
    """Which of an npz file's own splits this is."""
    classes: list[str]
    multilabel: bool = False
    measures: Measures | None = None
    """Only if the labels are numbers. `classes` then names their columns."""
    links: LinkCounts | None = None
    """Only of a store for links, whose edges are the training links and whose nodes all train."""
    positive: bool = False
    """Whether the user named the positive class."""
    labelled: int = 0
    class_counts: list[int] = Field(default_factory=list)
    """The nodes of each class, or the positives of each task."""
    metric: str
    ogb_name: str | None
    normalize: str
    structural: bool = False
    """Whether the graph came without features, so that import made some."""
    hashes: dict[str, str]
    """The SHA-256 of each source file."""

    @property
    def task(self) -> str:
        """That for which it was imported."""
        return "links" if self.links else "regression" if self.measures else "classification"

    @property
    def featureless(self) -> bool:
        """Whether the features are only a constant, as they are for links if none are given.

        Degrees would count the links that a step hides, so models read `model.counts` instead.
        """
        return self.structural and self.columns == [CONSTANT]

    def encodings(self) -> list[Encoding | None]:
        """One for all nodes, or one for each side."""
        return (
            [side.features for side in self.sides] if self.sides and not self.structural else [self]
        )


STORE = Record("hubwarp-graph", 4, "meta.json", StoreRecord)


class GraphStore:
    """An imported graph, with its arrays mapped from their files."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.meta = folder, STORE.read(folder)
        self.id: str = self.meta.id
        """Equal for stores of equal content. What is made from a store records it."""
        nodes = self.meta.nodes
        self.csr = map_csr(folder, nodes, self.meta.edges, weighted=self.meta.weighted)
        self.features: np.ndarray | SparseTable = (
            map_array(folder / "features.npy", DTYPES[self.meta.dtype], (nodes, self.meta.width))
            if self.meta.nonzeros is None
            else map_sparse(folder, nodes, self.meta.width, self.meta.nonzeros)
        )
        self.features_folder = folder
        """Another, once `preaggregated` has put sums in the place of the features."""
        self.classes: list[str] = self.meta.classes
        """The names of the classes, or of the tasks if `multilabel`. Empty without labels."""
        self.multilabel: bool = self.meta.multilabel
        shape = (nodes, len(self.classes)) if self.multilabel or self.meta.measures else (nodes,)
        dtype = np.float64 if self.meta.measures else _label_type(shape)
        self.labels = map_array(folder / "labels.npy", dtype, shape)
        """Positions in `classes`, or if `multilabel` a 0 or 1 for each task. -1 is missing.

        With `measures`, the user's numbers, and NaN is missing."""
        self.split = map_array(folder / "split.npy", np.int8, (nodes,))
        self.sides = map_array(folder / "sides.npy", np.int8, (nodes,)) if self.meta.sides else None
        """Of a bipartite graph: each node's position in `SIDES`."""
        edges, timed = self.meta.edges, self.meta.timed
        self.times = map_array(folder / "times.npy", np.float64, (edges,)) if timed else None
        """Of each edge, in the order of `csr.indices`."""
        self.links = {
            name: _map_links(folder, name, count)
            for name, count in self.meta.links or ()
            if name in LINK_ARRAYS
        }
        """The pairs of each of the `LINK_ARRAYS`, as rows of a source and a target."""
        self._read_ids = map_ids(folder, nodes)

    @cached_property
    def ids(self) -> np.ndarray:
        """The user's own id of each node: int64 or text. Two sides may both have an id."""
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
    """A store without unused links has the files, and so the id, that it had before version 4."""
    return name != "unused" or count > 0


def has_label(labels: np.ndarray) -> np.ndarray:
    """bool [nodes], for labels as a store holds them."""
    known = ~np.isnan(labels) if labels.dtype.kind == "f" else labels >= 0
    return np.any(known.reshape(len(labels), -1), axis=1)


def write_node_arrays(folder: Path, labels: np.ndarray, split: np.ndarray, ids: np.ndarray) -> None:
    dtype = np.float64 if labels.dtype.kind == "f" else _label_type(labels.shape)
    np.save(folder / "labels.npy", labels.astype(dtype))
    np.save(folder / "split.npy", split.astype(np.int8))
    write_ids(folder, ids)


def _label_type(shape: tuple[int, ...]) -> type[np.integer]:
    return np.int8 if len(shape) == 2 else np.int32
