"""An `Encoding` records how a file's features became a store's columns, to repeat on new data."""

from pydantic import Field

from hubwarp.versioned import Fields

CONSTANT = "constant"
"""The name of the one column that a `featureless` store has."""


class Scaling(Fields):
    """What `normalize: standard` fitted to each feature column."""

    mean: list[float]
    deviation: list[float]
    offset: list[float] | None = None
    """What was subtracted from each column before it was narrowed to float32 and scaled."""

    def padded_to(self, width: int) -> "Scaling":
        """Returns the scaling with further columns, up to `width`, that it leaves as they are."""
        rest = width - len(self.mean)
        padded = {"mean": self.mean + [0.0] * rest, "deviation": self.deviation + [1.0] * rest}
        return self.model_copy(update=padded)


class Gaps(Fields):
    """How the `missing` key filled the gaps in the features."""

    fills: list[float]
    """The value that fills the gaps of each numeric column."""
    marked: list[str]
    """The columns whose gaps a further column marks."""
    counts: dict[str, int]
    """For each column that has gaps, the number of nodes with one."""


class TextEncoding(Fields):
    """How a column of free text became columns: as hashed n-grams, or by a language model."""

    width: int
    revision: str | None = None
    """The language model's commit on the Hub, or the hash of its folder. None for n-grams."""
    texts: int = 0
    """For n-grams, the number of training texts that were counted."""
    counts: list[int] = Field(default_factory=list)
    """For each bucket of n-grams, the number of those texts that have one."""


class Reading(Fields):
    """How a graph's tables were read, so that those of a graph to predict on are read alike."""

    source: str | int | None = None
    """The edge list's column of sources, by name or number from 1, as are `target` and `weight`."""
    target: str | int | None = None
    weight: str | int | None = None
    where: str | None = None
    """The SQL that chose the edge list's rows."""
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
    text_model: str | None = None
    """The language model of the columns of text: a name on the Hub, or an absolute path."""

    @property
    def end_names(self) -> list[str]:
        """The names that the edge list's header gave its sources and targets."""
        return [name for name in (self.source, self.target) if isinstance(name, str)]


class Encoding(Fields):
    """How one file's features became a store's columns: numbers, categories, texts and marks."""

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
    texts: dict[str, TextEncoding] = Field(default_factory=dict)
    reading: Reading = Field(default_factory=Reading)

    @property
    def number_count(self) -> int:
        rest = self.width - sum(map(len, self.categories.values()))
        return rest if self.numbers is None else self.numbers
