"""`aggregate` reduces each node's in-neighbours."""

from torch import Tensor

from hubwarp.errors import suggest
from hubwarp.graph.graph import Graph, check_graph
from hubwarp.ops.checks import check_fits, check_matrix
from hubwarp.ops.maximum import maximum
from hubwarp.ops.weighted_sum import weighted_sum

REDUCTIONS = ("sum", "mean", "max")


def aggregate(graph: Graph, x: Tensor, reduce: str = "sum") -> Tensor:
    """Reduces, for each target, the rows of `x` at the sources of its in-edges.

    Args:
        x: [sources, width].
        reduce: `sum`, `mean` or `max`. A target without in-edges gets zeros. Equal largest
            values share the gradient of `max` evenly. On a block that estimates sums, `sum` is
            scaled up from the drawn in-edges to all in-edges.

    Returns:
        [targets, width], of the type of `x`. Sums are taken in float32.
    """
    check_graph(graph)
    check_matrix(x)
    check_fits(graph, x, graph.num_sources)
    if reduce not in REDUCTIONS:
        raise ValueError(f"{reduce!r} is not a reduction; {suggest(reduce, REDUCTIONS)}")
    if reduce == "sum":
        return weighted_sum(graph, x, target_scale=graph.sum_scale())
    if reduce == "max":
        return maximum(graph, x)
    return weighted_sum(graph, x, target_scale=graph.inverse_degree())
