"""Estimating a sum over all of a vertex's in-edges from those that a block has drawn."""

from torch import Tensor

from hubwarp.graph.graph import Graph


def whole_over_drawn(graph: Graph) -> Tensor | None:
    """[targets]: the factor that makes the estimate unbiased. None unless the graph is a block."""
    origin = graph._origin
    if origin is None:
        return None
    return graph.derive("whole over drawn", lambda: origin.degree / graph.degree().clamp(min=1))
