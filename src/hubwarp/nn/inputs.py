"""PyG's several ways to pass a graph and features, turned into one at a layer's edge."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from hubwarp.graph.graph import Graph
from hubwarp.ops.checks import check_fits, check_matrix

Features = Tensor | tuple[Tensor, Tensor | None]
Edges = Tensor | Graph
Size = tuple[int | None, int | None] | None

# PyG's MessagePassing options, with the values under which it does what these layers do.
_USUAL: dict[str, tuple[Any, ...]] = {
    "flow": ("source_to_target",),
    "node_dim": (0, -2),
    "aggr_kwargs": (None, {}),
}


class _Converted(NamedTuple):
    state: tuple[Any, ...]
    copy: Tensor | None
    graphs: dict[tuple[int, int], Graph]


_converted = WeakIdKeyDictionary()


def refuse_unusual(layer: object, options: dict[str, Any], **usual: tuple[Any, ...]) -> None:
    for name, value in options.items():
        if value not in (_USUAL | usual).get(name, ()):
            raise NotImplementedError(
                f"hubwarp's {type(layer).__name__} does not support {name}={value!r}"
            )


def resolve(x: Features, edges: Edges, size: Size = None) -> tuple[Graph, Tensor, Tensor | None]:
    """The graph, and the checked features of its sources and of its targets."""
    paired = isinstance(x, tuple | list)
    x_source, x_target = x if isinstance(x, tuple | list) else (x, x)
    check_matrix(x_source)
    if paired and x_target is not None:
        check_matrix(x_target, "x[1]")
    sources, targets = size or (None, None)

    if isinstance(edges, Graph):
        graph = edges
        if sources not in (None, graph.num_sources) or targets not in (None, graph.num_targets):
            raise ValueError(f"size is {size}, but the graph is a {graph}")
        if not paired and graph.num_targets < x_source.shape[0]:
            x_target = x_source[: graph.num_targets]
    else:
        if targets is None:
            targets = (x_source if x_target is None else x_target).shape[0]
        # Not a decorator, which would import the compiler for everyone.
        convert = torch.compiler.disable(_as_graph) if torch.compiler.is_compiling() else _as_graph
        graph = convert(edges, (x_source.shape[0] if sources is None else sources, targets))

    check_fits(graph, x_source, graph.num_sources)
    if x_target is not None:
        check_fits(graph, x_target, graph.num_targets, "x[1]" if paired else "x")
    return graph, x_source, x_target


def _as_graph(edge_index: Tensor, size: tuple[int, int]) -> Graph:
    """Converts once for all layers and calls, until the tensor is changed or dropped."""
    if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided:
        raise TypeError("the graph must be a hubwarp.Graph or a dense edge_index of [2, edges]")
    # torch counts a tensor's in-place changes, except in inference mode: those are compared.
    counted = not edge_index.is_inference()
    version = edge_index._version if counted else None  # noqa: SLF001
    state = (version, edge_index.data_ptr(), edge_index.shape, edge_index.stride())
    known = _converted.get(edge_index)
    if known is None or known.state != state or not (counted or edge_index.equal(known.copy)):
        known = _Converted(state, None if counted else edge_index.clone(), {})
        _converted[edge_index] = known
    if size not in known.graphs:
        known.graphs[size] = Graph.from_edges(edge_index, size)
    return known.graphs[size]
