"""A predictor runs a trained model on its own graph, on a new graph, or with edges attached."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from hubwarp.config.settings import Settings
from hubwarp.config.sources import DatabaseSource, TablesSource
from hubwarp.data.formats.tables.ids import TEXT
from hubwarp.data.pairs import NodesById, PairTable
from hubwarp.errors import HubwarpError
from hubwarp.prediction.entities import asked_at
from hubwarp.prediction.explanation import Explanation, explain_query
from hubwarp.prediction.finished_run import FinishedRun
from hubwarp.prediction.graphs import AskedGraph, ServedStore
from hubwarp.prediction.moments import Moment, time_column_name, warn_if_trained_long_before
from hubwarp.prediction.node_tables import node_tables
from hubwarp.prediction.occlusion import Occluder
from hubwarp.prediction.pair_queries import pairs_as_of, stored_edge
from hubwarp.prediction.pair_tables import pair_tables, read_pairs
from hubwarp.prediction.question import (
    UNSEEN_NODES,
    Question,
    check_at,
    for_unseen,
    serves_unseen_nodes,
)
from hubwarp.prediction.top_tables import top_tables
from hubwarp.progress import log
from hubwarp.runtime.world import World
from hubwarp.store.events import EventExamples, Queries, just_after
from hubwarp.store.examples import NodeExamples, has_label
from hubwarp.store.ids import NodeNames
from hubwarp.store.record import ExamplesRecord, StoreRecord
from hubwarp.store.store import GraphStore

# The readers of new graphs are imported only when they are needed, since that takes long.
if TYPE_CHECKING:
    from hubwarp.data.attaching import AddedEdges


class Answer(NamedTuple):
    """Holds the requested table in blocks, and any embeddings with the names of their nodes."""

    tables: Iterator[pa.Table] | None
    asked_ids: np.ndarray | None = None
    """The question's `nodes` in their order, spelt as the tables and `names` spell them."""
    names: NodeNames | None = None
    embeddings: np.ndarray | None = None


