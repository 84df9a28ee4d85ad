"""Predictions as of a time, from runs on a synthetic log of events."""

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

import hubwarp
from event_runs import Case, case, day, event_log, fitted, people, source_of
from hubwarp.cli import app
from hubwarp.errors import HubwarpError
from hubwarp.prediction.evaluate import evaluate
from runs_support import trained

ENDS = ["payer", "payee"]


def nodes_case(strategy="auto"):
    return case("nodes", "relational", strategy, directed=True)


def edges_case(strategy="auto"):
    return case("edges", "relational", strategy, directed=True)


def tower_case(strategy="auto"):
    return case("links", "two_tower", strategy, bipartite=True)


def trained_on(log, kind, folder, **keys):
    source = source_of(kind, log, folder, **keys)
    return Case(fitted(folder, source, "model: {name: relational}"), log, log[:0])


def assert_close(found, expected):
    assert len(found)
    assert_frame_equal(found.reset_index(drop=True), expected.reset_index(drop=True), atol=1e-5)


def evaluated(given):
    evaluate(given.folder.with_name("store"), given.folder)
    return pd.read_csv(given.folder / "predictions.csv")


def test_nodes_as_of_a_time_get_what_evaluation_gave_them(logged):
    given = nodes_case()
    expected = evaluated(given).query("time == @day(89)").sort_values("node")
    found = given.run().predict(at=pd.Timestamp(day(89)))
    assert list(found)[:2] == ["node", "time"] and "training period" not in logged.text
    found = found.set_index("node").loc[expected["node"]]
    assert np.allclose(found["probability"], expected["probability"], atol=1e-5)
    assert found["label"].astype(int).tolist() == expected["label"].tolist()
    assert found["split"].tolist() == expected["split"].tolist()

    between = given.run().predict(at=day(30))
    assert "learnt from later labels" in logged.text
    assert between["label"].isna().all() and set(between["split"]) == {"none"}
    assert between["node"].tolist() == sorted({*given.known["payer"], *given.known["payee"]})
    assert given.run().predict().equals(given.run().predict(at=given.known["paid"].max()))


def test_edges_get_what_evaluation_gave_them_and_read_no_label_of_their_own(logged):
    given = edges_case()
    edges = given.known.sort_values("paid", kind="stable")
    expected = evaluated(given)
    found = given.run().predict(pairs=edges.assign(stars="?"))
    assert list(found)[:3] == ["source", "target", "time"]
    assert np.allclose(found["probability"], expected["probability"], atol=1e-5)

    timeless = edges.drop(columns=["paid", "stars"])
    at = given.run().predict(pairs=timeless, at=day(90))
    assert at.equals(given.run().predict(pairs=timeless.assign(time=day(90))))
    last = given.run().predict(pairs=timeless)
    assert set(last["time"].astype(str)) == {edges["paid"].max()}
    assert any(
        each.startswith("the pairs DataFrame has no column 'paid'") for each in logged.messages
    )
    dearer = given.run().predict(pairs=timeless.assign(amount=90), at=day(90))
    assert (dearer["probability"] != at["probability"]).mean() > 0.9


def test_an_edge_without_a_time_reads_no_label_of_its_own():
    given = case("ratings", "relational", bipartite=True, timed=False)
    run, asked = given.run(), given.known[:1]
    is_asked = (given.known[ENDS] == asked[ENDS].values).all(axis=1)
    relabelled = given.known.assign(stars=given.known["stars"].mask(is_asked, 50))
    found = run.predict(pairs=asked, edges=given.known)
    assert "time" not in found and found.equals(run.predict(pairs=asked, edges=relabelled))
    expected = evaluated(given).query("split == 'train'")  # The others read less in evaluation.
    found = run.predict(pairs=given.known).merge(expected, on=["source", "target"])
    found = found.drop_duplicates(["source", "target"], keep=False)
    assert len(found) > 100 and np.allclose(found["prediction_x"], found["prediction_y"], atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "column", "keys"),
    [
        ("ratings", "prediction", {"bipartite": True}),
        ("edges", "probability", {"directed": True}),
    ],
    ids=["ratings", "classes"],
)
def test_an_unlabelled_edge_without_a_time_reads_every_event(kind, column, keys, tmp_path):
    log = event_log("bipartite" in keys).drop_duplicates(ENDS).drop(columns="paid")
    log["stars"] = log["stars"].mask(log.index % 5 == 0)
    given = trained_on(log, kind, tmp_path, timed=False, **keys)
    asked = log[log["stars"].isna()]
    found = given.run().predict(pairs=asked).merge(evaluated(given), on=["source", "target"])
    assert len(found) == len(asked)
    assert np.allclose(found[f"{column}_x"], found[f"{column}_y"], atol=1e-5)


