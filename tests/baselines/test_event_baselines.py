"""The baselines of labelled nodes and edges on a graph of events, against loops over examples."""

import json

import numpy as np
import pandas as pd
import pytest

from baselines.pasts import AT_DAYS, EDGES, PER_SOURCE, Log, task_of, with_another_future
from baselines.scoring import scored
from event_tables import event_store, event_table, label_table
from hubwarp.baselines import columns, events, fitting, own_past
from hubwarp.baselines.aggregates import Aggregates
from hubwarp.baselines.events import EventBaselines, tables
from hubwarp.baselines.history import History
from hubwarp.config.experiment import Experiment
from hubwarp.planning.plan import _baseline_case
from hubwarp.store import arrays
from support import import_source
from tables_support import written

RATED = {"label": "stars", "features": ["amount"]}
NODES = pd.DataFrame({"id": range(30), "size": np.random.default_rng(0).normal(size=30)})
LABELS = (label_table(rows=200, nodes=30), {"time": "asked"})
CASES = {
    "directed": ({"directed": True, "split": AT_DAYS}, "rolling"),
    "undirected, frozen": ({"split": AT_DAYS}, "frozen"),
    "per source": ({"bipartite": True, "split": PER_SOURCE}, "rolling"),
    "per source, frozen": ({"directed": True, "split": PER_SOURCE}, "frozen"),
}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(fitting, "_ROUNDS", (25,))
    monkeypatch.setattr(fitting, "_PENALTIES", (1,))


def rated(folder, case):
    source, history = CASES[case]
    more = {} if source.get("bipartite") else {"features": NODES}
    edges = EDGES.assign(stars=EDGES["stars"].mask(EDGES.index % 9 == 0))
    store = event_store(folder, edges, RATED, "regression", more, **source)
    return store, task_of(store, history)


def with_timed_labels(folder):
    more = {"features": NODES, "labels": LABELS}
    store = event_store(folder, EDGES, {"features": ["amount"]}, tables=more, split=AT_DAYS)
    return store, task_of(store)


def mean(rows):
    return rows.sum(axis=0) / max(1, len(rows))


