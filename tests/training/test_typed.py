"""Training and predicting on typed graphs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.nn import HeteroConv, SAGEConv

import hubwarp
from event_runs import fitted
from hubwarp.baselines.table_aggregates import TableAggregates
from hubwarp.benchmarks.stage import benchmark
from hubwarp.config.benchmark import Benchmark
from hubwarp.config.dataset import Dataset
from hubwarp.data.stage import import_dataset
from hubwarp.errors import HubwarpError
from hubwarp.models.relational import RelationalConv, TreeTypes
from hubwarp.prediction.evaluate import evaluate
from hubwarp.prediction.moments import is_long_after
from hubwarp.prediction.predict import predict
from hubwarp.prediction.question import new_database
from hubwarp.runs.records import SCORES
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.draws import CpuSampler
from hubwarp.sampling.trees import Past
from hubwarp.store.events import EventExamples
from hubwarp.store.store import GraphStore
from shop import AT_DATES, SPEND, day, saved, shop, source_of, split_at
from stepping import assert_close, fit
from support import reordered_store, train

TEXT = "task: regression, model: {name: %s}, sampler: {fanouts: [3, 2, 2], batch_size: 64%s}"
WIDE = {"orders": {"categorical": ["code"]}}


def store_of(folder, tables, **keys):
    return reordered_store(folder, **source_of(folder, tables, **keys))


def typed_store(folder, **keys):
    """A synthetic graph of papers, authors, fields and institutions, without times."""
    source = {"format": "synthetic", "typed": True, "nodes": 400, "features": 9, "classes": 3}
    dataset = Dataset.parse({"name": "typed", "source": source | keys})
    import_dataset(dataset.for_task("classification", as_events=True), folder / "store")
    return folder / "store"


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    tables = shop()
    wide = tables | {"orders": tables["orders"].assign(code=np.arange(500) % 60)}
    found = {
        "dense": store_of(tmp_path_factory.mktemp("dense"), tables),
        "sparse": store_of(tmp_path_factory.mktemp("sparse"), wide, specs=WIDE),
        "timeless": typed_store(tmp_path_factory.mktemp("timeless"), signal=3),
    }
    assert [bool(GraphStore(each).meta.nonzeros) for each in found.values()] == [False, True, False]
    return found


def text_for(case, model="relational", sampler="", train=""):
    text = TEXT % (model, sampler) + f", train: {{epochs: 2{train}}}"
    return text.replace("regression", "classification") if case == "timeless" else text


def test_two_layers_equal_pygs_hetero_conv_in_float64(stores, device):
    store = GraphStore(stores["timeless"])
    meta = store.meta
    names = [each.name for each in meta.node_types]
    kinds = [
        (names[u], f"r{code}", names[v]) for code, (v, u) in enumerate(meta.directed_relations())
    ]
    targets = np.arange(meta.nodes).repeat(store.csr.in_degree())
    edges = np.stack([store.csr.indices, targets])
    by_kind = {
        kind: torch.tensor(edges[:, store.csr.events.relations == code])
        for code, kind in enumerate(kinds)
    }
    types = torch.tensor(store.node_types).long()
    x = torch.randn(meta.nodes, 8, dtype=torch.float64, requires_grad=True)
    roots = store.entities()[:50]
    past = Past(np.ones(50), meta.events.directions, latest=False)
    draw = CpuSampler(store.csr, store.csr, 1).draw(roots, [-1, -1], past=past)

    expected = x
    found = x.float()[draw.nodes].to(device)
    for block in blocks_of(draw, torch.device(device)):
        theirs = HeteroConv({kind: SAGEConv(8, 8) for kind in kinds}).double()
        ours = RelationalConv(8, 8, 8, meta.events, TreeTypes.of(meta))
        convs = [theirs.convs[kind] for kind in kinds]
        into = [
            [c for c, kind in zip(convs, kinds, strict=True) if kind[2] == name] for name in names
        ]
        with torch.no_grad():
            no_counts = torch.zeros(8, len(kinds))
            ours.of_relations.weight[:] = torch.cat(
                [*(c.lin_l.weight for c in convs), no_counts], 1
            )
            ours.of_target.weight[:] = torch.cat([sum(c.lin_r.weight for c in own) for own in into])
            ours.of_target.bias[:] = torch.cat([sum(c.lin_l.bias for c in own) for own in into])
        by_type = theirs(dict.fromkeys(names, expected), by_kind)
        expected = torch.stack([by_type[name] for name in names])[types, torch.arange(meta.nodes)]
        found = ours.to(device).convolve(found, block).whole()
    expected = expected[roots]
    torch.testing.assert_close(found.cpu().double(), expected, rtol=1e-5, atol=1e-5)
    gradients = [torch.autograd.grad(each.square().sum(), x)[0] for each in (found, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_only_the_relations_types_solve_a_planted_graph(make_job, tmp_path):
    """A person's class is the sign of what they like. They dislike as much of the other sign."""
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=400)
    tables = {
        "people": pd.DataFrame({"id": range(400), "label": classes}),
        "things": pd.DataFrame({"id": range(40), "sign": np.arange(40) % 2 * 2 - 1}),
    }
    specs = {"people": {}, "things": {}}
    for name, side in (("likes", classes), ("dislikes", 1 - classes)):
        things = 2 * np.stack([rng.permutation(20)[:3] for _ in side]) + side[:, None]
        tables[name] = pd.DataFrame({"person": np.arange(400).repeat(3), "thing": things.ravel()})
        specs[name] = {"references": {"person": "people", "thing": "things"}}
    labels = {"table": "people", "column": "label"}
    source = {
        "format": "database",
        "path": saved(tmp_path, tables),
        "tables": specs,
        "labels": labels,
    }
    dataset = Dataset.parse({"name": "planted", "source": source})
    import_dataset(dataset.for_task("classification", as_events=True), tmp_path / "store")
    scores = {}
    for model in ("relational", "sage"):
        text = f"model: {{name: {model}}}, sampler: {{fanouts: [3, 1]}}"
        text += ", train: {epochs: 30, metric: accuracy}"
        job = make_job(text, store=tmp_path / "store")
        train(job)
        evaluate(job.store, job.out)
        scores[model] = SCORES.read(job.out).test_score
    assert scores["relational"] == 1 and scores["sage"] < 0.65