def test_an_attached_edge_without_a_label_reads_the_other_attached_ones():
    given = case("ratings", "relational", bipartite=True, timed=False)
    rated = given.later[:3].assign(payer="ann", payee=["i01", "i02", "i03"])

    def predicted(*stars):
        return given.run().predict(pairs=rated[:1], edges=rated.assign(stars=stars), attach=True)

    assert not predicted(None, 1, 1).equals(predicted(None, 3, 3))
    assert predicted(1, 3, 3).equals(predicted(3, 3, 3))


def test_a_link_without_a_time_does_not_read_itself():
    given = case("links", "relational", directed=True, timed=False)
    run, asked = given.run(), given.known[:1]
    is_asked = (given.known[ENDS] == asked[ENDS].values).all(axis=1)
    dearer = given.known.assign(amount=given.known["amount"].mask(is_asked, 1e3))
    found = run.predict(pairs=asked, edges=given.known)
    assert found.equals(run.predict(pairs=asked, edges=dearer))

    # A link that the graph lacks reads every event, as in `top`, even if its reverse is known.
    top = run.predict(top=99)
    assert len(top.merge(given.known, left_on=["target", "source"], right_on=ENDS))
    scored = run.predict(pairs=top[["source", "target"]])
    assert np.allclose(scored["score"], top["score"], atol=1e-5)


def test_times_under_another_name_are_refused(tmp_path):
    given = edges_case()
    run, asked = given.run(), given.known[:9].drop(columns="paid")
    dates = pd.to_datetime(given.known["paid"][:9])
    seconds = (dates - pd.Timestamp(0)).dt.total_seconds()
    for times in (dates, dates.dt.strftime("%d/%m/%Y"), seconds):
        for at in (None, day(90)):
            with pytest.raises(HubwarpError, match=r"'when' may hold.*name it 'paid'"):
                run.predict(pairs=asked.assign(when=times), at=at)
    assert run.predict(pairs=asked.assign(note="late", fee=3)).equals(run.predict(pairs=asked))

    bare = tmp_path / "bare.csv"
    given.known[[*ENDS, "paid"]].to_csv(bare, header=False, index=False)
    with pytest.raises(HubwarpError, match=r"'3' may hold.*name it 'paid' in a header"):
        case("links", "sage", directed=True).run().predict(pairs=bare)


@pytest.fixture(scope="module")
def flagged(tmp_path_factory):
    """A run on events whose times are small numbers, and whose labels are True and False."""
    log = event_log(False)
    log["paid"] = pd.to_datetime(log["paid"]).dt.day_of_year
    log["stars"] = log["stars"] > 2
    return trained_on(log, "edges", tmp_path_factory.mktemp("flagged"), directed=True)


def test_small_numbers_under_another_name_may_be_times(flagged):
    run, log = flagged.run(), flagged.known
    with pytest.raises(HubwarpError, match="'step' may hold"):
        run.predict(pairs=log.rename(columns={"paid": "step"}))
    assert len(run.predict(pairs=log[:9].drop(columns="paid").assign(stars=1, order_id=7))) == 9


def test_new_edges_may_spell_their_labels_otherwise(flagged):
    run, log = flagged.run(), flagged.known
    expected = run.predict(pairs=log[:50])
    for stars in (log["stars"], log["stars"].astype(int), log["stars"].astype(str).str.upper()):
        assert_close(run.predict(pairs=log[:50], edges=log.assign(stars=stars)), expected)


