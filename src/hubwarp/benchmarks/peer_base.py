"""This module holds what the baselines of an epoch share: their state, loop and cached rows."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from hubwarp.config.settings import ATTENTION, ModelSettings, Settings
from hubwarp.store.events import EventExamples
from hubwarp.store.examples import NodeExamples
from hubwarp.store.record import SPLITS
from hubwarp.store.store import GraphStore


def has_baselines(model: ModelSettings) -> bool:
    """Returns whether the baselines can build the model.

    They have the convolutions, with norms, a linear residual and a head.
    """
    lacking = {"encoder", "jumping", "activation", "input_dropout", "embedding", "decoder"}
    lacking &= model.changed().keys()
    convolves = model.name in ("gcn", "sage", "gin", *ATTENTION)
    return convolves and model.residual != "identity" and not lacking


class Peer:
    """The baselines' shared state: the graph and labels on the device, the norms and the head."""

    def __init__(self, store: GraphStore, settings: Settings, device: torch.device) -> None:
        self._settings = settings
        self._device = device
        examples = EventExamples.of(store) if store.meta.events else NodeExamples.of(store)
        train = np.flatnonzero(examples.split == SPLITS.index("train"))
        arrays = (store.csr.indptr, store.csr.indices, examples.labels, train)
        self._offsets, self._sources, self._labels, self._train = (
            torch.tensor(each, device=device).long() for each in arrays
        )
        model = settings.model
        size = settings.sampler.global_batch_size or settings.sampler.batch_size
        self._batch_size = len(self._train) if size == "all" else size
        self._widths = [store.features.shape[1], *[model.width] * len(settings.fanouts)]
        self._hidden_layers = len(settings.fanouts) if model.head else len(settings.fanouts) - 1
        norm = {"none": nn.Identity, "layer": nn.LayerNorm, "batch": nn.BatchNorm1d}[model.norm]
        self._norms = nn.ModuleList(norm(model.width) for _ in range(self._hidden_layers))
        outputs = settings.output_width(len(store.meta.examples.classes))
        self._head = nn.Linear(model.width, outputs) if model.head else nn.Identity()
        if not model.head:
            self._widths[-1] = outputs
        self._shapes = list(pairwise(self._widths))
        is_linear = model.residual == "linear"
        self._residuals = nn.ModuleList(nn.Linear(*shape) for shape in self._shapes if is_linear)

    def _activate(self, layer: int, x: Tensor) -> Tensor:
        """Applies a hidden layer's norm, ReLU and dropout."""
        if layer == self._hidden_layers:
            return x
        return dropout(self._norms[layer](x).relu(), self._settings.model.dropout)

    def _adam(self, *layers: nn.Module, **options: Any) -> torch.optim.Adam:
        model = nn.ModuleList([*layers, self._norms, self._head]).to(self._device)
        rate, decay = self._settings.train.lr, self._settings.train.weight_decay
        return torch.optim.Adam(model.parameters(), rate, weight_decay=decay, fused=True, **options)

    def _batches(self) -> tuple[Tensor, ...]:
        order = torch.randperm(len(self._train), device=self._device)
        return self._train[order].split(self._batch_size)[: self._settings.sampler.steps]

    def _autocast(self) -> torch.autocast:
        wanted = self._settings.train.precision == "bf16"
        return torch.autocast(self._device.type, torch.bfloat16, wanted)


class CachedRows:
    """Rows of features. A GPU holds the first, since a reordered store reads those most."""

    def __init__(self, rows: np.ndarray, cache_rows: int, device: torch.device) -> None:
        self._device = device
        self._host = torch.tensor(rows, dtype=torch.float32)
        self._cache = self._host if device.type == "cpu" else self._host[:cache_rows].to(device)
        self._staging = self._host[:0]

    def fetch(self, nodes: Tensor) -> Tensor:
        cached = len(self._cache)
        if cached == len(self._host):
            return self._cache.index_select(0, nodes)
        if len(self._staging) < len(nodes):
            self._staging = torch.empty((2 * len(nodes), self._host.shape[1]), pin_memory=True)
        missed = (nodes >= cached).nonzero()[:, 0]
        rows = self._staging[: len(missed)]
        torch.index_select(self._host, 0, nodes[missed].cpu(), out=rows)
        rows = rows.to(self._device, non_blocking=True)
        if cached == 0:
            return rows
        return self._cache[nodes.clamp(max=cached - 1)].index_copy_(0, missed, rows)


class EagerPeer(Peer):
    """A baseline whose loop runs one operation after another."""

    _optimizer: torch.optim.Optimizer

    def run_epoch(self) -> float:
        """Returns the mean of the batches' losses."""
        losses = []
        for examples in self._batches():
            with self._autocast():
                loss = self._loss(examples)
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean().item()

    def _loss(self, examples: Tensor) -> Tensor:
        raise NotImplementedError
