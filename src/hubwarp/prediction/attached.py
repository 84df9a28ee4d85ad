"""This module predicts on a store's graph with nodes and edges added, and copies no store."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse
import torch
from torch import Tensor

from hubwarp.cache.storage import FeatureTable, feature_store, host_features
from hubwarp.data.attaching import AddedEdges, NewNodes
from hubwarp.data.columns.features import rows_like
from hubwarp.data.columns.structural import degree_profiles
from hubwarp.data.raw import FeatureSet
from hubwarp.inference.inference import Inferred, Readout
from hubwarp.prediction.finished_run import check_finite
from hubwarp.prediction.graphs import AskedGraph, ServedStore
from hubwarp.prediction.merged_draws import Rows, StaticSampler, draw_trees, rows_in
from hubwarp.prediction.patch import Patch
from hubwarp.runtime.world import World
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.draws import Draw
from hubwarp.store.events import Queries
from hubwarp.store.ids import NodeNames
from hubwarp.store.sparse_table import SparseTable
from hubwarp.tasks.training_events import NO_PAST

_CPU = torch.device("cpu")
_ROWS_AT_ONCE = 256


class AttachedGraph(AskedGraph):
    """The model runs on this `AskedGraph` on the CPU, and reads only the asked neighbourhoods."""

    def __init__(
        self, served: ServedStore, new: NewNodes, added: AddedEdges, scratch: Path
    ) -> None:
        settings, task, self._model = served.on_the_cpu
        super().__init__(served, settings, task, World(_CPU), scratch)
        self._new = new
        self._last = added.last
        self.size += len(new.names.ids)
        self.added_edges = added.ends
        if self.meta.events:
            self.added_times = self._times_of(added)
            self._patch = Patch.of_events(self.store, added, self.added_times)
        else:
            self._patch = Patch.of_static(self.store, added, scratch)
            self._static = StaticSampler(
                served.sampler, self._patch, new.names.take(slice(None)).ids
            )

    @property
    def last_time(self) -> float:
        if self._last is None or self.meta.events is None:
            return super().last_time
        return max(self._last, self.meta.events.last)

    def _times_of(self, added: AddedEdges) -> np.ndarray:
        """Returns the events' times. Events without any come after all that are stored."""
        if added.events and added.events.times is not None:
            return added.events.times
        assert self.meta.events is not None
        record = self.meta.examples
        has_drawn_order = not self.meta.events.timed and record.have_two_ends
        return np.full(len(added.ends), self.meta.events.last + (1 if has_drawn_order else 0))

    def names_of(self, nodes: np.ndarray) -> NodeNames:
        is_new = nodes >= self.meta.nodes
        stored = self.store.names.take(nodes[~is_new])
        new = self._new.names.take(nodes[is_new] - self.meta.nodes)
        # With one id of text, all ids are text. A typed graph's types each have their own kind.
        all_new = new.ids if self.meta.typed else self._new.names.ids
        is_text = stored.ids.dtype.kind in "OU" or (all_new.dtype.kind == "O" and len(all_new))
        ids = np.empty(len(nodes), object if is_text else np.int64)
        for places, given in ((~is_new, stored.ids), (is_new, new.ids)):
            ids[places] = given.astype(str) if is_text else given
        return stored._replace(ids=ids, types=self.types_of(nodes))

    def types_of(self, nodes: np.ndarray) -> np.ndarray:
        stored = self.store.node_types[np.minimum(nodes, self.meta.nodes - 1)]
        return self._with_new(nodes, stored, self._new.names.types)

    def times_of(self, nodes: np.ndarray) -> np.ndarray:
        assert self._new.times is not None
        stored = self.store.node_times[np.minimum(nodes, self.meta.nodes - 1)]
        return self._with_new(nodes, stored, self._new.times)

    def find(self, ids: pa.Array, code: int) -> np.ndarray:
        return np.maximum(super().find(ids, code), self._new.find(ids, code))

    @torch.no_grad()
    def of_nodes(
        self, nodes: np.ndarray, cutoff: np.ndarray | float, *, embed: bool = False
    ) -> Inferred:
        if self.meta.events:
            return super().of_nodes(nodes, cutoff, embed=embed)
        settings = self.settings
        fanouts = settings.evaluation_fanouts or [-1 if each else 0 for each in settings.fanouts]
        if cutoff == NO_PAST:
            fanouts = [0] * len(fanouts)
        readout = Readout(self._model, self.task.reduce_outputs, embed)
        draws = (self._static.draw(nodes[rows], fanouts) for rows in _batches(len(nodes)))
        return _gathered(readout(self._layers(readout, draw)) for draw in draws)

    @torch.no_grad()
    def answers(self, queries: Queries, *, embed: bool = False) -> Inferred:
        task = self.task

        def of_batch(batch: Queries) -> list[Tensor]:
            def reduce_outputs(outputs: Tensor) -> Tensor:
                by_query = outputs.unflatten(0, batch.ends.shape)
                return task.reduce_outputs(task.answers(by_query, torch.tensor(batch.features)))

            readout = Readout(self._model, reduce_outputs, embed)
            fanouts = self.settings.event_fanouts
            draw = draw_trees(self.store.csr, self._patch, *task.targets_of(batch), fanouts)
            return readout(self._layers(readout, draw))

        return _gathered(of_batch(queries.take(rows)) for rows in _batches(len(queries.ends)))

    def _rows_of(self, nodes: np.ndarray) -> Sequence[Rows]:
        return rows_in(self.store.csr, self._patch, nodes)

    def _layers(self, readout: Readout, draw: Draw) -> list[Tensor]:
        """Runs the model's layers on a draw. A new node's embedding is zero."""
        distinct, places = np.unique(draw.nodes, return_inverse=True)
        table = FeatureTable(self._features(distinct), quantizer=self._model.quantizer)
        host = host_features(table, "fp32", _CPU)
        rows = feature_store(host).read(places).rows
        nodes = torch.from_numpy(draw.nodes)
        vectors = self._model.vectors_of(nodes.clamp(max=self.meta.nodes - 1))
        if vectors is not None:
            vectors[nodes >= self.meta.nodes] = 0
        return readout.layers(rows, blocks_of(draw, _CPU), vectors)

    def _features(self, nodes: np.ndarray) -> np.ndarray | SparseTable:
        """Returns the features of some sorted nodes."""
        if self.meta.structural:
            return self._structural(nodes)
        stored = self.store.features
        old, new = np.split(nodes, [nodes.searchsorted(self.meta.nodes)])
        given = self._new.features
        added = [] if given is None else [given[new - self.meta.nodes]]
        if isinstance(stored, SparseTable):
            return SparseTable.of(scipy.sparse.vstack([stored.take(old).as_scipy(), *added], "csr"))
        return np.concatenate(
            [stored[old], *(each.toarray() for each in added)], dtype=stored.dtype
        )

    def _structural(self, nodes: np.ndarray) -> np.ndarray:
        """Computes structural features on the merged graph.

        A new edge changes the features of its two ends, and of the nodes that those ends point to.
        """

        def log_out(ids: np.ndarray) -> np.ndarray:
            stored = self.served.out_degree.take(ids, mode="clip")
            stored[ids >= self.meta.nodes] = 0
            gained = self._patch.gained
            return np.log1p(stored + gained.searchsorted(ids, "right") - gained.searchsorted(ids))

        profiles = np.ones((len(nodes), 1), np.float32)
        if not self.meta.featureless:
            rows, sources, _ = self._static.edges_into(nodes, 0, -1)
            sizes = np.bincount(rows, minlength=len(nodes))
            profiles = degree_profiles(sizes, log_out(nodes), log_out(sources))
        made = FeatureSet([profiles], profiles.shape[1], np.arange(len(nodes)))
        return rows_like([made], self.types_of(nodes), self.meta).toarray()

    def _with_new(self, nodes: np.ndarray, values: np.ndarray, of_new: np.ndarray) -> np.ndarray:
        """Returns the nodes' `values`, after replacing those of new nodes from `of_new`."""
        is_new = nodes >= self.meta.nodes
        values[is_new] = of_new[nodes[is_new] - self.meta.nodes]
        return values


def _batches(count: int) -> list[slice]:
    return [slice(first, first + _ROWS_AT_ONCE) for first in range(0, count, _ROWS_AT_ONCE)]


def _gathered(batches: Iterable[list[Tensor]]) -> Inferred:
    found = Inferred.of([torch.cat(each) for each in zip(*batches, strict=True)])
    check_finite(found.outputs)
    return found
