"""GAT's attention over in-edges; kernels/common/attention.h is its kernel."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from hubwarp._native import convolve
from hubwarp.graph.graph import Graph
from hubwarp.graph.native_call import addresses
from hubwarp.ops.checks import for_kernel
from hubwarp.ops.launch import Rows, aligned, register, rows_of, traverse, vector_length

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

    @property
    def heads(self) -> int:
        return self.source_score.shape[1]

    @property
    def vector(self) -> int:
        return vector_length(self.x, self.x.shape[1] // self.heads)

    def per_load(self, rows: int, *inner: int) -> Tensor:
        """Room for a value, or for `inner` of them, for each load of each row."""
        loads = self.x.shape[1] // self.vector
        return self.source_score.new_empty((rows, loads, *inner))

    def by_head(self, per_load: Tensor) -> Tensor:
        return per_load.unflatten(1, (self.heads, -1)).sum(dim=2)

    def native(self, x: Tensor, out: Tensor | None, softmax: Tensor | None) -> tuple[Any, ...]:
        """The fields of `AttentionArgs`. The caller keeps the tensors alive."""
        scores = (self.source_score, self.target_score)
        settings = (self.slope, self.dropout, self.seed, self.self_rows)
        return addresses(x, out, x.shape[1], self.heads, *scores, softmax, *settings)


def _new_outputs(rows: Rows, *given: Any) -> tuple[Tensor, Tensor]:
    inputs = _Inputs(*given)
    softmax = inputs.source_score.new_empty((rows.size, inputs.heads, 2))
    return inputs.x.new_empty((rows.size, inputs.x.shape[1])), softmax


def _run_forward(rows: Rows, *given: Any) -> tuple[Tensor, Tensor]:
    inputs, (out, softmax) = _Inputs(*given), _new_outputs(rows, *given)
    x = aligned(inputs.x)
    traverse(convolve.attention, rows, x, inputs.vector, 3, inputs.native(x, out, softmax))
    return out, softmax


def _fake_by_target(rows: Rows, *given: Any) -> tuple[Tensor, Tensor]:
    inputs = _Inputs(*given[3:])
    return inputs.per_load(rows.size, 4), inputs.by_head(inputs.per_load(rows.size))


def _run_by_target(
    rows: Rows, grad: Tensor, out: Tensor, softmax: Tensor, *given: Any
) -> tuple[Tensor, Tensor]:
    inputs = _Inputs(*given)
    x, grad, out = aligned(inputs.x), aligned(grad), aligned(out)
    notes, grad_score = inputs.per_load(rows.size, 4), inputs.per_load(rows.size)
    arguments = (inputs.native(x, out, softmax), grad, notes, grad_score)
    traverse(convolve.attention_by_target, rows, x, inputs.vector, 1, *arguments)
    return notes, inputs.by_head(grad_score)


def _fake_by_source(rows: Rows, *given: Any) -> tuple[Tensor, Tensor]:
    inputs = _Inputs(*given[3:])
    return inputs.x.new_empty(inputs.x.shape), inputs.by_head(inputs.per_load(rows.size))


def _run_by_source(
    rows: Rows, grad: Tensor, notes: Tensor, edge_ids: Tensor, *given: Any
) -> tuple[Tensor, Tensor]:
    inputs = _Inputs(*given)
    x, grad, notes = aligned(inputs.x), aligned(grad), aligned(notes)
    grad_x, grad_score = x.new_empty(x.shape), inputs.per_load(rows.size)
    ids = (edge_ids, edge_ids.dtype == torch.int64)
    arguments = (inputs.native(x, None, None), grad, notes, grad_score, *ids, grad_x)
    traverse(convolve.attention_by_source, rows, x, inputs.vector, 2, *arguments)
    return grad_x, inputs.by_head(grad_score)


_PAIR = "(Tensor, Tensor)"
_forward = register("attention", _INPUTS, _PAIR, _run_forward, _new_outputs)
_by_target = register(
    "attention_by_target",
    f"Tensor grad, Tensor out, Tensor softmax, {_INPUTS}",
    _PAIR,
    _run_by_target,
    _fake_by_target,
)
_by_source = register(
    "attention_by_source",
    f"Tensor grad, Tensor notes, Tensor edge_ids, {_INPUTS}",
    _PAIR,
    _run_by_source,
    _fake_by_source,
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
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        out, softmax, *tensors = ctx.saved_tensors
        inputs, grad = (*tensors, *ctx.scalars), grad.contiguous()
        rows = rows_of(ctx.graph._incoming, ctx.loops)
        notes, grad_target = _by_target(*rows, grad, out, softmax, *inputs)
        edges = ctx.graph._outgoing()
        rows = rows_of(edges, ctx.loops)
        grad_x, grad_source = _by_source(*rows, grad, notes, edges.edge_ids, *inputs)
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
