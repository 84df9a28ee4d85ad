"""Small runs on synthetic tables, with some nodes left over to be attached."""

import numpy as np
import pandas as pd

from support import reordered_store, train
from tables_support import written

NEW = 6


def tables(bipartite=False, text=True, wide=False):
    """Of 60 nodes, or 60 on each side. The last few sources, and their edges, are the new ones."""
    rng = np.random.default_rng(0)
    ids = np.array([f"n{n:02}" for n in range(60)]) if text else np.arange(60) * 3
    nodes = pd.DataFrame(
        {"id": ids, "size": rng.normal(50, 9, 60), "town": rng.choice([*"abc"], 60)}
    )
    nodes.loc[::7, "size"] = np.nan
    if wide:
        nodes["town"] = ["|".join(map(str, rng.choice(9000, 19))) for _ in ids]
    ends = rng.integers(60, size=(400, 2))
    edges = pd.DataFrame(ids[ends], columns=["source", "target"]).assign(weight=rng.random(400))
    is_new = (ends[:, : 2 - bipartite] >= 60 - NEW).any(axis=1)
    labels = pd.DataFrame({"id": ids, "label": rng.integers(3, size=60)})[:-NEW]
    return nodes, edges, is_new, labels


def trained(make_job, folder, text, *, features=True, device="cpu", task="classification", **keys):
    shape = {name: keys.pop(name) for name in ("wide",) if name in keys}
    nodes, edges, is_new, labels = tables(keys.get("bipartite", False), task != "links", **shape)
    given = {"edges": (edges[~is_new], {"repeats": "sum"}), "labels": labels}
    if features:
        spec = {"multi_hot" if shape else "categorical": "town", "missing": "mean"}
        given["features"] = (nodes[:-NEW], spec)
        given |= {"target_features": (nodes, spec)} if keys.get("bipartite") else {}
    if task == "regression":
        given["labels"] = (labels, {"transform": "log"})
    keys = {"normalize": "standard"} | keys
    store = reordered_store(folder, task=task, **written(folder, given) | keys)
    train(job := make_job(f"task: {task}, {text}", device, store))
    return job, nodes, edges, is_new
