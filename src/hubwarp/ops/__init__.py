"""Differentiable reductions over a graph's edges, each one fused kernel."""

from hubwarp.ops.aggregation import aggregate

__all__ = ["aggregate"]
