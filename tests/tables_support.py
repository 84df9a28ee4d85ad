"""Small synthetic graphs as tables, and what a store made from them must hold."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hubwarp.config.dataset import Dataset
from hubwarp.data.new_graph import import_like
from hubwarp.init import starter
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore
from support import edge_pairs, import_source


class Frames(NamedTuple):
    edges: pd.DataFrame
    features: pd.DataFrame
    labels: pd.DataFrame


def frames(ids=None, seed=0):
    """Each table has its rows in an order of its own. A fifth of the nodes have no label."""
    rng = np.random.default_rng(seed)
    ids = np.array(list(range(3, 93, 3)) if ids is None else list(ids))
    ends = rng.choice(ids, (3 * len(ids), 2))
    features = pd.DataFrame({"id": rng.permutation(ids)})
    for name in ("height", "mass", "age"):
        features[name] = rng.normal(0, 50, len(ids)).round(2)
    labelled = rng.permutation(ids)[len(ids) // 5 :]
    kinds = np.resize(["café", "bar, late", "shop"], len(labelled))
    return Frames(
        pd.DataFrame({"source": ends[:, 0], "target": ends[:, 1]}),
        features,
        pd.DataFrame({"id": labelled, "label": kinds}),
    )


def as_csv(frame, path):
    frame.to_csv(path, index=False)


def written(folder, tables, write=as_csv):
    """The source. A table is a frame, text, bytes or a path, alone or with its keys."""
    folder.mkdir(exist_ok=True)
    source = {"format": "tables"}
    for role, table in (tables._asdict() if isinstance(tables, Frames) else tables).items():
        table, keys = table if isinstance(table, tuple) else (table, {})
        path = table if isinstance(table, Path) else folder / f"{role}.csv"
        if isinstance(table, pd.DataFrame):
            write(table, path)
        elif isinstance(table, str | bytes):
            path.write_bytes(table.encode() if isinstance(table, str) else table)
        if table is not None:
            source[role] = {"path": str(path), **keys} if keys else str(path)
    return source


def imported(folder, tables, write=as_csv, **keys):
    return import_source(folder, **written(folder, tables, write) | keys)


def labels_by_id(store):
    pairs = zip(store.ids.tolist(), NodeExamples.of(store).labels.tolist(), strict=True)
    return {node: store.meta.examples.classes[label] for node, label in pairs if label >= 0}


def assert_holds(store, tables, directed=False):
    edges, features, labels = tables
    assert store.ids.tolist() == sorted(features["id"])
    pairs = {(u, v) for u, v in edges[["source", "target"]].to_numpy().tolist() if u != v}
    expected = pairs if directed else pairs | {(v, u) for u, v in pairs}
    assert sorted(edge_pairs(store.csr, store.ids)) == sorted(expected)
    by_id = features.set_index("id").loc[store.ids].to_numpy(np.float32)
    assert np.array_equal(store.features, by_id)
    assert labels_by_id(store) == dict(zip(labels["id"], labels["label"], strict=True))


def like(folder, trained, tables):
    """The tables as a graph to predict on, with paths alone."""
    source = written(folder, tables)
    source |= {"bipartite": True} if "target_features" in source else {}
    import_like(
        Dataset.parse({"name": "new", "source": source}).source, trained.meta, folder / "new"
    )
    return GraphStore(folder / "new")


def edge_values(store, values):
    return dict(zip(edge_pairs(store.csr, store.ids), values.tolist(), strict=True))


def shop(seed=0):
    """Orders of 24 users for 9 items, whose numbers overlap. User 23 has none."""
    rng = np.random.default_rng(seed)
    orders = pd.DataFrame({"user_id": np.resize(np.arange(23), 70)})
    orders["item_id"] = rng.permutation(np.resize(np.arange(9), 70))
    users = pd.DataFrame({"user_id": range(24), "age": rng.uniform(18, 80, 24).round(1)})
    items = pd.DataFrame({"item_id": range(9), "price": rng.uniform(1, 9, 9).round(2)})
    return orders, users.assign(left=["no", "yes"] * 12), items.assign(shelf=[*"abc"] * 3)


def starter_config(edges, features, labels, label_column=None, keys=None, **options):
    """The config that `hubwarp init` writes for these files."""
    files = {"edges.path": edges, "features.path": features, "labels.path": labels}
    given = {key: str(path) for key, path in files.items() if path}
    given |= {"labels.column": label_column} if label_column else {}
    return starter.starter_config(given | (keys or {}), **options)
