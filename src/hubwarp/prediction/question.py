"""A `Question` is what a caller asks of a run. Some can be refused before any graph is read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, cast

import pyarrow as pa

from hubwarp.config.dataset import Dataset
from hubwarp.config.settings import Settings
from hubwarp.config.sources import DatabaseSource, FileSource, TablesSource
from hubwarp.errors import HubwarpError
from hubwarp.init.archives import has_node_attributes, survey_archive
from hubwarp.store.record import StoreRecord

UNSEEN_NODES = (
    "the model has learnt an embedding for each node of its own graph, so it cannot score others"
)


class Question(NamedTuple):
    """Describes what a caller asks of a run."""

    source: FileSource | None = None
    """The source is a new graph. Without one, the run's own graph is used."""
    attach: bool = False
    """If true, `source` holds only new nodes and new edges, which join the run's own graph."""
    nodes: pa.Array | None = None
    """These are the user's ids, or None for all. A bipartite graph's id is sought on both sides."""
    pairs: Path | None = None
    top: int | None = None
    embed: bool = False
    at: str | None = None
    """The time as of which to answer, as the user wrote it, or None for the end of the data."""

    def has_table(self, trained: StoreRecord) -> bool:
        """Tells whether the answer has a table, and not embeddings alone."""
        of_nodes = not trained.examples.have_two_ends
        return bool(of_nodes or self.pairs or self.top)

    def check(self, settings: Settings, trained: StoreRecord) -> None:
        """Refuses the question if a run with these settings and this store cannot answer it."""
        if self.attach and not isinstance(self.source, TablesSource | DatabaseSource):
            flag = "--database" if trained.typed else "--edges"
            raise HubwarpError("attaching needs the new edges as a table", f"give {flag}")
        if self.source and not self.attach and not serves_unseen_nodes(settings, trained):
            raise HubwarpError(f"{UNSEEN_NODES}; leave the graph out, or {for_unseen(settings)}")
        check_at(self.at, trained)
        if settings.task == "links":
            if (self.pairs and self.top) or not (self.pairs or self.top or self.embed):
                raise HubwarpError(
                    "the model predicts links", "give one of --pairs and --top, or --embeddings"
                )
            return
        if trained.examples.of_edges:
            if self.top or not (self.pairs or self.embed):
                raise HubwarpError(
                    "the model predicts the labels of edges",
                    "give --pairs a table of the edges to score, and no --top",
                )
        elif self.pairs or self.top:
            raise HubwarpError(
                f"the run's task is {settings.task}",
                "--pairs and --top are for links, so leave them out, or train with `task: links`",
            )
        model = settings.model
        has_hidden = len(settings.fanouts) > 1 or model.has_head or model.name == "lightgcn"
        if self.embed and not has_hidden:
            raise HubwarpError(
                "a model of one layer has no embeddings; train with more, or set model.head"
            )


def check_at(at: str | None, trained: StoreRecord) -> None:
    """Refuses a time to answer as of, if the model reads no times."""
    if at is not None and not (trained.events and trained.events.timed):
        raise HubwarpError(
            "the model reads no times",
            "leave --at out, or train on a data set with `edges.time` that is split by time",
        )


def serves_unseen_nodes(settings: Settings, trained: StoreRecord) -> bool:
    """Tells whether the model can score a node that has no embedding, and so gets zeros.

    Training on events gives zeros to the nodes that it cannot see yet, and two_tower computes a
    source from its links.
    """
    model = settings.model
    return not model.embedding_width or trained.events is not None or model.name == "two_tower"


def for_unseen(settings: Settings) -> str:
    """Says how to train a model that scores other nodes, in place of one that cannot."""
    if settings.model.name == "lightgcn":  # It is nothing but its embeddings.
        return (
            "train two_tower" if settings.task == "links" else "train another model, such as sage"
        )
    return "train without model.embedding"


def new_graph(
    edges: Sequence[Path], features: Sequence[Path] = (), target_features: Sequence[Path] = ()
) -> FileSource:
    """Returns the `source` of these tables, each of which may come in several files.

    `edges` alone may be a whole data set, such as an npz file, or a graph's file with its nodes.
    """
    is_alone = len(edges) == 1 and not (features or target_features)
    whole = survey_archive(edges[0]) if is_alone else None
    if whole:
        given = whole.source()
    else:
        if is_alone and has_node_attributes(str(edges[0])):
            features = edges
        tables = {"edges": edges, "features": features, "target_features": target_features}
        given = {key: list(map(str, paths)) for key, paths in tables.items() if paths}
        given |= {"format": "tables", "bipartite": True if target_features else None}
    return cast(FileSource, Dataset.parse({"name": "new", "source": given}).source)


def new_database(given: Path | Mapping[str, Path]) -> FileSource:
    """Returns the `source` of a database's file or folder, or of its tables' files by name."""
    if isinstance(given, Path):
        return DatabaseSource(format="database", path=str(given))
    tables = {name: {"path": str(path)} for name, path in given.items()}
    return DatabaseSource.parse({"format": "database", "tables": tables})