def weights_of(job):
    return torch.load(job.out / "model.pt")


@pytest.mark.parametrize("model", ["relational", "gcn"])
def test_the_test_period_changes_no_bit_of_training(make_job, device, tmp_path, model):
    tables = shop()
    known, _ = split_at(tables, pd.Timestamp(AT_DATES["test"]))
    # The other future is longer, and has new customers, categories, gaps and far larger totals.
    later = shop(1, days=(162, 260), first_id=1000)
    later["orders"] = later["orders"].assign(total=np.resize([1e4, np.nan], 500), customer=3)
    other = {name: pd.concat([known[name], later[name]]) for name in tables} | {
        "items": known["items"]
    }
    text = text_for("dense", model, ", strategy: uniform")
    stores = [store_of(tmp_path / str(at), each) for at, each in enumerate([tables, other])]
    jobs = [make_job(text, device, store) for store in stores]
    (_, first), (_, second) = map(train, jobs)
    assert first[["loss", "valid_score"]].equals(second[["loss", "valid_score"]])
    torch.testing.assert_close(*map(weights_of, jobs), rtol=0, atol=0)


@pytest.mark.parametrize("case", ["dense", "sparse", "timeless"])
def test_captured_padded_eager_and_exact_steps_agree(
    make_job, device, stores, case, padded_everywhere
):
    eager = make_job(text_for(case, train=", capture: false"), device, stores[case])
    exact = fit(eager, cached=10, pipeline=False)
    squeezed = fit(eager, cached=10, squeeze=True)
    assert squeezed[0][0].slow_steps + squeezed[0][1].slow_steps > 0
    assert_close(squeezed, exact)
    padded_everywhere()
    job = make_job(text_for(case), device, stores[case])
    padded = fit(job, cached=10)
    assert_close(padded, exact)
    assert padded[0][0].slow_steps == 0
    assert torch.equal(fit(job, resident=False, offsets=20, edges=501, cached=0)[1], padded[1])


def test_a_batch_of_more_sparse_entries_than_its_room_takes_the_slow_path(
    make_job, device, stores, padded_everywhere, monkeypatch
):
    job = make_job(text_for("sparse"), device, stores["sparse"])
    exact = fit(job, cached=10, pipeline=False)
    padded_everywhere()
    monkeypatch.setattr("hubwarp.training.trainer.entry_capacity", lambda *_: 64)
    cramped = fit(job, cached=10)
    assert cramped[0][0].slow_steps > 0
    assert_close(cramped, exact)


@pytest.mark.gpu
def test_sparse_rows_of_trees_are_captured(make_job, stores):
    results, epochs = train(make_job(text_for("sparse"), "cuda", stores["sparse"]))
    assert results.captured and epochs["slow_steps"].sum() == 0


