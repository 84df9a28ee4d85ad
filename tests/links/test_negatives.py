"""Evaluation's negatives against sets of all pairs, on synthetic graphs."""

from collections import defaultdict

import numpy as np
import pytest

from hubwarp.store.links import LinkExamples
from links.graphs import KINDS, edge_table, link_store
from support import edge_pairs


def non_links(store):
    """Returns for each node the candidates that no split links it with, in either direction."""
    nodes = range(store.meta.nodes)
    candidates = set(
        nodes if len(store.meta.node_types) == 1 else np.flatnonzero(store.node_types).tolist()
    )
    free = {node: candidates - {node} for node in nodes}
    held_out = np.concatenate(
        [LinkExamples(store).pairs["valid"], LinkExamples(store).pairs["test"]]
    ).tolist()
    for source, target in edge_pairs(store.csr) + held_out:
        free[source].discard(target)
        free[target].discard(source)
    return free


def drawn(store, split, each):
    """Returns each link's source and its negatives' targets."""
    targets = LinkExamples(store).negatives(split, each)[:, 1].reshape(-1, each).tolist()
    sources = LinkExamples(store).pairs[split][:, 0].tolist()
    return [(u, [v for v in row if v != u]) for u, row in zip(sources, targets, strict=True)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("each", [1, 4, 20, 45, 200])
def test_negatives_are_distinct_as_far_as_there_are_candidates(tmp_path, kind, each):
    store = link_store(tmp_path, edge_table(nodes=100, edges=3000, groups=1), **KINDS[kind])
    free = non_links(store)
    valid, test = (drawn(store, split, each) for split in ("valid", "test"))
    for source, targets in valid + test:
        assert len(targets) == len(set(targets)) == min(each, len(free[source]))
        assert set(targets) <= free[source]

    validated = defaultdict(set)
    for source, targets in valid:
        for target in targets:
            validated[source].add(target)
            validated[target].add(source)
    for source, targets in test:
        repeated = validated[source].intersection(targets)
        assert len(repeated) == max(0, len(targets) - len(free[source] - validated[source]))
        # Elsewhere than in a bipartite graph, a pair's other end may have taken it as well.
        if len(free[source]) >= each * (4 if len(store.meta.node_types) == 1 else 2):
            assert not repeated


@pytest.mark.parametrize("each", [2, 30])
def test_every_target_is_about_equally_likely_to_be_a_negative(tmp_path, each):
    rng = np.random.default_rng(1)
    edges = edge_table(nodes=3000, edges=30_000).assign(target=rng.integers(80, size=30_000))
    store = link_store(tmp_path, edges, bipartite=True)
    for split in ("valid", "test"):
        counts = np.unique(LinkExamples(store).negatives(split, each)[:, 1], return_counts=True)[1]
        assert len(counts) == 80 and counts.std() < 1.5 * counts.mean() ** 0.5
