"""This module defines the keys of a data set, with one class for each `format`."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from hubwarp.config.database import (
    DatabaseLabels,
    DatabaseTable,
    check_references,
    time_references,
    way_to_entity,
)
from hubwarp.config.section import Count, Integer, NonNegative, Section, Seed, Share, Whole, fault
from hubwarp.config.splits import DatabaseSplit, PresetSplit, Split, TableSplit
from hubwarp.config.tables import (
    Cell,
    Columns,
    Dialect,
    EdgeFile,
    FeatureFile,
    LabelFile,
    LinkFiles,
)
from hubwarp.errors import suggest

# A preset copies a public data set's nodes, edge draws, skew, width, classes and training nodes.
_SHAPE_KEYS = ("nodes", "edges", "skew", "features", "classes")
_SHAPES = {
    "arxiv-shaped": ((169_343, 1_166_243, 1.35, 128, 40), 90_941),
    "products-shaped": ((2_449_029, 61_859_140, 1.2, 100, 47), 196_615),
    "reddit-shaped": ((232_965, 57_307_946, 1.15, 602, 41), 153_431),
    "papers100M-shaped": ((111_059_956, 1_615_685_872, 1.2, 128, 172), 1_207_179),
    "mag-shaped": ((736_389, 21_111_007, 1.2, 128, 349), 629_571),
}
# These presets label only their splits. The numbers count their validation and test nodes.
_PARTLY_LABELLED = {"papers100M-shaped": (125_265, 214_338)}

TABLE_KEYS = ("edges", "features", "target_features", "labels", "split")
"""The keys of `format: tables` that each describe a table."""
FILE_KEYS = ("path", "id", *Dialect.model_fields)
"""The keys that two tables have in common if they are one file."""


class _Source(Section):
    directed: bool = False
    """Keep the edges' direction, rather than store each both ways."""
    normalize: Literal["none", "rows", "standard"] = "none"
    """Scale rows to an absolute sum of 1, or columns to the training nodes' mean and deviation."""
    split: Split | None = None
    """By default the files' own split, or 60/20/20 if they have none."""
    dtype: Literal["fp32", "fp16"] = "fp32"
    """The type of the stored features, if they are dense."""


class _GivenSource(_Source):
    honest_columns: Columns | None = None
    """Features that are known before the label is, and so stay although they give it away. By
    default they are those that a table's `columns` lists."""


class _FileSource(_GivenSource):
    path: str = Field(min_length=1)
    """The graph's file or folder, relative to the working directory."""
    links: LinkFiles | None = None


class NpzSource(_FileSource):
    """A graph in one .npz file, as plain arrays or as the parts of sparse matrices."""

    format: Literal["npz"]
    fold: Integer = Field(default=0, ge=0)
    """Which split to take, where the masks hold several."""


class PlanetoidSource(_FileSource):
    """A folder of Planetoid's ind.<name>.* files."""

    format: Literal["planetoid"]


class OgbSource(_FileSource):
    """A folder or zip in the Open Graph Benchmark's layout for node properties."""

    format: Literal["ogb"]


