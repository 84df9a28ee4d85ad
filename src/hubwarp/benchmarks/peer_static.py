"""The fastest baseline of an epoch is static PyTorch, which is compiled and captured.

It samples with replacement, which is cheaper than hubwarp's rule, and sees no edge weights.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from hubwarp.benchmarks.peer_base import Peer
from hubwarp.cache.preaggregate import input_features
from hubwarp.config.settings import Settings
from hubwarp.loading.capture import capture, warm_up
from hubwarp.store.store import GraphStore


class StaticTraining(Peer):
    """Trains as fast as plain PyTorch can: on trees of one shape, compiled, in one CUDA graph.

    The model is GraphSAGE with the mean. It merges no repeated nodes, and needs every feature on
    the GPU. A linear residual is the same function as a change of the root's weight, so the
    residual costs nothing.
    """

    def __init__(self, store: GraphStore, settings: Settings, device: torch.device) -> None:
        super().__init__(store, settings, device)
        rows = input_features(store, settings.model.first_sum).rows
        self._x = torch.tensor(np.asarray(rows)[:, : 2 * store.meta.width], device=device)
        self._layers = nn.ModuleList(nn.Linear(2 * a, b) for a, b in self._shapes)
        self._targets = self._train[: self._batch_size].clone()
        self._total = torch.zeros((), device=device)
        optimizer = self._adam(self._layers, capturable=True)
        torch.compiler.reset()  # Past a few variants of one function, torch would stop compiling.
        loss_of: Callable[[Tensor], Tensor] = torch.compile(self._loss, dynamic=False)

        def step() -> None:
            optimizer.zero_grad()
            loss = loss_of(self._targets)
            loss.backward()
            optimizer.step()
            self._total += loss.detach()

        for _ in range(3):
            warm_up(step, device)
        self._replay = capture(step, device)
        self._optimizer = optimizer  # The CUDA graph writes to the optimizer's state.

    def run_epoch(self) -> float:
        self._total.zero_()
        batches = self._batches()
        for targets in batches:
            self._targets[: len(targets)] = targets
            self._replay()
        return self._total.item() / len(batches)

    def _loss(self, targets: Tensor) -> Tensor:
        tree = targets
        fanouts = self._settings.fanouts
        for fanout in filter(None, fanouts):
            first = self._offsets[tree]
            degree = self._offsets[tree + 1] - first
            shares = torch.rand(len(tree), fanout, device=self._device)
            edges = first[:, None] + (shares * degree[:, None]).long()
            tree = torch.cat([tree, self._sources[edges.clamp(max=len(self._sources) - 1).ravel()]])
        x = self._x[tree]
        with self._autocast():
            for layer, fanout in enumerate(reversed(fanouts)):
                if fanout:  # With a fanout of 0, the rows hold their means already.
                    parents = len(x) // (1 + fanout)
                    mean = x[parents:].unflatten(0, (parents, fanout)).mean(dim=1)
                    x = torch.cat([x[:parents], mean], dim=1)
                x = self._activate(layer, self._layers[layer](x))
            return cross_entropy(self._head(x), self._labels[targets])
