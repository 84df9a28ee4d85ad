"""Synthetic logs of events with many equal times, and what each example may read of them."""

import numpy as np
import pandas as pd
import torch

from event_tables import event_table
from hubwarp.config.settings import Settings
from hubwarp.tasks import new_task

EDGES = event_table(rows=500, nodes=30)
AT_DAYS = {"by": "time", "valid": 60, "test": 80}
PER_SOURCE = {"by": "time", "per": "source", "train": 0.6, "valid": 0.2, "test": 0.2}


def task_of(store, history="rolling", metric="auto"):
    evaluate = {"history": history} | ({"negatives": 2} if metric == "mrr" else {})
    settings = {"task": store.meta.examples.task, "train": {"metric": metric}, "evaluate": evaluate}
    return new_task(Settings.parse(settings), store, torch.device("cpu"))


class Log:
    """A store's entries as plain arrays, to be filtered one query at a time."""

    def __init__(self, store):
        arrays = store.edge_arrays
        self.nodes = np.arange(store.meta.nodes).repeat(store.csr.in_degree())
        self.others = store.csr.indices
        self.times = arrays["times"]
        self.relations = arrays.get("relations", np.zeros(len(self.times), int))
        self.splits = arrays.get("splits", np.zeros(len(self.times), int))
        self.values = arrays.get("edge_features")
        self.at_source = self.relations == store.meta.events.directions - 1

    def readable(self, cutoff, history):
        return (self.times < cutoff) & (self.splits <= history)


def with_another_future(edges, day):
    """Deletes a fifth of the events from that day on, and shuffles each column of the others."""
    rng = np.random.default_rng(day)
    later = edges[edges["day"] >= day].sample(frac=0.8, random_state=0)
    later = later.apply(rng.permutation).astype(edges.dtypes)
    later["amount"] *= 1000
    return pd.concat([edges[edges["day"] < day], later], ignore_index=True)
