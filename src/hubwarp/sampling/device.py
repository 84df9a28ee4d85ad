"""Drawing on the GPU what `CpuSampler` draws on the CPU, without the host's help."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hubwarp._native import blocks as native
from hubwarp.graph.csr import Csr
from hubwarp.graph.host_memory import Readable, as_tensor, readable
from hubwarp.graph.native_call import Workspace, call_on
from hubwarp.sampling.padded import PaddedBatch


def topology_bytes(csr: Csr) -> int:
    return sum(each.nbytes for each in (csr.indptr, csr.indices, csr.weights) if each is not None)


class DeviceSampler:
    def __init__(
        self, csr: Csr, in_weight: np.ndarray | None, device: torch.device, *, resident: bool
    ) -> None:
        """Unless `resident`, the GPU reads the edges from the host's memory.

        `in_weight` is that of each vertex in the whole graph. Only GCN needs it.
        """

        def place(array: np.ndarray | None) -> Readable | None:
            if array is None:
                return None
            if not resident and device.type == "cuda":
                return readable(as_tensor(array), device, may_copy=True)
            tensor = as_tensor(array).to(device)
            return Readable(tensor.data_ptr(), tensor)

        self._arrays = [place(each) for each in (csr.indptr, csr.indices, csr.weights, in_weight)]
        self._position = torch.full(
            (csr.num_nodes,), native.UNSEEN, dtype=torch.int32, device=device
        )

    def draw(
        self, batch: PaddedBatch, fanouts: Sequence[int], keys: Tensor, workspace: Workspace
    ) -> None:
        """Fills a batch that holds its targets and their number. `keys` has one for each hop."""
        *graph, in_weight = (None if each is None else each.address for each in self._arrays)
        device, most = self._position.device, batch.capacity[-1]
        for hop, fanout in enumerate(fanouts):
            given = (*graph, self._position, most, fanout, keys[hop:])
            filled = (batch.nodes, batch.degree, batch.weights[hop], workspace.integers)
            call_on(device, native.draw, workspace.native, batch.native_hop(hop), *given, *filled)
        listed = (batch.nodes, most, batch.sizes[-1:])
        call_on(device, native.forget, *listed, self._position, in_weight, batch.in_weight)
