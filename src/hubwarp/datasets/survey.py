"""A data set's keys, as the heads of its files suggest them."""

import filecmp
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hubwarp.config.sources import TableSplit
from hubwarp.config.tables import EdgeFile, FeatureFile, LabelFile
from hubwarp.datasets.archives import Archive, NpzArchive
from hubwarp.datasets.feature_files import SPARSE_DENSITY
from hubwarp.datasets.layout import existing, table_file
from hubwarp.datasets.npz import read_npz
from hubwarp.datasets.raw import dense_blocks
from hubwarp.datasets.tables import names
from hubwarp.datasets.tables.edges import open_edges
from hubwarp.datasets.tables.ends import edge_columns
from hubwarp.datasets.tables.features import open_features
from hubwarp.datasets.tables.header import Clues, is_number
from hubwarp.datasets.tables.labels import label_columns, open_labels
from hubwarp.datasets.tables.listing import id_column, read_listing
from hubwarp.datasets.tables.market import MarketTable
from hubwarp.datasets.tables.nodes import Nodes
from hubwarp.datasets.tables.numbers import Numbers
from hubwarp.datasets.tables.opening import kind_of
from hubwarp.datasets.tables.splits import columns_like_a_split, split_columns, split_masks
from hubwarp.datasets.tables.table import Table
from hubwarp.datasets.tables.typed import mapped_array
from hubwarp.errors import HubwarpError
from hubwarp.files import user_path
from hubwarp.graph.store import Reading

_NOT_TEXT = {"", "na", "nan", "n/a", "null", "inf", "-inf", "true", "false"}
_FEW_CATEGORIES = 20
_SHARES = {"train": 0.6, "valid": 0.2, "test": 0.2}


class Entry(NamedTuple):
    """One key of a suggested data set, as a line of the starter config."""

    key: str
    value: object
    """None makes the entry a comment."""
    note: str = ""
    left_out: Sequence[str] = ()


def survey_archive(given: Path) -> list[Entry] | None:
    """None unless the path is a whole data set: npz, Planetoid or OGB."""
    path = existing(user_path(str(given)))
    if path.is_file() and path.name.startswith("ind.") and any(path.parent.glob("ind.*.graph")):
        given, path = given.parent, path.parent
    if path.is_dir():
        if any(path.glob("ind.*.graph")):
            return [
                Entry("format", "planetoid"),
                Entry("path", str(given)),
                Entry("normalize", "rows"),
            ]
        if not (path / "raw").is_dir():
            raise HubwarpError(
                f"{path} is neither a Planetoid nor an OGB folder; name an edge list"
            )
        return [Entry("format", "ogb"), Entry("path", str(given))]
    if not zipfile.is_zipfile(path):
        return None
    try:
        with NpzArchive(path) as archive:
            members = archive.namelist()
            if any("raw/" in name for name in members) and len(members) > 1:
                return [Entry("format", "ogb"), Entry("path", str(given))]
            if not any(name.endswith(".npy") for name in members):
                return None
            blocks = read_npz(archive, 0, with_splits=False).features
            sample = next(dense_blocks(blocks or ()), None)
    except HubwarpError as error:
        raise HubwarpError(f"{path}: {error}") from None
    except Archive.DAMAGE as error:
        raise HubwarpError(f"{path} is not an intact archive ({error}); save it again") from None
    return [Entry("format", "npz"), Entry("path", str(given)), _normalize(sample)]


def survey_tables(
    edges: Path, features: Path | None, labels: Path | None, columns: Sequence[str]
) -> list[Entry]:
    table = None
    if features and kind_of(_file(features), spec := FeatureFile(path=str(features))) in (
        "text",
        "parquet",
    ):
        table = open_features(_file(features), spec, None)
        if labels is None and (columns or table.usual(names.LABEL[:4], table.others()) is not None):
            labels = features
    if columns and labels is None:
        raise HubwarpError(f"no table is given that could hold the column '{columns[0]}'; name it")

    targets, withheld = _targets(labels, columns, table)
    if table is not None and features is not None:
        described = _feature_table(features, table, withheld)
    elif features is not None:
        dense = kind_of(_file(features), FeatureFile(path=str(features))) == "npy"
        sample = mapped_array(_file(features))[:1000] if dense else np.zeros(1)
        described = [Entry("features", str(features)), _normalize(sample)]
    else:
        described = [
            Entry("features", None, "none, so the nodes get structural ones"),
            _normalize(None),
        ]
    return [Entry("format", "tables"), _edges(edges, table), described[0], *targets, described[1]]


