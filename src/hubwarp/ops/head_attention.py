"""This attention scores each edge by a dot product across a head.

Its kernel is kernels/common/head_attention.h.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from hubwarp._native import convolve
from hubwarp.config.limits import MAX_HEAD_WIDTH
from hubwarp.graph.edge_list import EdgeList
from hubwarp.graph.graph import Graph
from hubwarp.ops import portable
from hubwarp.ops.attention import dropout_seed, forward_edges, looped_rows
from hubwarp.ops.checks import refuse_second_order
from hubwarp.ops.launch import Rows, Traversal, aligned, registered, rows_of
from hubwarp.ops.tuning import WARP

_LOAD_COLUMNS = 4
_NARROWEST_SPAN = 8
# This many of the first fields of `_Inputs` are tensors.
_TENSORS = 5


class Terms(NamedTuple):
    """The inputs of attention. In each head, an edge from u to v carries `value[u]`, and scores:

    - dot: `query[v] . key[u] / sqrt(width)`
    - gatv2: `vector . leaky_relu(query[v] + value[u])`
    - gat: `leaky_relu(query[v] + vector . value[u])`, with a slope of 0 or more
    """

    score: Literal["dot", "gatv2", "gat"]
    heads: int
    value: Tensor
    """The values are [sources, heads * width].

    For gat, all heads share values of [sources, width], which take no gradient.
    """
    query: Tensor
    """The queries are [targets, heads * width], or [targets, heads] for gat."""
    key: Tensor | None = None
    """The keys are [sources, heads * width]. Only dot has them."""
    vector: Tensor | None = None
    """The scoring vector of gat and gatv2 is [1, heads * width]."""
    slope: float = 1.0

    @property
    def head_width(self) -> int:
        return self.value.shape[1] // (1 if self.score == "gat" else self.heads)

    def by_head(self, matrix: Tensor) -> Tensor:
        return matrix.unflatten(1, (-1, self.head_width))

    def edge_scores(self, u: Tensor, v: Tensor) -> Tensor:
        """Returns the scores [edges, heads] in plain torch, for dot and gatv2.

        The score gat needs no plain form, since it runs only on blocks.
        """
        if self.key is not None:
            return self.by_head(self.query[v] * self.key[u]).sum(dim=2) * self.head_width**-0.5
        assert self.score == "gatv2" and self.vector is not None
        activated = functional.leaky_relu(self.query[v] + self.value[u], self.slope)
        return self.by_head(activated * self.vector).sum(dim=2)


class _Inputs(NamedTuple):
    value: Tensor
    key: Tensor | None
    query: Tensor
    vector: Tensor | None
    seed: Tensor | None
    score: str
    heads: int
    head_width: int
    slope: float
    scale: float
    dropout: float
    self_rows: int

    @property
    def span(self) -> int:
        return max(_NARROWEST_SPAN, 1 << (self.head_width - 1).bit_length())

    def native(self, out: Tensor | None, softmax: Tensor | None) -> convolve.HeadAttention:
        return convolve.HeadAttention(
            score=getattr(convolve.EdgeScore, self.score),
            value=self.value,
            key=self.key,
            query=self.query,
            vector=self.vector,
            out=out,
            softmax=softmax,
            heads=self.heads,
            head_width=self.head_width,
            span_bits=self.span.bit_length() - 1,
            width=self.heads * self.span,
            slope=self.slope,
            scale=self.scale,
            dropout=convolve.EdgeDropout(rate=self.dropout, seed=self.seed),
            self_rows=self.self_rows,
        )

    def traversal(self, rows: Rows) -> Traversal:
        span = self.span
        vector = span
        if self.value.is_cuda:  # A warp must hold a whole head, and ideally holds a whole row.
            usual = 16 if self.heads * span > 8 * WARP else 8
            vector = min(span, max(usual, span // WARP))
        return Traversal(
            rows, self.value, self.heads * span, vector, tiled=False, least_lanes=span // vector
        )


def _aligned(inputs: _Inputs) -> _Inputs:
    return _Inputs._make(aligned(each) if isinstance(each, Tensor) else each for each in inputs)


@registered
def _head_attention(rows: Rows, inputs: _Inputs) -> Iterator[tuple[Tensor, Tensor]]:
    """Gives the result, and the softmax's maxima and sums."""
    out = inputs.value.new_empty((rows.size, inputs.heads * inputs.head_width))
    softmax = out.new_empty((rows.size, inputs.heads, 2))
    yield out, softmax
    inputs = _aligned(inputs)
    inputs.traversal(rows).run(convolve.head_attention, attention=inputs.native(out, softmax))


