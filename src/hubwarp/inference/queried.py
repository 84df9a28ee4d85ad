"""On a graph of events, inference answers queries, each from trees of its own past."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.graph.csr import Csr
from hubwarp.inference.inference import Inference, Inferred, Readout
from hubwarp.inference.sampled import BATCH_SIZE, COUNTERS, SampledInference
from hubwarp.loading.builder import MemoryLayout, layout_like
from hubwarp.loading.feed import Inputs
from hubwarp.loading.slot import BatchFormat
from hubwarp.runtime.world import World
from hubwarp.sampling.requests import Request
from hubwarp.store.events import Queries
from hubwarp.tasks.task import Task
from hubwarp.tasks.training_events import padded


class QueryInference(SampledInference):
    """This `Inference` answers queries that all sample the graph `csr`."""

    def __init__(
        self,
        csr: Csr,
        readout: Readout,
        task: Task,
        queries: Queries,
        world: World,
        fanouts: Sequence[int],
        memory: int,
    ) -> None:
        super().__init__(csr, readout, np.arange(len(queries.ends)), world, fanouts, memory)
        self._task = task
        self._queries = queries
        self._ends = queries.ends.shape[1]
        self._batch_size = max(1, min(BATCH_SIZE // self._ends, len(queries.ends)))

    def _request(self, rows: np.ndarray) -> Request:
        queries = self._queries.take(rows)
        targets, past = self._task.targets_of(queries)
        fields = {"features": padded(queries.features, self._batch_size)}
        return Request(targets, COUNTERS, fields, past=past)

    def _results(self, layers: Sequence[Tensor], inputs: Inputs) -> list[Tensor]:
        return self._answers(layers, inputs.fields["features"])

    def _answers(self, layers: Sequence[Tensor], features: Tensor) -> list[Tensor]:
        def reduce_outputs(outputs: Tensor) -> Tensor:
            by_query = outputs.unflatten(0, (-1, self._ends))
            return self._task.reduce_outputs(
                self._task.answers(by_query, features[: len(by_query)])
            )

        return self._readout._replace(reduce_outputs=reduce_outputs)(layers)

    def _widths(self) -> list[int]:
        device = self._world.device
        widths = self._readout.model.widths[1:]
        layers = [torch.zeros(self._ends, width, device=device) for width in widths]
        features = torch.zeros(1, self._queries.features.shape[1], device=device)
        return [each.shape[1] for each in self._answers(layers, features)]

    def _layout(self, form: BatchFormat, row_bytes: int, allowed: int) -> MemoryLayout:
        def trial_batch(trial: int) -> Request:
            rng = np.random.default_rng(trial)
            return self._request(rng.choice(len(self.nodes), self._batch_size, replace=False))

        targets = self._batch_size * self._ends
        return layout_like(form, trial_batch, targets, row_bytes=row_bytes, allowed=allowed)


class InParts(NamedTuple):
    """This `Inference` puts the results of several together. Each gives some of the rows."""

    parts: Sequence[tuple[np.ndarray, Inference]]

    @classmethod
    def by(cls, keys: np.ndarray, make: Callable[[int, np.ndarray], Inference]) -> "InParts":
        """Calls `make` with each distinct key and the rows that have it."""
        groups = {key: np.flatnonzero(keys == key) for key in np.unique(keys).tolist()}
        return cls([(rows, make(key, rows)) for key, rows in groups.items()])

    def run(self, features: FeatureStore, scratch: Path) -> Inferred:
        results = [inference.run(features, scratch) for _, inference in self.parts]
        if len(results) == 1:
            return results[0]
        order = np.argsort(np.concatenate([rows for rows, _ in self.parts]))
        tables = [each for each in zip(*results, strict=True) if each[0] is not None]
        return Inferred(*(np.concatenate(each)[order] for each in tables))

    def rehearse(self, features: FeatureStore, scratch: Path) -> None:
        for _, inference in self.parts:
            inference.rehearse(features, scratch)
