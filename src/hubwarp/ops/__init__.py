"""Differentiable reductions over a graph's edges, each one fused kernel."""

from hubwarp.ops.aggregation import aggregate
from hubwarp.ops.tuning import assignment

__all__ = ["aggregate", "assignment"]
