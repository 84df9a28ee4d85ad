"""The feature store: hits from the cache, and misses brought from the host once a batch."""

import numpy as np
import torch
from torch import Tensor

from hubwarp._native import gather
from hubwarp.cache.host import HostFeatures
from hubwarp.cache.peers import Peers
from hubwarp.graph.csr import as_ids
from hubwarp.graph.native_call import Workspace, call_on
from hubwarp.ops.scattered import Scattered


class Lookup:
    """Where the rows of a batch of up to `capacity` vertices lie."""

    def __init__(self, capacity: int, num_missed: Tensor) -> None:
        self.addresses = num_missed.new_empty(capacity)
        self.missed = num_missed.new_empty(capacity, dtype=torch.int32)
        """The ids that the cache lacks, in the batch's order."""
        self.num_missed = num_missed


class FeatureStore:
    """Keeps a fixed set of rows on the device; on the CPU, in RAM over the mapped file."""

    def __init__(
        self,
        host: HostFeatures,
        cached: np.ndarray | None = None,
        batch_rows: int = 0,
        turns: int = 1,
        peers: Peers | None = None,
    ) -> None:
        """It stages the misses of `turns` batches at once, each of up to `batch_rows` inputs.

        With no `batch_rows` it keeps no staging. With `peers` the cache lies in their memory, and
        must not be read before all of them have made their stores.
        """
        self.host, device = host, host.device
        nodes, self._width = host.table.shape
        shards = [] if cached is None else [cached, *(peers.ids if peers else ())]
        self._rows = peers.rows if peers else self._new_rows(sum(map(len, shards)))
        places = [self._rows.data_ptr(), *(peers.addresses if peers else ())]
        self._shards = torch.tensor(places, device=device)
        self._slot, held = None, 0
        if shards:
            slot = np.full(nodes, -1, np.int32)
            for index, ids in reversed(list(enumerate(shards))):  # Our own copy of a row wins.
                slot[ids] = index * len(self._rows) + np.arange(len(ids))
            self._slot, held = torch.from_numpy(slot).to(device), int(np.count_nonzero(slot >= 0))
            host.copy_rows(torch.from_numpy(as_ids(shards[0])).to(device), self._rows)
        self._zeros = self._new_rows(1).zero_()
        most_missed = min(batch_rows, nodes - held)
        self.staging = [self._new_rows(most_missed) if batch_rows else None for _ in range(turns)]

    def uncached(self) -> np.ndarray:
        """bool [vertices]."""
        assert self._slot is not None
        return self._slot.cpu().numpy() < 0

    def locate(
        self,
        nodes: Tensor,
        size: Tensor | None,
        staging: Tensor | None,
        out: Lookup,
        workspace: Workspace,
    ) -> None:
        """Finds the first `size` nodes. Without `staging`, misses are read where they are."""
        misses = self.host.table if staging is None else staging
        places = (self._shards, len(self._rows), misses, self._zeros, staging is not None)
        results = (out.addresses, out.missed, out.num_missed, workspace.integers)
        given = (workspace.native, nodes, len(nodes), size, self._slot, self.host.row_bytes)
        call_on(nodes.device, gather.locate, *given, *places, *results)

    def scattered(self, addresses: Tensor, staging: Tensor | None = None) -> Scattered:
        return Scattered(addresses, self._width, self._rows.dtype, (self, staging))

    def read(self, ids: np.ndarray, loaded: Tensor | None = None) -> tuple[Scattered, int]:
        """The rows of any distinct ids, and how many were missed. They last until the next call.

        No pipeline may be using the staging. `loaded` is the misses, if a worker has read them.
        """
        nodes = torch.from_numpy(as_ids(ids)).to(self.host.device)
        staging = loaded
        if not self.host.local:
            missed = len(nodes) if self._slot is None else int((self._slot[nodes] < 0).sum())
            if (staging := self.staging[0]) is None or missed > len(staging):
                staging = self._new_rows(missed)
        found = Lookup(len(nodes), nodes.new_empty(1, dtype=torch.int64))
        self.locate(nodes, None, staging, found, Workspace(len(nodes), nodes.device))
        missed = int(found.num_missed)
        if staging is not None and staging is not loaded:
            self.stage(found.missed[:missed], staging, loaded)
        return self.scattered(found.addresses, staging), missed

    def stage(self, missed: Tensor, staging: Tensor, loaded: Tensor | None) -> None:
        if loaded is not None:
            staging[: len(loaded)].copy_(loaded)
        elif len(missed):
            self.host.copy_rows(missed, staging)

    def fetch(self, ids: np.ndarray) -> Tensor:
        """The rows as one float32 matrix."""
        if self._slot is not None or self.host.local or self._rows.dtype != torch.float32:
            return self.read(ids)[0].collect()
        out = self._new_rows(len(ids))
        self.host.copy_rows(torch.from_numpy(as_ids(ids)).to(out.device), out)
        return out

    def _new_rows(self, count: int) -> Tensor:
        dtype = self.host.table.dtype
        return torch.empty((count, self._width), dtype=dtype, device=self.host.device)
