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
from hubwarp.graph.adjacency import from_csr
from hubwarp.graph.csr import offsets
from hubwarp.graph.graph import Graph, checked_ids
from hubwarp.loading.loader import BatchPlan, Loader, for_each_hop, free_bytes
from hubwarp.nn.inputs import refuse_unusual, remember
from hubwarp.sampling.subgraphs import Subgraph, SubgraphSampler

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
    sampler: SubgraphSampler
    features: FeatureStore | None


class NeighborLoader(Loader[_Opened]):
    """Yields mini-batches of a PyG `Data` object, with PyG's own arguments and attributes.

    Args:
        device: where the batches are put. With a GPU, an `x` on the host stays there, behind a
            cache of the rows with the highest out-degree. Without a device, each attribute of a
            batch lies on the same device as that attribute of `data`.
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
        self._moves_batches = device is not None
        if isinstance(input_nodes, tuple) and input_nodes and input_nodes[0] is None:
            _, input_nodes = input_nodes  # PyG also takes a pair of a node type and its nodes.
        given = np.arange(data.num_nodes) if input_nodes is None else input_nodes
        self._nodes = checked_ids(given, data.num_nodes, "input_nodes", repeats=True)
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
        for step in self._next_pass():
            batch = self._batch(opened, step)
            yield batch if self.transform is None else self.transform(batch)

    def _open(self) -> _Opened:
        sampler = SubgraphSampler(self._csr, torch.get_num_threads())
        x = self.data.x
        is_plain = isinstance(x, Tensor) and x.layout == torch.strided and not x.requires_grad
        if not (is_plain and x.is_cpu and x.dtype == torch.float32 and x.dim() == 2 and x.numel()):
            return _Opened(sampler, None)
        rows = cache_rows(self._cache, len(x), x[0].nbytes)
        if self.device.type == "cpu" or not self._moves_batches:
            return _Opened(sampler, None)
        rows = free_bytes(self.device) // 2 // x[0].nbytes if rows is None else rows
        cached = np.sort(np.argsort(-self._csr.out_degree(), kind="stable")[:rows])
        host = HostFeatures(x.contiguous(), self.device, pin=len(cached) < len(x))
        return _Opened(sampler, FeatureStore(host, cached))

    def _batch(self, opened: _Opened, step: BatchPlan) -> Any:
        seeds = self._nodes[step.places]
        data = self.data
        drawn = opened.sampler.draw(seeds, self._fanouts, step.counters, replace=self._replace)
        if self._subgraph_type == "induced":
            drawn = opened.sampler.induced(drawn)
        elif self._subgraph_type != "directional":
            drawn = _both_ways(drawn)
        n_id = torch.from_numpy(drawn.nodes).long()
        e_id = self._columns[torch.from_numpy(drawn.edges)].long()
        batch = copy.copy(data)
        for key, value in data.to_dict().items():
            if key == "x" and opened.features:
                batch.x = opened.features.read(drawn.nodes).rows.collect()
            elif key != "edge_index" and (data.is_node_attr(key) or data.is_edge_attr(key)):
                places = n_id if data.is_node_attr(key) else e_id
                batch[key] = _select(value, places, data.__cat_dim__(key, value))
        for name, ids in (("n_id", n_id), ("e_id", e_id)):
            if name not in data:
                batch[name] = ids.to(self.device)
        batch.edge_index = torch.from_numpy(drawn.ends).to(self.device)
        batch.input_id = torch.from_numpy(self._input_ids[step.places]).long().to(self.device)
        batch.num_nodes = len(n_id)
        batch.batch_size = len(seeds)
        if self._subgraph_type == "directional":
            batch.num_sampled_nodes = drawn.nodes_by_hop
            batch.num_sampled_edges = drawn.edges_by_hop
        if self._moves_batches:
            batch = batch.to(self.device)
        indptr = torch.from_numpy(offsets(np.bincount(drawn.ends[1], minlength=len(n_id))))
        incoming = from_csr(indptr.to(self.device), batch.edge_index[0].int())
        remember(batch.edge_index, Graph(incoming, len(n_id)))
        return batch


def _both_ways(drawn: Subgraph) -> Subgraph:
    """Returns the subgraph with each edge and its reverse, once each.

    A reverse edge that was not drawn takes the attributes of the edge that was.
    """
    ends = np.hstack([drawn.ends, drawn.ends[::-1]])
    sources, targets = ends
    _, distinct = np.unique(targets * len(drawn.nodes) + sources, return_index=True)
    return drawn._replace(ends=ends[:, distinct], edges=np.tile(drawn.edges, 2)[distinct])


def _select(value: Any, places: Tensor, dim: int) -> Any:
    if isinstance(value, Tensor):
        if value.layout == torch.strided:
            return value.index_select(dim, places.to(value.device))
        return value.to_sparse_coo().index_select(0, places.to(value.device))
    if isinstance(value, np.ndarray):
        taken = value.take(places.numpy(), dim)
        return torch.from_numpy(taken) if taken.dtype.kind in "biufc" else taken
    return [value[place] for place in places.tolist()]
