"""`partition_graph` partitions a `Graph` in memory."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hubwarp.errors import suggest
from hubwarp.graph.csr import MAX_NODES
from hubwarp.graph.graph import Graph, check_graph, checked_ids
from hubwarp.partition.assign import METHODS, assign
from hubwarp.partition.parts import prune


@dataclass(frozen=True)
class Part:
    """One part of a graph. Ids are the whole graph's, and tensors are on that graph's device."""

    train_nodes: Tensor
    """The sorted ids of the nodes that this part trains."""
    nodes: Tensor
    """The sorted ids of the training nodes and of all nodes that they read within `hops`."""
    edges: Tensor
    """The part's edges, as sorted column numbers of the whole graph's `edge_index`.

    They are the in-edges of the nodes that are less than `hops` from a training node.
    """
    graph: Graph
    """The graph of the part's edges, in the order of `edges`."""


def partition_graph(
    graph: Graph,
    train_nodes: Tensor | np.ndarray | Sequence[int],
    parts: int,
    hops: int,
    method: str = "auto",
) -> list[Part]:
    """Divides the training nodes, so that sampling `hops` deep never leaves a part.

    Args:
        train_nodes: distinct node ids, or a boolean mask over all nodes.
        method: `pagraph`, `stream`, `metis`, `hash`, or `auto`, which is one of the first two.
    """
    check_graph(graph)
    if graph.num_sources != graph.num_targets:
        raise ValueError("a bipartite graph cannot be partitioned")
    parts, hops = operator.index(parts), operator.index(hops)
    if parts < 1 or hops < 1:
        raise ValueError(f"parts and hops must be at least 1, not {parts} and {hops}")
    if method not in METHODS:
        raise ValueError(f"'{method}' is not a partition method; {suggest(method, METHODS)}")
    edges = graph.incoming
    csr = graph.to_csr()
    hops = min(hops, MAX_NODES)

    sources, targets = edges.indices, edges.edge_rows()
    columns = edges.arrange(torch.arange(graph.num_edges, device=graph.device))

    result = []
    for train in assign(csr, checked_ids(train_nodes, csr.num_nodes), parts, hops, method):
        arrays = (train, *prune(csr, train, hops))
        own, held, lengths = (torch.from_numpy(each).long().to(graph.device) for each in arrays)
        kept = (lengths[targets] > 0).nonzero()[:, 0]
        kept = kept[columns[kept].argsort()]
        pruned = Graph.from_edge_index(torch.stack([sources[kept], targets[kept]]), csr.num_nodes)
        result.append(Part(own, held, columns[kept], pruned))
    return result
