"""GAT's attention over in-edges; kernels/common/attention.h is its kernel."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from hubwarp._native import convolve
from hubwarp.graph.graph import Graph
from hubwarp.graph.native_call import addresses
from hubwarp.ops.checks import for_kernel, refuse_second_order
from hubwarp.ops.launch import (
    Rows,
    aligned,
    register,
    rows_of,
    rows_schema,
    traverse,
    vector_length,
)

_INPUTS = (
    "Tensor x, Tensor source_score, Tensor target_score, Tensor? seed, float slope, float dropout, "
    "SymInt self_rows"
)


class _Inputs(NamedTuple):
    x: Tensor
    source_score: Tensor
    target_score: Tensor
    seed: Tensor | None
    slope: float
    dropout: float
    self_rows: int

    def native(self, x: Tensor, out: Tensor, softmax: Tensor) -> tuple[int, tuple[Any, ...]]:
        """The columns to a load, and the fields of `AttentionArgs`."""
        width, heads = x.shape[1], self.source_score.shape[1]
        scores = (self.source_score, self.target_score, softmax)
        settings = (self.slope, self.dropout, self.seed, self.self_rows)
        fields = addresses(x, out, width, heads, *scores, *settings)
        return vector_length(x, width // heads), fields


def _new_outputs(rows: Rows, x: Tensor, source_score: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    softmax = source_score.new_empty((rows.size, source_score.shape[1], 2))
    return x.new_empty((rows.size, x.shape[1])), softmax


def _run_forward(rows: Rows, *given: Any) -> tuple[Tensor, Tensor]:
    x, (out, softmax) = aligned(given[0]), _new_outputs(rows, *given)
    vector, shared = _Inputs(*given).native(x, out, softmax)
    traverse(convolve.attention, rows, x, vector, 3, shared)
    return out, softmax


def _new_gradients(rows: Rows, *given: Any) -> tuple[Tensor, Tensor]:
    x, source_score = given[-len(_Inputs._fields) :][:2]
    scores = source_score.new_empty((x.shape[0] + rows.size, source_score.shape[1]))
    return x.new_empty(x.shape), scores


def _run_backward(
    rows: Rows, grad: Tensor, out: Tensor, softmax: Tensor, edge_ids: Tensor, *given: Any
) -> tuple[Tensor, Tensor]:
    """The gradients of `x`, and of the sources' scores followed by the targets'."""
    outgoing, inputs = Rows(*given[: len(rows)]), _Inputs(*given[len(rows) :])
    x, grad, out = aligned(inputs.x), aligned(grad), aligned(out)
    vector, shared = inputs.native(x, out, softmax)
    heads, loads = softmax.shape[1], x.shape[1] // vector
    notes, grad_x = softmax.new_empty((rows.size, loads, 4)), torch.empty_like(x)
    by_load = softmax.new_empty((x.shape[0] + rows.size, heads, loads // heads))

    of_targets = by_load[x.shape[0] :]
    traverse(convolve.attention_by_target, rows, x, vector, 1, shared, grad, notes, of_targets)
    arguments = (shared, grad, notes, by_load, edge_ids, edge_ids.dtype == torch.int64, grad_x)
    traverse(convolve.attention_by_source, outgoing, x, vector, 2, *arguments)
    return grad_x, by_load.sum(dim=2)


_forward = register("attention", _INPUTS, "(Tensor, Tensor)", _run_forward, _new_outputs)
_backward = register(
    "attention_backward",
    f"Tensor grad, Tensor out, Tensor softmax, Tensor edge_ids, {rows_schema('out_')}, {_INPUTS}",
    "(Tensor, Tensor)",
    _run_backward,
    _new_gradients,
)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        source_score: Tensor,
        target_score: Tensor,
        seed: Tensor | None,
        graph: Graph,
        slope: float,
        dropout: float,
        loops: bool,
    ) -> Tensor:
        self_rows = min(graph.num_sources, graph.num_targets) if loops else 0
        tensors = (x, source_score, target_score, seed)
        ctx.graph, ctx.loops, ctx.scalars = graph, loops, (slope, dropout, self_rows)
        rows = rows_of(graph._incoming, loops)
        out, softmax = _forward(*rows, *tensors, slope, dropout, self_rows)
        ctx.save_for_backward(out, softmax, *tensors)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        out, softmax, *tensors = ctx.saved_tensors
        graph, outgoing = ctx.graph, ctx.graph._outgoing()
        grad_x, grad_scores = _backward(
            *rows_of(graph._incoming, ctx.loops),
            *(grad, out, softmax, outgoing.edge_ids),
            *rows_of(outgoing, ctx.loops),
            *tensors,
            *ctx.scalars,
        )
        grad_source, grad_target = (
            grad_scores[: graph.num_sources],
            grad_scores[graph.num_sources :],
        )
        return grad_x, grad_source, grad_target, None, None, None, None, None


def attention(
    graph: Graph,
    x: Tensor,
    source_score: Tensor,
    target_score: Tensor,
    *,
    slope: float,
    dropout: float,
    loops: bool,
) -> Tensor:
    """For each target and head, its sources' rows weighted by a softmax over its in-edges.

    Args:
        x: [sources, heads * width], checked by the caller.
        source_score: [sources, heads]. An edge scores the LeakyReLU of its two ends' sum.
        target_score: [targets, heads].
        dropout: the share of coefficients that are dropped, after the softmax.
        loops: whether the graph's loops give way to exactly one at each vertex.
    """
    seed = torch.randint(2**62, (1,), device=x.device) if dropout > 0 else None
    tensors = (for_kernel(x), source_score.float(), target_score.float(), seed)
    return _Attention.apply(*tensors, graph, slope, dropout, loops).to(x.dtype)
