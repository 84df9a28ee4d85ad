"""GAT's attention over in-edges; kernels/common/attention.h is its kernel."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from hubwarp._native import convolve, dense
from hubwarp.graph.graph import Graph
from hubwarp.graph.native_call import addresses
from hubwarp.ops.checks import for_kernel, refuse_second_order
from hubwarp.ops.launch import (
    Rows,
    aligned,
    long_vector,
    register,
    rows_of,
    rows_schema,
    traverse,
    vector_length,
)
from hubwarp.ops.sweep import sweep

_INPUTS = (
    "Tensor x, Tensor source, Tensor target, Tensor? seed, float slope, float dropout, "
    "SymInt self_rows"
)


class _Inputs(NamedTuple):
    x: Tensor
    source: Tensor
    target: Tensor
    seed: Tensor | None
    slope: float
    dropout: float
    self_rows: int

    @property
    def by_vectors(self) -> bool:
        return self.source.dim() == 3

    def native(
        self, rows: Rows, x: Tensor, out: Tensor, softmax: Tensor, scores: Tensor
    ) -> tuple[int, tuple[Any, ...]]:
        """The columns to a load, and the fields of `AttentionArgs`."""
        width, heads = x.shape[1], softmax.shape[1]
        ends: tuple[Any, Any] = (self.source, self.target)
        if self.by_vectors:
            ends = (scores, scores.data_ptr() + 4 * heads * x.shape[0])
        settings = (self.slope, self.dropout, self.seed, self.self_rows)
        fields = addresses(x, out, width, heads, *ends, softmax, *settings)
        return long_vector(rows, x, width // heads) or vector_length(x, width // heads), fields


def _new_outputs(rows: Rows, x: Tensor, source: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the softmax's maxima and sums, and the scores if they are computed here."""
    heads, scored = source.shape[1], x.shape[0] + rows.size if source.dim() == 3 else 0
    softmax, scores = source.new_empty((rows.size, heads, 2)), source.new_empty((scored, heads))
    return x.new_empty((rows.size, x.shape[1])), softmax, scores


def _run_forward(rows: Rows, *given: Any) -> tuple[Tensor, Tensor, Tensor]:
    inputs, (out, softmax, scores) = _Inputs(*given), _new_outputs(rows, *given)
    x = aligned(inputs.x)
    if inputs.by_vectors:
        score(x, inputs.source, inputs.target, scores)
    vector, shared = inputs.native(rows, x, out, softmax, scores)
    traverse(convolve.attention, rows, x, vector, 3, shared, tiled=False)
    return out, softmax, scores


def _new_gradients(rows: Rows, *given: Any) -> tuple[Tensor, Tensor]:
    x, source, target = given[-len(_Inputs._fields) :][:3]
    ends = source.new_empty((source.shape[0] + target.shape[0], *source.shape[1:]))
    return x.new_empty(x.shape), ends


def _run_backward(
    rows: Rows,
    grad: Tensor,
    out: Tensor,
    softmax: Tensor,
    scores: Tensor,
    edge_ids: Tensor,
    *given: Any,
) -> tuple[Tensor, Tensor]:
    """The gradient of `x`, and that of `source` followed by that of `target`."""
    outgoing, inputs = Rows(*given[: len(rows)]), _Inputs(*given[len(rows) :])
    x, grad, out = aligned(inputs.x), aligned(grad), aligned(out)
    vector, shared = inputs.native(rows, x, out, softmax, scores)
    heads, loads = softmax.shape[1], x.shape[1] // vector
    notes, grad_x = softmax.new_empty((rows.size, loads, 4)), torch.empty_like(x)
    by_load = softmax.new_empty((x.shape[0] + rows.size, loads))

    of_targets = by_load.data_ptr() + 4 * loads * x.shape[0]
    by_target = (shared, grad, notes, of_targets)
    traverse(convolve.attention_by_target, rows, x, vector, 1, *by_target, tiled=False)
    arguments = (shared, grad, notes, by_load, edge_ids, edge_ids.dtype == torch.int64, grad_x)
    traverse(convolve.attention_by_source, outgoing, x, vector, 2, *arguments, tiled=False)
    grad_scores = head_sums(by_load, heads)
    if inputs.by_vectors:
        return grad_x, score_backward(x, inputs.source, inputs.target, grad_scores, grad_x)
    return grad_x, grad_scores


