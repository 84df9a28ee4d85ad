"""The kernel benchmarks share these cases. Graphs are converted before anything is timed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hubwarp.benchmarks.measure import Method, compare
from hubwarp.graph.graph import Graph
from hubwarp.ops import aggregate, assignment
from hubwarp.store.store import GraphStore

Rows = Iterator[dict[str, Any]]
Convolution = Callable[[Tensor], Tensor]

_COLUMNS = (
    *("operation", "pass", "ids", "width", "method", "ms", "min_ms", "max_ms", "repeats"),
    *("added_bytes", "gathered_gb_per_s", "compulsory_gb_per_s", "relative_error", "note"),
)


def edge_index_of(store: GraphStore, device: str) -> Tensor:
    targets = torch.repeat_interleave(torch.tensor(store.csr.in_degree(), device=device))
    return torch.stack([torch.tensor(store.csr.indices, device=device).long(), targets])


def in_both_orders(store: GraphStore, device: str) -> list[tuple[str, Tensor]]:
    """Returns the edges under the store's ids and under random ids, sorted by target and source."""
    edge_index = edge_index_of(store, device)
    nodes = store.csr.num_nodes
    source, target = torch.randperm(nodes, device=device)[edge_index]
    keys = (target * nodes + source).sort().values
    return [("by degree", edge_index), ("shuffled", torch.stack([keys % nodes, keys // nodes]))]


def own_mean(graph: Graph, assigned: str | None = None) -> Convolution:
    """Returns hubwarp's mean aggregation, held to the assignment `assigned` if one is given."""

    def under_assignment(x: Tensor) -> Tensor:
        with assignment(str(assigned)):
            return aggregate(graph, x, "mean")

    return under_assignment if assigned else partial(aggregate, graph, reduce="mean")


def forward(functions: Mapping[str, Convolution], x: Tensor) -> dict[str, Method]:
    return {name: partial(lambda f: [f(x)], function) for name, function in functions.items()}


def case(operation: str, passes: int, width: int, ids: str = "by degree") -> dict[str, Any]:
    named = "forward" if passes == 1 else "forward and backward"
    return dict.fromkeys(_COLUMNS) | {
        "operation": operation,
        "pass": named,
        "ids": ids,
        "width": width,
    }


def timed_rows(
    operation: str,
    graph: Graph,
    x: Tensor,
    methods: Mapping[str, Method],
    expected: Sequence[Tensor],
    repeats: int,
    ids: str = "by degree",
) -> Rows:
    """Times the methods, and yields a row for each with two bandwidths.

    The gathered bandwidth counts a feature row for every edge. The compulsory bandwidth counts each
    array as read or written just once.
    """
    passes = len(expected)
    index_bytes = 4 * graph.num_edges
    gathered = passes * (index_bytes + graph.num_edges * x[0].nbytes + x.nbytes)
    compulsory = passes * (index_bytes + 2 * x.nbytes)
    for row in compare(methods, expected, repeats):
        if "ms" in row:
            row["gathered_gb_per_s"] = gathered / row["ms"] / 1e6
            row["compulsory_gb_per_s"] = compulsory / row["ms"] / 1e6
        yield case(operation, passes, x.shape[1], ids) | row