@pytest.mark.parametrize(
    "keys",
    [
        {"model": "two_tower", "bipartite": True},
        {"model": "two_tower", "bipartite": True, "repeats": True},
        {"model": "sage", "directed": True},
        {"model": "gcn"},
    ],
    ids=str,
)
def test_top_ranks_the_pairs_that_are_not_known_by_then(keys):
    given = case("links", **keys)
    run, past = given.run(), given.known[given.known["paid"] <= day(40)]
    sources = ["n03", "n11", "n42"]  # The last has no past yet.
    candidates = set(past["payee"]) | (set() if "bipartite" in keys else set(past["payer"]))
    known = set(zip(past["payer"], past["payee"], strict=True))
    if keys.keys() == {"model"}:
        known |= {pair[::-1] for pair in known}
    pairs = {(source, each) for source in sources for each in candidates if each != source}
    top = run.predict(sources, top=99, at=day(40))
    listed = set(zip(top["source"], top["target"], strict=True))
    assert listed == (pairs if "repeats" in keys else pairs - known) and pairs & known
    scored = run.predict(pairs=top[["source", "target"]], at=day(40) + "T00:00:01")
    assert np.allclose(scored["score"], top["score"], atol=1e-5)
    assert (top.groupby("source")["score"].diff().dropna() <= 0).all()


@pytest.mark.parametrize(
    ("kind", "model", "keys"),
    [
        ("nodes", "relational", {"directed": True}),
        ("nodes", "gcn", {"strategy": "uniform", "features": True}),
        ("nodes", "sage, embedding: 4", {"bipartite": True, "timed": False}),
        ("edges", "relational", {"directed": True}),
        ("links", "two_tower", {"bipartite": True}),
        ("links", "sage", {"directed": True}),
    ],
    ids=str,
)
def test_attached_events_give_the_result_of_importing_all_together(kind, model, keys):
    given = case(kind, model, **keys)
    run = given.run()
    # Some of the new events are late reports, which belong among the known ones.
    new = {"edges": pd.concat([given.later[:40], given.known[:20].assign(amount=70)])}
    whole = {"edges": pd.concat([given.known, new["edges"]])}
    if "features" in keys:
        whole["features"] = people()
        new["features"] = people()[~people()["id"].isin(given.known[ENDS].values.ravel())]
    touched = set(new["edges"]["payer"]) | set(new["edges"]["payee"])
    if kind == "nodes" and "bipartite" in keys:
        touched = set(new["edges"]["payer"])
    found = run.embeddings(attach=True, **new)
    assert set(found.index.get_level_values("node")) == touched | set(
        new.get("features", {"id": []})["id"]
    )
    assert np.allclose(found, run.embeddings(**whole).loc[found.index], atol=1e-5)

    asked = sorted(set(new["edges"]["payer"]) | {"n00"})
    at = {"at": day(115)} if keys.get("timed", True) else {}
    questions = {
        "nodes": [{"nodes": asked, **at}],
        "edges": [{"pairs": given.later}],
        "links": [{"pairs": given.later[[*ENDS, "paid"]]}, {"nodes": asked, "top": 3, **at}],
    }
    for question in questions[kind]:
        found, expected = (
            run.predict(**question, **graph).drop(columns=["split", "label"], errors="ignore")
            for graph in ({"attach": True, **new}, whole)
        )
        assert_close(found, expected)


def relational_links_case(strategy="auto"):
    return case("links", "relational", strategy, directed=True)


def ratings_case(strategy="auto"):
    return case("ratings", "relational", strategy, bipartite=True)


def node_regression_case(strategy="auto"):
    return case("nodes", "relational", strategy, task="regression")


def gcn_case(strategy="auto"):
    """The model also reads the degrees of the trees' leaves."""
    return case("links", "gcn", strategy)


