"""`hubwarp init` writes graphs of events in which no example reads its label or its future."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from hubwarp.cli import app
from hubwarp.errors import HubwarpError
from hubwarp.init import experiments
from hubwarp.init.starter import starter_config
from hubwarp.planning.plan import Plan
from hubwarp.store.events import EventExamples
from support import import_source

RNG = np.random.default_rng(0)
ROWS = 200
DAYS = pd.date_range("2020-01-01", periods=ROWS).strftime("%Y-%m-%d")
HOME = RNG.integers(12, size=ROWS)
GAMES = pd.DataFrame(
    {
        "source": HOME,
        "target": (HOME + RNG.integers(1, 12, ROWS)) % 12,
        "date": DAYS,
        "home_score": RNG.integers(6, size=ROWS),
        "away_score": RNG.integers(6, size=ROWS),
        "cup": RNG.choice(["world", "local"], ROWS),
    }
).eval("home_win = home_score > away_score")
RATINGS = pd.DataFrame(
    {
        "userId": np.arange(ROWS) % 10,
        "movieId": np.concatenate([RNG.permutation(30)[:20, None] for _ in range(10)], 1).ravel(),
        "rating": RNG.integers(1, 11, ROWS) / 2,
        "timestamp": 10**9 + np.arange(ROWS),
    }
)
TRUST = GAMES[["source", "target"]].assign(
    rating=RNG.choice([-10, -1, 1, 2, 5], ROWS), time=10**9 + np.arange(ROWS)
)
PAYMENTS = GAMES[["source", "target", "date", "cup"]]
ACCOUNTS = pd.DataFrame({"id": range(12), "label": ["good", "bad"] * 6})
ASKED = pd.concat(
    ACCOUNTS.assign(month=day, label=RNG.permutation(ACCOUNTS.label)) for day in DAYS[20::20]
)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch, logged):
    monkeypatch.chdir(tmp_path)


def init(flags, header=True, **tables):
    """Returns the data set's keys, the experiment, and the store that they give."""
    arguments = shlex.split(flags)
    for role, table in tables.items():
        table.to_csv(f"{role}.csv", index=False, header=header)
        arguments += [f"--{role}", f"{role}.csv"]
    Path("config.yaml").unlink(missing_ok=True)
    result = CliRunner().invoke(app, ["init", *arguments], catch_exceptions=False)
    assert result.exit_code == 0
    config = yaml.safe_load(Path("config.yaml").read_text())
    assert 1 <= len(Plan(config).runs) <= 3
    source = config["datasets"]["mine"]
    experiment = config["experiments"]["baseline"]
    task = experiment.get("task", "classification")
    return source, experiment, import_source(Path(), task, **source)


def counts(store):
    found = store.meta.examples.counts
    return found.train, found.valid, found.test


def test_a_labelled_edge_reads_none_of_its_own_columns_unless_told():
    source, experiment, store = init("--edge-label home_win", edges=GAMES)
    assert source["edges"]["outcomes"] == {
        "columns": ["home_score", "away_score", "cup"],
        "categorical": ["cup"],
    }
    assert EventExamples.of(store).features.shape == (ROWS, 0)
    assert (experiment["task"], experiment["model"]["name"]) == ("classification", "relational")
    assert (store.meta.events.directions, counts(store)) == (2, (140, 30, 30))

    _, _, store = init("--edge-label home_win --edge-feature cup --no-directed", edges=GAMES)
    own = EventExamples.of(store).features
    assert np.array_equal(own[:, 1] > own[:, 0], GAMES.cup == "world")
    assert store.meta.events.directions == 1


def test_the_date_of_the_test_alone_leaves_the_latest_fifth_before_it_to_validation():
    _, _, store = init(f"--edge-label home_win --split 'test: {DAYS[150]}'", edges=GAMES)
    assert counts(store) == (120, 30, 50)
    with pytest.raises(HubwarpError, match="the train split has no examples"):
        init("--edge-label home_win --split 'test: 2019-01-01'", edges=GAMES)
    with pytest.raises(HubwarpError, match="the time at which `test` begins too"):
        init(f"--edge-label home_win --split 'valid: {DAYS[150]}'", edges=GAMES)


@pytest.mark.parametrize("times", [DAYS, 1000 * (1_577_880_000 + 86_400 * np.arange(ROWS))])
def test_the_terminal_shows_each_splits_period_in_dates(capsys, logged, times):
    GAMES[["source", "target", "home_win"]].assign(time=times).to_csv("games.csv", index=False)
    starter_config({"edges.path": "games.csv", "edges.label.column": "home_win"})
    shown = capsys.readouterr().out
    for split, first, last in (("train", 0, 139), ("valid", 140, 169), ("test", 170, 199)):
        assert f"  {split} from {DAYS[first]} to {DAYS[last]}\n" in shown
    assert not logged.text


