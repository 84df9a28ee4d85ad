"""Seeded synthetic graphs: a block model with log-normal expected degrees.

A node's label is its community's class. Its features are a faint class mean under noise, so they
tell little alone and much once averaged over its neighbours.
"""

from collections.abc import Iterator

import numpy as np

from hubwarp.config.sources import SyntheticSource
from hubwarp.datasets.raw import RawGraph
from hubwarp.graph.arrays import row_blocks

_EDGES_AT_ONCE = 2**21


def generate(source: SyntheticSource) -> RawGraph:
    nodes = source.nodes
    edges = source.edges_drawn
    usual_size = max(2000, 20 * edges // nodes)
    communities = source.communities or max(source.classes, -(-nodes // usual_size))
    layout_rng, edge_rng, feature_rng = np.random.default_rng(source.seed).spawn(3)

    # Communities are runs of positions. Ids are shuffled, so they give nothing away.
    community = np.arange(nodes) * communities // nodes
    ids = layout_rng.permutation(nodes).astype(np.int32)
    weight = np.exp(source.skew * layout_rng.standard_normal(nodes))
    labels = np.empty(nodes, np.int64)
    labels[ids] = community % source.classes

    pairs = _draw_edges(edge_rng, weight, community, edges, source.homophily)
    features = _draw_features(feature_rng, labels, source)
    return RawGraph((ids[block] for block in pairs), features, source.features, labels)


def _draw_edges(
    rng: np.random.Generator, weight: np.ndarray, community: np.ndarray, edges: int, inside: float
) -> Iterator[np.ndarray]:
    """Both ends are drawn in proportion to weight; the share `inside` stays in one community."""
    upper = np.cumsum(weight)
    community_weight = np.bincount(community, weight)
    community_start = np.cumsum(community_weight) - community_weight
    # Drawing the sources in order keeps most of the searches below in the CPU's cache.
    last_edge = np.cumsum(rng.multinomial(edges, weight / weight.sum()))
    for first in range(0, edges, _EDGES_AT_ONCE):
        numbers = np.arange(first, min(first + _EDGES_AT_ONCE, edges))
        sources = np.searchsorted(last_edge, numbers, side="right")
        home, draw = community[sources], rng.random(len(sources))
        point = np.where(
            rng.random(len(sources)) < inside,
            community_start[home] + draw * community_weight[home],
            draw * upper[-1],
        )
        yield np.stack([sources, np.searchsorted(upper, point).clip(max=len(weight) - 1)])


def _draw_features(
    rng: np.random.Generator, labels: np.ndarray, source: SyntheticSource
) -> Iterator[np.ndarray]:
    means = rng.standard_normal((source.classes, source.features), np.float32)
    means *= source.signal / np.linalg.norm(means, axis=1, keepdims=True)
    for block in row_blocks(len(labels), means[0].nbytes):
        rows = means[labels[block]]
        yield rows + rng.standard_normal(rows.shape, np.float32)
