"""This module reads a graph's file with NetworkX, as a table of its edges or of its nodes."""

import io
import re
import warnings
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from hubwarp.config.tables import Dialect, PairFile
from hubwarp.data.formats.tables.ids import as_text
from hubwarp.data.formats.tables.names import key
from hubwarp.data.formats.tables.records import RecordTable, column_of
from hubwarp.data.formats.tables.table import Table
from hubwarp.data.formats.tables.text import text_blocks
from hubwarp.errors import HubwarpError
from hubwarp.store.record import SIDES

_LISTS = ("an adjacency list", "a NetworkX edge list")
"""These formats do not say whether their graph is directed."""
# A drawing's coordinates come from all the edges, so they would give held-out links away.
_DRAWING = {"Pajek": ("x", "y", "shape"), "GML": ("graphics", "LabelGraphics"), "GEXF": ("viz",)}
_PAJEK_SECTION = r"(?im)^\*(?:arcs|edges|matrix).*\n"


def graph_table(path: Path, kind: str, spec: Dialect) -> Table:
    """Returns the graph's edges if `spec` is of pairs, and otherwise its nodes."""
    text = "".join(text_blocks(path, spec.encoding))
    try:
        graph = _parsed(text, kind, spec.delimiter)
    except MemoryError:
        raise
    except Exception as error:  # NetworkX passes on whatever its parsers raise.
        cause = str(error)[:200] or "it ends too early"
        raise HubwarpError(f"{path} cannot be read as {kind} ({cause}); save it again") from None
    if not isinstance(spec, PairFile):
        return _table(path, kind, ["id"], graph.nodes(data=True))
    table = _table(path, kind, SIDES, graph.edges(data=True))
    table.node_ids = as_text(column_of(list(graph)))
    table.directed = None if kind in _LISTS else graph.is_directed()
    return table


def _table(path: Path, kind: str, own: Sequence[str], items: Iterable[Sequence[Any]]) -> Table:
    """Returns a table of `items`, which have a cell for each `own` column and then attributes."""
    # GEXF gives a node its id as a label, if the node has no other.
    found = (
        name
        for first, *_, attributes in items
        for name, value in attributes.items()
        if name != "label" or value != first
    )
    unused = ("id", "key", "networkx_key", *_DRAWING.get(kind, ()))
    names = [name for name in dict.fromkeys(found) if name not in unused]
    shown = [f"{name} attribute" if key(str(name)) in own else str(name) for name in names]
    return RecordTable(
        path, [*own, *shown], lambda: ([*ids, *map(each.get, names)] for *ids, each in items)
    )


@lru_cache(maxsize=1)  # One file often serves for the edges, the features and the labels.
def _parsed(text: str, kind: str, delimiter: str | None) -> Any:
    import networkx as nx

    with warnings.catch_warnings(action="ignore"):
        match kind:
            case "GraphML":
                return _with_defaults(nx.parse_graphml(text.lstrip()))
            case "GEXF":
                return _with_defaults(nx.read_gexf(io.StringIO(text.lstrip())))
            case "GML":
                return _by_label(nx.parse_gml(_as_multigraph(text), label=None))
            case "Pajek":
                return _pajek(text)
    lines = [line.strip() for line in text.split("\n") if line.strip()[:1] not in ("", "#", "%")]
    # As a directed graph, the lists keep the order of each pair. No line holds a zero byte.
    options = {"create_using": nx.MultiDiGraph, "comments": "\0"}
    if kind != "an adjacency list":
        return nx.parse_edgelist(lines, **options)
    marks = re.escape(delimiter) if delimiter else r"[\s,;|]+|:(?=\s|$)"
    cells = (filter(None, map(str.strip, re.split(marks, line))) for line in lines)
    return nx.parse_adjlist(map("\x01".join, cells), delimiter="\x01", **options)


def _with_defaults(graph: Any) -> Any:
    """Gives the attributes their default values, which NetworkX keeps apart."""
    for part, items in (("node", graph.nodes(data=True)), ("edge", graph.edges(data=True))):
        for *_, attributes in items:
            attributes |= graph.graph.get(f"{part}_default", {}) | attributes
    return graph


def _as_multigraph(gml: str) -> str:
    """Allows repeated edges, which published files have without saying so."""
    if "multigraph" in gml:
        return gml
    return re.sub(r"\bgraph\s*\[", "graph [ multigraph 1", gml, count=1)


def _by_label(graph: Any) -> Any:
    """Names a GML graph's nodes by their labels, as NetworkX wrote them, if each has its own."""
    import networkx as nx

    labels = dict(graph.nodes(data="label"))
    are_names = None not in labels.values() and len(set(labels.values())) == len(labels)
    return nx.relabel_nodes(graph, labels) if are_names else graph


def _pajek(text: str) -> Any:
    """Parses Pajek's format, and refuses the forms that NetworkX would misread."""
    import networkx as nx

    text = re.sub(r"(?m)^\s*+(%.*\n)?", "", text)
    text = re.sub(rf"{_PAJEK_SECTION}(?=\*|\Z)", "", text)
    sections = re.findall(_PAJEK_SECTION, text)
    if len(sections) > 1 or "list" in "".join(sections).lower():
        raise ValueError("only one section of *Edges, *Arcs or *Matrix is read")
    graph = nx.parse_pajek(text)
    stated = re.search(r"(?im)^\*vertices\s+(\d+)", text)
    if not stated or len(graph) != int(stated[1]):
        raise ValueError("each vertex needs a line under *Vertices, with a label of its own")
    return graph
