"""Writes the synthetic graphs under data/."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd


def write_arrays(rng):
    def graph(nodes):
        x = rng.standard_normal((nodes, 4)).astype(np.float32)
        edges = np.unique(rng.integers(nodes, size=(2, 4 * nodes), dtype=np.int32), axis=1)
        return x, edges

    x, edges = graph(60)
    tags = (x[:, :3] > 0).astype(np.int8)
    np.savez("data/tags.npz", x=x, y=tags, edge_index=edges, class_names=["red", "round", "ripe"])

    x, edges = graph(60)
    weights = rng.uniform(0.1, 3, edges.shape[1]).astype(np.float32)
    np.savez("data/weighted.npz", x=x, y=x[:, :3].argmax(1), edge_index=edges, edge_weight=weights)

    # One node in 13 is positive, in each split of both folds.
    x, edges = graph(104)
    rare = np.arange(104) % 13 == 0
    x[rare] += 1.5
    quarter = np.stack([np.arange(104) % 4, (np.arange(104) + 1) % 4])
    masks = {"train_mask": quarter < 2, "val_mask": quarter == 2, "test_mask": quarter == 3}
    np.savez("data/rare.npz", x=x, y=rare.astype(np.int8), edge_index=edges, **masks)


def write_tables(rng, prefix, ids, towns):
    age, spend = rng.integers(18, 80, len(ids)), rng.gamma(2, 50, len(ids)).round(2)
    nodes = pd.DataFrame({"id": ids, "age": age, "town": rng.choice(towns, len(ids))})
    nodes["spend"] = spend
    if prefix:  # A new graph has no labels, and its columns are matched by name.
        nodes = nodes[["id", "spend", "town", "age"]]
    else:
        nodes["kind"] = np.select([spend > 110, age > 50], ["gold", "plain"], "trial")
    nodes.to_csv(f"data/{prefix}nodes.csv", index=False)
    edges = pd.DataFrame(rng.choice(ids, (3 * len(ids), 2)), columns=["source", "target"])
    edges.to_csv(f"data/{prefix}edges.csv", index=False)


def write_data():
    rng, towns = np.random.default_rng(0), ["north", "south", "east"]
    for folder in ("data/mirror/ogbn-arxiv", "data/planetoid"):
        Path(folder).mkdir(parents=True)
    write_arrays(rng)
    write_tables(rng, "", ["007", "NA", "é, x", *(f"c{n}" for n in range(57))], towns)
    write_tables(rng, "new_", [f"d{n}" for n in range(20)], [*towns, "west"])
    # Planning and downloading look at these files' names and bytes, and never import them.
    with zipfile.ZipFile("data/mirror/ogbn-arxiv/arxiv.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo("note.txt"), "A placeholder without a graph.\n")
    for part in ("x", "y", "tx", "ty", "allx", "ally", "graph", "test.index"):
        Path(f"data/planetoid/ind.placeholder.{part}").write_text(f"{part}\n")


write_data()