@pytest.mark.parametrize("model", ["sage", "gin", "gat", "gatv2", "transformer", "mlp", "lightgcn"])
def test_every_other_model_trains_on_the_same_store(make_job, device, stores, model):
    job = make_job(text_for("dense", model).replace("3, 2, 2", "3, 2"), device, stores["dense"])
    assert_close(fit(job, cached=10), fit(job, cached=10, pipeline=False))


def test_a_run_that_goes_on_equals_an_unbroken_one(make_job, device, stores):
    text = text_for("sparse", sampler=", strategy: uniform")
    whole = make_job(text, device, stores["sparse"])
    first = make_job(text.replace("epochs: 2", "epochs: 1"), device, stores["sparse"])
    resumed = make_job(text, device, stores["sparse"], resume_from=first.out)
    epochs = [train(job)[1] for job in (whole, first, resumed)]
    assert epochs[2]["seconds"][0] == epochs[1]["seconds"][0]
    torch.testing.assert_close(weights_of(whole), weights_of(resumed), rtol=0, atol=0)


@pytest.mark.slow
def test_two_ranks_train_as_one_does(make_job, device, stores):
    text = text_for("sparse", "relational, dropout: 0", train=", ranks: %d")
    text = text.replace("batch_size: 64", "global_batch_size: 5000")
    one, two = (train(make_job(text % ranks, device, stores["sparse"]))[1] for ranks in (1, 2))
    assert two["loss"].tolist() == pytest.approx(one["loss"].tolist(), rel=1e-3)


def test_rows_without_a_time_are_drawn_uniformly_even_among_the_latest(stores):
    store = GraphStore(stores["dense"])
    maker = np.flatnonzero(store.node_types == 2)[:1]
    past = Past(np.zeros(1), store.meta.events.directions, latest=True)
    sampler = CpuSampler(store.csr, store.csr, 1)
    drawn = [sampler.draw(maker, [1], (seed,), past=past).nodes[1] for seed in range(400)]
    assert np.unique(drawn, return_counts=True)[1] == pytest.approx([100] * 4, abs=30)


def test_the_baselines_aggregates_equal_those_of_pandas(stores):
    store = GraphStore(stores["dense"])
    examples = EventExamples.of(store)
    rows = examples.rows_in("test")
    aggregates = TableAggregates(store, examples.queries(rows, store.meta))
    windows = np.column_stack(list(aggregates.windows()))
    latest = aggregates.latest_means(slice(None))
    scaling = store.meta.node_types[3].features.scaling
    orders = shop()["orders"].sort_values(["placed", "id"])
    orders["total"] = (orders["total"] - scaling.mean[0]) / scaling.deviation[0]
    assert windows.shape[1] == aggregates.window_width
    ids = store.names.take(examples.ends[rows, 0]).ids
    for at, (customer, time) in enumerate(zip(ids, examples.times[rows], strict=True)):
        is_known = (orders["customer"] == customer) & (
            orders["placed"] <= pd.Timestamp(time, unit="s")
        )
        totals = orders["total"][is_known].to_numpy()
        expected = [
            np.log1p(len(totals)),
            *(each.mean() if len(each) else 0 for each in (totals, totals[-4:], totals[-16:])),
        ]
        found = [*windows[at, [0, 6, 11]], latest[at, 0]]
        assert found == pytest.approx(expected, abs=1e-3)


