"""The baselines of links on a graph of events, against a loop over the queries."""

import numpy as np
import pytest

from baselines.pasts import AT_DAYS, EDGES, PER_SOURCE, Log, task_of, with_another_future
from baselines.scoring import ease_weights, scored
from event_tables import event_store, event_table
from hubwarp.baselines import ease, links
from hubwarp.baselines.rules import Lists
from hubwarp.store import arrays
from hubwarp.store.events import EventExamples
from hubwarp.store.record import SPLITS
from support import import_source
from tables_support import written

REPEATS = {"repeats": True}
CASES = {
    "undirected": ({"split": AT_DAYS}, "rolling"),
    "directed, repeats": ({"directed": True, "split": AT_DAYS | REPEATS}, "rolling"),
    "frozen": ({"split": AT_DAYS | REPEATS}, "frozen"),
    "few sources": ({"bipartite": True, "split": PER_SOURCE | REPEATS}, "rolling"),
    "per source, frozen": ({"directed": True, "split": PER_SOURCE}, "frozen"),
}
ASKED = [*((case, "test") for case in CASES), ("undirected", "valid"), ("few sources", "valid")]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(ease, "PENALTIES", (10,))
    monkeypatch.setattr(links, "_WINDOWS", np.array([5 / 59]))


def matrix_of(log, kept, nodes):
    matrix = np.zeros((nodes, nodes))
    matrix[log.nodes[kept], log.others[kept]] = 1
    return matrix


def brute_force(store, task, split):
    """Returns a function that gives each baseline's scores of all nodes, for one query."""
    log = Log(store)
    nodes = store.meta.nodes
    examples = EventExamples.of(store)
    earlier = SPLITS.index(split) - 1
    last = examples.times[(examples.split > 0) & (examples.split <= earlier)].max()
    fitted = log.at_source & (log.times <= last) & (log.splits <= earlier)
    weights = ease_weights(matrix_of(log, fitted, nodes), 10)
    first = task.links_in(split).cutoffs.min()
    window = store.meta.events.span * links._WINDOWS[0]

    def scores(source, cutoff, history):
        read = log.readable(cutoff, history)
        received = read & (log.relations == 0)
        recent = received & (log.times + window >= cutoff)
        own = read & log.at_source & (log.nodes == source)
        latest = np.full(nodes, -1.0)
        np.maximum.at(latest, log.others[own], log.times[own])
        graph = matrix_of(log, log.readable(first, history) if task.ranks_all else read, nodes)
        last_event = np.full(nodes, np.nan)
        np.fmax.at(last_event, log.nodes[read], log.times[read])
        ages = (store.meta.events.span, window)
        eased = matrix_of(log, own, nodes)[source] @ weights
        return {
            "popularity": [np.bincount(log.nodes[received], minlength=nodes)],
            "recent popularity": [np.bincount(log.nodes[recent], minlength=nodes)],
            "recency": [np.nan_to_num(last_event - cutoff, nan=-age) for age in ages],
            "source's own past": [np.bincount(log.others[own], minlength=nodes), latest],
            "Adamic-Adar": [graph[source] / np.log(graph.sum(axis=1).clip(min=2)) @ graph],
            "EASE": [eased.clip(min=0) if task.ranks_all else eased],
        }

    return scores


def case_of(folder, name, metric):
    source, history = CASES[name]
    edges = EDGES.assign(source=EDGES["source"] % 12) if name == "few sources" else EDGES
    if "repeats" not in source["split"]:
        edges = event_table(rows=500, nodes=45)
        edges.loc[edges["day"] == 99, "target"] = 77  # This node is no candidate in validation.
    store = event_store(folder, edges, task="links", **source)
    return store, task_of(store, history, metric)


def rules_of(store, task, split):
    for name, choices in links._on_events(store, task):
        for index, choice in enumerate(choices[:1] if name == "popularity" else choices):
            yield name, index, choice(split)


@pytest.mark.parametrize(("case", "split"), ASKED)
def test_a_link_and_its_negatives_are_scored_as_of_its_time(tmp_path, case, split):
    store, task = case_of(tmp_path, case, "mrr")
    queries = task.queries_in(split)
    scores = brute_force(store, task, split)
    expected = [scores(ends[0], *past) for ends, *past in zip(*queries[:3], strict=True)]
    targets = queries.ends[:, 1:]
    pairs = np.column_stack([queries.ends[:, 0].repeat(3), targets.ravel()])
    for name, index, rule in rules_of(store, task, split):
        found = rule.pairs(pairs, queries.cutoffs.repeat(3)).reshape(targets.shape)
        wanted = np.array(
            [each[name][index][at] for each, at in zip(expected, targets, strict=True)]
        )
        assert np.ptp(wanted) > 0
        if index and name != "recency":  # The latest event is scored by its age.
            wanted = np.where(wanted < 0, 0, 1 / (queries.cutoffs[:, None] - wanted))
        scale = 2**30 if name == "Adamic-Adar" else 1
        assert found / scale == pytest.approx(wanted, abs=1e-7), name


