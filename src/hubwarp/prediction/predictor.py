"""A predictor runs a trained model on its own graph, on a new graph, or for attached nodes."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import torch

from hubwarp.config.settings import Settings
from hubwarp.config.sources import Dataset, FileSource, TablesSource
from hubwarp.data.attaching import read_new_nodes
from hubwarp.data.pairs import NodesById
from hubwarp.data.sides import check_sides
from hubwarp.data.stage import import_like
from hubwarp.errors import HubwarpError
from hubwarp.inference.inference import Readout
from hubwarp.init.archives import survey_archive
from hubwarp.models.model import Model
from hubwarp.prediction.attached import Attacher
from hubwarp.prediction.finished_run import FinishedRun
from hubwarp.prediction.link_tables import pair_tables, read_pairs, top_tables
from hubwarp.runtime.world import World
from hubwarp.store.ids import NodeNames
from hubwarp.store.record import StoreRecord
from hubwarp.store.store import GraphStore
from hubwarp.tasks.labelled import LabelledTask
from hubwarp.tasks.links import Links


class Question(NamedTuple):
    """Describes what a caller asks of a run."""

    source: FileSource | None = None
    """The source is a new graph. Without one, the run's own graph is used."""
    attach: bool = False
    """If true, `source` holds only new nodes, and their edges with the run's own graph."""
    nodes: pa.Array | None = None
    """These are the user's ids, or None for all. A bipartite graph's id is sought on both sides."""
    pairs: Path | None = None
    top: int | None = None
    embed: bool = False


def new_graph(
    edges: Path, features: Path | None = None, target_features: Path | None = None
) -> FileSource:
    """Returns the `source` of these tables.

    `edges` alone may be a whole data set, such as an npz file.
    """
    whole = None if features or target_features else survey_archive(edges)
    if whole:
        given = whole.source()
    else:
        given = {"format": "tables", "edges": str(edges), "features": features and str(features)}
    if target_features:
        given |= {"bipartite": True, "target_features": str(target_features)}
    return cast(FileSource, Dataset.parse({"name": "new", "source": given}).source)


class Answer(NamedTuple):
    """Holds the requested table in blocks. The other fields have a row for each node."""

    tables: Iterator[pa.Table] | None
    names: NodeNames
    embeddings: np.ndarray | None


