"""This module defines the files of a data set with `format: tables`."""

import codecs
import re
from datetime import UTC, datetime
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    GetJsonSchemaHandler,
    field_validator,
    model_validator,
)

from hubwarp.config.section import Section, fault

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}
FEATURE_KEYS = ("features", "target_features")
"""The keys of the feature tables: of the sources or all nodes, and of the targets."""
_COLUMN_KEYS = ("source", "target", "weight", "time", "id", "column", "columns")


def _column(given: object) -> object:
    if isinstance(given, bool) or not isinstance(given, str | int):
        raise ValueError(f"expected a column's name in quotes, or its number, got {given!r}")
    if isinstance(given, int) and given < 1:
        raise ValueError(f"columns are numbered from 1; put {given} in quotes if it is a name")
    return given


def _column_or_false(given: object) -> object:
    return given if given is False else _column(given)


def _listed(given: object) -> list[object]:
    return given if isinstance(given, list) else [given]


def _paths(given: object) -> object:
    if not given or not all(each and isinstance(each, str) for each in _listed(given)):
        raise ValueError(f"expected a file, a folder, a pattern or a list of them, got {given!r}")
    return given


def _as_text(given: object) -> object:
    """Turns a number or a boolean from YAML back into text, since a table holds only text."""
    return str(given) if isinstance(given, int | float) else given


def _is_date_format(given: str) -> bool:
    try:
        datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(given), given)
    except (ValueError, re.error):
        return False
    return "%" in given


Column = Annotated[str | int, BeforeValidator(_column)]
ColumnOrNone = Annotated[Literal[False] | str | int, BeforeValidator(_column_or_false)]
Columns = Annotated[list[Column], BeforeValidator(_listed)]
_OF_A_KIND = object()
KindColumns = Annotated[Columns, _OF_A_KIND]
"""The type of a key that lists the feature columns of one kind."""
Cell = Annotated[str, BeforeValidator(_as_text)]
CellList = Annotated[list[Cell], BeforeValidator(_listed)]
Paths = Annotated[str | list[str], BeforeValidator(_paths)]
Repeats = Literal["sum", "mean", "max", "count"]


class Dialect(Section):
    """How a table is written, where its head does not tell. A path alone may stand for it."""

    header: bool | None = None
    """Whether the first row names the columns."""
    delimiter: str | None = None
    """One or more characters, `tab`, or `space` for any run of blanks."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. The other one may then group thousands."""
    encoding: str | None = None
    """By default UTF-8, UTF-16 or the Windows code page 1252, as the file's start shows."""
    date_format: str | None = None
    """Such as %d/%m/%Y. By default dates are in ISO 8601, as 2024-12-31 is."""
    table: Cell | None = Field(default=None, min_length=1)
    """The sheet of a workbook, or the table of a SQLite file, if it has several."""
    where: str | None = Field(default=None, min_length=1)
    """SQL on a row's cells, such as `amount > 0`. Only the rows for which it is true are read."""

    def asked_names(self) -> list[str]:
        """Returns the column names that this table's keys ask for."""
        given = [getattr(self, key, None) for key in (*_COLUMN_KEYS, *FEATURE_KINDS)]
        return [name for each in given for name in _listed(each) if isinstance(name, str)]

    @model_validator(mode="wrap")
    @classmethod
    def _allow_a_path(cls, given: Any, validate: Any) -> Any:
        return validate({"path": given} if isinstance(given, str | list) else given)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> Any:
        whole = handler(schema)
        described = handler.resolve_ref_schema(whole)
        described["type"] = ["object", "string", "array"]
        return whole

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, given: str | None) -> str | None:
        mark = given and _DELIMITER_NAMES.get(given, given)
        if mark is not None and (not mark or set(mark) & set('"\r\n\0')):
            raise ValueError(f"{given!r} is not valid; give tab, space, or characters such as ::")
        return mark

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, given: str | None) -> str | None:
        if given is None:
            return None
        try:
            "a".encode(given)
        except (LookupError, ValueError):
            raise ValueError(f"{given!r} is not known; name one such as cp1251 or gbk") from None
        return codecs.lookup(given).name

    @field_validator("date_format")
    @classmethod
    def _check_date_format(cls, given: str | None) -> str | None:
        if given is not None and not _is_date_format(given):
            raise ValueError(f"{given!r} is not valid; use strptime's codes, as in %d/%m/%Y")
        return given


class TableFile(Dialect):
    """A table's path, and how it is written."""

    path: Paths
    """A file, a folder, a pattern or a list of them, relative to the working directory."""


class PairFile(TableFile):
    """A table of pairs of nodes, with a row for each."""

    source: Column | None = None
    target: Column | None = None


class LinkFiles(Section):
    """Fixed pairs for `task: links`. A split that is not given is drawn from the edges."""

    valid: PairFile | None = None
    test: PairFile | None = None
    valid_negatives: PairFile | None = None
    """Pairs that are no links. By default evaluation draws its own."""
    test_negatives: PairFile | None = None

    @model_validator(mode="after")
    def _check_negatives(self) -> Self:
        for split in ("valid", "test"):
            if getattr(self, f"{split}_negatives") and not getattr(self, split):
                raise fault(split, f"is required with `{split}_negatives`")
        return self


