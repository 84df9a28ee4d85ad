"""hubwarp trains graph neural networks on graphs whose features outgrow the GPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hubwarp import nn, ops
    from hubwarp.data.saving import save_dataset
    from hubwarp.graph.block import Block
    from hubwarp.graph.graph import Graph
    from hubwarp.loading.block_loader import BlockLoader
    from hubwarp.loading.neighbor_loader import NeighborLoader
    from hubwarp.partition.api import partition_graph
    from hubwarp.prediction.loaded import load_run

__all__ = [
    "Block",
    "BlockLoader",
    "Graph",
    "NeighborLoader",
    "load_run",
    "nn",
    "ops",
    "partition_graph",
    "save_dataset",
]

_DEFINING_MODULES = {
    "Block": "hubwarp.graph.block",
    "BlockLoader": "hubwarp.loading.block_loader",
    "Graph": "hubwarp.graph.graph",
    "NeighborLoader": "hubwarp.loading.neighbor_loader",
    "load_run": "hubwarp.prediction.loaded",
    "partition_graph": "hubwarp.partition.api",
    "save_dataset": "hubwarp.data.saving",
}


def __getattr__(name: str) -> Any:
    # Public names are imported on first use. Most of them need torch, which building the DAG and
    # most stages do without.
    if name not in __all__:
        raise AttributeError(f"module 'hubwarp' has no attribute {name!r}")
    if name not in _DEFINING_MODULES:
        return import_module(f"hubwarp.{name}")
    globals()[name] = getattr(import_module(_DEFINING_MODULES[name]), name)
    return globals()[name]
