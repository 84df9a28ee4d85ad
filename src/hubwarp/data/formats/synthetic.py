"""This module generates seeded synthetic graphs: block models with log-normal expected degrees.

A node's label is its community's class. A node's features are a faint class mean under noise, so
they tell little alone and much once averaged over the neighbours.
"""

import copy
from collections.abc import Iterator

import numpy as np

from hubwarp.config.sources import SyntheticSource
from hubwarp.data.raw import LabelRows, RawGraph
from hubwarp.runtime.threads import map_ahead
from hubwarp.store.arrays import row_blocks

_EDGES_AT_ONCE = 2**21
_LAST_TIME = 1000


def generate(source: SyntheticSource, _request: object = None) -> RawGraph:
    nodes = source.nodes
    edges = source.edges_drawn
    usual_size = max(2000, 20 * edges // nodes)
    communities = source.communities or max(source.classes, -(-nodes // usual_size))
    rng = np.random.default_rng(source.seed)
    layout_rng, edge_rng, feature_rng, label_rng, time_rng = rng.spawn(5)

    # Communities are runs of positions. Ids are shuffled, so they give nothing away.
    community = np.arange(nodes) * communities // nodes
    ids = layout_rng.permutation(nodes).astype(np.int32)
    weight = np.exp(source.skew * layout_rng.standard_normal(nodes))
    labels = np.empty(nodes, np.int64)
    labels[ids] = community % source.classes

    pairs = _draw_edges(edge_rng, weight, community, ids, edges, source.homophily)
    features = _draw_features(feature_rng, labels, source)
    known = labels
    if source.labelled is not None:
        known = np.full(nodes, -1)
        labelled = label_rng.choice(nodes, source.labelled, replace=False)
        known[labelled] = labels[labelled]
    raw = RawGraph(pairs, features, source.features, known)
    if source.timed:
        asked = np.flatnonzero(known >= 0)
        raw.times = time_rng.uniform(0, _LAST_TIME, edges)
        label_times = time_rng.uniform(_LAST_TIME / 2, _LAST_TIME, len(asked))
        raw.label_rows = LabelRows(asked, label_times, known[asked])
    return raw


def _draw_edges(
    rng: np.random.Generator,
    weight: np.ndarray,
    community: np.ndarray,
    ids: np.ndarray,
    edges: int,
    inside: float,
) -> Iterator[np.ndarray]:
    """Yields blocks of edges, whose ends are both drawn in proportion to `weight`.

    The share `inside` of the edges draws its target from the source's own community.
    """
    upper = np.cumsum(weight)
    community_weight = np.bincount(community, weight)
    community_start = np.cumsum(community_weight) - community_weight
    # Drawing the sources in order keeps most of the searches below in the CPU's cache.
    last_edge = np.cumsum(rng.multinomial(edges, weight / weight.sum()))

    def block_from(first: int) -> np.ndarray:
        own = copy.deepcopy(rng)
        # Each edge takes two draws.
        own.bit_generator.advance(2 * first)  # type: ignore[attr-defined]
        numbers = np.arange(first, min(first + _EDGES_AT_ONCE, edges))
        low, high = np.searchsorted(last_edge, numbers[[0, -1]], side="right")
        sources = low + np.searchsorted(last_edge[low:high], numbers, side="right")
        home = community[sources]
        draw = own.random(len(sources))
        point = np.where(
            own.random(len(sources)) < inside,
            community_start[home] + draw * community_weight[home],
            draw * upper[-1],
        )
        return ids[np.stack([sources, np.searchsorted(upper, point).clip(max=len(weight) - 1)])]

    yield from map_ahead(block_from, range(0, edges, _EDGES_AT_ONCE))


def _draw_features(
    rng: np.random.Generator, labels: np.ndarray, source: SyntheticSource
) -> Iterator[np.ndarray]:
    means = rng.standard_normal((source.classes, source.features), np.float32)
    means *= source.signal / np.linalg.norm(means, axis=1, keepdims=True)

    def noise(block: slice) -> tuple[slice, np.ndarray]:
        return block, rng.standard_normal((block.stop - block.start, source.features), np.float32)

    def add_means(drawn: tuple[slice, np.ndarray]) -> np.ndarray:
        block, rows = drawn
        return np.add(rows, means[labels[block]], out=rows)

    # A normal takes a varying number of draws, so one thread must draw the whole stream, in order.
    blocks = row_blocks(len(labels), means[0].nbytes)
    yield from map_ahead(add_means, map_ahead(noise, blocks, threads=1))