@pytest.mark.parametrize("strategy", ["latest", "uniform"])
@pytest.mark.parametrize(
    ("make", "asked"),
    [
        (nodes_case, "nodes"),
        (edges_case, "pairs"),
        (tower_case, "top"),
        pytest.param(tower_case, "pairs", marks=pytest.mark.slow),
        pytest.param(node_regression_case, "nodes", marks=pytest.mark.slow),
        pytest.param(ratings_case, "pairs", marks=pytest.mark.slow),
        pytest.param(relational_links_case, "pairs", marks=pytest.mark.slow),
        pytest.param(relational_links_case, "top", marks=pytest.mark.slow),
        (gcn_case, "pairs"),
        pytest.param(gcn_case, "top", marks=pytest.mark.slow),
    ],
)
def test_later_events_change_no_bit_of_a_prediction(make, asked, strategy, device):
    given = make("auto" if strategy == "latest" else strategy)
    run, rng = given.run(device), np.random.default_rng(0)
    for at, graph in [(day(60), {}), (day(110), {"attach": True})]:
        log = given.later if graph else given.whole
        is_past = log["paid"] < at if asked == "pairs" else log["paid"] <= at
        past, future = log[is_past], log[~is_past]
        changed = future.assign(payee=rng.permutation(future["payee"]), amount=1e3, stars=1)
        question = {"nodes": sorted(set(past["payer"])), "at": at}
        if asked == "pairs":
            question = {"pairs": past[-40:].assign(paid=at)}
            future = pd.concat([question["pairs"], future])  # No pair may read its own event.
        elif asked == "top":
            question["top"] = 5

        def predicted(*parts, graph=graph, question=question):
            return run.predict(edges=pd.concat(parts), **graph, **question)

        expected = predicted(past, future)
        assert expected.equals(predicted(past)) and expected.equals(predicted(changed, past))
        assert not expected.equals(predicted(past.assign(payee=past["payee"].values[::-1]), future))


def test_an_unknown_end_has_no_past(logged):
    given = edges_case()
    # The node n42 is in the graph, but has no event so early.
    assert given.known[(given.known[ENDS] == "n42").any(axis=1)]["paid"].min() > day(50)
    pairs = given.known[:2].assign(payer=["n42", "stranger"], payee="n01", paid=day(50))
    found = given.run().predict(pairs=pairs.assign(amount=9, channel="app"))
    assert found["source"].tolist() == ["n42", "stranger"] and "'stranger'" in logged.text
    assert found["probability"][0] == pytest.approx(found["probability"][1])


def test_the_command_gives_new_users_lists_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    liked = {"ann": range(5), "bob": range(10, 15)}
    rows = [(user, f"i{each:02}", 50, "app") for user, items in liked.items() for each in items]
    new = pd.DataFrame(rows, columns=[*ENDS, "amount", "channel"])
    new.to_csv("new.csv", index=False)
    arguments = ["predict", str(tower_case().folder), "--attach", "--edges=new.csv", "--top=10"]
    done = CliRunner().invoke(app, [*arguments, "--embeddings=e.csv"], catch_exceptions=False)
    top = pd.read_csv("predictions.csv")
    lists = top.groupby("source")["target"].agg(list)
    assert list(lists.index) == ["ann", "bob"] and lists["ann"] != lists["bob"]
    assert top.merge(new, left_on=["source", "target"], right_on=ENDS).empty
    assert len(pd.read_csv("e.csv")) == 12 and "count as the latest" in done.output
    with pytest.raises(HubwarpError, match=r"no times.*add a column named paid"):
        CliRunner().invoke(app, [*arguments, "--at", day(50)], catch_exceptions=False)

    new[ENDS].to_csv("new.csv", index=False)
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    bare = pd.read_csv("predictions.csv").groupby("source")["target"].agg(list)
    assert bare["ann"] != bare["bob"] and "no column 'amount', so its links count" in done.output


def test_questions_that_have_no_answer_are_refused(make_job, tmp_path):
    nodes, edges = nodes_case(), edges_case()
    for given, question, message in [
        (nodes, {"at": "soon"}, "'soon', which is no time"),
        (nodes, {"at": 17}, "the data's times are dates"),
        (nodes, {"at": "2023-12-31"}, "nothing is known yet.*2024-01-01"),
        (nodes, {"edges": nodes.whole.drop(columns="paid")}, "has no times"),
        (nodes, {"edges": nodes.later.assign(paid=7), "attach": True}, "are numbers"),
        (edges, {"pairs": edges.later.assign(paid="1/2/24")}, "row 1.*as they were in training"),
        (edges, {}, "give `pairs` a table of the edges"),
        (edges, {"pairs": edges.later[ENDS]}, "has no column 'amount'"),
    ]:
        with pytest.raises(HubwarpError, match=message):
            given.run().predict(**question)
    with pytest.raises(HubwarpError, match=r"trained on events.*`predict`"):
        nodes.run().model(torch.ones(2, 1), torch.tensor([[0], [1]]))
    with pytest.raises(HubwarpError, match="reads no times; leave `at` out"):
        hubwarp.load_run(trained(make_job, tmp_path, "")[0].out).predict(at=day(5))