class TablesSource(_GivenSource):
    """An edge list, with tables of features and labels that are joined to it by id."""

    format: Literal["tables"]
    edges: EdgeFile
    features: FeatureFile | None = None
    """The table of features. Without one, the nodes get structural features."""
    bipartite: bool | None = None
    """Whether sources and targets are two kinds of node, each with ids of its own."""
    target_features: FeatureFile | None = None
    """The features of a bipartite graph's targets. `features` then describes its sources."""
    unknown_nodes: Literal["drop", "add"] | None = None
    """What becomes of ids that the features lack. By default they are an error."""
    labels: LabelFile | None = None
    """The table of labels. Without one, only links can be predicted."""
    links: LinkFiles | None = None
    split: TableSplit | None = None
    """By default the tables' own; else 60/20/20 of the nodes, or for links with times, by time."""
    first_id: Whole | None = Field(default=None, lt=2**62)
    """The id of the first row of a file that has no ids."""
    path: str | None = Field(default=None, min_length=1)
    """A folder at which the tables' paths start, in place of the working directory."""

    @model_validator(mode="after")
    def _check_needs(self) -> Self:
        if not self.bipartite and self.target_features:
            raise fault("target_features", "is for two kinds of node; set `bipartite` to true")
        if not self.bipartite and self.labels and self.labels.side:
            raise fault("labels.side", "is for two kinds of node; set `bipartite` to true")
        self._check_events()
        if self.split and self.split.by_time and not (self.split.column or self.edges.time):
            raise fault("split.by", "needs times; set `split.column`, or `edges.time`")
        if self.split and self.split.column and not (self.split.path or self.labels):
            raise fault("split.path", "is required with `column`, as there are no labels")
        return self

    def _check_events(self) -> None:
        split = self.split or TableSplit()
        label_time = self.labels and self.labels.time
        if self.edges.label and self.labels:
            raise fault("edges.label", "labels the edges, and `labels` the nodes; remove either")
        if label_time and not self.edges.time:
            raise fault("labels.time", "needs the edges' times too; set `edges.time`")
        if split.repeats and not self.edges.time:
            raise fault("split.repeats", "needs the edges' times; set `edges.time`")
        if split.by_time and split.column and (label_time or self.edges.label):
            raise fault("split.column", "is not needed, as the examples have times; remove it")
        if split.per and split.column:
            raise fault("split.per", "goes by the examples' own times; remove `split.column`")

    @classmethod
    def is_key_for_reading(cls, key: str) -> bool:
        """Returns whether the key says how to read the tables, beyond which files they are."""
        is_of_a_table = "." in key and key.partition(".")[0] in cls.model_fields
        joining = ("first_id", "unknown_nodes", "bipartite", "honest_columns")
        return is_of_a_table or key in (*Dialect.model_fields, *joining)

    @property
    def labelled_side(self) -> int:
        """The side with the labels: 0 for the sources or for all nodes, and 1 for the targets."""
        return 1 if self.labels and self.labels.side == "target" else 0

    def tables(self) -> dict[str, Dialect]:
        """Returns the tables that are given, by their keys. Each has a `path`."""
        tables = {key: getattr(self, key) for key in TABLE_KEYS}
        split = self.split
        if split and split.column and not split.path and self.labels:
            like_labels = {k: v for k, v in self.labels.changed().items() if k in FILE_KEYS}
            tables["split"] = TableSplit.parse(like_labels | split.changed())
        return {key: table for key, table in tables.items() if table and table.path}


class DatabaseSource(_GivenSource):
    """Tables with foreign keys. Each row is a node, and each key a relation in both directions."""

    format: Literal["database"]
    path: str | None = Field(default=None, min_length=1)
    """A SQLite or DuckDB file, or a folder with a file for each table, named after the table."""
    tables: dict[Cell, DatabaseTable] = Field(default={})
    """The tables to read, by name. `hubwarp init --database` writes them."""
    labels: DatabaseLabels | None = None
    split: DatabaseSplit | None = None
    """By default the labels' own; else 60/20/20, by time if the labels have times."""
    unknown_nodes: Literal["drop"] | None = None
    """Leaves out labels of ids that their table lacks. By default they are an error."""
    normalize: Literal["none", "rows", "standard"] = "standard"
    """Scale columns to the training rows' mean and deviation, or rows to an absolute sum of 1."""

    @property
    def links(self) -> None:
        """A database holds out no links, as the other formats may."""

    @property
    def timed(self) -> bool:
        return any(table.time_columns for table in self.tables.values())

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        if self.directed:
            raise fault("directed", "is not needed, as each key is read both ways; remove it")
        labels = self.labels
        if labels is None:  # A database to predict on takes its keys from the trained model.
            return self
        check_references(self.tables)
        forecast = labels.forecast
        named = {
            "labels.table": labels.table,
            "labels.forecast.events": forecast and forecast.events,
        }
        for key, name in named.items():
            if name and name not in self.tables:
                hint = suggest(name, self.tables) if self.tables else "list it in `tables`"
                raise fault(key, f"there is no table '{name}'; {hint}")
        if labels.are_a_column and self.tables[labels.table].keys_only:
            raise fault("labels.column", f"{labels.table} has only keys; set `labels.path`")
        self._check_times(labels)
        if forecast:
            way_to_entity(self.tables, labels)
        return self

    def _check_times(self, labels: DatabaseLabels) -> None:
        timed = time_references(self.tables)
        split = self.split or DatabaseSplit()
        forecast = labels.forecast
        if forecast and forecast.events not in timed:
            raise fault(
                "labels.forecast.events", f"has no times; set tables.{forecast.events}.time"
            )
        if labels.time and not timed:
            raise fault("labels.time", "needs the rows' times too; set `time` for the tables")
        if split.per or split.repeats:
            raise fault("split.per" if split.per else "split.repeats", "is for links; remove it")
        is_drawn = split.by == "random" or "seed" in split.model_fields_set
        if forecast and (is_drawn or split.path or split.column or split.lists):
            raise fault("split", "a forecast is split by time; give shares, or two times")
        if labels.time and (split.lists or (split.by_time and split.column)):
            raise fault("split", "labels with times are split by those, or by a column of theirs")
        if split.by_time and not (split.column or forecast or labels.time or labels.table in timed):
            raise fault("split.by", f"needs times; set tables.{labels.table}.time")


