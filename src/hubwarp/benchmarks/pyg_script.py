"""This script does as a PyG user would: train, validate each epoch, and save the best predictions.

    python -m hubwarp.benchmarks.pyg_script STORE SETTINGS SEEDS

It prints each seed's test accuracy. The graph is already in binary arrays, and it draws no figures.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hubwarp.benchmarks.peer_training import PygTraining
from hubwarp.benchmarks.peers import edge_index_of, pyg_layers
from hubwarp.config.settings import Settings
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore

Training = tuple[Callable[[], object], Callable[[], Tensor]]
"""The first function trains an epoch, and the second returns the logits of all nodes."""


class _Script:
    def __init__(self, store: GraphStore, settings: Settings) -> None:
        on_gpu = settings.train.device != "cpu" and torch.cuda.is_available()
        self._store = store
        self._settings = settings
        self._device = device = torch.device("cuda" if on_gpu else "cpu")
        self._x = torch.tensor(np.asarray(store.features, np.float32), device=device)
        examples = NodeExamples.of(store)
        self._y = torch.tensor(examples.labels, device=device).long()
        self._train, self._valid, self._test = (
            torch.tensor(examples.nodes_in(split), device=device).long()
            for split in ("train", "valid", "test")
        )
        if settings.full_batch:
            self._graph = edge_index_of(store, device.type)
        else:  # A message for each edge of a large graph would not fit in memory.
            indptr = torch.tensor(store.csr.indptr, device=device)
            sources = torch.tensor(store.csr.indices, device=device).long()
            ones = torch.ones(len(sources), device=device)
            self._graph = torch.sparse_csr_tensor(indptr, sources, ones, [len(self._x)] * 2)

    def run(self, seed: int) -> float:
        torch.manual_seed(seed)
        run_epoch, infer = self._full_batch() if self._settings.full_batch else self._sampled()
        best_score, best = -1.0, self._x
        for _ in range(self._settings.train.epochs):
            run_epoch()
            with torch.no_grad():
                logits = infer()
            score = self._accuracy(logits, self._valid)
            if score > best_score:
                best_score, best = score, logits
        chance, chosen = (each.cpu().numpy() for each in best.softmax(dim=1).max(dim=1))
        named = np.array(self._store.meta.examples.classes)[chosen]
        table = pd.DataFrame({"node": self._store.ids, "prediction": named, "probability": chance})
        table.to_csv(f"{seed}.csv", index=False)
        return self._accuracy(best, self._test)

    def _accuracy(self, logits: Tensor, nodes: Tensor) -> float:
        return (logits[nodes].argmax(dim=1) == self._y[nodes]).float().mean().item()

    def _full_batch(self) -> Training:
        model, train = self._settings.model, self._settings.train
        layers = len(self._settings.fanouts)
        classes = len(self._store.meta.examples.classes)
        shape = (self._x.shape[1], model.hidden, layers, classes)
        if model.name == "gcn":
            net = pyg_layers().GCN(*shape, dropout=model.dropout, cached=True)
        else:
            net = pyg_layers().GraphSAGE(*shape, dropout=model.dropout)
        optimizer = torch.optim.Adam(
            net.to(self._device).parameters(), train.lr, weight_decay=train.weight_decay
        )

        def run_epoch() -> None:
            optimizer.zero_grad()
            logits = net.train()(self._x, self._graph)[self._train]
            torch.nn.functional.cross_entropy(logits, self._y[self._train]).backward()
            optimizer.step()

        return run_epoch, lambda: net.eval()(self._x, self._graph)

    def _sampled(self) -> Training:
        peer = PygTraining(self._store, self._settings, self._device, len(self._x))

        def infer() -> Tensor:
            x = self._x
            for index, conv in enumerate(peer.convs):
                x = conv(x.relu() if index else x, self._graph)
            return x

        return peer.run_epoch, infer


def _main(store: str, settings: str, seeds: str) -> None:
    torch.backends.cuda.matmul.allow_tf32 = True
    script = _Script(GraphStore(Path(store)), Settings.parse(json.loads(settings)))
    for seed in range(int(seeds)):
        print(script.run(seed))


if __name__ == "__main__":
    _main(*sys.argv[1:])