class FeatureColumns(Section):
    """A table's columns of features, and the kind of each that is not one number."""

    columns: Columns | None = None
    """By default all but the id, the labels and the split."""
    categorical: KindColumns = Field(default=[])
    """Columns that become one column of 0 and 1 for each value."""
    multi_hot: KindColumns = Field(default=[])
    """Like `categorical`, for columns whose cells list several values, as `comedy|drama` does."""
    words: KindColumns = Field(default=[])
    """Like `multi_hot`, for columns whose cells list values with spaces between them."""
    dates: KindColumns = Field(default=[])
    """Columns of dates, which become seconds since 1970."""
    vectors: KindColumns = Field(default=[])
    """Columns whose cells all hold equally many numbers."""
    text: KindColumns = Field(default=[])
    """Columns of free text, which become hashed character n-grams unless `text_model` is set."""
    text_model: str | None = Field(default=None, min_length=1)
    """A sentence-transformers model that embeds the `text` columns: a name, or a folder."""
    missing: Literal["mean", "zero"] | None = None
    """What takes the place of a missing number. A further column then marks the gaps."""


class FeatureFile(FeatureColumns, TableFile):
    """A table of features, with a row for each node."""

    id: ColumnOrNone | None = None
    """false for a table without ids."""


FEATURE_KINDS = tuple(
    key for key, field in FeatureColumns.model_fields.items() if _OF_A_KIND in field.metadata
)
"""The keys that list feature columns which hold something other than one number."""


class _Shorthand(Section):
    """A section for which the value of its first key may stand."""

    @model_validator(mode="wrap")
    @classmethod
    def _allow_a_value(cls, given: Any, validate: Any) -> Any:
        is_value = isinstance(given, str | int | list)
        return validate({next(iter(cls.model_fields)): given} if is_value else given)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> Any:
        whole = handler(schema)
        handler.resolve_ref_schema(whole)["type"] = ["object", "string", "integer", "array"]
        return whole


class EdgeColumns(_Shorthand, FeatureColumns):
    """Columns of the edge list that describe each edge. A list of columns may stand for it."""

    columns: Columns | None = None
    """The columns of numbers. Those that the other keys list need not be repeated."""

    def listed(self) -> list[str | int]:
        """Returns the columns that any of the keys names."""
        of_a_kind = [column for kind in FEATURE_KINDS for column in getattr(self, kind)]
        return [*(self.columns or ()), *of_a_kind]

    @model_validator(mode="after")
    def _check_some(self) -> Self:
        if not self.listed():
            raise fault("columns", "is required; list at least one")
        return self


class EdgeLabel(_Shorthand):
    """Each edge's label: a column, whose name may stand for it, or an expression."""

    column: Column | None = None
    expression: str | None = Field(default=None, min_length=1)
    """SQL that makes the label from a row's columns, such as `rating < 0`."""
    positive: Cell | None = None
    """Of two classes, the one to detect; by default the rarer, or for a condition true."""
    missing: CellList | None = None
    """The cells that mean no label, besides empty ones; by default NA, unknown and their like."""
    transform: Literal["log"] | None = None
    """For a regression: learn and score the logarithm of 1 + each label."""

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if (self.column is None) == (self.expression is None):
            raise ValueError("needs either `column` or `expression`; give one")
        return self


class EdgeFile(PairFile):
    """A table of edges, with a row for each."""

    weight: ColumnOrNone | None = None
    """By default the column `weight`, or a Matrix Market file's values; false for none."""
    missing: Literal["median", "one"] | None = None
    """What takes the place of a missing weight. By default it is an error."""
    time: Column | None = None
    """A column of dates or numbers. With a split by time, each row is then an event."""
    repeats: Repeats | None = None
    """How the rows of a repeated edge make its weight. By default their weights must be equal."""
    features: EdgeColumns | None = None
    """Columns that are known when an event begins. A labelled edge reads its own too."""
    outcomes: EdgeColumns | None = None
    """Columns that are known only after an event, such as a score, which later examples read."""
    label: EdgeLabel | None = None
    """What to predict of each edge, in place of labels of nodes."""
    adjacency: bool = False
    """Whether each line of the text lists a source and then all its targets."""

    def asked_names(self) -> list[str]:
        sets = [each.listed() for each in (self.features, self.outcomes) if each]
        given = [*chain(*sets), self.label and self.label.column]
        return [*super().asked_names(), *(name for name in given if isinstance(name, str))]


class LabelFile(TableFile):
    """A table of labels, with a row for each node that has one."""

    id: ColumnOrNone | None = None
    """false for a table without ids."""
    column: Annotated[Columns, Field(min_length=1)] | None = None
    """Several columns of 0 and 1 make a multi-label task."""
    separator: str | None = Field(default=None, min_length=1)
    """Makes a multi-label task of cells that list labels, with this between them."""
    positive: Cell | None = None
    """Of two classes, the one to detect."""
    missing: CellList | None = None
    """The cells that mean no label, besides empty ones; by default NA, unknown, their like and
    numbers below 0."""
    transform: Literal["log"] | None = None
    """For a regression: learn and score the logarithm of 1 + each label."""
    side: Literal["source", "target"] | None = None
    """Of a bipartite graph, the end whose nodes are labelled; by default the source."""
    time: Column | None = None
    """A column with the time as of which each row is asked. A node may then have several rows."""

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        several = len(self.column or ()) > 1
        if several and self.separator:
            raise fault("separator", "splits the cells of one column; name a single `column`")
        if self.positive is not None and (several or self.separator):
            raise fault("positive", "is for two classes, not for a multi-label task; remove it")
        return self


class MeasureFile(LabelFile):
    """A table of labels, as a regression reads it."""