class Predictor:
    """Answers questions about one run, and keeps what later questions can reuse."""

    def __init__(self, run: FinishedRun, settings: Settings) -> None:
        self._run = run
        self._settings = settings

    def check(self, question: Question) -> None:
        """Refuses a question that the run cannot answer. This needs neither graph nor device."""
        settings = self._settings
        model = self._settings.model
        source, attach, _, pairs, top, embed = question
        if attach and not isinstance(source, TablesSource):
            raise HubwarpError("attaching needs the new nodes' edges as a table", "give --edges")
        if source and model.embedding_width:
            raise HubwarpError(
                "the model has learnt an embedding for each node of its own graph, so it cannot "
                "score others; leave the graph out, or train without model.embedding"
            )
        has_hidden = len(settings.fanouts) > 1 or model.has_head or model.name == "lightgcn"
        if settings.task != "links":
            if pairs or top:
                raise HubwarpError(
                    f"the run's task is {settings.task}",
                    "--pairs and --top are for links, so leave them out, or train with "
                    "`task: links`",
                )
            if embed and not has_hidden:
                raise HubwarpError(
                    "a model of one layer has no embeddings; train with more, or set model.head"
                )
        elif (pairs and top) or not (pairs or top or embed):
            raise HubwarpError(
                "the model predicts links", "give one of --pairs and --top, or --embeddings"
            )
        elif attach and (pairs or top):
            raise HubwarpError(
                "new edges change the embeddings of the graph's own nodes too",
                "--attach gives only --embeddings, so for scores give the whole graph with --edges",
            )

    def answer(self, question: Question, world: World, scratch: Path) -> Answer:
        """Answers a question. The answer's tables must be read while `scratch` exists."""
        self.check(question)
        if isinstance(question.source, TablesSource) and len(self._run.trained_on().node_types) > 1:
            known: list[NodesById] = []
            with suppress(HubwarpError):  # A new graph does not need the run's store.
                known = self._own_by_id
            check_sides(question.source, self._run.trained_on(), known)
        if question.attach:
            return self._of_attached(question, scratch)
        if question.source:
            import_like(question.source, self._as_read(self._run.trained_on()), scratch / "store")
        store = GraphStore(scratch / "store") if question.source else self._run.store
        chosen = np.arange(store.meta.nodes, dtype=np.int32)
        if question.nodes is not None:
            chosen = _nodes_named(question.nodes, self._by_id(question, store), "the graph has")
        task = self._run.task(self._settings, store, world.device, detailed=True)
        infer = partial(self._run.infer, self._settings, store, task, world, scratch)
        if not isinstance(task, Links):
            outputs, embeddings = infer(chosen, embed=question.embed)
            return Answer(task.predictions(chosen, outputs), store.names.take(chosen), embeddings)

        # A link model's outputs are its embeddings.
        nodes = np.arange(store.meta.nodes, dtype=np.int32) if question.top else chosen
        if question.pairs:
            pairs = read_pairs(question.pairs, store, self._by_id(question, store))
            nodes = nodes if question.embed else np.unique(pairs)
        embeddings = infer(nodes).outputs
        tables = None
        if question.pairs:
            tables = pair_tables(store, pairs, task.scorer(nodes, embeddings))
        elif question.top:
            tables = top_tables(store, task, task.scorer(nodes, embeddings), chosen, question.top)
        return Answer(tables, store.names.take(nodes), embeddings)

    def _of_attached(self, question: Question, scratch: Path) -> Answer:
        assert isinstance(question.source, TablesSource)
        store = self._run.store
        settings = self._run.portable_settings()
        new = read_new_nodes(
            question.source, self._as_read(store.meta), store.ids.dtype, self._own_by_id, scratch
        )
        if question.nodes is not None:
            _nodes_named(question.nodes, NodesById.of_ends(new.names), "the new nodes have")
        task = self._run.task(settings, store, torch.device("cpu"), detailed=True)
        fanouts = settings.evaluation_fanouts or [-1 if each else 0 for each in settings.fanouts]
        if not isinstance(task, LabelledTask):
            found = self._attacher.infer(new, Readout(self._cpu_model), fanouts)
            return Answer(None, new.names, found.outputs)
        readout = Readout(self._cpu_model, task.reduce_outputs, question.embed)
        outputs, embeddings = self._attacher.infer(new, readout, fanouts)
        return Answer(task.predictions_of_new(new.names, outputs), new.names, embeddings)

    def _as_read(self, meta: StoreRecord) -> StoreRecord:
        """Returns the record by which new edges are read.

        New edges need no weights if the model reads none.
        """
        if self._settings.model.reads_weights:
            return meta
        others = [name for name in meta.edge_arrays if name != "weights"]
        return meta.model_copy(update={"edge_arrays": others})

    def _by_id(self, question: Question, store: GraphStore) -> list[NodesById]:
        return NodesById.of_ends(store.names) if question.source else self._own_by_id

    @cached_property
    def _own_by_id(self) -> list[NodesById]:
        return NodesById.of_ends(self._run.store.names)

    @cached_property
    def _attacher(self) -> Attacher:
        return Attacher(self._run.store)

    @cached_property
    def _cpu_model(self) -> Model:
        return self._run.model(self._run.portable_settings(), self._run.store.meta).eval()


def _nodes_named(ids: pa.Array, ends: list[NodesById], owner_has: str) -> np.ndarray:
    """Returns the sorted, distinct nodes with these ids.

    `owner_has` begins the error message about an unknown id.
    """
    found = np.stack([each.find(ids) for each in ends])
    unknown = found.max(axis=0) < 0
    if unknown.any():
        first = ids[int(unknown.argmax())]
        raise HubwarpError(f"{owner_has} no node '{first}'; give ids as the files have them")
    return np.unique(found[found >= 0])
