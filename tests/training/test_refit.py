import numpy as np
import pandas as pd
import pytest

import hubwarp
from event_tables import event_table, label_table
from hubwarp.config.dataset import Dataset
from hubwarp.data.stage import import_dataset
from hubwarp.planning.refit import RefitStore, refit_the_best
from hubwarp.prediction.evaluate import evaluate
from hubwarp.reports.summarize import summarize
from hubwarp.runs.records import SCORES
from hubwarp.store.store import GraphStore
from shop import shop, source_of
from support import edge_pairs, random_arrays, save_npz, train
from tables_support import written

EVENTS = event_table().query("source != target")
LABELS = label_table()
PAIRS = {frozenset(pair) for pair in EVENTS[["source", "target"]].to_numpy()}


def refitted(make_job, folder, source, text, task="classification"):
    """Trains, scores and refits a run. Returns the run's folder and the refit's store."""
    for name, refit in (("held", False), ("whole", True)):
        dataset = Dataset.parse({"name": "sample", "source": source, "refit": refit})
        import_dataset(dataset.for_task(task), folder / name)
    job = make_job(f"task: {task}, {text}", store=folder / "held")
    train(job)
    evaluate(job.store, job.out)
    row = {"experiment": "e", "variant": "v", "dataset": "sample", "seed": 0, "run_dir": job.out}
    summarize([row], folder)
    stores = [RefitStore(run_dir=job.out, store=folder / "whole")]
    refit_the_best(folder / "summary.csv", stores, folder / "refit.csv")
    return job.out, GraphStore(folder / "whole")


def test_a_refit_learns_the_held_out_labels_and_the_score_stays(make_job, tmp_path):
    # The labels are noise, so only a model that has trained on a node can know its label.
    arrays = random_arrays(nodes=90, width=200)
    text = "model: {name: mlp, hidden: 64, dropout: 0}, train: {epochs: 30, eval_every: 30}"
    run, _ = refitted(make_job, tmp_path, save_npz(tmp_path, arrays), text)
    score = SCORES.read(run).test_score
    assert score < 0.7
    assert np.array_equal(hubwarp.load_run(run).predict()["prediction"].astype(int), arrays["y"])
    assert pd.read_csv(tmp_path / "refit.csv")[["examples", "epochs"]].to_numpy().tolist() == [
        [90, 30]
    ]
    evaluate(tmp_path / "held", run)
    assert SCORES.read(run).test_score == score


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edges", "labels", "task", "examples"),
    [
        ({}, None, "links", len(PAIRS)),
        ({"time": "day"}, None, "links", len(PAIRS)),
        ({"time": "day", "label": "amount"}, None, "regression", len(EVENTS)),
        ({"label": "channel"}, None, "classification", len(EVENTS)),
        ({"time": "day"}, {"time": "asked"}, "classification", (LABELS["label"] != "").sum()),
    ],
    ids=["links", "timed links", "timed edges", "edges", "timed nodes"],
)
def test_every_example_of_every_task_trains(make_job, tmp_path, edges, labels, task, examples):
    tables = {"edges": (EVENTS, edges)} | ({"labels": (LABELS, labels)} if labels else {})
    run, store = refitted(make_job, tmp_path, written(tmp_path, tables), "train: {epochs: 1}", task)
    assert store.meta.examples.counts.model_dump(exclude_defaults=True) == {"train": examples}
    assert set(map(frozenset, edge_pairs(store.csr, store.ids))) == PAIRS
    assert len(hubwarp.load_run(run).embeddings()) == 25


def test_a_databases_refit_predicts_and_explains(make_job, tmp_path):
    source = source_of(tmp_path, shop(orders=200))
    task = source.pop("task")
    text = "model: {name: relational, layers: 1}, train: {epochs: 1}"
    run, store = refitted(make_job, tmp_path, source, text, task)
    held = GraphStore(tmp_path / "held").meta.examples.counts
    assert store.meta.examples.counts.train >= held.train + held.valid + held.test
    loaded = hubwarp.load_run(run)
    first = loaded.predict().iloc[0]
    assert f"{first['prediction']:,.6g}"[:4] in loaded.explain(first["node"]).attrs["subject"]
