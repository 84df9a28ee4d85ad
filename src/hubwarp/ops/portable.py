"""These are the ops in plain torch, for export. They store a row per edge and lack dropout."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from hubwarp.graph.edge_list import EdgeList

EdgeScores = Callable[[Tensor, Tensor], Tensor]
"""A function from the edges' sources and targets to their scores [edges, heads]."""


def weighted_sum(
    graph: EdgeList,
    x: Tensor,
    edge_weight: Tensor | None,
    source_scale: Tensor | None,
    target_scale: Tensor | None,
    self_scale: Tensor | None,
    skip_loops: bool,
) -> Tensor:
    messages = scaled(scaled(x, source_scale)[graph.sources], edge_weight)
    if skip_loops:
        messages = scaled(messages, graph.sources != graph.targets)
    out = scaled(graph.reduce(messages), target_scale)
    return out if self_scale is None else out + scaled(x[: graph.num_targets], self_scale)


def maximum(graph: EdgeList, x: Tensor) -> Tensor:
    return graph.reduce(x[graph.sources], largest=True).where(graph.degree()[:, None] > 0, 0)


def attention(
    graph: EdgeList, x: Tensor, source: Tensor, target: Tensor, slope: float, loops: bool
) -> Tensor:
    x = x.unflatten(1, (source.shape[1], -1))
    if source.dim() == 3:
        source, target = (x * source).sum(dim=2), (x[: graph.num_targets] * target).sum(dim=2)
    return attended(graph, gat_scores(source, target, slope), x, loops)


def gat_scores(source: Tensor, target: Tensor, slope: float) -> EdgeScores:
    return lambda u, v: functional.leaky_relu(source[u] + target[v], slope)


def attended(graph: EdgeList, scores_of: EdgeScores, values: Tensor, loops: bool) -> Tensor:
    """Returns the attended sums [targets, heads * width] of `values` [sources, heads, width]."""
    graph, weights = attention_weights(graph, scores_of, loops)
    return graph.reduce(weights[:, :, None] * values[graph.sources]).flatten(1)


def attention_weights(
    graph: EdgeList, scores_of: EdgeScores, loops: bool
) -> tuple[EdgeList, Tensor]:
    """Returns the edges, with any new loops last, and their weights [edges, heads]."""
    ends = graph.edge_index
    absent = graph.sources == graph.targets
    # The given loops get a weight of 0, since removing them would make shapes depend on values.
    if loops:
        own = torch.arange(torch.sym_min(graph.num_sources, graph.num_targets), device=ends.device)
        ends = torch.cat([ends, own.expand(2, -1)], dim=1)
        graph = EdgeList(ends, graph.num_sources, graph.num_targets)
    scores = scores_of(ends[0], ends[1])
    if loops:
        absent = torch.cat([absent, torch.zeros_like(own, dtype=torch.bool)])
        scores = scores.masked_fill(absent[:, None], -torch.inf)
    weights = (scores - graph.reduce(scores, largest=True)[ends[1]]).exp()
    return graph, weights / graph.reduce(weights)[ends[1]]


def epilogue(
    x: Tensor, shift: Tensor | None, norm: nn.LayerNorm | nn.BatchNorm1d | None, activation: str
) -> Tensor:
    x = x if shift is None else x + shift
    if norm is not None:
        x = norm(x) if isinstance(norm, nn.LayerNorm) else nn.BatchNorm1d.forward(norm, x)
    return x if activation == "identity" else getattr(functional, activation)(x)


def scaled(rows: Tensor, scale: Tensor | None) -> Tensor:
    return rows if scale is None else rows * scale[:, None]