def test_the_terminal_says_which_columns_are_which(capsys):
    GAMES.to_csv("games.csv", index=False)
    keys = {"edges.label.column": "home_win", "edges.features.columns": ["cup"]}
    starter_config({"edges.path": "games.csv", **keys}, trial=False)
    shown = " ".join(capsys.readouterr().out.split())
    assert "cup feature of the edge: categories" in shown
    assert "home_score outcome, which only later examples read" in shown


def test_what_makes_or_tells_the_label_is_no_feature_even_if_named():
    named = "--edge-feature home_score --edge-feature home_win --edge-feature cup"
    source, _, _ = init(f"--edge-label 'home_score > away_score' {named}", edges=GAMES)
    assert source["edges"]["features"]["columns"] == ["cup"]
    assert source["edges"]["outcomes"]["columns"] == ["home_score", "away_score", "home_win"]


@pytest.mark.parametrize("split", ["", "train: 0.8, valid: 0.1, test: 0.1"])
def test_times_that_cannot_be_read_do_not_make_the_split_random(split):
    games = GAMES.assign(date=pd.to_datetime(DAYS).strftime("day %j of %Y"))
    with pytest.raises(HubwarpError, match="date_format"):
        init(f"--edge-label home_win --split '{split}'", edges=games)


def test_a_header_alone_is_refused():
    with pytest.raises(HubwarpError, match=r"labels\.csv"):
        init("", edges=PAYMENTS, labels=ASKED[:0])
    with pytest.raises(HubwarpError, match=r"edges\.csv"):
        init("--edge-label home_win", edges=GAMES[:0])


def test_the_edges_own_split_is_used_and_is_no_value():
    parts = np.repeat(["train", "valid", "test"], [100, 60, 40])
    source, _, store = init("--edge-label rating", edges=RATINGS.assign(split=parts))
    assert ("outcomes" in source["edges"], counts(store)) == (False, (100, 60, 40))


def test_a_split_at_dates_leaves_coming_games_unlabelled():
    games = GAMES.astype(object)
    games.loc[190:, ["home_score", "away_score", "home_win"]] = "NA"
    split = f"--split 'valid: {DAYS[100]}, test: {DAYS[150]}'"
    for label in ("home_win", "'home_score > away_score'"):
        assert counts(init(f"--edge-label {label} {split}", edges=games)[2]) == (100, 50, 40)


@pytest.mark.parametrize(
    ("flags", "task"),
    [
        ("--edge-label rating", "regression"),
        ("--edge-label -2", "regression"),
        ("--edge-label 'round(rating)'", "regression"),
        ("--edge-label 'rating > 3'", "classification"),
        ("--edge-label '(rating > 2) + (rating > 4)'", "classification"),
        ("--edge-label rating --task classification", "classification"),
    ],
)
def test_the_labels_values_tell_the_task(flags, task):
    assert init(flags, edges=RATINGS)[2].meta.examples.task == task


def test_a_condition_on_a_column_without_a_name():
    flags = """--edge-label '"3" < 0' --set edges.label.positive=1 --no-bipartite"""
    _, _, store = init(flags, header=False, edges=TRUST)
    assert np.array_equal(EventExamples.of(store).labels, TRUST.rating < 0)


@pytest.mark.parametrize(
    ("flags", "edges"),
    [
        ("", TRUST),
        ("--weight rating", TRUST),
        ("", TRUST.drop(columns="time")),
        ("", TRUST.drop(columns="time").assign(note=[f"note {row}" for row in range(ROWS)])),
        ("", TRUST.drop(columns="time").set_axis(["source", "target", "weight"], axis=1)),
    ],
)
def test_signed_values_are_features(flags, edges):
    _, experiment, store = init(f"--task links {flags}", edges=edges)
    assert store.meta.events.features.columns == [edges.columns[2]]
    assert (store.meta.events.weight, experiment["model"]["name"]) == (None, "relational")


def test_a_static_graph_gets_no_values():
    source, experiment, store = init("--task links", edges=RATINGS.drop(columns="timestamp"))
    assert "features" not in source["edges"]
    assert (store.meta.events, experiment["model"]["name"]) == (None, "lightgcn")


