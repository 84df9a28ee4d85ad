"""Reducing each vertex's in-neighbours."""

from torch import Tensor

from hubwarp.errors import suggest
from hubwarp.graph.graph import Graph
from hubwarp.ops.checks import check_features
from hubwarp.ops.weighted_sum import weighted_sum

REDUCTIONS = ("sum", "mean")


def aggregate(graph: Graph, x: Tensor, reduce: str = "sum") -> Tensor:
    """Reduces, for each target, the rows of `x` at the sources of its in-edges.

    Args:
        x: [sources, width].
        reduce: `sum` or `mean`. A target without in-edges gets zeros.

    Returns:
        [targets, width], of the type of `x`. Sums are taken in float32.
    """
    check_features(graph, x, getattr(graph, "num_sources", 0))
    if reduce not in REDUCTIONS:
        raise ValueError(f"{reduce!r} is not a reduction; {suggest(reduce, REDUCTIONS)}")
    if reduce == "sum":
        return weighted_sum(graph, x)
    indptr = graph._incoming.indptr
    scale = graph._derive("mean", lambda: indptr.diff().clamp(min=1).float().reciprocal())
    return weighted_sum(graph, x, target_scale=scale)
