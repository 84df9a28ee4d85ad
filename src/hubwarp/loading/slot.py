"""The buffers of one batch in flight."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore, Lookup
from hubwarp.graph.native_call import Workspace
from hubwarp.loading.capture import Replayed
from hubwarp.loading.feed import Inputs
from hubwarp.loading.request import Request
from hubwarp.sampling.device import DeviceSampler
from hubwarp.sampling.draws import Sizes, keys_of
from hubwarp.sampling.padded import PaddedBatch


class Shape(NamedTuple):
    """What all of a pipeline's batches have in common."""

    capacity: Sizes
    fanouts: Sequence[int]
    weighted: bool
    transposed: int
    """The hops, from the targets outward, through which gradients flow."""
    extra: int
    """The length of a request's `extra`."""


class Slot:
    """One copy takes a request to the device, and one brings the batch's counts back."""

    def __init__(self, shape: Shape, features: FeatureStore, staging: Tensor | None) -> None:
        self._shape, self._features, self.staging = shape, features, staging
        device, capacity = features.host.device, shape.capacity
        lengths = [len(capacity), 1, len(shape.fanouts), capacity[0], shape.extra]
        on_gpu = device.type == "cuda"
        self._sent = torch.zeros(sum(lengths), dtype=torch.int64, pin_memory=on_gpu)
        self._fields = [field.numpy() for field in self._sent.split(lengths)]
        self._received = torch.zeros(len(capacity) + 1, dtype=torch.int64, pin_memory=on_gpu)
        self._state = torch.zeros_like(self._sent, device=device)
        sizes, missed, self._keys, self._targets, self._extra = self._state.split(lengths)

        self.batch = PaddedBatch(
            capacity, shape.fanouts, sizes, weighted=shape.weighted, transposed=shape.transposed
        )
        self.lookup = Lookup(capacity[-1], missed)
        self.sizes: Sizes = ()
        self.counts = (0, 0)

        self._replayed, new_event = Replayed(device), torch.get_device_module(device).Event
        self.built, self.staged, self.finished = new_event(), new_event(), new_event()
        # A captured step records this one, and work outside its graph waits for it.
        self.released = new_event(external=True) if on_gpu else new_event()

    def build(self, request: Request, source: DeviceSampler | Sizes, workspace: Workspace) -> None:
        """Queues the sampling, or takes the sizes of a draw that is loaded; then finds the rows."""
        sizes, _, keys, targets, extra = self._fields
        sampler = source if isinstance(source, DeviceSampler) else None
        sizes[:] = len(request.targets) if sampler else source
        keys.view(np.uint64)[:] = keys_of(request.counters, len(keys))
        targets[: len(request.targets)] = request.targets
        extra[:] = request.extra
        self._replayed(lambda: self._build(sampler, workspace))
        self.built.record()

    def _build(self, sampler: DeviceSampler | None, workspace: Workspace) -> None:
        batch = self.batch
        self._state.copy_(self._sent, non_blocking=True)
        if sampler:
            batch.nodes[: len(self._targets)].copy_(self._targets)
            sampler.draw(batch, self._shape.fanouts, self._keys, workspace)
        batch.arrange(workspace)
        self._features.locate(batch.nodes, batch.sizes[-1:], self.staging, self.lookup, workspace)
        self._received.copy_(self._state[: len(self._received)], non_blocking=True)

    def read_counts(self) -> None:
        self.built.synchronize()
        *sizes, missed = self._received.tolist()
        self.sizes, self.counts = tuple(sizes), (sizes[-1], missed)

    def inputs(self, *, padded: bool = False) -> Inputs:
        sizes = self._shape.capacity if padded else self.sizes
        rows = self._features.scattered(self.lookup.addresses[: sizes[-1]])
        return Inputs(self.batch.nodes[: sizes[-1]], rows, self.batch.blocks(sizes), self._extra)

    def release_rows(self) -> None:
        device = self._state.device
        self.released.record(torch.get_device_module(device).current_stream(device))