@registered
def _head_attention_by_target(
    rows: Rows, grad: Tensor, out: Tensor, softmax: Tensor, inputs: _Inputs
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Gives the gradient of `query`, each target's part of that of `vector`, and some notes.

    The pass by source reads the notes.
    """
    grad_query = out.new_empty(inputs.query.shape)
    grad_vector = out.new_empty(0 if inputs.vector is None else out.shape)
    notes = out.new_empty((rows.size, inputs.heads, 4))
    yield grad_query, grad_vector, notes
    inputs = _aligned(inputs)
    inputs.traversal(rows).run(
        convolve.head_attention_by_target,
        attention=inputs.native(out, softmax),
        grad_out=aligned(grad),
        notes=notes,
        grad_query=grad_query,
        grad_vector=grad_vector,
    )


@registered
def _head_attention_by_source(
    rows: Rows, grad: Tensor, notes: Tensor, edge_ids: Tensor, inputs: _Inputs
) -> Iterator[tuple[Tensor, Tensor]]:
    """Gives the gradients of `value` and of `key`."""
    grad_value = inputs.value.new_empty(inputs.value.shape)
    grad_key = inputs.value.new_empty(0 if inputs.key is None else inputs.key.shape)
    yield grad_value, grad_key
    inputs = _aligned(inputs)
    inputs.traversal(rows).run(
        convolve.head_attention_by_source,
        attention=inputs.native(out=None, softmax=None),
        grad_out=aligned(grad),
        notes=notes,
        forward_edges=forward_edges(edge_ids),
        grad_value=grad_value,
        grad_key=grad_key,
    )


class _HeadAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: Graph, loops: bool, *given: Any) -> Tensor:
        """Takes the fields of `_Inputs` one by one, so that autograd sees the tensors."""
        out, softmax = _head_attention(*rows_of(graph.incoming, loops), *given)
        ctx.graph = graph
        ctx.loops = loops
        ctx.scalars = given[_TENSORS:]
        ctx.save_for_backward(out, softmax, *given[:_TENSORS])
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        out, softmax, *tensors = ctx.saved_tensors
        inputs = _Inputs(*tensors, *ctx.scalars)
        grad = grad.contiguous()
        incoming = rows_of(ctx.graph.incoming, ctx.loops)
        grad_query, grad_vector, notes = _head_attention_by_target(
            *incoming, grad, out, softmax, *inputs
        )
        grad_value = grad_key = None
        if inputs.score != "gat":
            edges = ctx.graph.outgoing()
            outgoing = rows_of(edges, ctx.loops)
            grad_value, grad_key = _head_attention_by_source(
                *outgoing, grad, notes, edges.edge_ids, *inputs
            )
        grad_key = None if inputs.key is None else grad_key
        grad_vector = None if inputs.vector is None else _column_sums(grad_vector)
        gradients = (grad_value, grad_key, grad_query, grad_vector)
        return None, None, *gradients, *[None] * (len(inputs) - len(gradients))


def _column_sums(matrix: Tensor) -> Tensor:
    """Returns [1, columns], in two steps if possible, since torch sums a tall matrix slowly."""
    stripes = 64 if len(matrix) % 64 == 0 else 1
    by_stripe = matrix.unflatten(0, (len(matrix) // stripes, stripes)).sum(dim=0)
    return by_stripe.sum(dim=0, keepdim=True) if stripes > 1 else by_stripe


def head_attention(
    graph: Graph, terms: Terms, *, dropout: float, loops: bool, seed: Tensor | None = None
) -> Tensor:
    """Returns [targets, heads * width]: the values, summed by a softmax over the in-edges.

    The caller checks the shapes. The kernel computes in float32. `dropout`, `loops` and `seed` mean
    what they do for `attention`.
    """
    seed = dropout_seed(graph, dropout, seed)
    width = terms.head_width
    assert width <= MAX_HEAD_WIDTH and not (terms.score == "gat" and terms.value.requires_grad)
    if isinstance(graph, EdgeList):
        return portable.attended(graph, terms.edge_scores, terms.by_head(terms.value), loops)
    filler = -width % _LOAD_COLUMNS

    def padded(matrix: Tensor) -> Tensor:
        if filler:
            matrix = functional.pad(terms.by_head(matrix), (0, filler)).flatten(1)
        return matrix.float()

    inputs = _Inputs(
        value=padded(terms.value),
        key=None if terms.key is None else padded(terms.key),
        query=terms.query.float() if terms.score == "gat" else padded(terms.query),
        vector=None if terms.vector is None else padded(terms.vector),
        seed=seed,
        score=terms.score,
        heads=terms.heads,
        head_width=width + filler,
        slope=terms.slope,
        scale=width**-0.5,
        dropout=dropout,
        self_rows=looped_rows(graph, loops),
    )
    out = _HeadAttention.apply(graph, loops, *inputs)
    if filler:
        out = out.unflatten(1, (terms.heads, width + filler))[:, :, :width].flatten(1)
    return out.to(terms.value.dtype)
