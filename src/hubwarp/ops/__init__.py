"""These are differentiable reductions over a graph's edges. Each is one fused kernel."""

from hubwarp.ops.aggregation import aggregate
from hubwarp.ops.tuning import assignment

__all__ = ["aggregate", "assignment"]