class Predictor:
    """Answers questions about one run, and keeps what later questions can reuse."""

    def __init__(self, run: FinishedRun, settings: Settings) -> None:
        self._run = run
        self._settings = settings

    def answer(self, question: Question, world: World, scratch: Path) -> Answer:
        """Answers a question. The answer's tables must be read while `scratch` exists."""
        question.check(self._settings, self._trained)
        served = self._served(question, scratch)
        table = None
        if question.pairs:
            table = read_pairs(question.pairs, served.store.meta, served.by_id)
        graph, pairs = self._graph(question, served, table, world, scratch)
        moment = Moment.of(question.at, graph)
        examples = self._trained.examples

        tables = None
        if table:
            tables = pair_tables(graph, table, pairs, moment)
            if not question.embed:
                return Answer(tables)
        else:
            warn_if_trained_long_before(moment.time, graph)
        asked_ids = None
        if question.nodes is None:
            nodes = self._all_listed(question, graph, moment)
        else:
            found = graph.require(question.nodes, self._entity_types)
            is_new = found >= graph.meta.nodes
            if not question.top:  # A new node's id does not stand for its namesake too.
                found[is_new.any(axis=0) & ~is_new] = -1
            nodes = np.unique(found[found >= 0]).astype(np.int32)
            asked_ids = graph.names_of(found.max(axis=0)).ids
        if question.top:
            tables = top_tables(graph, nodes, question.top, moment.cutoff)
            if not question.embed:
                return Answer(tables, asked_ids)
        if examples.are_pairs:  # A link model's outputs are its embeddings.
            embeddings: np.ndarray | None = graph.of_nodes(nodes, moment.cutoff).outputs
        else:
            times = moment.times_for(nodes, graph)
            outputs, embeddings = graph.of_nodes(nodes, just_after(times), embed=question.embed)
            if not examples.of_edges:
                tables = node_tables(graph, nodes, times, outputs)
        return Answer(tables, asked_ids, graph.names_of(nodes), embeddings)

    def explain(
        self, ids: Sequence[str], at: str | None, label: str | None, scratch: Path
    ) -> Explanation:
        """Explains the prediction for a node of the run's own graph, or for a pair of its nodes."""
        examples = self._trained.examples
        _check_ends(ids, examples)
        check_at(at, self._trained)
        occluder = self._occluder
        on_the_cpu = World(torch.device("cpu"))
        graph = AskedGraph(self._own, occluder.settings, occluder.task, on_the_cpu, scratch)
        moment = Moment.of(at, graph)
        if len(ids) == 1:
            nodes = self._labelled_node(graph, ids[0])
            moment = moment._replace(time=float(np.max(moment.times_for(nodes, graph))))
            queries = Queries.as_of(nodes[None], moment.cutoff)
        elif examples.of_edges:
            queries, moment = stored_edge(graph, _pair(graph, ids), moment)
        else:
            queries = pairs_as_of(graph, _pair(graph, ids)[None], moment)
        return explain_query(occluder, queries, moment.time, label)

    def _labelled_node(self, graph: AskedGraph, id_text: str) -> np.ndarray:
        """Returns an array of the one node with this id whose type has labels."""
        found = graph.require(pa.array([id_text], TEXT), self._entity_types)
        nodes = found[found >= 0]
        if len(nodes) == 1:
            return nodes
        # Both sides of a static bipartite graph have the id.
        labelled = graph.types_of(NodeExamples.of(graph.store).nodes_in("train")[:1])
        return nodes[graph.types_of(nodes) == labelled]

    def _served(self, question: Question, scratch: Path) -> ServedStore:
        """Returns the run's own store, or imports the question's new graph."""
        source = question.source
        if isinstance(source, TablesSource) and self._trained.is_bipartite:
            from hubwarp.data.sides import check_sides

            known: list[NodesById] = []
            with suppress(HubwarpError):  # A new graph does not need the run's store.
                known = self._own.by_id
            check_sides(source, self._trained, known)
        if source is None or question.attach:
            return self._own
        from hubwarp.data.new_graph import import_like

        import_like(source, self._as_read(self._trained), scratch / "store")
        return ServedStore(self._run, GraphStore(scratch / "store"))

    def _graph(
        self,
        question: Question,
        served: ServedStore,
        table: PairTable | None,
        world: World,
        scratch: Path,
    ) -> tuple[AskedGraph, np.ndarray]:
        """Returns the graph with all that the question adds to it, and the pairs of its `table`.

        On a graph of events, a pair's unknown end is added as a node without a past.
        """
        store = served.store
        fix = None if store.meta.events or question.attach else "remove the row"
        pairs = table.nodes(served.by_id, fix) if table else np.empty((0, 2), np.int32)
        if not question.attach and (pairs >= 0).all():
            task = self._run.task(self._settings, store, world.device, detailed=True)
            return AskedGraph(served, self._settings, task, world, scratch), pairs

        from hubwarp.data.attaching import read_additions
        from hubwarp.prediction.attached import AttachedGraph

        source = question.source if question.attach else None
        meta = self._as_read(store.meta)
        if source and (meta.typed or isinstance(source, DatabaseSource)):
            from hubwarp.data.formats.database.new_rows import read_new_rows
            from hubwarp.data.new_graph import database_like

            source = database_like(source, meta)
            assert isinstance(source, DatabaseSource)
            new, added = read_new_rows(source, store, served.by_id, scratch)
        else:
            assert isinstance(source, TablesSource | None)
            newcomers = table if meta.events else None
            ids = store.ids.dtype
            new, added = read_additions(source, newcomers, meta, ids, served.by_id, scratch)
        if len(new.names.ids) and not serves_unseen_nodes(self._settings, meta):
            first = new.names.take(slice(1)).ids[0]
            raise HubwarpError(
                f"{UNSEEN_NODES}, such as '{first}'; attach only edges between its own "
                f"nodes, or {for_unseen(self._settings)}"
            )
        _check_times(question, added, meta)
        graph = AttachedGraph(served, new, added, scratch)
        if table:
            pairs = new.pairs_of(table, served.by_id)
            if pairs.min() < 0:
                fix = "remove the row, or give its features with --attach"
                table.refuse_unknown(pairs, served.by_id, fix)
            unknown = np.setdiff1d(pairs[pairs >= meta.nodes], added.ends)
            if len(unknown):
                log.warning(
                    "%s of the pairs' nodes, such as '%s', are new and have no past",
                    f"{len(unknown):,}",
                    graph.names_of(unknown).ids[0],
                )
        return graph, pairs

    def _all_listed(self, question: Question, graph: AskedGraph, moment: Moment) -> np.ndarray:
        """Returns the sorted nodes that the answer has rows for, if the question names none."""
        typed = self._trained.typed
        if question.attach:
            nodes = _touched(graph, whole_edges=bool(graph.meta.events or question.top))
        elif typed and typed.forecast:
            nodes = asked_at(moment.time, graph.store, typed.forecast)
        else:
            nodes = graph.store.entities()
            if moment.is_given:
                nodes = nodes[~(graph.store.node_times[nodes] > moment.time)]
        nodes = nodes[np.isin(graph.types_of(nodes), self._entity_types)]
        if len(nodes) == 0:
            raise HubwarpError("the new files touch no node that the model scores; add their edges")
        return nodes

    @cached_property
    def _entity_types(self) -> list[int]:
        """The types of node that are listed. Of a graph of events, only the labelled type is."""
        meta = self._trained
        examples = meta.examples
        if meta.typed:
            return [meta.typed.entity]
        if meta.events and not examples.have_two_ends:
            with suppress(HubwarpError):  # A new graph does not need the run's store.
                store = self._run.store
                labelled = EventExamples.of(store)
                first = labelled.ends[has_label(labelled.labels).argmax(), 0]
                return [int(store.node_types[first])]
        return list(range(len(meta.node_types)))

    def _as_read(self, meta: StoreRecord) -> StoreRecord:
        """Returns the record by which new edges are read.

        New edges need no weights if the model reads none.
        """
        if self._settings.model.reads_weights:
            return meta
        others = [name for name in meta.edge_arrays if name != "weights"]
        return meta.model_copy(update={"edge_arrays": others})

    @cached_property
    def _trained(self) -> StoreRecord:
        return self._run.trained_on()

    @cached_property
    def _own(self) -> ServedStore:
        return ServedStore(self._run, self._run.store)

    @cached_property
    def _occluder(self) -> Occluder:
        with torch.inference_mode(False):  # Occlusion may need a gradient through the model.
            return Occluder(self._own)


