"""The graph store: a folder of mapped arrays and a record. docs/formats.md describes it."""

from pathlib import Path

import numpy as np
from pydantic import Field

from hubwarp.files import Fields, Record
from hubwarp.graph.arrays import map_array, map_csr
from hubwarp.graph.sparse_table import SparseTable, map_sparse

SPLITS = ("none", "train", "valid", "test")
"""The names of the codes in `split.npy`."""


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


class StoreRecord(Fields):
    """A store's `meta.json`. The defaults stand for the keys that earlier versions lack."""

    id: str
    """A hash of the content."""
    name: str
    synthetic: bool
    nodes: int
    edges: int
    width: int
    nonzeros: int | None = None
    """Of the features, if they are stored sparse."""
    directed: bool
    weighted: bool
    order: str
    """Of the nodes: `given` or `out-degree`."""
    counts: Counts
    degree: Degree | None = None
    fold: int | None = None
    """Which of an npz file's own splits this is."""
    classes: list[str]
    multilabel: bool = False
    positive: bool = False
    """Whether the user named the positive class."""
    labelled: int = 0
    class_counts: list[int] = Field(default_factory=list)
    """The nodes of each class, or the positives of each task."""
    metric: str
    ogb_name: str | None
    normalize: str
    scaling: Scaling | None
    structural: bool = False
    """Whether the features were computed from the edges."""
    columns: list[str] | None = None
    categories: dict[str, list[str]] = Field(default_factory=dict)
    """For each categorical column, the values of its one-hot columns."""
    unseen: dict[str, int] = Field(default_factory=dict)
    """For each categorical column, the number of nodes with another value."""
    reading: Reading = Field(default_factory=Reading)
    hashes: dict[str, str]
    """The SHA-256 of each source file."""
    code: str


STORE = Record("hubwarp-graph", 3, "meta.json", StoreRecord)


class GraphStore:
    """An imported graph, with its arrays mapped from their files."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.meta = folder, STORE.read(folder)
        self.id: str = self.meta.id
        """Equal for stores of equal content. What is made from a store records it."""
        nodes = self.meta.nodes
        self.csr = map_csr(folder, nodes, self.meta.edges, weighted=self.meta.weighted)
        self.features: np.ndarray | SparseTable = (
            map_array(folder / "features.npy", np.float32, (nodes, self.meta.width))
            if self.meta.nonzeros is None
            else map_sparse(folder, nodes, self.meta.width, self.meta.nonzeros)
        )
        self.classes: list[str] = self.meta.classes
        """The names of the classes, or of the tasks if `multilabel`. Empty without labels."""
        self.multilabel: bool = self.meta.multilabel
        shape = (nodes, len(self.classes)) if self.multilabel else (nodes,)
        self.labels = map_array(folder / "labels.npy", _label_type(shape), shape)
        """Positions in `classes`, or if `multilabel` a 0 or 1 for each task. -1 is missing."""
        self.split = map_array(folder / "split.npy", np.int8, (nodes,))
        self.ids = map_array(folder / "ids.npy", None, (nodes,))
        """The user's own id of each vertex: int64 or text."""

    def nodes_in(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.split == SPLITS.index(split)).astype(np.int32)


def write_node_arrays(folder: Path, labels: np.ndarray, split: np.ndarray, ids: np.ndarray) -> None:
    np.save(folder / "labels.npy", labels.astype(_label_type(labels.shape)))
    np.save(folder / "split.npy", split.astype(np.int8))
    np.save(folder / "ids.npy", ids, allow_pickle=False)


def _label_type(shape: tuple[int, ...]) -> type[np.integer]:
    return np.int8 if len(shape) == 2 else np.int32