@pytest.mark.parametrize(("case", "split"), ASKED)
def test_a_sources_list_is_ranked_as_of_its_first_link(tmp_path, case, split):
    store, task = case_of(tmp_path, case, "ndcg@5")
    queries = task.queries_in(split)
    sources = task.examples.sources_in(split)
    lists = Lists.of(task.examples, split, queries.cutoffs[: len(sources)], 5)
    scores = brute_force(store, task, split)
    expected = [
        scores(s, queries.cutoffs[at], queries.histories[at]) for at, s in enumerate(sources)
    ]
    is_candidate = np.isin(range(store.meta.nodes), task.examples.candidates_in(split).nodes)
    is_ranked = ~lists.left_out.toarray() & is_candidate
    rows, targets = lists.wanted.nonzero()
    for name, index, rule in rules_of(store, task, split):
        matrix = np.array([each[name][index] for each in expected]).round(8)
        own = matrix[rows, targets, None]
        above = ((matrix[rows] > own) & is_ranked[rows]).sum(axis=1)
        tied = ((matrix[rows] == own) & is_ranked[rows]).sum(axis=1)
        found = rule.standings(lists)
        counts = (above < 5) | (name != "EASE")
        assert counts.any()
        assert found.above[counts].tolist() == above[counts].tolist(), name
        assert found.tied[counts].tolist() == tied[counts].tolist(), name
        assert (found.above[~counts] >= 5).all()


@pytest.mark.parametrize("kind", [{}, {"directed": True}, {"bipartite": True}])
def test_later_events_change_no_bit_of_a_score(tmp_path, kind):
    day = 87
    pairs = np.indices((30, 30)).reshape(2, -1).T
    found = []
    for name, edges in {"a": EDGES, "b": with_another_future(EDGES, day)}.items():
        source = written(tmp_path / name, {"edges": (edges, {"time": "day"})}) | kind
        store = import_source(tmp_path / name, "links", **source, split=AT_DAYS | REPEATS)
        task = task_of(store, metric="roc_auc")
        asked = pairs + np.array([0, task.examples.candidates.nodes[0]])
        asked = asked[asked[:, 1] < store.meta.nodes]
        found.append(
            [
                [rule.pairs(asked, np.full(len(asked), at)).tolist() for at in (day, 100.0)]
                for _, _, rule in rules_of(store, task, "test")
            ]
        )
    for (before, after), (other_before, other_after) in zip(*found, strict=True):
        assert before == other_before
        assert after != other_after


def test_beyond_its_size_ease_keeps_the_most_popular_targets(tmp_path, monkeypatch):
    monkeypatch.setattr(ease, "_SIDE", 6)
    store, task = case_of(tmp_path, "directed, repeats", "roc_auc")
    log = Log(store)
    trained = matrix_of(log, log.at_source & (log.times < 60), store.meta.nodes)
    trained[:, np.argsort(-trained.sum(axis=0), kind="stable")[6:]] = 0
    rule = dict(links._on_events(store, task))["EASE"][0]("valid")
    pairs = np.indices(trained.shape).reshape(2, -1).T
    expected = trained @ ease_weights(trained, 10)
    assert rule.pairs(pairs, np.full(len(pairs), 60)) == pytest.approx(expected.ravel(), abs=1e-7)


@pytest.mark.parametrize("metric", ["mrr", "recall@5"])
def test_the_stage_scores_each_history_as_the_task_would(tmp_path, metric):
    store, _ = case_of(tmp_path, "directed, repeats", metric)
    log = Log(store)
    found = set()
    for history in ("rolling", "frozen"):
        task = task_of(store, history, metric)
        settings = task._settings.model_dump(exclude_defaults=True)
        table = scored(store.folder, **settings)
        assert list(table.index) == [
            *("constant", "popularity", "recent popularity"),
            *([] if task.ranks_all else ["recency"]),
            *("source's own past", "Adamic-Adar", "EASE"),
        ]
        assert set(table["history"]) == {history}
        queries = task.queries_in("test")
        nodes = store.meta.nodes
        counts = np.array(
            [
                np.bincount(log.nodes[(log.times < at) & (log.relations == 0)], minlength=nodes)
                for at in queries.cutoffs
            ],
            np.float32,
        )
        if task.ranks_all:  # Each candidate is a unit vector, so a source's row holds its scores.
            counts[-nodes:] = np.eye(nodes)
        else:
            counts = np.take_along_axis(counts, queries.ends[:, 1:], axis=1)
        assert table.loc["popularity", "test_score"] == pytest.approx(task.score("test", counts))
        found.add(table.loc["popularity", "test_score"])
    assert len(found) == 2
