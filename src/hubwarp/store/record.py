"""A store's record describes its graph and its examples. docs/formats.md explains each key."""

from typing import Any

from pydantic import Field

from hubwarp.config.tasks import TaskName
from hubwarp.store.earlier import upgraded
from hubwarp.store.encoding import CONSTANT, Encoding, Reading
from hubwarp.versioned import Fields, Made, Record

SPLITS = ("none", "train", "valid", "test")
"""The names of the codes in `split.npy`."""
UNUSED, TRAIN, VALID, TEST = range(len(SPLITS))
HELD_OUT = ("valid", "test")
SIDES = ("source", "target")
"""The names of an edge's two ends, and of a bipartite graph's two types of node."""
DTYPES = {"fp32": "<f4", "fp16": "<f2"}
MAX_RELATIONS = 63
"""A relation has two codes, which the int8 array `relations` must hold."""
EDGE_ARRAYS = {
    "weights": "<f4",
    "times": "<f8",
    "relations": "i1",
    "splits": "i1",
    "edge_features": "<f4",
}
"""The type of each array that a store may hold with a value, or a row, for each edge."""


class NodeType(Fields):
    """One kind of node: a plain graph's only one, a bipartite graph's side, or a table's rows."""

    name: str
    nodes: int
    features: Encoding | None
    first_column: int = 0
    """The column of the store's features at which this type's own features begin."""


class Relation(Fields):
    """One kind of edge. `source` and `target` are positions in the record's `node_types`."""

    name: str
    source: int
    target: int
    edges: int | None = None
    """The number of the relation's edges, in a typed graph."""
    empty: int = 0
    """The number of a database's rows that make no edge, since their key is empty."""
    dangling: int = 0
    """The number of those whose key names no row."""

    @property
    def is_within_a_type(self) -> bool:
        return self.source == self.target


class ForecastRecord(Fields):
    """`predict` finds a forecast's entities by these keys. Lengths are in the unit of the times."""

    events: str
    """The table whose rows the labels sum up."""
    way: list[int]
    """The codes in the array `relations` that lead, step by step, from an entity to its events."""
    horizon: float
    active: float | None = None
    """An entity is asked about only within this length of time after one of its events."""


class Schema(Fields):
    """What a typed graph adds to its types and relations, which have names of the user's."""

    entity: int
    """The type whose nodes are labelled and predicted, as a position in `node_types`."""
    whole_ids: list[bool]
    """For each type, whether its ids are whole numbers. The others' are `TextKeys`."""
    tables: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """The config's keys for each table of a database, by which new rows are read alike."""
    timed: bool = False
    """Whether the store has `node_times.npy`."""
    whole_days: list[str] = Field(default_factory=list)
    """The tables of dates whose rows are read only from the end of their days on."""
    ends_with: str | None = None
    """The table whose last row is the end of the data, if other tables' times lie far beyond it."""
    asked_at_own_times: bool = False
    """Whether each label is as of its row's own time, as a prediction then is by default."""
    forecast: ForecastRecord | None = None


class Counts(Fields):
    """The numbers of edges that import removed, and of isolated nodes."""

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


class Measures(Fields):
    """How numeric labels are scaled for training: transformed, and then standardized."""

    transform: str | None
    mean: list[float]
    deviation: list[float]


class EventReading(Fields):
    """How an edge list's times and labels were read, so that new edges are read alike."""

    cells: int | None = None
    """The number of cells in a row, by which a table without a header is known to be alike."""
    time: str | int | None = None
    """The column of times, by name or number from 1."""
    date_format: str | None = None
    label: dict[str, Any] = Field(default_factory=dict)
    """The keys of `edges.label`."""
    label_columns: list[str | int] = Field(default_factory=list)
    """The columns that the label is made from."""


class EventsRecord(Fields):
    """Describes a graph of events, which keeps every edge, both ways, in the order of its time."""

    timed: bool
    """Whether the times are the user's. Otherwise they are all 0, or only a drawn order."""
    dates: bool = False
    """Whether the times were dates, which are stored as seconds since 1970."""
    last: float
    """The time of the last event."""
    span: float
    """The time from the first event to the last that training reads, or 0 without times."""
    directions: int
    """The number of codes in the array `relations`, or 1 without that array.

    An event of relation r has the code 2r in its target's row, and 2r + 1 in its source's.
    """
    features: Encoding | None = None
    """The columns that are known when an event begins. They come first in `edge_features`."""
    outcomes: Encoding | None = None
    """The columns that only later examples read, which follow."""
    weight: Encoding | None = None
    """The edges' weight, which is one more such column. After it comes any label."""
    width: int = 0
    """The number of columns in `edge_features`."""
    reading: EventReading = Field(default_factory=EventReading)

    @property
    def first_label_column(self) -> int:
        """The column of `edge_features` at which an edge's label begins.

        The label takes a column for each class, or one standardized number. If a training event
        lacks a label, a last column marks those that do.
        """
        return sum(each.width for each in (self.features, self.outcomes, self.weight) if each)

    @property
    def own_width(self) -> int:
        """The number of features that a labelled edge reads of itself."""
        return self.features.width if self.features else 0


