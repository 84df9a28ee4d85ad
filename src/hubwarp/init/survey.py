"""This module opens the files of `format: tables`, and finds the columns that join them.

Other modules then suggest the keys of the labels, the split and the features, in this order.
"""

from collections.abc import Sequence
from functools import cache

from hubwarp.config.tables import FEATURE_KEYS, Dialect, EdgeFile, FeatureFile, LabelFile
from hubwarp.data.formats.paths import table_parts
from hubwarp.data.formats.tables import names
from hubwarp.data.formats.tables.ends import edge_columns
from hubwarp.data.formats.tables.header import Clues
from hubwarp.data.formats.tables.kinds import GRAPHS, MATRICES, kind_of
from hubwarp.data.formats.tables.labels import label_columns
from hubwarp.data.formats.tables.listing import id_column, read_listing
from hubwarp.data.formats.tables.market import MarketTable
from hubwarp.data.formats.tables.nodes import Nodes
from hubwarp.data.formats.tables.opening import open_table
from hubwarp.data.formats.tables.splits import columns_like_a_split, own_split
from hubwarp.data.formats.tables.table import Table
from hubwarp.data.formats.tables.typed import ArrayTable
from hubwarp.errors import HubwarpError
from hubwarp.init.archives import has_node_attributes
from hubwarp.init.columns import (
    content_of,
    edge_time_column,
    holds_names,
    holds_weights,
    is_same_file,
)
from hubwarp.init.dates import check_date_order, clear_date_format
from hubwarp.init.draft import Draft
from hubwarp.init.edge_values import EdgeValueSurvey
from hubwarp.init.ends import Ends
from hubwarp.init.features import survey_features, withheld_columns
from hubwarp.init.label_rows import OF_EDGES, check_labels_nodes, survey_label_time
from hubwarp.init.labels import survey_label_column, survey_label_values
from hubwarp.init.questions import check_all_are_links, check_direction, ids_question
from hubwarp.init.splits import survey_split
from hubwarp.store.encoding import Reading

_COLUMN_KEYS = ("source", "target", "weight", "time", "id", "column", "label.column")


