"""Resident inference is exact, and holds the whole graph on the device."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.graph.adjacency import from_csr
from hubwarp.graph.block import Block
from hubwarp.graph.csr import Csr
from hubwarp.graph.host_memory import as_tensor
from hubwarp.graph.schedule import find_communities
from hubwarp.inference.inference import Inferred, Readout
from hubwarp.loading.capture import capture, warm_up
from hubwarp.models.model import Model
from hubwarp.ops.scattered import Matrix

# A layer holds its input, its sum beside its own rows, the product and the activation.
_MATRICES_A_LAYER = 5
_SCHEDULE_BYTES_A_NODE = 160


def resident_bytes(csr: Csr, model: Model, row_bytes: int) -> int:
    """Estimates a resident pass's peak. `row_bytes` is the size of a node's features as read."""
    hidden = 4 * max(model.working_widths)
    matrices = _MATRICES_A_LAYER
    if model.jumps:
        matrices += 2 * model.num_layers
    per_node = 3 * row_bytes + matrices * hidden + _SCHEDULE_BYTES_A_NODE
    per_edge = 8
    if model.needs.edge_rows:
        per_edge += 2 * max(hidden, row_bytes)
    return csr.num_nodes * per_node + csr.num_edges * per_edge


class ResidentInference:
    """This `Inference` runs each layer once over all nodes, a community at a time.

    Each rank computes everything, which takes less time than an exchange of the layers would. With
    `replays`, a GPU captures the pass at the second call, and keeps the pass's memory from then on.
    """

    def __init__(
        self,
        csr: Csr,
        readout: Readout,
        nodes: np.ndarray,
        device: torch.device,
        *,
        replays: bool = False,
    ) -> None:
        self.nodes = nodes
        self._readout = readout
        self._block = _whole_block(csr, device)
        self._all_nodes = torch.arange(csr.num_nodes, dtype=torch.int32, device=device)
        wants_all = len(nodes) == csr.num_nodes
        self._wanted = slice(None) if wants_all else torch.from_numpy(nodes).to(device)
        self._replays = replays and device.type == "cuda"
        self._has_run = False
        self._replay: Callable[[], list[Tensor]] | None = None

    @torch.no_grad()
    def run(self, features: FeatureStore, scratch: Path) -> Inferred:
        if self._replays and self._has_run:
            self._replay = self._replay or self._captured(features)
            return Inferred.of(self._replay())
        self._has_run = True
        return Inferred.of(self._outputs(features.read(self._all_nodes).rows))

    def rehearse(self, features: FeatureStore, scratch: Path) -> None:
        self.run(features, scratch)

    def _outputs(self, rows: Matrix) -> list[Tensor]:
        model = self._readout.model.eval()
        blocks = [self._block] * model.num_layers
        layers = self._readout.layers(rows, blocks, model.node_vectors)
        return self._readout([each[self._wanted] for each in layers])

    def _captured(self, features: FeatureStore) -> Callable[[], list[Tensor]]:
        rows = features.with_staging(0).read(self._all_nodes).rows
        self._captured_rows = rows  # The CUDA graph reads their memory, so they must stay alive.
        work = partial(self._outputs, rows)
        warm_up(work, self._block.device)
        return capture(work, self._block.device)


def _whole_block(csr: Csr, device: torch.device) -> Block:
    indptr = as_tensor(csr.indptr).to(device)
    indices = as_tensor(csr.indices).to(device)
    degree = indptr.diff().float()
    weighted = csr.weights is not None
    communities = find_communities(indptr, indices, csr.num_nodes, device)
    return Block(
        from_csr(indptr, indices, communities=communities),
        csr.num_nodes,
        whole_degree=degree,
        whole_in_weight=as_tensor(csr.in_weight()).to(device) if weighted else degree,
        edge_weight=None if csr.weights is None else as_tensor(csr.weights).to(device),
    )
