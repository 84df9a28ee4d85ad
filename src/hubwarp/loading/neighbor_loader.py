"""This module offers PyG's `NeighborLoader` on hubwarp's sampler and cache, without PyG."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.config.sizes import cache_rows
from hubwarp.graph.adjacency import Adjacency, from_csr
from hubwarp.graph.csr import as_ids
from hubwarp.graph.graph import Graph, checked_ids
from hubwarp.graph.schedule import SHORTEST_PIECE, WHOLE_ROWS
from hubwarp.loading.attributes import DeviceCopies, Selection, Unchanged, is_plain
from hubwarp.loading.builder import MemoryLayout
from hubwarp.loading.feed import DirectFeed, Feed, Inputs
from hubwarp.loading.loader import BatchPlan, Loader, for_each_hop, free_bytes, rows_to_cache
from hubwarp.loading.pipeline import Pipeline
from hubwarp.loading.slot import BatchFormat
from hubwarp.loading.stopwatch import Stopwatch
from hubwarp.nn.inputs import refuse_unusual, remember
from hubwarp.ops.scattered import Scattered
from hubwarp.sampling.capacity import find_capacity
from hubwarp.sampling.device import topology_bytes
from hubwarp.sampling.requests import InProcess
from hubwarp.sampling.subgraphs import CpuFrontierSampler, DeviceFrontierSampler, Subgraph

# These options of PyG change nothing: the sampler has its own threads, and always sorts the edges.
_WITHOUT_EFFECT = {
    *("num_workers", "persistent_workers", "prefetch_factor", "pin_memory", "pin_memory_device"),
    *("timeout", "worker_init_fn", "multiprocessing_context", "filter_per_worker", "is_sorted"),
    "in_order",
}
_UNSET = (
    *("input_time", "time_attr", "weight_attr", "transform_sampler_output", "neighbor_sampler"),
    *("sampler", "batch_sampler", "generator", "collate_fn"),
)
_USUAL: dict[str, tuple[Any, ...]] = dict.fromkeys(_UNSET, (None,))
_USUAL |= {"disjoint": (False,), "temporal_strategy": ("uniform",), "directed": (True,)}
_USUAL |= {"subgraph_type": ("directional", "bidirectional", "induced")}


class _Opened(NamedTuple):
    feed: Feed
    sampler: CpuFrontierSampler
    columns: Tensor
    """Each edge's column in the `edge_index`, on the device that holds the edges."""
    is_cached: Unchanged | None = None
    """This recognizes the `x` whose rows the feed loads, if it loads any."""