def test_timed_recommendations_have_one_cut_unless_asked(monkeypatch):
    _, experiment, store = init("--task links", edges=RATINGS)
    assert (experiment["model"]["name"], counts(store)) == ("two_tower", (170, 10, 20))
    assert "steps" not in experiment["sampler"]
    monkeypatch.setattr(experiments, "_MANY_EXAMPLES", 100)
    split = "--split 'per: source, train: 0.8, valid: 0.1, test: 0.1'"
    source, experiment, store = init(f"--task links {split}", edges=RATINGS)
    assert (source["split"]["per"], counts(store)) == ("source", (160, 20, 20))
    assert experiment["sampler"]["steps"] > 0


def test_ids_codes_and_further_times_stay_out():
    extra = {"order_id": range(ROWS), "note": [f"note {row}" for row in range(ROWS)]}
    extra |= {"refunded_at": DAYS[::-1], "shop": [f"shop {row % 70}" for row in range(ROWS)]}
    source, _, _ = init("--task links --time timestamp", edges=RATINGS.assign(**extra))
    assert source["edges"]["features"] == {"columns": ["rating"]}


@pytest.mark.parametrize(
    "flags",
    [
        "--label-column rating",
        "--labels edges.csv",
        "--labels edges.csv --label-column rating",
        "--labels edges.csv --label-column rating --label-id userId",
        "--labels some.csv --label-column rating --label-time timestamp",
        "--features edges.csv --label-column rating",
        "--features films.csv --label-column rating",
    ],
)
def test_ratings_are_never_taken_for_labels_of_nodes(flags):
    RATINGS[:150].to_csv("some.csv", index=False)
    pd.DataFrame({"movieId": range(30), "length": 90}).to_csv("films.csv", index=False)
    with pytest.raises(HubwarpError, match="--edge-label"):
        init(flags, edges=RATINGS)


def test_an_edge_list_may_repeat_the_label_of_one_end():
    edges = RATINGS.assign(segment=RATINGS.userId % 2)
    _, _, store = init("--labels edges.csv --label-id userId --label-column segment", edges=edges)
    assert (store.meta.events, store.meta.examples.labelled) == (None, 10)


def test_several_labels_of_a_node_get_their_times():
    source, experiment, store = init("", edges=PAYMENTS.assign(label=1), labels=ASKED)
    assert (source["labels"]["time"], experiment["model"]["name"]) == ("month", "relational")
    assert source["edges"]["features"] == {"columns": ["cup"], "categorical": ["cup"]}
    assert counts(store) == (84, 12, 12)
    with pytest.raises(HubwarpError, match="name their column with --time"):
        init("", edges=PAYMENTS.drop(columns="date"), labels=ASKED)
    with pytest.raises(HubwarpError, match="their times with --label-time"):
        init("", edges=PAYMENTS, labels=ASKED.assign(month=np.arange(len(ASKED)) // 12))
    with pytest.raises(HubwarpError, match="give finer times"):
        init("", edges=PAYMENTS, labels=ASKED[:24])


def test_a_single_label_of_a_node_reads_no_later_edge():
    nodes = ACCOUNTS.assign(size=RNG.random(12), as_of=DAYS[50])
    source, _, store = init("", edges=PAYMENTS, features=nodes)
    assert (source["features"]["columns"], source["split"]["by"]) == (["size"], "random")
    assert set(EventExamples.of(store).times) == {pd.Timestamp(DAYS[50]).timestamp()}

    nodes = nodes.assign(as_of=DAYS[50:62]).rename(columns={"as_of": "checked"})
    with pytest.raises(HubwarpError, match=r"(?s)--label-time checked.*--label-time none"):
        init("", edges=PAYMENTS, features=nodes)
    assert init("--label-time checked", edges=PAYMENTS, features=nodes)[2].meta.examples.timed
    assert init("--label-time none", edges=PAYMENTS, features=nodes)[2].meta.events is None
    born = nodes.rename(columns={"checked": "birth_date"})
    assert init("", edges=PAYMENTS, features=born)[2].meta.events is None


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--edge-label ratng", "did you mean 'rating'.*correct --edge-label"),
        ("--edge-label 'ratng > 3'", "no such column: ratng.*correct --edge-label"),
        ("--edge-label rating --task links", "only one of --task links and --edge-label"),
        ("--edge-label rating --edge-feature nothing", "correct --edge-feature"),
        ("--task links --split 0.8,0.1,0.1", "write it as"),
    ],
)
def test_a_wrong_flag_is_named(flags, message):
    with pytest.raises(HubwarpError, match=message):
        init(flags, edges=RATINGS)