_MAG_NODES = {"paper": 736_389, "author": 1_134_649, "field": 59_965, "institution": 8_740}


class SyntheticSource(_Source):
    """A block model with log-normal degrees, whose features only hint at the label."""

    format: Literal["synthetic"]
    preset: str | None = Field(default=None, json_schema_extra={"examples": list(_SHAPES)})
    """A shape to start from; the other keys override it."""
    nodes: Count = 10_000
    edges: Seed | None = None
    """Edges drawn, before repeats are removed; by default 10 a node."""
    skew: NonNegative = Field(default=1.2, le=4)
    """The deviation of the logarithm of the expected degrees; 0 makes them equal."""
    communities: Count | None = None
    """By default as many as give each 2,000 nodes or more, but at least one a class."""
    classes: Count = Field(default=8, ge=2)
    features: Count = 64
    homophily: Share = 0.8
    """The share of edges drawn inside a community."""
    signal: NonNegative = 1.0
    """The length of a class's mean feature vector, against noise of deviation 1."""
    labelled: Count | None = None
    """How many nodes keep their labels; by default all."""
    timed: bool = False
    """Give the edges seeded times from 0 to 1,000, and the labels times in the later half."""
    typed: bool = False
    """Make the nodes papers, and add authors, fields and institutions in ogbn-mag's proportions.
    Only papers have features and labels, and `edges` counts those of all four relations."""
    seed: Seed = 0

    @property
    def edges_drawn(self) -> int:
        return 10 * self.nodes if self.edges is None else self.edges

    @property
    def nodes_by_type(self) -> dict[str, int]:
        """The number of nodes of each type, if the graph is `typed`."""
        papers = _MAG_NODES["paper"]
        return {name: -(-count * self.nodes // papers) for name, count in _MAG_NODES.items()}

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        preset = given.get("preset") if isinstance(given, dict) else None
        if preset is None:
            return given
        if not isinstance(preset, str) or preset not in _SHAPES:
            raise fault("preset", f"{preset!r} is not valid; {suggest(preset, _SHAPES)}")
        values, train_nodes = _SHAPES[preset]
        shape: dict[str, Any] = dict(zip(_SHAPE_KEYS, values, strict=True))
        if preset == "mag-shaped":
            shape["typed"] = True
        if preset in _PARTLY_LABELLED:
            counts = (train_nodes, *_PARTLY_LABELLED[preset])
            shape["labelled"] = sum(counts)
            train, valid, test = (count / sum(counts) for count in counts)
        else:
            train = train_nodes / shape["nodes"]
            valid = min(train, 1 - train) / 3
            test = 1 - train - valid
        shape["split"] = PresetSplit(train=train, valid=valid, test=test)
        # The field's own check refuses a bad `nodes`.
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            # A smaller copy keeps the average degree, and the share with labels.
            for key in shape.keys() & {"edges", "labelled"}:
                shape[key] = shape[key] * max(int(float(given["nodes"])), 0) // shape["nodes"]
        # The preset is cleared, or parsing a dump without defaults would apply the preset again.
        return shape | given | {"preset": None}

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.classes > self.nodes:
            raise fault("classes", f"{self.classes} is more than the {self.nodes} nodes")
        if self.labelled is not None and self.labelled > self.nodes:
            raise fault("labelled", f"{self.labelled} is more than the {self.nodes} nodes")
        if self.communities is not None and not self.classes <= self.communities <= self.nodes:
            raise fault(
                "communities",
                f"must lie between classes ({self.classes}) and nodes ({self.nodes})",
            )
        return self


FileSource = TablesSource | DatabaseSource | NpzSource | PlanetoidSource | OgbSource
Source = Annotated[FileSource | SyntheticSource, Field(discriminator="format")]