class ExampleCounts(Fields):
    """The numbers of examples in each split, and of the negatives that came with links."""

    train: int
    valid: int = 0
    test: int = 0
    valid_negatives: int = 0
    test_negatives: int = 0
    unused: int = 0
    """The number of the user's links that are in no split. They are never recommended."""


class ExamplesRecord(Fields):
    """Describes what is to be learnt on a graph."""

    task: TaskName
    counts: ExampleCounts
    metric: str
    """The metric for which `train.metric: auto` stands."""
    classes: list[str]
    """The names of the classes, of several labels of yes or no, or of the numbers to predict."""
    multilabel: bool = False
    measures: Measures | None = None
    """The labels' scaling, if they are numbers."""
    positive: bool = False
    """Whether the user named the positive class."""
    labelled: int = 0
    class_counts: list[int] = Field(default_factory=list)
    """The number of nodes in each class, or of positives for each label."""
    fold: int | None = None
    """Which of an npz file's own splits the store holds."""
    ogb_name: str | None = None
    """The name under which ogb's Evaluator scores the test."""
    of_edges: bool = False
    """Whether the labels are those of edges."""
    timed: bool = False
    """Whether each example has a time of the user's, which its prediction then lists."""
    repeats: bool = False
    """Whether a link between two nodes that were linked before is an example too."""

    @property
    def are_pairs(self) -> bool:
        """Whether the examples are links, which are scored against other pairs of nodes."""
        return self.task == "links"

    @property
    def have_two_ends(self) -> bool:
        """Whether an example is a link or a labelled edge, and so has a source and a target."""
        return self.are_pairs or self.of_edges


class StoreRecord(Made):
    """A store's `meta.json`. The defaults stand for the keys that earlier versions lack."""

    id: str
    """A hash of the content."""
    name: str
    synthetic: bool
    nodes: int
    edges: int
    node_types: list[NodeType] = Field(min_length=1)
    relations: list[Relation] = Field(min_length=1)
    typed: Schema | None = None
    directed: bool
    edge_arrays: list[str]
    """The names of the `EDGE_ARRAYS` that the store has."""
    width: int
    nonzeros: int | None = None
    """The number of nonzero features, if the features are stored sparse."""
    dtype: str = "fp32"
    """The type of the features, if they are stored dense."""
    normalize: str
    structural: bool = False
    """Whether the graph came without features, so that import made some for all its types."""
    order: str
    """The order of the nodes: `given` or `out-degree`."""
    counts: Counts
    degree: Degree | None = None
    reading: Reading = Field(default_factory=Reading)
    examples: ExamplesRecord
    events: EventsRecord | None = None
    """The events, if the edges are such. The examples are then `EventExamples`."""
    hashes: dict[str, str]
    """The SHA-256 of each source file."""

    @property
    def relation(self) -> Relation:
        """The relation of the edges. Only a `typed` graph has several, and it predicts no pairs."""
        (relation,) = self.relations
        return relation

    def directed_relations(self) -> list[tuple[int, int]]:
        """Returns, for each code of a relation, the type that reads and the type that is read."""
        ends = [(each.target, each.source) for each in self.relations]
        return [way for forward in ends for way in (forward, forward[::-1])]

    @property
    def is_bipartite(self) -> bool:
        return len(self.node_types) == 2 and not self.typed

    @property
    def weighted(self) -> bool:
        return "weights" in self.edge_arrays

    @property
    def featureless(self) -> bool:
        """Whether the features are only a constant, as they are for links if none are given.

        Degrees would count the links that a step hides, so models read `model.counts` instead.
        """
        made = self.node_types[0].features if self.structural else None
        return made is not None and made.columns == [CONSTANT]

    def encodings(self) -> list[Encoding | None]:
        """Returns each type's encoding, or the one that all types share if it is structural."""
        encodings = [each.features for each in self.node_types]
        return encodings[:1] if self.structural else encodings


STORE = Record("hubwarp-graph", 4, "meta.json", StoreRecord, upgraded)
