"""Small synthetic logs of events, and a store's content as tables of the user's ids."""

import numpy as np
import pandas as pd

from hubwarp.store.events import EventExamples
from hubwarp.store.record import SPLITS
from hubwarp.store.reorder import reorder
from hubwarp.store.store import GraphStore
from support import import_source
from tables_support import written


def event_table(rows=400, nodes=25, seed=0):
    """The rows are in no order, and have loops, repeated pairs and equal times."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "source": rng.integers(nodes, size=rows),
            "target": (nodes * rng.random(rows) ** 2).astype(int),
            "day": rng.integers(100, size=rows),
            "amount": rng.normal(20, 5, rows).round(2),
            "channel": rng.choice(["app", "shop", "web"], rows),
            "stars": rng.integers(-2, 3, rows),
        }
    )


def label_table(rows=90, nodes=25, seed=0):
    rng = np.random.default_rng(seed)
    labels = pd.DataFrame({"id": rng.integers(nodes, size=rows)})
    labels["asked"] = rng.integers(10, 100, rows)
    labels["label"] = rng.choice(["no", "yes", ""], rows, p=[0.5, 0.4, 0.1])
    return labels.drop_duplicates(["id", "asked"], ignore_index=True)


def event_store(folder, edges, keys=None, task="classification", tables=None, **source):
    """The reordered store of the edges, whose times are in `day` unless `keys` say otherwise."""
    keys = {key: value for key, value in ({"time": "day"} | (keys or {})).items() if value}
    given = written(folder, {"edges": (edges, keys), **(tables or {})})
    import_source(folder, task, **given | source)
    reorder(folder / "imported", folder / "store")
    return GraphStore(folder / "store")


def by_time(edges):
    """The events as a store must hold them."""
    return edges[edges["source"] != edges["target"]].sort_values("day", kind="stable")


def entries(store):
    """A row for each stored entry, in the store's order."""
    csr = store.csr
    rows = np.arange(csr.num_nodes).repeat(csr.in_degree())
    found = pd.DataFrame({"row": store.ids[rows], "other": store.ids[csr.indices]})
    for name, values in store.edge_arrays.items():
        found[name] = list(values) if values.ndim > 1 else values
    return found


def examples(store):
    held = EventExamples.of(store)
    names = ["source", "target"] if held.ends.shape[1] == 2 else ["id"]
    found = pd.DataFrame(store.ids[held.ends], columns=names)
    return found.assign(day=held.times, split=np.array(SPLITS)[held.split], label=list(held.labels))


def rows_of(table, *columns):
    return list(table[list(columns)].itertuples(index=False, name=None))
