"""This op is the weighted sum over in-edges. Its kernel is kernels/common/sum.h."""

from typing import Any

import torch
from torch import Tensor

from hubwarp._native import convolve
from hubwarp.graph.edge_list import EdgeList
from hubwarp.graph.graph import Graph
from hubwarp.graph.native_call import call_on
from hubwarp.ops import portable
from hubwarp.ops.checks import for_kernel, refuse_forward_mode, refuse_second_order
from hubwarp.ops.launch import Rows, aligned, plain_traversal, register, rows_of


def _new_output(rows: Rows, x: Tensor, *_: Tensor | None) -> Tensor:
    return x.new_empty((rows.size, x.shape[1]))


def _run_sum(
    rows: Rows,
    x: Tensor,
    edge_weight: Tensor | None,
    source_scale: Tensor | None,
    target_scale: Tensor | None,
    self_scale: Tensor | None,
) -> Tensor:
    if source_scale is not None and self_scale is None and _cheaper_scaled_first(rows, x):
        x, source_scale = _scaled(x, source_scale), None
    x = aligned(x)
    out = _new_output(rows, x)
    terms = convolve.Sum(
        x=x,
        out=out,
        width=x.shape[1],
        edge_weight=edge_weight,
        source_scale=source_scale,
        target_scale=target_scale,
        self_scale=self_scale,
        self_rows=0 if self_scale is None else self_scale.shape[0],
    )
    plain_traversal(rows, x).run(convolve.sum, sum=terms)
    return out


def _cheaper_scaled_first(rows: Rows, x: Tensor) -> bool:
    """Returns whether rows are read so often that scaling `x` beats reading a scale per edge."""
    return x.is_cuda and x.dtype == torch.float32 and rows.indices.shape[0] >= 32 * x.shape[0]


def _new_edge_values(rows: Rows, *_: Tensor) -> Tensor:
    return rows.indices.new_empty(rows.indices.shape, dtype=torch.float32)


def _run_edge_dot(rows: Rows, targets: Tensor, at_source: Tensor, at_target: Tensor) -> Tensor:
    out = _new_edge_values(rows)
    call_on(
        out.device,
        convolve.edge_dot,
        sources=rows.indices,
        targets=targets,
        edges=len(out),
        at_source=at_source,
        at_target=at_target,
        width=at_source.shape[1],
        out=out,
    )
    return out.masked_fill_(rows.indices == targets, 0) if rows.skip_loops else out


_sum = register(
    "weighted_sum",
    "Tensor x, Tensor? edge_weight, Tensor? source_scale, Tensor? target_scale, Tensor? self_scale",
    "Tensor",
    _run_sum,
    _new_output,
)
_edge_dot = register(
    "edge_dot",
    "Tensor targets, Tensor at_source, Tensor at_target",
    "Tensor",
    _run_edge_dot,
    _new_edge_values,
)


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        edge_weight: Tensor | None,
        source_scale: Tensor | None,
        target_scale: Tensor | None,
        self_scale: Tensor | None,
        graph: Graph,
        skip_loops: bool,
    ) -> Tensor:
        factors = (edge_weight, source_scale, target_scale, self_scale)
        ctx.graph = graph
        ctx.skip_loops = skip_loops
        ctx.save_for_backward(x if _any_requires_grad(*factors) else None, *factors)
        return _sum(*rows_of(graph.incoming, skip_loops), x, *factors)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        x, edge_weight, source_scale, target_scale, self_scale = ctx.saved_tensors
        grad_x = grad_weight = grad_self = None
        if ctx.needs_input_grad[0]:
            edges = ctx.graph.outgoing()
            weight = None if edge_weight is None else edges.arrange(edge_weight)
            rows = rows_of(edges, ctx.skip_loops)
            grad_x = _sum(*rows, grad, weight, target_scale, source_scale, self_scale)
        if edge_weight is not None and ctx.needs_input_grad[1]:
            edges = ctx.graph.incoming
            at_ends = (_scaled(x.float(), source_scale), _scaled(grad.float(), target_scale))
            grad_weight = _edge_dot(*rows_of(edges, ctx.skip_loops), edges.edge_rows(), *at_ends)
        if self_scale is not None and ctx.needs_input_grad[4]:
            own = slice(self_scale.shape[0])
            grad_self = (grad[own].float() * x[own]).sum(dim=1)
        return grad_x, grad_weight, None, None, grad_self, None, None


def _any_requires_grad(*factors: Tensor | None) -> bool:
    return True in [each.requires_grad for each in factors if each is not None]


def _scaled(x: Tensor, scale: Tensor | None) -> Tensor:
    return x if scale is None else x * scale[:, None]


def weighted_sum(
    graph: Graph,
    x: Tensor,
    *,
    edge_weight: Tensor | None = None,
    source_scale: Tensor | None = None,
    target_scale: Tensor | None = None,
    self_scale: Tensor | None = None,
    skip_loops: bool = False,
) -> Tensor:
    """Sums each target's in-neighbours, with optional weights and scales.

    Row v is `target_scale[v] * sum(edge_weight[e] * source_scale[u] * x[u]) + self_scale[v] *
    x[v]`.

    The caller has checked `x`. The factors are float32 and on the graph's device, with
    `edge_weight` in the order of the incoming edges, and `self_scale` for the first nodes only,
    which are both sources and targets.
    """
    factors = (edge_weight, source_scale, target_scale, self_scale)
    if isinstance(graph, EdgeList):
        return portable.weighted_sum(graph, x, *factors, skip_loops)
    refuse_forward_mode(x, edge_weight, self_scale)
    if _any_requires_grad(source_scale, target_scale):
        # The scales' gradients need the unscaled sums, so autograd scales around the kernel.
        scaled = _scaled(x, source_scale)
        out = weighted_sum(graph, scaled, edge_weight=edge_weight, skip_loops=skip_loops)
        out = _scaled(out, target_scale)
        if self_scale is not None:
            own = _scaled(x[: self_scale.shape[0]], self_scale)
            out = out + torch.nn.functional.pad(own, (0, 0, 0, out.shape[0] - own.shape[0]))
        return out.to(x.dtype)

    if torch.is_grad_enabled() and _any_requires_grad(x, *factors):
        out = _WeightedSum.apply(for_kernel(x), *factors, graph, skip_loops)
    else:
        out = _sum(*rows_of(graph.incoming, skip_loops), for_kernel(x), *factors)
    return out.to(x.dtype)