class NeighborLoader(Loader[_Opened]):
    """Yields mini-batches of a PyG `Data` object, with PyG's own arguments and attributes.

    Args:
        device: where the batches are sampled and put. With a GPU, an `x` on the host stays there,
            behind a cache of the rows with the highest out-degree. Without a device, each attribute
            of a batch lies where that of `data` does, and the device of `edge_index` samples.
        cache: the size of that cache: a share such as `20%`, memory such as `4GiB`, or `auto`,
            which is what fits in half of the free memory.
        seed: by default it is drawn from torch's generator, or is 0 for a `distributed` loader.
        distributed: whether the ranks of torch.distributed divide the nodes between them.
    """

    def __init__(
        self,
        data: Any,
        num_neighbors: Sequence[int],
        input_nodes: Tensor | np.ndarray | Sequence[int] | None = None,
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        replace: bool = False,
        subgraph_type: str = "directional",
        transform: Callable[[Any], Any] | None = None,
        device: torch.device | str | None = None,
        cache: str = "auto",
        seed: int | None = None,
        distributed: bool = False,
        **options: Any,
    ) -> None:
        self._subgraph_type = getattr(subgraph_type, "value", subgraph_type)
        read = {name: each for name, each in options.items() if name not in _WITHOUT_EFFECT}
        refuse_unusual(self, read | {"subgraph_type": self._subgraph_type}, **_USUAL)
        if not hasattr(data, "is_node_attr") or getattr(data, "edge_index", None) is None:
            raise NotImplementedError(
                f"hubwarp's NeighborLoader does not support this {type(data).__name__}; give a "
                "Data object with an edge_index"
            )
        if "adj_t" in data:
            raise NotImplementedError("hubwarp's NeighborLoader does not support adj_t; delete it")
        self._fanouts = for_each_hop("num_neighbors", num_neighbors)
        if not self._fanouts or not all(-1 <= each < 2**31 for each in self._fanouts):
            raise ValueError(f"num_neighbors needs a count or -1 for each hop, not {num_neighbors}")
        self.data = data
        self.transform = transform
        self._replace = replace
        self._cache = cache
        self._feed_users = 0
        """This counts how often a pass has begun to use the feed."""
        self._moves_batches = device is not None
        if isinstance(input_nodes, tuple) and input_nodes and input_nodes[0] is None:
            _, input_nodes = input_nodes  # PyG also takes a pair of a node type and its nodes.
        given = np.arange(data.num_nodes) if input_nodes is None else input_nodes
        self._nodes = as_ids(checked_ids(given, data.num_nodes, "input_nodes", repeats=True))
        is_mask = np.asarray(given.cpu() if isinstance(given, Tensor) else given).dtype == bool
        self._input_ids = self._nodes if is_mask else np.arange(len(self._nodes))
        graph = Graph.from_edges(data.edge_index, data.num_nodes)
        assert graph.incoming.edge_ids is not None
        self._csr = graph.to_csr()
        self._columns = graph.incoming.edge_ids.cpu()
        if seed is None:
            seed = 0 if distributed else int(torch.randint(2**62, ()))
        super().__init__(
            len(self._nodes),
            batch_size,
            data.edge_index.device if device is None else device,
            shuffle=shuffle,
            seed=seed,
            distributed=distributed,
            drop_last=drop_last,
        )
        self._in_this_process()

    @property
    def dataset(self) -> range:
        """Returns a range with an item for each input node, as in PyG."""
        return range(len(self._nodes))

    def __iter__(self) -> Iterator[Any]:
        opened = self._in_this_process()
        copies = DeviceCopies(self.device) if self._moves_batches else None
        steps = self._next_pass()
        done = 0
        # Passes may overlap, but share the feed's buffers. So a pass that another has interrupted
        # asks the feed anew for the rest of its batches.
        while done < len(steps):
            self._feed_users += 1
            user = self._feed_users
            for loaded in self._load(opened.feed, self._nodes, steps[done:]):
                batch = self._batch(opened, loaded.inputs(), steps[done], copies)
                done += 1
                yield batch if self.transform is None else self.transform(batch)
                if self._feed_users != user:
                    break

    def _open(self) -> _Opened:
        sampler = CpuFrontierSampler(self._csr, torch.get_num_threads(), replace=self._replace)
        x = self.data.x
        if not (is_plain(x) and x.dtype == torch.float32 and x.dim() == 2 and x.numel()):
            x = None
        asked = None if x is None else cache_rows(self._cache, len(x), x[0].nbytes)
        if self.device.type == "cuda":
            return self._open_pipeline(sampler, x if self._moves_batches else None, asked)
        on_host = InProcess(sampler, self._fanouts)
        feed = DirectFeed(on_host, self._no_features(), Stopwatch(self.device))
        return _Opened(feed, sampler, self._columns)

    def _open_pipeline(
        self, sampler: CpuFrontierSampler, x: Tensor | None, asked_rows: int | None
    ) -> _Opened:
        """Opens a GPU's feed, which also loads the rows of the host's `x`, if there is one."""
        csr = self._csr
        device = self.device
        free = free_bytes(device)
        batch_size = max(1, min(self.batch_size, len(self._nodes)))
        repeats = self._replace or len(np.unique(self._nodes)) < len(self._nodes)
        capacity = find_capacity(sampler, self._nodes, batch_size, self._fanouts, repeats=repeats)
        row_bytes = 0 if x is None else x[0].nbytes
        graph_bytes = topology_bytes(csr) + self._columns.nbytes
        layout = MemoryLayout.plan(
            capacity, row_bytes=row_bytes, graph_bytes=graph_bytes, allowed=free
        )
        columns = self._columns
        if layout.resident:
            columns = columns.to(device)
            free -= graph_bytes
        if x is None:
            features = self._no_features()
        else:
            rows = rows_to_cache(asked_rows, len(x), row_bytes, layout, free)
            cached = np.sort(np.argsort(-csr.out_degree(), kind="stable")[:rows])
            host = HostFeatures(x.contiguous(), device, pin=rows < len(x))
            features = FeatureStore(host, cached, layout.batch_rows, layout.staging_buffers)
        form = BatchFormat(csr, self._fanouts, transposed=0, in_weight=False, edge_ids=True)
        on_host = InProcess(sampler, self._fanouts)
        on_device = None
        if not self._replace:
            on_device = DeviceFrontierSampler(csr, device, resident=layout.resident)
        feed = Pipeline(form, capacity, features, on_host, on_device, Stopwatch(device))
        return _Opened(feed, sampler, columns, None if x is None else Unchanged(x))

    def _no_features(self) -> FeatureStore:
        """Returns a store for a feed whose rows nobody reads."""
        table = torch.zeros((self._csr.num_nodes, 1), device=self.device)
        return FeatureStore(HostFeatures(table, self.device))

    def _batch(
        self, opened: _Opened, inputs: Inputs, step: BatchPlan, copies: DeviceCopies | None
    ) -> Any:
        hops = inputs.blocks[::-1]
        drawn = Subgraph.of_hops(inputs.nodes, hops)
        is_directional = self._subgraph_type == "directional"
        if self._subgraph_type == "induced":
            drawn = opened.sampler.induced(drawn)
        elif not is_directional:
            drawn = drawn.both_ways()
        nodes = Selection(drawn.nodes)
        edges = Selection(Selection(drawn.edge_ids).take(opened.columns, 0).long())

        data = self.data
        batch = copy.copy(data)
        for key, value in data.to_dict().items():
            if key == "x" and opened.is_cached and opened.is_cached(value):
                assert isinstance(inputs.rows, Scattered)
                batch.x = inputs.rows.collect()
            elif key != "edge_index" and (data.is_node_attr(key) or data.is_edge_attr(key)):
                selection = nodes if data.is_node_attr(key) else edges
                nearest = copies.of(key, value) if copies else value
                batch[key] = selection.take(nearest, data.__cat_dim__(key, value))
        for name, selection in (("n_id", nodes), ("e_id", edges)):
            if name not in data:
                batch[name] = selection.on(self.device)
        batch.edge_index = drawn.edge_index
        input_ids = torch.from_numpy(self._input_ids[step.places]).long()
        batch.input_id = input_ids.to(self.device, non_blocking=True)
        batch.num_nodes = len(drawn.nodes)
        batch.batch_size = len(step.places)
        if is_directional:
            reached = [hop.num_sources - hop.num_targets for hop in hops]
            batch.num_sampled_nodes = [batch.batch_size, *reached]
            batch.num_sampled_edges = [hop.num_edges for hop in hops]
        if self._moves_batches:
            batch = batch.to(self.device)

        sources = drawn.edge_index[0].int()
        # Looking for long rows would wait for the GPU.
        if is_directional and all(0 <= fanout <= SHORTEST_PIECE for fanout in self._fanouts):
            incoming = Adjacency(drawn.indptr, sources, WHOLE_ROWS, None, None)
        else:
            incoming = from_csr(drawn.indptr, sources)
        remember(batch.edge_index, Graph(incoming, len(drawn.nodes)))
        return batch
