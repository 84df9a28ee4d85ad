"""This module is a user's own model and loop over `BlockLoader`, written with the public API."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from hubwarp.benchmarks.peers import edge_index_of
from hubwarp.config.settings import Settings
from hubwarp.graph.graph import Graph
from hubwarp.loading.block_loader import Batch, BlockLoader
from hubwarp.nn import SAGEConv
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore


def has_own_loop(store: GraphStore, settings: Settings) -> bool:
    """Returns whether `OwnLoop` can run these settings.

    It runs a plain GraphSAGE on nodes, in float32, for whole epochs of mini-batches.
    """
    model, sampler = settings.model, settings.sampler
    keys = {"name", "layers", "hidden", "dropout"}
    is_plain = model.name == "sage" and model.changed().keys() <= keys
    is_whole = sampler.batch_size != "all" and not (sampler.steps or sampler.global_batch_size)
    is_on_nodes = not store.meta.examples.are_pairs
    is_float32 = settings.train.precision != "bf16" and settings.train.storage == "fp32"
    return is_plain and is_whole and is_on_nodes and is_float32 and not sampler.labor


class OwnLoop:
    """A GraphSAGE that is trained in the ordinary way, with torch's ReLU, dropout and Adam."""

    def __init__(
        self,
        store: GraphStore,
        settings: Settings,
        device: torch.device,
        cache_rows: int,
        *,
        captured: bool,
    ) -> None:
        csr = store.csr
        examples = NodeExamples.of(store)
        model, train = settings.model, settings.train
        self._loader = BlockLoader(
            Graph.from_edge_index(edge_index_of(store, str(device)), csr.num_nodes),
            torch.tensor(np.asarray(store.features, np.float32)),
            examples.nodes_in("train"),
            torch.tensor(examples.labels).long(),
            fanouts=settings.fanouts,
            batch_size=int(settings.sampler.batch_size),
            cache=f"{100 * cache_rows / csr.num_nodes:.4f}%",
            device=device,
        )
        hidden = [model.hidden] * (len(settings.fanouts) - 1)
        widths = pairwise([store.meta.width, *hidden, len(store.meta.examples.classes)])
        self._convs = nn.ModuleList(SAGEConv(*pair) for pair in widths).to(device)
        self._dropout = model.dropout
        self._optimizer = torch.optim.Adam(
            self._convs.parameters(),
            train.lr,
            weight_decay=train.weight_decay,
            fused=True,
            capturable=captured,
        )
        self._captured = self._loader.capture(self._step) if captured else None

    def run_epoch(self) -> float:
        losses = map(self._step, self._loader) if self._captured is None else self._captured
        return torch.stack(list(losses)).mean().item()

    def _step(self, batch: Batch) -> Tensor:
        assert batch.y is not None
        x = batch.x
        for index, (conv, block) in enumerate(zip(self._convs, batch.blocks, strict=True)):
            x = conv(dropout(x.relu(), self._dropout) if index else x, block)
        loss = cross_entropy(x, batch.y)
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        return loss.detach()