def test_typed_epochs_are_timed_beside_pyg_and_both_learn(stores, tmp_path, device):
    training = {"model": {"name": "relational", "dropout": 0}, "cache": {"size": "20%"}}
    given = {
        "kind": "epoch",
        "datasets": ["d"],
        "repeats": 6,
        "device": device,
        "training": training,
    }
    benchmark([stores["timeless"]], Benchmark.parse(given), tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert table["method"].tolist() == ["hubwarp", "PyG"]
    assert (table["last_loss"] < table["first_loss"]).all()


KNOWN_UNTIL = day(185)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A run that lacks the last fortnight, in which a new customer has joined and ordered too."""
    folder = tmp_path_factory.mktemp("served")
    tables = shop()
    tables["customers"].loc[40] = [999, day(190), 33, "gold"]
    tables["orders"].loc[500] = [501, 999, day(191), 20.0]
    tables["lines"].loc[1000] = [501, "sku-1"]
    known, later = split_at(tables, KNOWN_UNTIL)
    source = source_of(folder, known, "sqlite", split=AT_DATES)
    return fitted(folder, source, "model: {name: relational, layers: 3}"), tables, later


def test_predict_forecasts_every_entity_from_the_latest_data(served, tmp_path, device):
    run, tables, _ = served
    predict(run, tmp_path / "all.csv", device=device)
    found = pd.read_csv(tmp_path / "all.csv", parse_dates=["time"])
    assert list(found)[:2] == ["node", "time"] and (found["time"] == KNOWN_UNTIL).all()
    assert found["node"].tolist() == tables["customers"]["id"][:40].tolist()

    evaluate(run.parent / "store", run)
    stored = pd.read_csv(run / "predictions.csv").query("time == '2024-05-11'")
    earlier = hubwarp.load_run(run, device=device).predict(at="2024-05-11")
    assert earlier["node"].tolist() == stored["node"].tolist() and len(stored) < 40
    assert earlier["prediction"].tolist() == pytest.approx(stored["prediction"].tolist(), rel=1e-4)
    tested = (pd.read_csv(run / "predictions.csv")["split"] == "test").sum()
    assert sum(SCORES.read(run).diagnostics["by_degree"]["count"]) == tested


def test_a_forecast_lists_the_active_and_warns_once_of_an_old_model(tmp_path, logged):
    tables = shop()
    labels = {"table": "customers", "forecast": SPEND | {"active": "15d"}}
    source = source_of(tmp_path, tables, labels=labels, split={"test": "2024-04-01"})
    loaded = hubwarp.load_run(fitted(tmp_path, source, "model: {name: relational}"), device="cpu")
    loaded.predict(at="2024-04-01")
    assert "long before" not in logged.text
    orders = tables["orders"]
    recent = set(orders["customer"][orders["placed"] > day(184)])
    assert set(loaded.predict()["node"]) == recent
    assert f"{40 - len(recent)} of the 40 customers have no row of orders" in logged.text
    assert set(loaded.predict(tables=tables)["node"]) == recent
    assert len(loaded.predict(tables["customers"]["id"])) == 40
    assert logged.text.count("end at 2024-02-21, long before 2024-07-18") == 1
    with pytest.raises(HubwarpError, match="all customers have no row of orders"):
        loaded.predict(at="2030-01-01")


@pytest.mark.parametrize(
    ("gap", "span", "horizon", "is_long"),
    [
        (40, 60, None, False),
        (61, 60, None, True),
        (3, 2, 1, False),
        (300, 430, 7, False),
        (20, 45, 0.25, True),
        (6, 69, 0.01, False),
    ],
)
def test_a_gap_after_training_is_long_by_the_span_or_the_horizon(gap, span, horizon, is_long):
    assert is_long_after(gap, span, horizon) == is_long


def test_attached_rows_give_the_predictions_of_the_whole_new_database(served, tmp_path):
    run, tables, later = served
    loaded = hubwarp.load_run(run, device="cpu")
    whole = loaded.predict(tables=saved(tmp_path / "whole", tables, "duckdb")).set_index("node")
    attached = loaded.predict(tables=later, attach=True).set_index("node")
    assert set(attached.index) == set(later["orders"]["customer"]) and 999 in attached.index
    pd.testing.assert_frame_equal(attached, whole.loc[attached.index], rtol=1e-4)
    assert (
        loaded.predict(at=day(199)).set_index("node")["prediction"] != whole["prediction"][:40]
    ).any()

    del later["items"]
    source = new_database(Path(saved(tmp_path / "new", later)))
    predict(run, tmp_path / "new.csv", source=source, attach=True)
    assert pd.read_csv(tmp_path / "new.csv")["prediction"].tolist() == pytest.approx(
        attached["prediction"].tolist()
    )


def test_new_rows_are_read_as_those_of_training_were(tmp_path):
    """Orders have times of day and a filter, reviews only dates, and one review a wrong year."""
    tables = shop()
    orders = tables["orders"]
    reviews = orders[["customer", "total"]].assign(day=orders["placed"])
    orders["placed"] += pd.Timedelta(12, "h")
    known, later = split_at(tables, KNOWN_UNTIL)
    reviews.loc[reviews["day"].idxmin(), "day"] = day(9000)
    reviews.loc[reviews["day"].idxmin(), "day"] = day(9001)
    is_new = reviews["day"].between(KNOWN_UNTIL, day(9000))
    known["reviews"], later["reviews"] = reviews[~is_new], reviews[is_new]
    specs = {
        "orders": {"where": "total > 5"},
        "reviews": {"time": "day", "references": {"customer": "customers"}},
    }
    source = source_of(tmp_path, known, specs=specs)
    loaded = hubwarp.load_run(fitted(tmp_path, source, "model: {name: relational}"), device="cpu")
    assert (loaded.predict()["time"] == known["orders"]["placed"].max()).all()
    whole = loaded.predict(tables=tables | {"reviews": reviews}).set_index("node")
    assert (whole["time"] == orders["placed"].max()).all()
    del later["items"]
    new = later["orders"]
    later["orders"] = new.assign(placed=(new["placed"] - pd.Timestamp(0)) // pd.Timedelta(1, "ms"))
    attached = loaded.predict(tables=later, attach=True).set_index("node")
    pd.testing.assert_frame_equal(attached, whole.loc[attached.index], rtol=1e-6)
    unwanted = {"orders": new.assign(total=1), "reviews": later["reviews"]}
    assert len(loaded.predict(tables=unwanted, attach=True))


def test_a_label_as_of_its_rows_own_time_is_predicted_as_of_that_time(tmp_path):
    """The reviews have no key, so the new ones are numbered on."""
    tables = shop()
    reviews = tables["orders"].drop(columns="id").sort_values("placed", kind="stable")
    known, later = split_at(tables, KNOWN_UNTIL)
    del later["items"]
    is_new = reviews["placed"] > KNOWN_UNTIL
    tables["reviews"], known["reviews"], later["reviews"] = (
        reviews,
        reviews[~is_new],
        reviews[is_new],
    )
    specs = {"reviews": {"time": "placed", "references": {"customer": "customers"}}}
    labels = {"table": "reviews", "column": "total", "time": "placed"}
    source = source_of(tmp_path, known, specs=specs, labels=labels)
    run = fitted(tmp_path, source, "model: {name: relational}")
    evaluate(run.parent / "store", run)
    scored = pd.read_csv(run / "predictions.csv").set_index("node")
    loaded = hubwarp.load_run(run, device="cpu")
    own = loaded.predict().set_index("node").loc[scored.index]
    assert own["label"].tolist() == pytest.approx(scored["label"].tolist())
    assert own["prediction"].tolist() == pytest.approx(scored["prediction"].tolist(), rel=1e-5)
    whole = loaded.predict(tables=tables).set_index("node")
    assert whole["time"].tolist() == reviews["placed"].dt.date.tolist()
    attached = loaded.predict(tables=later, attach=True).set_index("node")
    pd.testing.assert_frame_equal(attached, whole.tail(is_new.sum()), rtol=1e-5)


def test_faulty_new_rows_are_named(served):
    run, tables, _ = served
    loaded = hubwarp.load_run(run, device="cpu")
    orders = tables["orders"]
    faults = [
        ({"tables": {"orders": orders}, "attach": True}, r"has the row '\d+' of orders already"),
        ({"tables": {"order": orders}, "attach": True}, "did you mean 'orders'"),
        (
            {"tables": {"orders": orders[500:].drop(columns="total")}, "attach": True},
            "no column 'total'",
        ),
        ({"tables": {"orders": orders}}, "lacks the table customers"),
        ({"edges": orders, "attach": True}, "trained on a database; give the tables as `tables`"),
    ]
    for keys, message in faults:
        with pytest.raises(HubwarpError, match=message):
            loaded.predict(**keys)


@pytest.mark.parametrize(
    "where",
    ["length(readfile('%s')) > 0", "writefile('%s', total)", "1); ATTACH '%s' AS a; SELECT (1"],
)
def test_a_run_folders_sql_and_paths_reach_no_file(served, tmp_path, where):
    run, everything, _ = served
    (mine := tmp_path / "mine.csv").write_text("id,customer,placed,total\n900,3,2024-07-15,1\n")
    copy = shutil.copytree(run, tmp_path / "run")
    (path,) = (each for each in copy.glob("*.json") if '"typed"' in each.read_text())
    record = json.loads(path.read_text())

    def attach(keys, tables):
        record["typed"]["tables"]["orders"] |= keys
        path.write_text(json.dumps(record))
        loaded = hubwarp.load_run(copy, device="cpu", store=run.parent / "store")
        return loaded.predict(tables=tables)

    with pytest.raises(HubwarpError, match="lacks the table orders"):
        attach({"path": str(mine)}, {k: v for k, v in everything.items() if k != "orders"})
    with pytest.raises(HubwarpError, match="cannot be computed from a row"):
        attach({"where": where % mine}, everything)
    assert mine.read_text().endswith(",1\n")