@pytest.mark.parametrize(
    "times",
    [
        {"signup_date": DAYS[0], "paid_at": DAYS},
        {"created_at": DAYS, "refunded_at": DAYS[::-1]},
        {"dob": "1990-05-01", "timestamp": range(ROWS)},
        {"month": DAYS.str[:7]},
        {"signup_date": DAYS[0], "step": range(ROWS)},
        {"day": np.arange(ROWS) % 28 + 1, "month": np.arange(ROWS) // 28 + 1},
    ],
)
def test_a_doubtful_time_of_the_edges_is_asked_for(times):
    with pytest.raises(HubwarpError, match="with --time COLUMN, or give --time none"):
        init("--task links", edges=GAMES[["source", "target"]].assign(**times))


@pytest.mark.parametrize("name", ["paid_at", "sentAt", "sold on", "at", "When"])
def test_a_spreadsheets_serial_days_date_the_edges(name):
    days = 45292.5 + np.arange(ROWS)
    _, _, store = init("--task links", edges=GAMES[["source", "target"]].assign(**{name: days}))
    assert set(store.edge_arrays["times"]) == set(days)


NUMBERED = PAYMENTS.drop(columns="date").assign(time=range(ROWS))


@pytest.mark.parametrize("role", ["labels", "features"])
def test_months_or_small_numbers_named_as_of_are_the_labels_times(role):
    _, _, store = init("", edges=PAYMENTS, **{role: ACCOUNTS.assign(as_of="2020-03")})
    assert set(EventExamples.of(store).times) == {pd.Timestamp("2020-03-01").timestamp()}
    _, _, store = init("", edges=NUMBERED, **{role: ACCOUNTS.assign(as_of=50)})
    assert (set(EventExamples.of(store).times), store.meta.featureless) == ({50}, True)


@pytest.mark.parametrize(
    ("edges", "role", "columns", "message"),
    [
        (PAYMENTS, "labels", {"as_of": "spring"}, "'as_of' is 'spring'.*--label-time none"),
        (PAYMENTS, "features", {"month": "2020-03"}, "--label-time month"),
        (PAYMENTS, "labels", {"created_at": DAYS[50], "by": "web"}, "--label-time created_at"),
        (PAYMENTS, "features", {"period_start": DAYS[50], "size": 1}, "--label-time period_start"),
        (NUMBERED, "labels", {"week": 50}, "--label-time week"),
        (NUMBERED.rename(columns={"time": "step"}), "labels", {"as_of": 50}, "--time COLUMN"),
    ],
)
def test_no_possible_time_of_the_labels_is_passed_over(edges, role, columns, message):
    with pytest.raises(HubwarpError, match=message):
        init("", edges=edges, **{role: ACCOUNTS.assign(**columns)})


@pytest.mark.parametrize(
    ("flags", "dates"),
    [("--task links", 1), ("--task links", 2), ("--edge-label rating --split 'by: random'", 1)],
)
def test_edges_of_one_export_date_get_an_order_and_so_a_past(flags, dates):
    edges = RATINGS.drop(columns="timestamp").assign(date=np.resize(DAYS[:dates], ROWS))
    with pytest.raises(HubwarpError, match="--time none"):
        init("--edge-label rating", edges=edges)
    source, _, store = init(flags, edges=edges)
    assert ("time" in source["edges"], store.meta.events.timed) == (False, False)
    assert len(set(EventExamples.of(store).times)) == ROWS


def test_a_split_by_the_times_of_asking_lets_no_label_read_past_its_own():
    nodes = ACCOUNTS.assign(as_of=DAYS[50:62])
    source, _, store = init("--split 'by: time, column: as_of'", edges=PAYMENTS, labels=nodes)
    assert (source["labels"]["time"], source["split"]) == ("as_of", {"by": "time"})
    asked = [pd.Timestamp(day).timestamp() for day in nodes.as_of]
    assert EventExamples.of(store).times.tolist() == asked

    parts = nodes.assign(part=["train", "valid", "test"] * 4)
    _, _, store = init("--split 'path: labels.csv, column: part'", edges=PAYMENTS, labels=parts)
    assert (EventExamples.of(store).times.tolist(), counts(store)) == (asked, (4, 4, 4))


def test_a_split_by_the_nodes_age_stays_and_cannot_be_frozen():
    nodes = ACCOUNTS.assign(joined=DAYS[50:62])
    source, experiment, _ = init("--split 'by: time, column: joined'", edges=PAYMENTS, labels=nodes)
    assert source["split"]["column"] == "joined"
    frozen = experiment | {"evaluate": {"history": "frozen"}}
    with pytest.raises(HubwarpError, match="frozen` would change nothing"):
        Plan({"datasets": {"mine": source}, "experiments": {"baseline": frozen}})
