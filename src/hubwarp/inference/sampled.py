"""Sampled inference reads sampled neighbourhoods, through the pipeline that training uses."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.graph.csr import Csr
from hubwarp.inference.host_matrices import even_spans, exchange, new_tables
from hubwarp.inference.inference import Inferred, Readout
from hubwarp.loading.builder import MemoryLayout, build_feed, layout_for
from hubwarp.loading.feed import Feed, Inputs
from hubwarp.loading.slot import BatchFormat
from hubwarp.progress import progress
from hubwarp.runtime.world import World
from hubwarp.sampling.requests import Request, Requests

BATCH_SIZE = 1024
_BATCHES_REHEARSED = 6
# No training run uses these counters. Since all batches share them, a node's sample is the same in
# every run, epoch and batch, on any number of ranks.
COUNTERS = (2**63 + 1,)


class SampledInference:
    """This `Inference` runs in mini-batches. Each rank takes a span of nodes, in `memory` bytes."""

    def __init__(
        self,
        csr: Csr,
        readout: Readout,
        nodes: np.ndarray,
        world: World,
        fanouts: Sequence[int],
        memory: int,
    ) -> None:
        self.nodes = nodes
        self._csr = csr
        self._readout = readout
        self._world = world
        self._fanouts = fanouts
        self._memory = memory
        self._batch_size = BATCH_SIZE
        self._spans = even_spans(np.ones(len(nodes), np.int64), world.size)
        # The nodes are shuffled, since a store's ids go by degree and a batch of hubs alone would
        # exceed the capacity.
        span = self._spans[world.rank]
        self._own = span.start + np.random.default_rng(0).permutation(span.stop - span.start)
        self._feed: Feed | None = None

    def run(self, features: FeatureStore, scratch: Path) -> Inferred:
        return self._run(features, scratch, self._own)

    def rehearse(self, features: FeatureStore, scratch: Path) -> None:
        self._run(features, scratch, self._own[: _BATCHES_REHEARSED * self._batch_size])

    @torch.no_grad()
    def _run(self, features: FeatureStore, scratch: Path, rows: np.ndarray) -> Inferred:
        world = self._world
        readout = self._readout
        model = self._readout.model.eval()
        self._feed = self._feed or self._new_feed(features)
        tables = new_tables(world, len(self.nodes), self._widths(), scratch)
        size = self._batch_size
        batches = [rows[first : first + size] for first in range(0, len(rows), size)]
        requests = Requests(len(batches), lambda at: self._request(batches[at]))
        with progress("evaluate", len(batches), "batches", quiet=world.rank > 0) as advance:
            for index, batch in enumerate(self._feed.batches(requests)):
                inputs = batch.inputs()
                vectors = model.vectors_of(inputs.nodes)
                found = self._results(readout.layers(inputs.rows, inputs.blocks, vectors), inputs)
                for table, values in zip(tables, found, strict=True):
                    table.numpy()[batches[index]] = values.cpu().numpy()
                advance(1)
        for table in tables:
            exchange(world, table, self._spans, shared=True)
        return Inferred.of(tables)

    def _request(self, rows: np.ndarray) -> Request:
        return Request(self.nodes[rows], COUNTERS, {})

    def _results(self, layers: Sequence[Tensor], inputs: Inputs) -> list[Tensor]:
        return self._readout(layers)

    def _widths(self) -> list[int]:
        return self._readout.widths(self._world.device)

    def _layout(self, form: BatchFormat, row_bytes: int, allowed: int) -> MemoryLayout:
        return layout_for(form, self.nodes, BATCH_SIZE, row_bytes=row_bytes, allowed=allowed)

    def _new_feed(self, features: FeatureStore) -> Feed:
        in_weight = self._readout.model.needs.in_weight
        example = self._request(np.arange(0))
        form = BatchFormat(
            self._csr, self._fanouts, transposed=0, in_weight=in_weight, example=example
        )
        if self._world.device.type == "cpu":
            return build_feed(form, features, layout=None)
        allowed = self._memory // 4  # Training may have the rest.
        layout = self._layout(form, features.host.row_bytes, allowed)
        features = features.with_staging(layout.batch_rows, layout.staging_buffers)
        return build_feed(form, features, layout)
