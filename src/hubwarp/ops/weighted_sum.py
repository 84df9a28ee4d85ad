"""This op is the weighted sum over in-edges. Its kernel is kernels/common/sum.h."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hubwarp._native import convolve
from hubwarp.graph.adjacency import Adjacency
from hubwarp.graph.edge_list import EdgeList
from hubwarp.graph.graph import Graph
from hubwarp.graph.native_call import call_on
from hubwarp.ops import portable
from hubwarp.ops.checks import for_kernel, refuse_forward_mode, refuse_second_order
from hubwarp.ops.launch import Rows, aligned, plain_traversal, registered, rows_of
from hubwarp.ops.portable import scaled


class Factors(NamedTuple):
    """The factors of a sum over in-edges, in float32 on the graph's device.

    Row v of the sum is
    `target_scale[v] * sum(edge_weight[e] * source_scale[u] * x[u]) + self_scale[v] * x[v]`.
    """

    edge_weight: Tensor | None = None
    """The weights are in the order of the incoming edges."""
    source_scale: Tensor | None = None
    target_scale: Tensor | None = None
    self_scale: Tensor | None = None
    """This scale is for the first nodes only, which are both sources and targets."""

    def transposed(self, outgoing: Adjacency) -> "Factors":
        """Returns the factors of the sum over out-edges that gives the gradient of `x`."""
        weight = None if self.edge_weight is None else outgoing.arrange(self.edge_weight)
        return Factors(weight, self.target_scale, self.source_scale, self.self_scale)

    def native(self, x: Tensor | None, out: Tensor, width: int, self_rows: int) -> convolve.Sum:
        return convolve.Sum(x=x, out=out, width=width, self_rows=self_rows, **self._asdict())


@registered
def _weighted_sum(rows: Rows, x: Tensor, factors: Factors) -> Iterator[Tensor]:
    out = x.new_empty((rows.size, x.shape[1]))
    yield out
    _, source_scale, _, self_scale = factors
    if source_scale is not None and self_scale is None and _cheaper_scaled_first(rows, x):
        x = scaled(x, source_scale)
        factors = factors._replace(source_scale=None)
    x = aligned(x)
    self_rows = 0 if self_scale is None else self_scale.shape[0]
    plain_traversal(rows, x).run(convolve.sum, sum=factors.native(x, out, x.shape[1], self_rows))


def _cheaper_scaled_first(rows: Rows, x: Tensor) -> bool:
    """Returns whether rows are read so often that scaling `x` beats reading a scale per edge."""
    return x.is_cuda and x.dtype == torch.float32 and rows.indices.shape[0] >= 32 * x.shape[0]


@registered
def _edge_dot(
    rows: Rows, targets: Tensor, at_source: Tensor, at_target: Tensor
) -> Iterator[Tensor]:
    """Gives, for each edge, the dot product of its source's row and its target's."""
    out = rows.indices.new_empty(rows.indices.shape, dtype=torch.float32)
    yield out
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
    if rows.skip_loops:
        out.masked_fill_(rows.indices == targets, 0)


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: Graph, skip_loops: bool, x: Tensor, *factors: Any) -> Tensor:
        ctx.graph = graph
        ctx.skip_loops = skip_loops
        ctx.save_for_backward(x if _any_requires_grad(*factors) else None, *factors)
        return _weighted_sum(*rows_of(graph.incoming, skip_loops), x, *factors)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        x, *saved = ctx.saved_tensors
        factors = Factors(*saved)
        _, _, needs_x, needs_weight, _, _, needs_self = ctx.needs_input_grad
        grad_x = grad_weight = grad_self = None
        if needs_x:
            edges = ctx.graph.outgoing()
            rows = rows_of(edges, ctx.skip_loops)
            grad_x = _weighted_sum(*rows, grad, *factors.transposed(edges))
        if factors.edge_weight is not None and needs_weight:
            edges = ctx.graph.incoming
            rows = rows_of(edges, ctx.skip_loops)
            at_source = scaled(x.float(), factors.source_scale)
            at_target = scaled(grad.float(), factors.target_scale)
            grad_weight = _edge_dot(*rows, edges.edge_rows(), at_source, at_target)
        if factors.self_scale is not None and needs_self:
            own = slice(factors.self_scale.shape[0])
            grad_self = (grad[own].float() * x[own]).sum(dim=1)
        return None, None, grad_x, grad_weight, None, None, grad_self


def _any_requires_grad(*factors: Tensor | None) -> bool:
    return True in [each.requires_grad for each in factors if each is not None]


def weighted_sum(
    graph: Graph, x: Tensor, *, skip_loops: bool = False, **given: Tensor | None
) -> Tensor:
    """Sums each target's in-neighbours, with any of the `Factors`. The caller has checked `x`."""
    factors = Factors(**given)
    edge_weight, source_scale, target_scale, self_scale = factors
    if isinstance(graph, EdgeList):
        return portable.weighted_sum(graph, x, *factors, skip_loops)
    refuse_forward_mode(x, edge_weight, self_scale)
    if _any_requires_grad(source_scale, target_scale):
        # The scales' gradients need the unscaled sums, so autograd scales around the kernel.
        sources = scaled(x, source_scale)
        out = weighted_sum(graph, sources, edge_weight=edge_weight, skip_loops=skip_loops)
        out = scaled(out, target_scale)
        if self_scale is not None:
            own = scaled(x[: self_scale.shape[0]], self_scale)
            out = out + torch.nn.functional.pad(own, (0, 0, 0, out.shape[0] - own.shape[0]))
    elif torch.is_grad_enabled() and _any_requires_grad(x, *factors):
        out = _WeightedSum.apply(graph, skip_loops, for_kernel(x), *factors)
    else:
        out = _weighted_sum(*rows_of(graph.incoming, skip_loops), for_kernel(x), *factors)
    return out.to(x.dtype)
