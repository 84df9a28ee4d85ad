"""This op is GAT's attention over in-edges. Its kernel is kernels/common/attention.h."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from hubwarp._native import convolve, dense
from hubwarp.graph.edge_list import EdgeList
from hubwarp.graph.graph import Graph
from hubwarp.graph.native_call import call_on
from hubwarp.ops import portable
from hubwarp.ops.checks import for_kernel, refuse_second_order
from hubwarp.ops.launch import (
    Rows,
    Traversal,
    aligned,
    long_vector,
    register,
    rows_of,
    rows_schema,
    vector_length,
)
from hubwarp.ops.sweep import Sweep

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

    def native(self, x: Tensor, out: Tensor, softmax: Tensor, scores: Tensor) -> convolve.Attention:
        heads = softmax.shape[1]
        return convolve.Attention(
            x=x,
            out=out,
            width=x.shape[1],
            heads=heads,
            source_score=scores if self.by_vectors else self.source,
            target_score=_address_of_row(scores, len(x)) if self.by_vectors else self.target,
            softmax=softmax,
            slope=self.slope,
            dropout=convolve.EdgeDropout(rate=self.dropout, seed=self.seed),
            self_rows=self.self_rows,
        )


def _address_of_row(matrix: Tensor, row: int) -> int:
    return matrix.data_ptr() + row * matrix.shape[1] * matrix.element_size()


def forward_edges(edge_ids: Tensor) -> convolve.ForwardEdges:
    return convolve.ForwardEdges(ids=edge_ids, wide=edge_ids.dtype == torch.int64)


def _traversal(rows: Rows, x: Tensor, heads: int) -> Traversal:
    each = x.shape[1] // heads
    vector = long_vector(rows, x, each) or vector_length(x, each)
    return Traversal(rows, x, x.shape[1], vector, tiled=False)


def _new_outputs(rows: Rows, x: Tensor, source: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Allocates the result, the softmax's maxima and sums, and any scores computed here."""
    heads = source.shape[1]
    scored = x.shape[0] + rows.size if source.dim() == 3 else 0
    softmax = source.new_empty((rows.size, heads, 2))
    scores = source.new_empty((scored, heads))
    return x.new_empty((rows.size, x.shape[1])), softmax, scores


def _run_forward(rows: Rows, *given: Any) -> tuple[Tensor, Tensor, Tensor]:
    inputs = _Inputs(*given)
    out, softmax, scores = _new_outputs(rows, *given)
    x = aligned(inputs.x)
    heads = softmax.shape[1]
    if inputs.by_vectors:
        call_on(
            x.device,
            dense.score,
            sweep=Sweep(x, heads=heads).native,
            x=x,
            targets=rows.size,
            source_vector=inputs.source,
            target_vector=inputs.target,
            scores=scores,
        )
    shared = inputs.native(x, out, softmax, scores)
    _traversal(rows, x, heads).run(convolve.attention, attention=shared)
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
    """Returns the gradient of `x`, and those of `source` and `target` joined in one tensor."""
    outgoing = Rows(*given[: len(rows)])
    inputs = _Inputs(*given[len(rows) :])
    x, grad, out = aligned(inputs.x), aligned(grad), aligned(out)
    shared = inputs.native(x, out, softmax, scores)
    heads = softmax.shape[1]
    by_target = _traversal(rows, x, heads)
    loads = x.shape[1] // by_target.vector
    notes = softmax.new_empty((rows.size, loads, 4))
    grad_x = torch.empty_like(x)
    by_load = softmax.new_empty((len(x) + rows.size, loads))
    by_target.run(
        convolve.attention_by_target,
        attention=shared,
        grad_out=grad,
        notes=notes,
        grad_score=_address_of_row(by_load, len(x)),
    )
    by_target._replace(rows=outgoing).run(
        convolve.attention_by_source,
        attention=shared,
        grad_out=grad,
        notes=notes,
        grad_score=by_load,
        forward_edges=forward_edges(edge_ids),
        grad_x=grad_x,
    )

    # torch's own sum is several times slower over so few columns.
    grad_scores = by_load.new_empty((len(by_load), heads))
    sweep = Sweep(by_load, heads=heads)
    call_on(x.device, dense.head_sum, sweep=sweep.native, x=by_load, out=grad_scores)
    if not inputs.by_vectors:
        return grad_x, grad_scores
    sweep = Sweep(x, sums=2, heads=heads)
    call_on(
        x.device,
        dense.score_grad,
        sweep=sweep.native,
        x=x,
        targets=rows.size,
        source_vector=inputs.source,
        target_vector=inputs.target,
        scores=grad_scores,
        grad_x=grad_x,
    )
    return grad_x, sweep.totals().view(2, heads, -1)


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
        ctx.graph = graph
        ctx.loops = loops
        ctx.scalars = (slope, dropout, self_rows)
        rows = rows_of(graph.incoming, loops)
        out, softmax, scores = _forward(*rows, *tensors, slope, dropout, self_rows)
        ctx.save_for_backward(out, softmax, scores, *tensors)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        out, softmax, scores, *tensors = ctx.saved_tensors
        graph = ctx.graph
        outgoing = ctx.graph.outgoing()
        grad_x, grad_ends = _backward(
            *rows_of(graph.incoming, ctx.loops),
            *(grad, out, softmax, scores, outgoing.edge_ids),
            *rows_of(outgoing, ctx.loops),
            *tensors,
            *ctx.scalars,
        )
        first = tensors[1].shape[0]
        return grad_x, grad_ends[:first], grad_ends[first:], None, None, None, None, None


def dropout_seed(graph: Graph, dropout: float, given: Tensor | None) -> Tensor | None:
    if dropout == 0:
        return None
    if isinstance(graph, EdgeList):
        raise NotImplementedError("attention dropout is not exported; call model.eval() first")
    return torch.randint(2**62, (1,), device=graph.device) if given is None else given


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
    """Sums each target's source rows in each head, weighted by a softmax over its in-edges.

    An edge scores the LeakyReLU of the sum of its two ends' scores.

    Args:
        x: [sources, heads * width], checked by the caller.
        source, target: the scores, [sources, heads] and [targets, heads]. Or two vectors of
            [1, heads, width], whose products with the rows of `x` are the scores; the targets are
            then the first of the sources.
        dropout: the share of coefficients that are dropped, after the softmax.
        loops: whether the graph's loops are replaced by exactly one loop at each node.
        seed: int64 [1], for dropout; by default it is drawn from torch's generator.
    """
    seed = dropout_seed(graph, dropout, seed)
    if isinstance(graph, EdgeList):
        return portable.attention(graph, x, source, target, slope, loops)
    tensors = (for_kernel(x), source.float(), target.float(), seed)
    return _Attention.apply(*tensors, graph, slope, dropout, loops).to(x.dtype)
