"""The files under a data set's `links`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from hubwarp.config.sources import FileSource, TablesSource
from hubwarp.data.formats.layout import link_files
from hubwarp.data.formats.tables.ids import joined
from hubwarp.data.pairs import NodesById, PairTable
from hubwarp.data.raw import RawGraph, checked_user_ids
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.store import Reading


def added_ends(source: TablesSource) -> list[pa.Array]:
    """With `unknown_nodes: add`, the sources and the targets that are to be nodes."""
    if source.unknown_nodes != "add" or not source.links:
        return []
    like_edges = Reading(source=source.edges.source, target=source.edges.target)
    tables = [table for _, table in _tables(source, like_edges, ())]
    return [joined([table.ids[end] for table in tables]) for end in range(2)]


def nodes_by_id(raw: RawGraph) -> list[NodesById]:
    """Finds the graph's sources, and its targets."""
    sides = None if raw.sides is None else np.repeat([0, 1], raw.sides)
    return NodesById.of_ends(checked_user_ids(raw), sides)


def given_links(source: FileSource, raw: RawGraph) -> dict[str, np.ndarray]:
    """By their keys, as nodes of the graph. An end that `unknown_nodes` drops is -1."""
    if not source.links:
        return {}
    ends, found = nodes_by_id(raw), {}
    fix: str | None = "remove the row"
    if isinstance(source, TablesSource):
        fix = None if source.unknown_nodes else f"{fix}, or set `unknown_nodes` to add or drop"
    for name, table in _tables(source, Reading.model_validate(raw.reading), ends):
        with _told_of(name):
            found[name] = table.nodes(ends, fix)
        if unknown := np.count_nonzero(found[name].min(axis=1) < 0):
            log.info("links.%s: %s pairs name an unknown node, and are dropped", name, unknown)
    return found


def _tables(
    source: FileSource, edges: Reading, ends: Sequence[NodesById]
) -> Iterator[tuple[str, PairTable]]:
    for name, paths in link_files(source).items():
        with _told_of(name):
            table = PairTable(paths, getattr(source.links, name), edges, ends)
        yield name, table


@contextmanager
def _told_of(name: str) -> Iterator[None]:
    """The tables' errors name the keys of `edges`."""
    try:
        yield
    except HubwarpError as error:
        told = str(error).replace("`edges.", f"`links.{name}.")
        raise HubwarpError(f"links.{name}: {told}") from None
