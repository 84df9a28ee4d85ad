"""This op is GAT's attention over in-edges. Its kernel is kernels/common/attention.h."""

from collections.abc import Iterator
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
    registered,
    rows_of,
    vector_length,
)
from hubwarp.ops.sweep import Sweep

# This many of the first fields of `_Inputs` are tensors.
_TENSORS = 4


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

    @property
    def heads(self) -> int:
        return self.source.shape[1]

    def native(self, x: Tensor, out: Tensor, softmax: Tensor, scores: Tensor) -> convolve.Attention:
        return convolve.Attention(
            x=x,
            out=out,
            width=x.shape[1],
            heads=self.heads,
            source_score=scores if self.by_vectors else self.source,
            target_score=_address_of_row(scores, len(x)) if self.by_vectors else self.target,
            softmax=softmax,
            slope=self.slope,
            dropout=convolve.EdgeDropout(rate=self.dropout, seed=self.seed),
            self_rows=self.self_rows,
        )

    def traversal(self, rows: Rows) -> Traversal:
        x = self.x
        head_width = x.shape[1] // self.heads
        vector = long_vector(rows, x, head_width) or vector_length(x, head_width)
        return Traversal(rows, x, x.shape[1], vector, tiled=False)


def _address_of_row(matrix: Tensor, row: int) -> int:
    return matrix.data_ptr() + row * matrix.shape[1] * matrix.element_size()


def forward_edges(edge_ids: Tensor) -> convolve.ForwardEdges:
    return convolve.ForwardEdges(ids=edge_ids, wide=edge_ids.dtype == torch.int64)


@registered
def _attention(rows: Rows, inputs: _Inputs) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Gives the result, the softmax's maxima and sums, and any scores that are computed here."""
    x, source, target, *_ = inputs
    softmax = source.new_empty((rows.size, inputs.heads, 2))
    scores = source.new_empty((x.shape[0] + rows.size if inputs.by_vectors else 0, inputs.heads))
    out = x.new_empty((rows.size, x.shape[1]))
    yield out, softmax, scores
    x = aligned(x)
    if inputs.by_vectors:
        call_on(
            x.device,
            dense.score,
            sweep=Sweep(x, heads=inputs.heads).native,
            x=x,
            targets=rows.size,
            source_vector=source,
            target_vector=target,
            scores=scores,
        )
    inputs.traversal(rows).run(convolve.attention, attention=inputs.native(x, out, softmax, scores))


@registered
def _attention_backward(
    rows: Rows,
    outgoing: Rows,
    edge_ids: Tensor,
    grad: Tensor,
    out: Tensor,
    softmax: Tensor,
    scores: Tensor,
    inputs: _Inputs,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Gives the gradient of `x`, and those of `source` and `target` joined in one tensor."""
    x, source, target, *_ = inputs
    grad_x = x.new_empty(x.shape)
    grad_ends = source.new_empty((source.shape[0] + target.shape[0], *source.shape[1:]))
    yield grad_x, grad_ends
    x, grad, out = aligned(x), aligned(grad), aligned(out)
    by_target = inputs.traversal(rows)
    loads = x.shape[1] // by_target.vector
    by_load = softmax.new_empty((len(x) + rows.size, loads))
    shared: dict[str, Any] = {
        "attention": inputs.native(x, out, softmax, scores),
        "grad_out": grad,
        "notes": softmax.new_empty((rows.size, loads, 4)),
    }
    by_target.run(
        convolve.attention_by_target, **shared, grad_score=_address_of_row(by_load, len(x))
    )
    by_target._replace(rows=outgoing).run(
        convolve.attention_by_source,
        **shared,
        grad_score=by_load,
        forward_edges=forward_edges(edge_ids),
        grad_x=grad_x,
    )

    # torch's own sum is several times slower over so few columns.
    grad_scores = torch.empty_like(scores) if inputs.by_vectors else grad_ends
    sweep = Sweep(by_load, heads=inputs.heads)
    call_on(x.device, dense.head_sum, sweep=sweep.native, x=by_load, out=grad_scores)
    if inputs.by_vectors:
        sweep = Sweep(x, sums=2, heads=inputs.heads)
        call_on(
            x.device,
            dense.score_grad,
            sweep=sweep.native,
            x=x,
            targets=rows.size,
            source_vector=source,
            target_vector=target,
            scores=grad_scores,
            grad_x=grad_x,
        )
        sweep.totals(out=grad_ends.flatten(1))


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: Graph, loops: bool, *given: Any) -> Tensor:
        """Takes the fields of `_Inputs` one by one, so that autograd sees the tensors."""
        out, softmax, scores = _attention(*rows_of(graph.incoming, loops), *given)
        ctx.graph = graph
        ctx.loops = loops
        ctx.scalars = given[_TENSORS:]
        ctx.save_for_backward(out, softmax, scores, *given[:_TENSORS])
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        saved = ctx.saved_tensors
        outgoing = ctx.graph.outgoing()
        rows = (*rows_of(ctx.graph.incoming, ctx.loops), *rows_of(outgoing, ctx.loops))
        grad_x, grad_ends = _attention_backward(
            *rows, outgoing.edge_ids, grad, *saved, *ctx.scalars
        )
        first = _Inputs(*saved[-_TENSORS:], *ctx.scalars).source.shape[0]
        return None, None, grad_x, grad_ends[:first], grad_ends[first:], None, None, None, None


def looped_rows(graph: Graph, loops: bool) -> int:
    """Returns how many of the first targets get a loop."""
    return min(graph.num_sources, graph.num_targets) if loops else 0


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
    self_rows = looped_rows(graph, loops)
    inputs = _Inputs(for_kernel(x), source.float(), target.float(), seed, slope, dropout, self_rows)
    return _Attention.apply(graph, loops, *inputs).to(x.dtype)
