"""Small synthetic graphs of each kind, imported for links."""

import numpy as np
import pandas as pd

from hubwarp.store.links import LinkExamples
from hubwarp.store.store import GraphStore
from support import edge_pairs, reordered_store
from tables_support import written

KINDS = {
    "undirected": {},
    "directed": {"directed": True},
    "bipartite": {"bipartite": True},
    "directed bipartite": {"bipartite": True, "directed": True},
}


def edge_table(nodes=120, edges=1500, groups=6, seed=0):
    """Links stay within a group of ids. Some rows are repeats, reverses or loops."""
    rng = np.random.default_rng(seed)
    source = rng.integers(nodes, size=edges)
    target = rng.integers(nodes // groups, size=edges) * groups + source % groups
    return pd.DataFrame({"source": source, "target": target})


def link_store(folder, edges=None, tables=None, **keys):
    source = written(folder, {"edges": edge_table() if edges is None else edges, **(tables or {})})
    return GraphStore(reordered_store(folder, task="links", **source | keys))


def names(store):
    """Each node's id, made negative on the side of the targets."""
    return (
        store.ids
        if len(store.meta.node_types) == 1
        else np.where(store.node_types, -1 - store.ids, store.ids)
    )


def pairs_of(store, split):
    if split == "train":
        return edge_pairs(LinkExamples(store).trained, names(store))
    return [tuple(pair) for pair in names(store)[LinkExamples(store).pairs[split]].tolist()]


def rows_of(edges, bipartite=False, **_):
    """The distinct rows that are no loops, as `names` has their ends."""
    ends = zip(edges["source"], edges["target"], strict=True)
    return {(u, -1 - v if bipartite else v) for u, v in ends if bipartite or u != v}


def unordered(pairs):
    return set(map(frozenset, pairs))