_forward = register("attention", _INPUTS, "(Tensor, Tensor, Tensor)", _run_forward, _new_outputs)
_backward = register(
    "attention_backward",
    "Tensor grad, Tensor out, Tensor softmax, Tensor scores, Tensor edge_ids, "
    f"{rows_schema('out_')}, {_INPUTS}",
    "(Tensor, Tensor)",
    _run_backward,
    _new_gradients,
)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        source: Tensor,
        target: Tensor,
        seed: Tensor | None,
        graph: Graph,
        slope: float,
        dropout: float,
        loops: bool,
    ) -> Tensor:
        self_rows = min(graph.num_sources, graph.num_targets) if loops else 0
        tensors = (x, source, target, seed)
        ctx.graph, ctx.loops, ctx.scalars = graph, loops, (slope, dropout, self_rows)
        rows = rows_of(graph.incoming, loops)
        out, softmax, scores = _forward(*rows, *tensors, slope, dropout, self_rows)
        ctx.save_for_backward(out, softmax, scores, *tensors)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        out, softmax, scores, *tensors = ctx.saved_tensors
        graph, outgoing = ctx.graph, ctx.graph.outgoing()
        grad_x, grad_ends = _backward(
            *rows_of(graph.incoming, ctx.loops),
            *(grad, out, softmax, scores, outgoing.edge_ids),
            *rows_of(outgoing, ctx.loops),
            *tensors,
            *ctx.scalars,
        )
        first = tensors[1].shape[0]
        return grad_x, grad_ends[:first], grad_ends[first:], None, None, None, None, None


def attention(
    graph: Graph,
    x: Tensor,
    source: Tensor,
    target: Tensor,
    *,
    slope: float,
    dropout: float,
    loops: bool,
    seed: Tensor | None = None,
) -> Tensor:
    """For each target and head, its sources' rows weighted by a softmax over its in-edges.

    An edge scores the LeakyReLU of the sum of its two ends' scores.

    Args:
        x: [sources, heads * width], checked by the caller.
        source, target: the scores, [sources, heads] and [targets, heads]. Or two vectors of
            [1, heads, width], whose products with the rows of `x` are the scores; the targets are
            then the first of the sources.
        dropout: the share of coefficients that are dropped, after the softmax.
        loops: whether the graph's loops give way to exactly one at each vertex.
        seed: int64 [1], for dropout; by default it is drawn from torch's generator.
    """
    if dropout == 0:
        seed = None
    elif seed is None:
        seed = torch.randint(2**62, (1,), device=x.device)
    tensors = (for_kernel(x), source.float(), target.float(), seed)
    return _Attention.apply(*tensors, graph, slope, dropout, loops).to(x.dtype)


def score(x: Tensor, source: Tensor, target: Tensor, out: Tensor) -> None:
    """Fills `out`, [sources + targets, heads], from vectors of [1, heads, width]."""
    targets = out.shape[0] - x.shape[0]
    sweep(dense.score, x, x, targets, source, target, out, heads=source.shape[1])


def head_sums(x: Tensor, heads: int) -> Tensor:
    """[rows, heads], of a float32 matrix. torch is several times slower over so few columns."""
    out = x.new_empty((x.shape[0], heads))
    sweep(dense.head_sum, x, x, out, heads=heads)
    return out


def score_backward(
    x: Tensor, source: Tensor, target: Tensor, grad: Tensor, grad_x: Tensor
) -> Tensor:
    """Adds to `grad_x`, and returns the two vectors' gradients as [2, heads, width]."""
    _, heads, each = source.shape
    arguments = (x, grad.shape[0] - x.shape[0], source, target, grad, grad_x)
    sums = sweep(dense.score_grad, x, *arguments, sums=2, heads=heads)
    assert sums is not None
    return sums.view(2, heads, each)
