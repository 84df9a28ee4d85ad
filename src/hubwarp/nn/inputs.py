"""PyG has several ways to pass a graph and features. A layer turns them into one on entry."""

from typing import Any, NamedTuple, TypeGuard

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from hubwarp.graph.edge_list import EdgeList
from hubwarp.graph.graph import Graph
from hubwarp.ops.checks import check_fits, check_matrix

Features = Tensor | tuple[Tensor, Tensor | None]
Edges = Tensor | Graph
Size = tuple[int | None, int | None] | None

# These are the values of PyG's MessagePassing options under which PyG does what these layers do.
_USUAL: dict[str, tuple[Any, ...]] = {
    "flow": ("source_to_target",),
    "node_dim": (0, -2),
    "aggr_kwargs": (None, {}),
    "decomposed_layers": (1,),
}


class _Converted(NamedTuple):
    """The graphs made from one `edge_index`, and the tensor's state when they were made."""

    state: tuple[Any, ...]
    copy: Tensor | None
    graphs: dict[tuple[int, int], Graph]


_converted = WeakIdKeyDictionary()


def refuse_unusual(layer: object, options: dict[str, Any], **usual: tuple[Any, ...]) -> None:
    for name, value in options.items():
        if isinstance(value, Tensor) or value not in (_USUAL | usual).get(name, ()):
            raise NotImplementedError(
                f"hubwarp's {type(layer).__name__} does not support {name}={value!r}"
            )


def is_sparse(given: object) -> TypeGuard[Tensor]:
    return isinstance(given, Tensor) and given.layout != torch.strided


def entries(adjacency: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the `edge_index` and values of a sparse [targets, sources] matrix, PyG's `adj_t`."""
    listed = adjacency.to_sparse_coo().coalesce()
    return listed.indices().flip(0), listed.values()


def remember(edge_index: Tensor, graph: Graph) -> None:
    """Records `graph` as the converted `edge_index`, for a loader that has arranged its edges."""
    _known(edge_index).graphs[graph.num_sources, graph.num_targets] = graph


def resolve(
    x: Features, edges: Edges, size: Size = None, *, weighted: bool = False
) -> tuple[Graph, Tensor, Tensor | None]:
    """Returns the graph, and the checked features of its sources and of its targets.

    Unless the layer is `weighted`, the values of a sparse adjacency matrix must be 1.
    """
    paired = isinstance(x, tuple | list)
    x_source, x_target = x if isinstance(x, tuple | list) else (x, x)
    x_source = x_source.to_dense() if is_sparse(x_source) else x_source
    if is_sparse(x_target):
        x_target = x_target.to_dense() if paired else x_source
    check_matrix(x_source)
    if paired and x_target is not None:
        check_matrix(x_target, "x[1]")
    sources, targets = size or (None, None)

    if is_sparse(edges):
        if edges.dim() != 2 or not (weighted or (entries(edges)[1] == 1).all()):
            raise NotImplementedError(
                "this layer does not support an adjacency matrix with values other than 1"
            )
        edges = _as_graph(edges, (edges.shape[1], edges.shape[0]))
    if isinstance(edges, Graph):
        graph = edges
        if sources not in (None, graph.num_sources) or targets not in (None, graph.num_targets):
            raise ValueError(f"size is {size}, but the graph is a {graph}")
        if not paired and graph.num_targets < x_source.shape[0]:
            x_target = x_source[: graph.num_targets]
    else:
        if targets is None:
            targets = (x_source if x_target is None else x_target).shape[0]
        shape = (x_source.shape[0] if sources is None else sources, targets)
        if torch.compiler.is_exporting():
            graph = EdgeList(edges, *shape)
        elif torch.compiler.is_compiling():  # A decorator would import the compiler for everyone.
            graph = torch.compiler.disable(_as_graph)(edges, shape)
        else:
            graph = _as_graph(edges, shape)

    check_fits(graph, x_source, graph.num_sources)
    if x_target is not None:
        check_fits(graph, x_target, graph.num_targets, "x[1]" if paired else "x")
    return graph, x_source, x_target


def _as_graph(edge_index: Tensor, size: tuple[int, int]) -> Graph:
    """Converts `edge_index` once for all layers and calls, until it is changed or dropped."""
    if not isinstance(edge_index, Tensor):
        raise TypeError("the graph must be a hubwarp.Graph, an edge_index or a torch.sparse matrix")
    sparse = is_sparse(edge_index)
    graphs = {} if sparse and edge_index.is_inference() else _known(edge_index).graphs
    if size not in graphs:
        graphs[size] = Graph.from_edges(entries(edge_index)[0] if sparse else edge_index, size)
    return graphs[size]


def _known(edge_index: Tensor) -> _Converted:
    # torch counts in-place changes, except of inference tensors, which are compared with a copy.
    counted = not edge_index.is_inference()
    version = edge_index._version if counted else None  # noqa: SLF001
    place = () if is_sparse(edge_index) else (edge_index.data_ptr(), edge_index.stride())
    state = (version, edge_index.shape, *place)
    known = _converted.get(edge_index)
    if known is None or known.state != state or not (counted or edge_index.equal(known.copy)):
        known = _Converted(state, None if counted else edge_index.clone(), {})
        _converted[edge_index] = known
    return known
