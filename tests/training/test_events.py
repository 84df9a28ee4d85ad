"""Training and evaluation on graphs of events."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from hubwarp.errors import HubwarpError
from hubwarp.partition.stage import partition
from hubwarp.prediction.evaluate import evaluate
from hubwarp.runs.records import SCORES
from hubwarp.store.events import EventExamples
from hubwarp.store.reorder import reorder
from hubwarp.store.store import GraphStore
from hubwarp.tasks import new_task
from stepping import assert_close, fit
from support import edge_pairs, import_source, train

CPU = torch.device("cpu")
TEST_FROM = 80
AT_TIMES = {"by": "time", "valid_from": 60, "test_from": TEST_FROM}
SAMPLER = "sampler: {fanouts: [3, 2], batch_size: 64%s}"
CASES = {
    "nodes": ("classification", "relational"),
    "edges": ("regression", "relational, norm: batch, residual: linear, embedding: 4"),
    "links": ("links", "gcn, embedding: 8"),
    "recommendations": ("links", "two_tower"),
}


def event_log(seed, count=700, nodes=60, times=(0, 100)):
    """Skewed, with repeats and ties."""
    rng = np.random.default_rng(seed)
    source, target = (rng.random((2, count)) ** 2 * nodes).astype(int)
    columns = {"source": source, "target": target, "at": rng.integers(*times, count)}
    kinds = rng.choice(["cash", "card", f"since {times[0]}"], count)
    return pd.DataFrame(columns | {"amount": rng.random(count), "kind": kinds}).assign(
        stars=rng.integers(1, 6, count)
    )


def event_store(folder, task, events, *, edges=None, asked=None, **source):
    folder.mkdir(exist_ok=True)
    events.to_csv(folder / "events.csv", index=False)
    timed = {"time": "at"} if "at" in events else {}
    source["edges"] = {"path": str(folder / "events.csv"), **timed, **(edges or {})}
    if asked is not None:
        asked.to_csv(folder / "asked.csv", index=False)
        source["labels"] = {"path": str(folder / "asked.csv"), "id": "id", "column": "label"}
        source["labels"] |= {"time": "at"} if "at" in asked else {}
    import_source(folder, task, format="tables", **source)
    reorder(folder / "imported", folder / "store")
    return folder / "store"


def store_for(case, folder, events, split=AT_TIMES):
    keys = {"features": {"columns": ["amount"], "categorical": ["kind"]}}
    source = {"split": split, "directed": case != "recommendations"}
    if case == "nodes":
        asked = events[events["at"] >= 10].rename(columns={"source": "id"})
        asked = asked.assign(label=asked.stars > 3).drop_duplicates(["id", "at"])
        source["asked"] = asked[["id", "at", "label"]]
    keys |= {"label": "stars"} if case == "edges" else {}
    bipartite = case == "recommendations"
    return event_store(folder, CASES[case][0], events, edges=keys, bipartite=bipartite, **source)


def settings_for(case, sampler="", train=""):
    task, model = CASES[case]
    drawn = SAMPLER % sampler
    if model == "two_tower":
        drawn = drawn.replace("[3, 2]", "4, shared_negatives: 16")
        train += ", metric: recall@3"
    return f"task: {task}, model: {{name: {model}}}, {drawn}, train: {{epochs: 2{train}}}"


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    return {case: store_for(case, tmp_path_factory.mktemp(case), event_log(0)) for case in CASES}


def weights_of(job):
    return torch.load(job.out / "model.pt")


@pytest.mark.parametrize("strategy", ["latest", "uniform"])
@pytest.mark.parametrize("case", CASES)
def test_the_test_period_changes_no_bit_of_training(
    make_job, device, stores, tmp_path, case, strategy
):
    events = event_log(0)
    # The other test period is longer, and has other nodes, categories and a far larger amount.
    later = event_log(1, 400, nodes=90, times=(TEST_FROM, 130)).assign(amount=1e4)
    other = store_for(case, tmp_path, pd.concat([events[events["at"] < TEST_FROM], later]))
    text = settings_for(case, f", strategy: {strategy}")
    jobs = [make_job(text, device, store) for store in (stores[case], other)]
    (_, first), (_, second) = map(train, jobs)
    assert first[["loss", "valid_score"]].equals(second[["loss", "valid_score"]])
    own, others = map(weights_of, jobs)
    for name, weight in own.items():
        assert torch.equal(weight, others[name][: len(weight)] if weight.ndim else others[name])


@pytest.mark.parametrize("method", ["pagraph", "stream"])
def test_the_test_period_changes_no_ranks_share_of_training(stores, tmp_path, method):
    events = event_log(0)
    later = event_log(1, 900, nodes=200, times=(TEST_FROM, 130))
    other = store_for("edges", tmp_path, pd.concat([events[events["at"] < TEST_FROM], later]))
    for name, store in (("first", stores["edges"]), ("second", other)):
        partition(store, tmp_path / name, 3, 2, method)
    for part in range(3):
        files = [tmp_path / name / f"part-{part}/train.npy" for name in ("first", "second")]
        assert np.array_equal(*map(np.load, files))


@pytest.mark.parametrize("residual", ["linear", "identity"])
def test_a_residual_leaves_none_of_relationals_weights_unused(make_job, stores, residual):
    text = f"task: regression, model: {{name: relational, layers: 3, residual: {residual}}}"
    jobs = [
        make_job(f"{text}, sampler: {{fanouts: 2}}, train: {{{each}}}", store=stores["edges"])
        for each in ("epochs: 1, weight_decay: 0", "epochs: 1, lr: 1.0e-12")
    ]
    for job in jobs:
        train(job)
    trained, initial = map(weights_of, jobs)
    unmoved = [name for name in trained if torch.allclose(trained[name], initial[name])]
    assert [name for name in unmoved if name.endswith("weight")] == []


def test_a_labelled_edge_in_no_split_does_not_read_itself(tmp_path):
    events = event_log(0).drop(columns="at").query("source < target")
    events = events.drop_duplicates(["source", "target"])
    events["part"] = np.resize(["train", "valid", "test", ""], len(events))
    split = {"path": str(tmp_path / "events.csv"), "column": "part"}
    store = GraphStore(
        event_store(tmp_path, "classification", events, edges={"label": "stars"}, split=split)
    )
    examples = EventExamples.of(store)
    own_times = dict(zip(edge_pairs(store.csr), store.csr.events.times, strict=True))
    rows = examples.rows_in("none")
    cutoffs = examples.queries(rows, store.meta).cutoffs
    assert len(rows) == len(events) // 4
    assert cutoffs.tolist() == [own_times[tuple(ends)] for ends in examples.ends[rows].tolist()]


def test_an_edge_and_its_mirror_validate_together(tmp_path):
    events = event_log(0).drop(columns="at").query("source < target")
    events = events.drop_duplicates(["source", "target"])
    events["part"] = np.where(np.arange(len(events)) % 4, "train", "test")
    mirrors = events.rename(columns={"source": "target", "target": "source"})
    store = event_store(
        tmp_path,
        "classification",
        pd.concat([events, mirrors]),
        edges={"label": "stars"},
        split={"path": str(tmp_path / "events.csv"), "column": "part"},
    )
    examples = EventExamples.of(GraphStore(store))
    trained, validated = (
        set(map(frozenset, examples.ends[examples.rows_in(each)].tolist()))
        for each in ("train", "valid")
    )
    assert validated and not trained & validated


@pytest.mark.parametrize("case", ["edges", "recommendations"])
def test_a_sources_held_out_events_change_no_bit_of_training(make_job, tmp_path, case):
    events = event_log(0).drop_duplicates(["source", "target"]).sort_values("at")
    events = events[events.source != events.target].assign(at=lambda each: np.arange(len(each)))
    split = {"per": "source", "train": 0.6, "valid": 0.2, "test": 0.2}
    job = make_job(settings_for(case), store=store_for(case, tmp_path / "a", events, split))
    store = GraphStore(job.store)
    tested = events["at"].isin(store.csr.events.times[store.edge_arrays["splits"] == 3])
    assert events["at"][tested].min() < events["at"][~tested].max() - 50
    events.loc[tested, ["amount", "stars"]] = 100
    other = make_job(settings_for(case), store=store_for(case, tmp_path / "b", events, split))
    columns = ["loss", "valid_score"]
    assert train(job)[1][columns].equals(train(other)[1][columns])


@pytest.mark.parametrize("case", CASES)
def test_captured_padded_eager_and_exact_steps_agree(
    make_job, device, stores, case, padded_everywhere
):
    eager = make_job(settings_for(case, train=", capture: false"), device, stores[case])
    exact = fit(eager, cached=10, pipeline=False)
    assert_close(fit(eager, cached=10), exact)
    squeezed = fit(eager, cached=10, squeeze=True)
    assert squeezed[0][0].slow_steps + squeezed[0][1].slow_steps > 0
    assert_close(squeezed, exact)
    padded_everywhere()
    assert_close(fit(make_job(settings_for(case), device, stores[case]), cached=10), exact)


def test_the_cache_the_layout_and_the_sampler_change_no_bit(make_job, device, stores):
    def job(sampler=""):
        return make_job(
            settings_for("edges", f", strategy: uniform{sampler}"), device, stores["edges"]
        )

    others = [
        fit(job(), low_memory=True, resident=False, cached=0),
        fit(job(), resident=False, offsets=20, edges=501, cached=5),
        fit(job(", device: cpu"), cached=5),
        fit(job(", workers: 1"), cached=5),
    ]
    parameters = fit(job(), cached=60)[1]
    assert all(torch.equal(each, parameters) for _, each in others)


@pytest.mark.parametrize("model", ["sage", "gin", "gat", "gatv2", "transformer", "mlp", "lightgcn"])
def test_every_model_reads_sparse_rows_of_trees_and_dense_rows_of_padded_ones(
    make_job, device, stores, tmp_path, model, padded_everywhere
):
    columns = list("abcdef")
    tags = pd.DataFrame({"id": range(60)} | dict.fromkeys(columns, range(60)))
    tags.to_csv(tmp_path / "tags.csv", index=False)
    features = {"path": str(tmp_path / "tags.csv"), "categorical": columns}
    store = event_store(tmp_path, "links", event_log(0), features=features)
    assert GraphStore(store).meta.nonzeros
    text = f"task: links, model: {{name: {model}}}, {SAMPLER % ''}"
    job = make_job(text, device, store)
    assert_close(fit(job, cached=10), fit(job, cached=10, pipeline=False))
    job = make_job(text, device, stores["links"])
    exact = fit(job, cached=10, pipeline=False)
    padded_everywhere()
    assert_close(fit(job, cached=10), exact)


@pytest.mark.parametrize("case", ["edges", "recommendations"])
def test_a_run_that_goes_on_equals_an_unbroken_one(make_job, device, stores, case):
    text = settings_for(case, ", strategy: uniform")
    whole = make_job(text, device, stores[case])
    first = make_job(text.replace("epochs: 2", "epochs: 1"), device, stores[case])
    resumed = make_job(text, device, stores[case], resume_from=first.out)
    epochs = [train(job)[1] for job in (whole, first, resumed)]
    assert epochs[2]["seconds"][0] == epochs[1]["seconds"][0]
    assert epochs[0]["loss"].equals(epochs[2]["loss"])
    torch.testing.assert_close(weights_of(whole), weights_of(resumed), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["edges", "recommendations"])
def test_two_ranks_train_as_one_does(make_job, device, stores, case):
    text = settings_for(case).replace("batch_size: 64", "global_batch_size: 5000")
    text = text.replace("norm: batch", "norm: layer").replace(
        "}, sampler", ", dropout: 0}, sampler"
    )
    text = text.replace(", shared_negatives: 16", "")
    text = text.replace("epochs: 2", "epochs: 3, embedding_penalty: 0, ranks: %d")
    one, two = (train(make_job(text % ranks, device, stores[case]))[1] for ranks in (1, 2))
    assert two["loss"].tolist() == pytest.approx(one["loss"].tolist(), rel=1e-3)


def evaluated(job):
    train(job)
    evaluate(job.store, job.out)
    return SCORES.read(job.out).test_score, pd.read_csv(job.out / "predictions.csv")


def test_predictions_list_each_example_with_its_time(make_job, device, stores):
    events = event_log(0).query("source != target")
    score, table = evaluated(make_job(settings_for("edges"), device, stores["edges"]))
    assert list(table) == ["source", "target", "time", "prediction", "split", "label"]
    listed = table[["source", "target", "time", "label"]].to_numpy()
    assert sorted(map(tuple, listed)) == sorted(
        map(tuple, events[["source", "target", "at", "stars"]].to_numpy())
    )
    tested = table[table.split == "test"]
    assert tested.time.min() == TEST_FROM
    assert score == pytest.approx(np.sqrt(((tested.prediction - tested.label) ** 2).mean()))

    _, table = evaluated(make_job(settings_for("nodes"), device, stores["nodes"]))
    assert list(table) == ["node", "time", "prediction", "probability", "split", "label"]

    score, table = evaluated(make_job(settings_for("links"), device, stores["links"]))
    tested = table[table.split == "test"]
    assert score == pytest.approx(roc_auc_score(tested.label, tested.score))


def test_relational_reads_an_out_edges_value_and_age(make_job, device, tmp_path):
    """A label says whether the node has just paid much. It also receives, and paid long ago."""
    rng, count = np.random.default_rng(0), 900
    node, at = np.arange(count), rng.uniform(200, 1000, count).round(2)
    label = rng.random(count) < 0.5

    def paid(source, target, ago, much):
        return pd.DataFrame(
            {"source": source, "target": target, "at": at - ago, "amount": 1.0 * much}
        )

    shop = count + rng.integers(20, size=count)
    events = [
        paid(node, shop, 0, label),
        paid(node, shop, 150, ~label),
        paid(shop, node, 0, ~label),
    ]
    events.append(paid(shop, node, 150, label))
    asked = pd.DataFrame({"id": node, "at": at, "label": label})
    keys = {"edges": {"features": ["amount"]}, "asked": asked, "directed": True}
    store = event_store(tmp_path, "classification", pd.concat(events), **keys)
    text = (
        "model: {name: %s, dropout: 0}, sampler: {fanouts: [4], batch_size: 32}, train: {epochs: 6}"
    )
    assert evaluated(make_job(text % "relational", device, store))[0] > 0.97
    assert evaluated(make_job(text % "sage", device, store))[0] < 0.62


def test_a_frozen_test_reads_nothing_after_its_first_time(make_job, tmp_path, stores):
    events = event_log(0)
    events.loc[events["at"] >= TEST_FROM, "stars"] = 6 - events.stars
    both = (stores["edges"], store_for("edges", tmp_path, events))
    for history in ("frozen", "rolling"):
        text = f"{settings_for('edges')}, evaluate: {{history: {history}}}"
        first, second = (evaluated(make_job(text, store=store))[1] for store in both)
        assert first.prediction.equals(second.prediction) == (history == "frozen")


@pytest.mark.parametrize("timed", [True, False])
def test_an_edge_reads_its_sources_other_labels_but_never_its_own(make_job, tmp_path, timed):
    events = event_log(2, 1500, nodes=200).drop_duplicates(["source", "target"])
    events = events if timed else events.drop(columns="at")
    text = "model: {name: relational}, sampler: {fanouts: [50], batch_size: 64}, train: {epochs: 4}"
    scores = {}
    for name, label in {"noise": events.amount > 0.5, "habit": events.source % 2 == 0}.items():
        both_ways = events.assign(label=label)
        if name == "noise":  # The reverse edge has the same label, and the same time.
            reverse = both_ways.rename(columns={"source": "target", "target": "source"})
            both_ways = pd.concat([both_ways, reverse])
        keys = {"edges": {"label": "label"}, "directed": True}
        store = event_store(tmp_path / name, "classification", both_ways, **keys)
        scores[name], _ = evaluated(make_job(text, store=store))
    assert scores["noise"] < 0.6
    assert scores["habit"] > 0.9


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("history", ["rolling", "frozen"])
def test_a_sources_one_list_is_as_of_its_first_held_out_link(make_job, tmp_path, repeats, history):
    events = event_log(0)
    store = store_for("recommendations", tmp_path, events, AT_TIMES | {"repeats": repeats})
    job = make_job(
        f"{settings_for('recommendations')}, evaluate: {{history: {history}}}", store=store
    )
    store = GraphStore(store)
    task = new_task(job.settings, store, CPU)
    queries = task.queries(task.scored_rows("test"))
    events = events.sort_values("at")
    links = events if repeats else events.drop_duplicates(["source", "target"])
    tested = links[links["at"] >= TEST_FROM]
    first = tested.groupby("source")["at"].min()
    sources = store.ids[queries.ends[: len(first), 0]]
    expected = first[sources] if history == "rolling" else np.full(len(first), first.min())
    assert queries.cutoffs[: len(first)].tolist() == expected.tolist()

    outputs = np.random.default_rng(0).normal(size=(len(queries.ends), 32)).astype(np.float32)
    scores = outputs[: len(first), :16] @ outputs[len(first) :, 16:].T
    targets = store.ids[queries.ends[len(first) :, 0]]
    recalls = []
    for source, row in zip(sources, scores, strict=True):
        known = [] if repeats else events.query(f"source == {source} and at < {TEST_FROM}").target
        ranked = [each for each in targets[np.argsort(-row)] if each not in set(known)]
        wanted = set(tested.target[tested.source == source])
        recalls.append(len(wanted & set(ranked[:3])) / len(wanted))
    assert task.score("test", outputs) == pytest.approx(np.mean(recalls))


def test_validation_ranks_for_a_bounded_sample_of_the_sources(make_job, stores, monkeypatch):
    job = make_job(settings_for("recommendations"), store=stores["recommendations"])
    whole = new_task(job.settings, GraphStore(job.store), CPU).queries_in("valid")
    monkeypatch.setattr("hubwarp.store.links.MOST_VALIDATED_SOURCES", 7)
    task = new_task(job.settings, GraphStore(job.store), CPU)
    some = task.queries_in("valid").take(slice(7))
    assert some.ends[:, 0].tolist() == task.examples.sources_in("valid").tolist()
    places = [whole.ends[:, 0].tolist().index(source) for source in some.ends[:, 0]]
    assert some.cutoffs.tolist() == whole.cutoffs[places].tolist()
    assert len(task.examples.sources_in("test")) > 7
    assert 0 < evaluated(job)[0] < 1


@pytest.mark.parametrize(
    ("case", "text", "cause"),
    [
        ("nodes", "model: {preaggregate: true}", "model.preaggregate sums"),
        ("links", "task: links, train: {loss: softmax}", "would read their future"),
        (None, "sampler: {strategy: latest}", "needs examples that have times"),
        (None, "evaluate: {history: frozen}", "needs examples that have times"),
        (None, "model: {name: relational}", "imported as a static graph"),
    ],
)
def test_what_cannot_be_safe_is_refused_by_name(make_job, stores, store_dir, case, text, cause):
    job = make_job(text, store=stores.get(case, store_dir))
    with pytest.raises(HubwarpError, match=cause):
        new_task(job.settings, GraphStore(job.store), CPU)