@pytest.mark.parametrize(
    ("case", "split"), [*((case, "test") for case in (*CASES, "nodes")), ("per source", "train")]
)
def test_the_aggregates_are_those_of_each_ends_readable_events(tmp_path, monkeypatch, case, split):
    store, task = with_timed_labels(tmp_path) if case == "nodes" else rated(tmp_path, case)
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 4096)
    queries = task.queries(task.rows_in[split])
    aggregates = Aggregates(store, queries)
    found = np.column_stack(list(aggregates.windows()))
    assert found.shape[1] == aggregates.window_width
    latest = aggregates.latest_means(slice(0, len(found)))
    log = Log(store)
    span = store.meta.events.span
    features = columns.features(store, np.arange(store.meta.nodes))
    for row, (ends, cutoff, history) in enumerate(zip(*queries[:3], strict=True)):
        runs = [(end, each) for end in ends for each in range(store.meta.events.directions)]
        if not store.meta.relation.is_within_a_type:
            runs = [(ends[0], 1), (ends[1], 0)]
        counts, windows, means = [], [], []
        for end, relation in runs:
            is_own = (log.nodes == end) & (log.relations == relation)
            read = np.flatnonzero(is_own & log.readable(cutoff, history))
            recent = [read[log.times[read] >= cutoff - span / part] for part in (512, 64, 8)]
            ages = cutoff - log.times[read[[0, -1]]] if len(read) else np.full(2, np.inf)
            counts += [np.log1p(len(each)) for each in (read, *recent)]
            counts += list(np.log1p(1 / (ages / span + 2**-30)))
            windows += [mean(log.values[each]) for each in (read, *recent, read[-1:], read[-4:])]
            means += list(mean(log.values[read[-16:]]))
            if not store.meta.featureless:
                means += list(mean(features[log.others[read[-16:]]]))
        order = [0] if case == "nodes" else [1, 2, 0]
        expected = [*counts, *np.array(windows).T[order].ravel()]
        np.testing.assert_allclose(found[row], expected, atol=1e-5)
        np.testing.assert_allclose(latest[row], means, atol=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_a_sources_own_past_and_the_biases_read_the_readable_labels(tmp_path, case):
    store, task = rated(tmp_path, case)
    log = Log(store)
    labels = log.values[:, 1]
    is_labelled = log.values[:, 2] == 0
    train = task.examples.take(task.rows_in["train"])
    targets = task.training_labels(task.rows_in["train"], len(train.ends))[:, 0]
    directions = store.meta.events.directions
    units = np.eye(store.meta.nodes * directions)
    design = units[(train.ends[:, 0] + 1) * directions - 1] + units[train.ends[:, 1] * directions]
    fitted = np.linalg.solve(design.T @ design + 3 * units, design.T @ targets)
    is_trained = (log.times <= train.times.max()) & (log.splits <= 1)
    runs = log.nodes * directions + log.relations
    residuals = labels - fitted[(log.others + 1) * directions - 1 - log.relations]

    queries = task.queries(task.rows_in["test"])
    history = History(store, queries)
    earlier = own_past.of_sources(history, store.meta, queries, 4).shrunk(np.zeros(1), 3)
    biases = own_past.Biases(history, train.ends, targets, 3).estimate(
        history, store.meta, queries, history.within(task.examples, "train")
    )
    for row, ((source, target), *past) in enumerate(zip(*queries[:3], strict=True)):
        read = log.readable(*past)
        own = np.flatnonzero(read & log.at_source & (log.nodes == source))[-4:]
        expected = labels[own].sum() / (is_labelled[own].sum() + 3)
        assert earlier[row, 0] == pytest.approx(expected, abs=1e-5)
        total = 0
        for run in ((source + 1) * directions - 1, target * directions):
            counted = (runs == run) & is_labelled & (read | is_trained)
            total += residuals[counted].sum() / (counted.sum() + 3)
        assert biases[row, 0] == pytest.approx(total.clip(targets.min(), targets.max()), abs=1e-4)


def test_a_nodes_own_past_is_its_earlier_training_labels(tmp_path):
    store, task = with_timed_labels(tmp_path)
    found = EventBaselines(store, task)._labels_of_nodes(None, "test")
    trained = LABELS[0].query("asked < 60")
    counts = pd.crosstab(trained["id"], trained["label"])[store.meta.examples.classes]
    tested = store.ids[task.examples.ends[task.rows_in["test"], 0]]
    assert found.sums.tolist() == counts.reindex(tested, fill_value=0).to_numpy().tolist()
    assert found.counts[:, 0].tolist() == found.sums.sum(axis=1).tolist()


@pytest.mark.parametrize("kind", [{}, {"directed": True}, {"bipartite": True}, "nodes"])
def test_later_events_change_no_bit_of_a_column_or_an_estimate(tmp_path, kind):
    day = 87
    found = []
    for name, edges in {"a": EDGES, "b": with_another_future(EDGES, day)}.items():
        folder = tmp_path / name
        if kind == "nodes":
            given = {"edges": (edges, {"time": "day", "features": ["amount"]}), "labels": LABELS}
            store = import_source(folder, **written(folder, given), split=AT_DAYS)
        else:
            source = written(folder, {"edges": (edges, RATED | {"time": "day"})}) | kind
            store = import_source(folder, "regression", **source, split=AT_DAYS)
        task = task_of(store)
        baselines = EventBaselines(store, task)
        if name == "a":
            asked = baselines._queries["test"]
            asked = asked._replace(cutoffs=np.resize([day, 100.0], len(asked.ends)))
        baselines._queries["test"] = asked
        queries = {"train": task.queries(task.rows_in["train"]), "test": asked}
        rows, _ = tables(store, queries, baselines._fitting.targets, folder)
        found.append([rows["test"]])
        if kind != "nodes":
            estimates = [*baselines._biases(), *baselines._own_past(baselines._labels_of_sources)]
            found[-1] += [each("test") for each in estimates]
    for one, other in zip(*found, strict=True):
        assert np.array_equal(one[::2], other[::2])
        assert not np.array_equal(one[1::2], other[1::2])


@pytest.mark.parametrize("timed", [True, False])
def test_an_edge_never_reads_its_own_label_but_learns_from_its_sources(tmp_path, timed):
    edges = event_table(rows=2000, nodes=60)
    edges["noise"] = edges["stars"] > 0
    edges["planted"] = edges["source"] % 2 == 0
    scores = {}
    for label in ("noise", "planted"):
        keys = {"label": label, "features": ["amount"], "time": timed and "day"}
        store = event_store(tmp_path / label, edges, keys, directed=True)
        scores[label] = scored(store.folder, train={"metric": "roc_auc"})["test_score"]
    assert scores["noise"].between(0.4, 0.6).all()
    assert scores["planted"][["constant", "linear", "boosted trees"]].between(0.4, 0.6).all()
    summaries = "window aggregates" if timed else "neighbour means"
    assert list(scores["planted"].index[scores["planted"] > 0.95]) == [
        f"linear with {summaries}",
        f"boosted trees with {summaries}",
        "source's own past",
    ]


def test_nodes_without_times_read_sparse_features_of_all_neighbours(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "_MOST_FITTED", 80_000)
    rng = np.random.default_rng(0)
    source = rng.integers(300, size=3000)
    edges = pd.DataFrame(
        {"source": source, "target": 2 * rng.integers(150, size=3000) + source % 2}
    )
    edges["amount"] = rng.random(3000)
    words = np.zeros((300, 400), int)
    words[range(300), rng.integers(2, 400, 300)] = 1
    words[range(100), np.arange(100) % 2] = 1
    more = {
        "features": pd.DataFrame(words).add_prefix("x").assign(id=range(300)),
        "labels": pd.DataFrame({"id": range(300), "label": np.arange(300) % 2}),
    }
    store = event_store(tmp_path, edges, {"time": None, "features": ["amount"]}, tables=more)
    assert store.meta.events and store.meta.nonzeros
    scores = scored(store.folder, train={"metric": "accuracy"})["test_score"]
    assert scores["boosted trees"] < 0.8
    assert scores[["boosted trees with neighbour means", "label propagation"]].min() > 0.9


def test_each_history_is_a_case_of_its_own():
    sweep = {"evaluate.history": ["rolling", "frozen"], "train.lr": [0.1, 0.01]}
    points = Experiment.parse({"dataset": "d", "sweep": sweep}).points("experiments.a")
    cases = {_baseline_case(point, "graph", None) for point in points}
    histories = [json.loads(case)["settings"]["evaluate"]["history"] for case in cases]
    assert sorted(histories) == ["frozen", "rolling"]