class TableSurvey:
    """A survey reads the files that a draft names, and fills in the draft's other keys."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._tables: dict[str, Table] = {}
        """These are the files of features and labels that are tables, and not matrices, by role."""
        self._ids: dict[str, int | None] = {}
        self._edges: EdgeValueSurvey | None = None
        """This is None if the edges are a matrix."""
        self.ends: Ends | None = None

    def run(self) -> None:
        draft = self._draft
        tables = self._tables
        self._find_graph_nodes()
        for key in filter(draft.table, FEATURE_KEYS):
            if f"{key}.path" not in draft.values:
                raise HubwarpError(
                    f"a column or a key of the {key.replace('_', ' ')} is given, but no file",
                    f"name the file with --{key.replace('_', '-')}",
                )
            if self._kind(key) not in MATRICES:
                tables[key] = self._open(key, FeatureFile, Clues())
        self._find_labels()
        self._survey_edges()
        labels = self._open("labels", LabelFile, self._clues()) if draft.table("labels") else None
        if labels and not (self._edges and is_same_file(labels, self._edges.table)):
            survey_label_column(draft, labels)
        if labels and self._edges and draft.task != "links":
            check_labels_nodes(draft, labels, self._edges.table)
            has_features = any(is_same_file(labels, table) for table in tables.values())
            survey_label_time(draft, labels, self._edges.table, has_features=has_features)
        columns = self._label_columns(labels) if labels else []
        for key, table in tables.items():
            withheld = withheld_columns(draft, table, labels, columns)
            usual = id_column(table, draft.values.get(f"{key}.id"), f"{key}.id", withheld)
            self._choose_id(key, table, usual, withheld)
        if labels:
            tables["labels"] = labels
        self._check_date_orders()
        self._survey_sides()
        for role, table in tables.items():
            free = table.others(self._ids[role], *(columns if role == "labels" else ()))
            draft.split_columns[role] = own_split(table, free)
        survey_split(draft, self.tables())
        if self._edges:
            self._edges.survey_columns(labels, columns)
        may_direct = not self._edges or self._edges.table.directed is None
        if (
            may_direct
            and draft.task != "links"
            and not draft.values.get("bipartite")
            and draft.has_events()
        ):
            draft.suggest("directed", True, "a model tells an edge's source from its target")
        survey_features(draft, tables, self._ids, columns)

    def tables(self) -> dict[str, Table]:
        """Returns the files that are tables, by their keys."""
        return ({"edges": self._edges.table} if self._edges else {}) | self._tables

    def _find_graph_nodes(self) -> None:
        """Takes the features from a graph's file, if its nodes have attributes."""
        draft = self._draft
        path = draft.values["edges.path"]
        encoding = draft.values.get("edges.encoding")
        if "features.path" not in draft.values and has_node_attributes(path, encoding):
            draft.values["features.path"] = path
            if encoding:
                draft.values["features.encoding"] = encoding

    def _kind(self, role: str) -> str:
        return kind_of(table_parts(self._draft.values[f"{role}.path"]))

    def _open(self, role: str, kind: type[Dialect], clues: Clues) -> Table:
        """Opens a role's table, and resolves negative column numbers in the draft.

        A flag may count columns back from the last, while a config counts from the first.
        """
        values = self._draft.values
        paths = table_parts(values[f"{role}.path"])
        keys = (f"{role}.{name}" for name in _COLUMN_KEYS)
        back = {key: values.pop(key) for key in keys if _counts_back(values.get(key))}
        spec = kind.parse(self._draft.table(role), role)
        table = open_table(paths, spec.model_copy(update={"where": None}), clues)
        date_format = clear_date_format(table)
        if date_format:
            self._draft.suggest(f"{role}.date_format", date_format, "no other fits all the dates")
        if date_format or spec.where:
            table = open_table(paths, kind.parse(self._draft.table(role), role), clues)
        for key, number in back.items():
            if -number > len(table.names):
                raise HubwarpError(
                    f"{table.path} has only {len(table.names)} columns", f"correct `{key}`"
                )
            values[key] = table.name_for(len(table.names) + number)
        if not table.head:
            what = "edges" if role == "edges" else "rows"
            raise HubwarpError(f"{table.path} has a header but no {what}; add them")
        return table

    def _check_date_orders(self) -> None:
        """Asks how the times of the edges and of the labels are spelt, if that is still open."""
        values = self._draft.values
        tables = self.tables()
        for role, table in tables.items():
            time = values.get(f"{role}.time")
            if time and not table.dialect.date_format:
                alike = [each for each in tables if is_same_file(tables[each], table)]
                check_date_order(table, table.require(time, f"{role}.time"), alike)

    def _clues(self) -> Clues:
        """Returns clues from the features' ids.

        Only the ids of all nodes can tell a header of unusual names from a row of text ids.
        """
        table = self._tables.get("features")
        if table is None:
            return Clues()
        id_at = id_column(table, self._draft.values.get("features.id"), "features.id", [])
        if id_at is None:
            return Clues()
        nodes = cache(lambda: Nodes(read_listing(table, id_at, []).ids, ""))
        return Clues((), lambda cell: nodes().has(cell), True)

    def _find_labels(self) -> None:
        """Looks for the labels in the table of features, if no file of labels is named."""
        draft = self._draft
        table = self._tables.get("features")
        if "labels.path" in draft.values or draft.table("edges.label"):
            return
        at = table.usual(names.SURE_LABEL, table.others()) if table else None
        if table and at is not None and (draft.task == "links" or self._kind("features") in GRAPHS):
            at = None if holds_names(table, at) else at  # A graph's file calls a name a label.
        if table and (draft.table("labels") or at is not None):
            draft.read_from("labels", "features")
        elif draft.table("labels"):
            raise HubwarpError(
                "no table is given that could hold the labels",
                f"{OF_EDGES}; for labels of nodes, name a table of nodes with --labels",
            )
        elif draft.task != "links":
            draft.notes["labels"] = ["none, so run only the target `data` or `partitions`"]

    def _survey_edges(self) -> None:
        """Suggests the keys of `edges`."""
        draft = self._draft
        if self._kind("edges") == "Matrix Market":
            draft.notes["edges"] = ["an entry is an edge from its row to its column"]
            spec = EdgeFile.parse(draft.table("edges"), "edges")
            matrix = MarketTable(table_parts(spec.path)[0], spec)
            draft.weighted = matrix.valued and spec.weight is not False
            draft.doubtful.add("edges.weight")
            return
        table = self._open("edges", EdgeFile, self._clues())
        self._edges = EdgeValueSurvey(draft, table)
        taken = self._edges.survey_label()
        spec = EdgeFile.parse(draft.table("edges"), "edges")
        columns = edge_columns(table, spec, Reading(), taken)
        if "edges.time" not in draft.given:
            time_at = edge_time_column(table, table.others(*columns.values(), *taken))
            if time_at is not None:
                columns["time"] = time_at
        spare = table.others(*columns.values(), *taken)
        split = own_split(table, spare)
        self._ask_about_edges(table, columns, [at for at in spare if at not in split])
        for role, at in columns.items():
            draft.suggest(f"edges.{role}", table.name_for(at))
        if "weight" not in columns and table.others(*columns.values()):
            draft.notes["edges"] = ["`weight` can name a column"]
        draft.weighted = "weight" in columns
        if draft.weighted and not holds_weights(table, columns["weight"]):
            draft.doubtful.add("edges.weight")
        self.ends = Ends(table, columns)
        draft.split_columns["edges"] = split

    def _ask_about_edges(self, table: Table, columns: dict[str, int], spare: list[int]) -> None:
        """Asks which rows are edges and which way they lead, where no flag and no name tells."""
        draft = self._draft
        if "edges.where" not in draft.given and not draft.table("edges.label"):
            if "weight" in columns and "edges.weight" not in draft.given:
                spare = [*spare, columns["weight"]]
            if draft.task != "links":
                spare = [at for at in spare if names.key(table.names[at]) in names.LINK_MARK]
            if draft.values.get("labels.path") != draft.values["edges.path"]:
                check_all_are_links(table, spare)
        if table.directed is not None:
            draft.suggest("directed", table.directed, "as the file says")
        if draft.values.get("directed") and not draft.given & {"edges.source", "edges.target"}:
            check_direction(table, columns)

    def _choose_id(self, role: str, table: Table, usual: int | None, taken: Sequence[int]) -> None:
        at = usual
        if self.ends and f"{role}.id" not in self._draft.values:
            at = self.ends.id_column(table, usual, taken)
            column = self.ends.other_numbering(table, at, taken)
            if column is not None and not isinstance(table, ArrayTable):
                alike = (key for key, each in self._tables.items() if is_same_file(each, table))
                raise ids_question(table, sorted({role, *alike}), column, at)
        self._ids[role] = at
        note = "" if at == usual else "as it matches the ids of the edges"
        self._draft.suggest(f"{role}.id", False if at is None else table.name_for(at), note)

    def _label_columns(self, table: Table) -> list[int]:
        draft = self._draft
        note = ""
        id_at, found = label_columns(table, LabelFile.parse(draft.table("labels"), "labels"))
        if "labels.column" not in draft.values and holds_names(table, found[0]):
            others = table.others(id_at, *found, *columns_like_a_split(table))
            note = f"as {table.listed(found)} holds names"
            found = [at for at in others if content_of(table, at) == "categorical"]
            if len(found) != 1:
                raise HubwarpError(
                    f"{table.path}: the labels are not clear, {note}", "set `labels.column`"
                )
        self._choose_id("labels", table, id_at, found)
        named = [table.name_for(at) for at in found]
        if "labels.column" not in draft.values:
            draft.suggest("labels.column", named[0] if len(named) == 1 else named, note)
        survey_label_values(draft, table, found)
        return found

    def _survey_sides(self) -> None:
        """Suggests `bipartite`, and finds the side that the labels and the features are of."""
        draft = self._draft
        ends = self.ends
        with_ids = {
            role: (table, at)
            for role, table in self._tables.items()
            if (at := self._ids[role]) is not None
        }
        if "bipartite" not in draft.given:
            has_nodes = bool(draft.table("features") or draft.table("labels"))
            if draft.table("target_features") or (
                ends and ends.are_two_kinds(list(with_ids.values()), has_nodes=has_nodes)
            ):
                draft.suggest("bipartite", True, "sources and targets are two kinds of node")
            else:
                draft.notes["bipartite"] = ["true, if sources and targets are two kinds of node"]
        if not (draft.values.get("bipartite") and ends):
            return
        if "labels" in with_ids and "labels.side" not in draft.given:
            side = ends.side_of(*with_ids["labels"])
            if side is None:
                path = with_ids["labels"][0].path
                raise HubwarpError(
                    f"{path} may label either end", "set `labels.side` to source or target"
                )
            draft.suggest("labels.side", side)
        may_be_either = "features" in with_ids and not draft.table("target_features")
        if may_be_either and ends.side_of(*with_ids["features"]) == "target":
            draft.move("features", "target_features")
            self._tables["target_features"] = self._tables.pop("features")
            self._ids["target_features"] = self._ids["features"]


def _counts_back(column: object) -> bool:
    return isinstance(column, int) and column < 0