def _check_ends(ids: Sequence[str], examples: ExamplesRecord) -> None:
    """Refuses to explain a pair with a model of nodes, or a node with a model of pairs."""
    if examples.have_two_ends:
        if len(ids) != 2:
            raise HubwarpError(
                f"the model predicts {'links' if examples.are_pairs else 'the labels of edges'}",
                "give only --pair, with the ids of a source and a target",
            )
    elif len(ids) != 1:
        raise HubwarpError(
            "the model predicts the labels of nodes", "give only --node, with the id of one node"
        )


def _pair(graph: AskedGraph, ids: Sequence[str]) -> np.ndarray:
    """Returns the source and the target that have these ids."""
    relation = graph.meta.relation
    ends = zip(ids, (relation.source, relation.target), strict=True)
    return np.concatenate([graph.require(pa.array([text], TEXT), [code])[0] for text, code in ends])


def _touched(graph: AskedGraph, *, whole_edges: bool) -> np.ndarray:
    """Returns the new nodes, and the ends of the new edges.

    Without `whole_edges`, an edge that only joins a new node to the graph lists that node alone.
    """
    edges = graph.added_edges
    if not whole_edges:
        edges = edges[edges.max(axis=1) < graph.meta.nodes]
    return np.union1d(np.arange(graph.meta.nodes, graph.size, dtype=np.int32), edges)


def _check_times(question: Question, added: "AddedEdges", meta: StoreRecord) -> None:
    """Lets new events lack their times only if the question is about the end of the data."""
    if not (meta.events and meta.events.timed and added.events and added.events.times is None):
        return
    fix = f"add a column named {time_column_name(meta.events)}"
    if question.at is not None or question.pairs:
        raise HubwarpError("the new edges have no times, so nothing tells who may read them", fix)
    log.warning("the new edges have no times, and count as the latest; to place them, %s", fix)
