"""Small runs on a synthetic log of events, of which the last month is left over."""

import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml

import hubwarp
from hubwarp.config.settings import Settings
from hubwarp.partition.stage import partition
from hubwarp.runtime.job import Job
from support import reordered_store, train
from tables_support import written

START = pd.Timestamp("2024-01-01")
KNOWN_DAYS = 100
_folders = tempfile.TemporaryDirectory()


def day(number):
    return (START + pd.to_timedelta(number, "D")).strftime("%Y-%m-%d")


def event_log(bipartite):
    """Returns events in no order, with ties, repeats, and nodes that first appear late."""
    rng = np.random.default_rng(0)
    days = rng.integers(130, size=900)
    ends = rng.integers(25 + days // 5, size=(2, 900))
    log = pd.DataFrame(
        {
            "payer": [f"n{each:02}" for each in ends[0]],
            "payee": [f"{'i' if bipartite else 'n'}{each:02}" for each in ends[1]],
            "paid": day(days),
            "amount": rng.normal(50, 9, 900).round(2),
            "channel": rng.choice(["app", "shop"], 900),
            "stars": rng.integers(1, 4, 900),
        }
    )
    return log[log["payer"] != log["payee"]].reset_index(drop=True)


def people():
    ages = np.random.default_rng(1).integers(18, 80, 55)
    return pd.DataFrame({"id": [f"n{each:02}" for each in range(55)], "age": ages})


class Case(NamedTuple):
    """A run, the events that it knows, and those that came later."""

    folder: Path
    known: pd.DataFrame
    later: pd.DataFrame

    @property
    def whole(self):
        return pd.concat([self.known, self.later])

    def run(self, device="cpu"):
        return hubwarp.load_run(self.folder, device=device)


def source_of(kind, known, folder, *, features=False, timed=True, columns=None, **keys):
    """Writes the tables of a task whose `kind` is nodes, edges, ratings or links."""
    spec = {"source": "payer", "target": "payee"} | ({"time": "paid"} if timed else {})
    spec["features"] = columns or {"columns": ["amount"], "categorical": ["channel"]}
    if kind in ("edges", "ratings"):
        spec["label"] = "stars"
    tables = {"edges": (known, spec)}
    if features:
        tables["features"] = people()[people()["id"].isin({*known["payer"], *known["payee"]})]
    if kind == "nodes":
        ids = sorted(set(known["payer"]))
        asked = pd.DataFrame([(each, day(at)) for at in range(9, 100, 10) for each in ids])
        labels = asked.set_axis(["id", "asked"], axis=1)
        labels["label"] = np.random.default_rng(2).integers(2, size=len(labels))
        tables["labels"] = (labels, {"time": "asked"}) if timed else labels[: len(ids)]
    task = {"links": "links", "ratings": "regression"}.get(kind, "classification")
    return {"task": task, **written(folder, tables), **keys}


def fitted(folder, source, text):
    """Trains briefly with settings in inline YAML, and returns the run's folder."""
    given = yaml.safe_load(f"{{task: {source['task']}, {text}}}")
    given["model"] = {"hidden": 8} | given.get("model", {})
    given["sampler"] = {"batch_size": 128, "fanouts": 3} | given.get("sampler", {})
    given["train"] = {"epochs": 1, "device": "cpu", "precision": "fp32"} | given.get("train", {})
    settings = Settings.parse(given)
    store = reordered_store(folder, **source)
    partition(store, folder / "parts", 1, len(settings.fanouts), "hash")
    train(Job(settings=settings, store=store, partition=folder / "parts", out=folder / "run"))
    return folder / "run"


@cache
def case(kind, model, strategy="auto", *, repeats=False, **keys):
    """Trains a run once for all tests, which must leave it as it is."""
    folder = Path(tempfile.mkdtemp(dir=_folders.name))
    log = event_log(keys.get("bipartite", False))
    is_known = log["paid"] < day(KNOWN_DAYS)
    if repeats:
        keys["split"] = {"by": "time", "repeats": True}
    source = source_of(kind, log[is_known], folder, **keys)
    text = f"model: {{name: {model}}}, sampler: {{strategy: {strategy}}}"
    if kind == "links":
        text += ", train: {metric: roc_auc}"
    return Case(fitted(folder, source, text), log[is_known], log[~is_known])
