"""An `AskedGraph` is the graph on which a run's model answers one question."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch

from hubwarp.config.settings import Settings
from hubwarp.data.pairs import NodesById
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import Events
from hubwarp.inference.inference import Inferred
from hubwarp.models.model import Model
from hubwarp.prediction.finished_run import FinishedRun
from hubwarp.prediction.merged_draws import Rows, visible_events
from hubwarp.prediction.patch import entries_of
from hubwarp.runtime.world import World
from hubwarp.sampling.draws import CpuSampler
from hubwarp.sampling.trees import Past
from hubwarp.store.events import Queries
from hubwarp.store.ids import NodeNames
from hubwarp.store.store import GraphStore
from hubwarp.tasks.task import Task


class ServedStore:
    """A store on which a run predicts, with all that later questions can reuse."""

    def __init__(self, run: FinishedRun, store: GraphStore) -> None:
        self.run = run
        self.store = store

    @cached_property
    def by_id(self) -> list[NodesById]:
        return NodesById.of_ends(self.store.names)

    @cached_property
    def on_the_cpu(self) -> tuple[Settings, Task, Model]:
        """Portable settings, their task, and the model that holds the task's decoder."""
        settings = self.run.portable_settings()
        task = self.run.task(settings, self.store, torch.device("cpu"), detailed=True)
        return settings, task, self.run.model_on(settings, self.store, task.output).eval()

    @cached_property
    def sampler(self) -> CpuSampler:
        return CpuSampler(self.store.csr, self.store.csr, threads=1)

    @cached_property
    def out_degree(self) -> np.ndarray:
        return self.store.csr.out_degree()

    @cached_property
    def first_time(self) -> float:
        return float(self.store.edge_arrays["times"].min())


class History(NamedTuple):
    """All the events of some nodes, with an entry for each, in no order."""

    rows: np.ndarray
    """The position of the entry's node among those that were asked for."""
    others: np.ndarray
    """The node at the event's other end."""
    times: np.ndarray
    leads_out: np.ndarray
    """Whether the event leads from the node to the other end, as an undirected one always does."""
    has_label: np.ndarray
    """Whether the event carries a label, as only the events of a task on edges' labels can."""


class AskedGraph:
    """A store's graph as it is, on which the model runs as it does in evaluation."""

    def __init__(
        self, served: ServedStore, settings: Settings, task: Task, world: World, scratch: Path
    ) -> None:
        self.served = served
        self.store = served.store
        self.meta = served.store.meta
        self.settings = settings
        self.task = task
        self._world = world
        self._scratch = scratch
        self.size = self.meta.nodes
        """The number of nodes, of which the store's come first."""
        self.added_edges = np.empty((0, 2), np.int32)
        """The sources and targets of the edges that the store lacks."""
        self.added_times = np.empty(0)

    @property
    def first_time(self) -> float:
        return float(self.added_times.min(initial=self.served.first_time))

    @property
    def last_time(self) -> float:
        """The time of the last event, or 0 on a static graph."""
        return float(self.added_times.max(initial=self.meta.events.last if self.meta.events else 0))

    def names_of(self, nodes: np.ndarray) -> NodeNames:
        return self.store.names.take(nodes)

    def types_of(self, nodes: np.ndarray) -> np.ndarray:
        return self.store.node_types[nodes]

    def times_of(self, nodes: np.ndarray) -> np.ndarray:
        """Returns the times of a database's rows."""
        return self.store.node_times[nodes]

    def find(self, ids: pa.Array, code: int) -> np.ndarray:
        """Returns the node of the type `code` that has each id, or -1."""
        if len(ids) == 1 and len(found := self._spelled(str(ids[0].as_py()), code)):
            return found
        return self.served.by_id[code].find(ids)

    def require(self, ids: pa.Array, codes: Sequence[int]) -> np.ndarray:
        """Returns each id's node of each type, or -1, as [types, ids]. Every id must have one."""
        found = np.stack([self.find(ids, code) for code in codes])
        is_unknown = found.max(axis=0) < 0
        if is_unknown.any():
            first = ids[int(is_unknown.argmax())]
            kind = self.meta.node_types[codes[0]].name if len(codes) == 1 else "node"
            raise HubwarpError(
                f"the graph has no {kind} '{first}'; give ids as the files have them"
            )
        return found

    def of_nodes(
        self, nodes: np.ndarray, cutoff: np.ndarray | float, *, embed: bool = False
    ) -> Inferred:
        """Runs the model for some sorted nodes. A static graph may ignore the `cutoff`."""
        if not self.meta.events:
            return self._infer(nodes, embed)
        own_width = self.meta.events.own_width if self.meta.examples.of_edges else 0
        no_features = np.broadcast_to(np.float32(0), (len(nodes), own_width))
        queries = Queries.as_of(nodes[:, None], cutoff)._replace(features=no_features)
        return self.answers(queries, embed=embed)

    def answers(self, queries: Queries, *, embed: bool = False) -> Inferred:
        """Runs the model for queries on a graph of events."""
        return self._infer(queries, embed)

    def history_of(self, nodes: np.ndarray) -> History:
        found = []
        for csr, rows, held in self._rows_of(nodes):
            assert csr.events is not None
            owners, places = entries_of(csr, rows[held])
            leads_out = np.ones(len(places), bool)
            if csr.events.relations is not None:
                leads_out = csr.events.relations[places] == 1
            found.append(
                History(
                    np.flatnonzero(held)[owners],
                    csr.indices[places],
                    csr.events.times[places],
                    leads_out,
                    self._have_labels(csr.events, places),
                )
            )
        return History(*map(np.concatenate, zip(*found, strict=True)))

    def has_past(self, nodes: np.ndarray, cutoff: float) -> np.ndarray:
        """Marks the nodes that have an event before the cutoff."""
        assert self.meta.events is not None
        past = Past(np.full(len(nodes), cutoff), self.meta.events.directions, latest=True)
        return visible_events(self._rows_of(nodes), past) > 0

    def _spelled(self, text: str, code: int) -> np.ndarray:
        """Scans for a node whose id is exactly this text, which is faster than sorting all ids."""
        names = self.store.names
        are_numbers = names.ids.dtype.kind in "iu"
        if names.keys or (are_numbers and not re.fullmatch("0|[1-9][0-9]{0,17}", text)):
            return np.empty(0, np.int32)
        nodes = np.flatnonzero(names.ids == (int(text) if are_numbers else text))
        return nodes[names.types[nodes] == code].astype(np.int32)

    def _have_labels(self, events: Events, places: np.ndarray) -> np.ndarray:
        """Marks the events at `places` in which the model can read a label."""
        if not self.meta.examples.of_edges:
            return np.zeros(len(places), bool)
        assert self.meta.events is not None and events.features is not None
        labels = events.features[places, self.meta.events.first_label_column :]
        marks_missing = labels.shape[1] > len(self.meta.examples.classes)
        return labels[:, -1] == 0 if marks_missing else np.count_nonzero(labels, axis=1) > 0

    def _rows_of(self, nodes: np.ndarray) -> Sequence[Rows]:
        return [Rows(self.store.csr, nodes, np.ones(len(nodes), bool))]

    def _infer(self, asked: np.ndarray | Queries, embed: bool) -> Inferred:
        return self.served.run.infer(
            self.settings, self.store, self.task, self._world, self._scratch, asked, embed=embed
        )