def _edges(given: Path, features: Table | None) -> Entry:
    path, spec = _file(given), EdgeFile(path=str(given))
    if kind_of(path, spec) == "market":
        MarketTable(path, spec)
        return Entry("edges", str(given), "an entry is an edge from its row to its column")
    table = open_edges(path, spec, _clues(features))
    found = {role: _name(table, at) for role, at in edge_columns(table, spec, Reading()).items()}
    spare = "weight" not in found and len(table.others()) > 2
    return Entry("edges", {"path": str(given), **found}, "`weight` can name a column" * spare)


def _clues(features: Table | None) -> Clues:
    """Only the ids of all nodes can tell a header of unusual names from a row of text ids."""

    def is_node(cell: str) -> bool:
        if not known and features is not None:
            known.append(Nodes(read_listing(features, id_at, []).ids, ""))
        return known[0].has(cell)

    known: list[Nodes] = []
    id_at = None if features is None else id_column(features, None, "features.id", [])
    return Clues() if id_at is None else Clues((), is_node, True)


def _targets(
    given: Path | None, columns: Sequence[str], features: Table | None
) -> tuple[list[Entry], list[int]]:
    """The labels and the split, and the columns that they take among the features."""
    shares = Entry("split", _SHARES, "stratified shares of the labelled nodes")
    if given is None:
        return [Entry("labels", None, "none, so run only the target `data` or `partitions`")], []
    spec = LabelFile.parse({"path": str(given), "column": list(columns) or None})
    table = open_labels(_file(given), spec, _clues(features))
    id_at, found = label_columns(table, spec)
    splits = [at for at in columns_like_a_split(table) if at not in found][:1]
    named = [_name(table, at) for at in found]
    value = {
        "path": str(given),
        "id": _name(table, id_at),
        "column": named[0] if len(named) == 1 else named,
    }
    entries = [
        Entry("labels", value, "with two classes, `positive` names the one to detect"),
        shares,
    ]
    shared = features is not None and filecmp.cmp(features.path, table.path, shallow=False)
    if splits:
        entries[1] = _split(given, table, splits[0])
    elif features is not None and (elsewhere := columns_like_a_split(features)[:1]):
        entries[1] = _split(features.path, features, elsewhere[0])
    taken = found if shared else _same_names(features, table, found)
    return entries, [*taken, *(columns_like_a_split(features) if features else ())]


def _same_names(features: Table | None, labels: Table, columns: Sequence[int]) -> list[int]:
    """A column that another table has under the labels' name would likely give them away."""
    if features is None or not (features.named and labels.named):
        return []
    taken = {labels.names[at] for at in columns if not labels.names[at].isdigit()}
    return [at for at, name in enumerate(features.names) if name in taken]


def _split(given: Path, table: Table, at: int) -> Entry:
    id_at, _ = split_columns(table, TableSplit(path=str(given), column=_name(table, at)))
    return Entry(
        "split", {"path": str(given), "id": _name(table, id_at), "column": _name(table, at)}
    )


def _feature_table(given: Path, table: Table, withheld: Sequence[int]) -> list[Entry]:
    id_at = id_column(table, None, "features.id", withheld)
    numeric, categorical, free = [], [], []
    masks = split_masks(table, table.others())
    for at in table.others(id_at, *withheld):
        cells = [row[at] for row in table.head if row[at].lower() not in _NOT_TEXT]
        if at in masks or not any(row[at] for row in table.head):  # As lists in Parquet are.
            free.append(at)
        elif 2 * sum(map(is_number, cells)) >= len(cells):
            numeric.append(at)
        elif len(set(cells)) <= max(min(_FEW_CATEGORIES, len(cells) - 1), len(cells) // 2):
            categorical.append(at)
        else:
            free.append(at)
    if not numeric and not categorical:
        raise HubwarpError(
            f"{table.path} has no column of numbers or categories; leave it out, to get "
            "structural features"
        )
    value: dict[str, Any] = {"path": str(given), "id": _name(table, id_at)}
    if free or withheld:
        value["columns"] = [_name(table, at) for at in sorted([*numeric, *categorical])]
    if categorical:
        value["categorical"] = [_name(table, at) for at in categorical]
    blocks = Numbers(table, numeric, "correct it").blocks() if numeric else iter(())
    _, sample = next(blocks, (0, np.zeros(1)))
    return [Entry("features", value, left_out=[table.names[at] for at in free]), _normalize(sample)]


def _normalize(sample: np.ndarray | None) -> Entry:
    """Standardizing suits measures, but not sparse columns, whose rare values it would magnify."""
    if sample is not None and (
        np.isin(sample, (0, 1)).all() or np.mean(sample != 0) <= SPARSE_DENSITY
    ):
        return Entry("normalize", "none", "or rows, or standard")
    return Entry("normalize", "standard", "each column, by the training nodes; or none, or rows")


def _name(table: Table, at: int | None) -> Any:
    """As a config names the column."""
    if at is None:
        return False
    return table.names[at] if table.named else at + 1


def _file(given: Path) -> Path:
    return table_file(user_path(str(given)))
