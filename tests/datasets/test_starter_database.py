"""`hubwarp init --database`."""

import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

from f1 import f1_folder, write_f1
from hubwarp.cli import app
from hubwarp.errors import HubwarpError
from hubwarp.init.questions import Question
from hubwarp.planning.plan import Plan
from hubwarp.store.events import EventExamples
from hubwarp.store.record import SPLITS
from shop import day, saved, shop, with_keys_that_tell
from support import import_source

SPEND = "--entity customers --forecast 'sum(total)' --horizon 20d"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(path, flags=""):
    """Returns the data set, the experiment, and all that was printed."""
    Path("config.yaml").unlink(missing_ok=True)
    words = ["init", "--database", str(path), *shlex.split(flags)]
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    config = yaml.safe_load(Path("config.yaml").read_text())
    return config["datasets"]["mine"], config["experiments"]["baseline"], done.output


def keys_of(source):
    keys = ("id", "time", "references")
    return {name: [table.get(key) for key in keys] for name, table in source["tables"].items()}


def folder_of(**tables):
    return saved(Path(f"db{len(list(Path().glob('db*')))}"), tables)


@pytest.mark.parametrize("kind", ["csv", "parquet", "sqlite", "duckdb"])
def test_keys_and_times_are_proposed_and_a_forecast_is_tried(tmp_path, kind):
    tables = shop()
    tables["orders"].loc[:2, "customer"] = 1
    tables["versions"] = pd.DataFrame({"version": [1, 2]})
    tables["orders"]["wait"] = ["+5.4"] * 450 + ["1:34:50.6"] * 50
    source, experiment, shown = init(saved(tmp_path, tables, kind), SPEND)
    assert keys_of(source) == {
        "customers": ["id", "joined", None],
        "items": ["sku", None, None],
        "lines": [None, {"from": "order"}, {"order": "orders", "sku": "items"}],
        "orders": ["id", "placed", {"customer": "customers"}],
    }
    assert source["labels"]["forecast"]["events"] == "orders"
    assert (experiment["task"], experiment["model"]["name"]) == ("regression", "relational")
    assert experiment["baselines"] and experiment["sampler"]["fanouts"] == [16, 4]
    assert "customer -> customers (proposed, 3 dangling)" in shown
    assert "lines: 1,000 rows, as edges" in shown and "versions: left out; no key joins" in shown
    assert re.search(r"split +by time: [\d,]+ train.*\n +train from 2024-01-\d\d to 2024", shown)
    assert "wait: durations" in shown and "active" not in source["labels"]["forecast"]


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
def test_declared_keys_are_taken_whatever_their_names(connect):
    with closing(connect("own.db")) as database:
        for sql in (
            'CREATE TABLE "a: b" (x DOUBLE, n INTEGER PRIMARY KEY)',
            "CREATE TABLE pairs (u INTEGER, v INTEGER, PRIMARY KEY (u, v))",
            'CREATE TABLE t ("no" INTEGER REFERENCES "a: b" (n), u INTEGER, v INTEGER, y DOUBLE, '
            "FOREIGN KEY (u, v) REFERENCES pairs (u, v))",
            'INSERT INTO "a: b" VALUES (0.5, 1), (1.5, 2)',
            "INSERT INTO pairs VALUES (1, 1)",
            "INSERT INTO t VALUES (1, 1, 1, 0.5), (NULL, 1, 1, 2.5)",
        ):
            database.execute(sql)
        database.commit()
    source, experiment, shown = init("own.db")
    assert keys_of(source) == {"a: b": ["n", None, None], "t": [None, None, {"no": "a: b"}]}
    assert source["tables"]["t"]["columns"] == ["y"] and experiment["sampler"]["fanouts"] == [16]
    assert "no -> a: b (1 empty)" in shown and "u, v: part of a key of several columns" in shown


def test_a_declared_key_to_a_column_that_does_not_exist_is_left_out():
    with closing(sqlite3.connect("own.db")) as database:
        database.executescript(
            "CREATE TABLE teams (team_id INTEGER PRIMARY KEY, size REAL);"
            "CREATE TABLE games (home REFERENCES teams, away REFERENCES teams (id), goals REAL);"
            "CREATE TABLE cups (cup_id INTEGER PRIMARY KEY, prize REAL);"
            "ALTER TABLE games ADD cup REFERENCES cups (id);"
            "INSERT INTO teams VALUES (1, 0.5), (2, 1.5);"
            "INSERT INTO cups VALUES (1, 0.5);"
            "INSERT INTO games VALUES (1, 2, 3, 1), (2, 1, 0, 1);"
        )
    source, _, shown = init("own.db", "--set tables.games.references.cup=cups")
    assert source["tables"]["cups"]["id"] == "cup_id"
    assert source["tables"]["games"]["references"] == {"home": "teams", "cup": "cups"}
    assert "away: it refers to a column of teams that is not that table's key" in shown


def test_a_key_that_is_given_as_null_is_written_as_null():
    source = init(folder_of(**shop()), "--set tables.orders.missing=null")[0]
    assert source["tables"]["orders"]["missing"] is None


def test_values_alone_make_a_key_only_where_chance_would_not():
    rng = np.random.default_rng(0)
    teams = pd.DataFrame({"id": range(1, 41), "size": rng.random(40)})
    people = pd.DataFrame({"handle": [f"p{n}x" for n in range(40)], "age": rng.random(40)})
    games = pd.DataFrame(
        {name: rng.integers(1, 41, 200) for name in ("homeTeamId", "goals", "teams")}
    )
    games["referee"] = rng.choice(people["handle"], 200)
    games["venue_id"] = rng.integers(1, 41, 200)
    games["away_team_id"] = rng.integers(500, 900, 200)
    games.insert(0, "game_team_id", range(1, 201))
    path = folder_of(teams=teams, people=people, games=games)
    source, _, shown = init(path)
    assert source["tables"]["games"]["references"] == {"homeTeamId": "teams", "referee": "people"}
    assert source["tables"]["games"]["columns"] == ["goals", "teams"]
    assert "venue_id, away_team_id: ids of no table" in shown
    flags = "--set tables.games.references.venue_id=teams --set tables.people=none"
    flags += " --set tables.games.references.homeTeamId=none"
    assert keys_of(init(path, flags)[0])["games"][2] == {"venue_id": "teams"}


def test_a_birth_a_change_or_a_late_date_is_no_rows_time():
    tables = shop()
    customers, orders = tables["customers"], tables["orders"]
    del customers["joined"]
    customers["dob"] = day(-9000 - customers["id"])
    customers["updated_at"] = day(300)
    customers["stamp"] = customers["id"].map(orders.groupby("customer")["placed"].max())
    orders["shipped_at"] = orders["placed"] + pd.Timedelta(2, "D")
    source, _, shown = init(folder_of(**tables))
    assert source["tables"]["customers"]["dates"] == ["dob"]
    assert "time" not in source["tables"]["customers"]
    assert source["tables"]["orders"]["time"] == "placed"
    assert "dates" not in source["tables"]["orders"]
    assert all(re.search(f"{name}.*tells the future", shown) for name in ("stamp", "shipped_at"))


def test_an_unclear_time_and_an_unclear_order_of_day_and_month_are_questions():
    tables = shop(days=(0, 12))
    orders = tables["orders"].rename(columns={"placed": "alpha"})
    orders["beta"] = orders["alpha"]
    path = folder_of(**tables | {"orders": orders})
    with pytest.raises(Question, match=r"--set tables\.orders\.time=beta") as asked:
        init(path)
    assert init(path, asked.value.answers[1].flags)[0]["tables"]["orders"]["time"] == "beta"
    tables["orders"]["placed"] = tables["orders"]["placed"].dt.strftime("%d/%m/%Y")
    path = folder_of(**tables)
    with pytest.raises(Question, match="order of day and month") as asked:
        init(path)
    source = init(path, asked.value.answers[0].flags)[0]
    assert source["tables"]["orders"]["date_format"] == "%d/%m/%Y"


@pytest.mark.parametrize("joined", [True, False])
def test_a_table_that_every_example_reads_whole_is_warned_of(joined):
    tables = shop()
    tables["customers"] = tables["customers"].drop(columns=[] if joined else ["joined"])
    tables["complaints"] = tables["orders"][["customer", "total"]]
    shown = init(folder_of(**tables))[2]
    assert re.findall(r"(\w+) has no time of its own", shown) == ["complaints"]


def test_a_table_without_times_that_sets_entities_apart_is_left_out():
    tables = shop()
    tables["leavers"] = pd.DataFrame({"customer": np.arange(3, 60, 3)})
    tables["profiles"] = pd.DataFrame({"customer": np.arange(3, 123, 3), "height": range(40)})
    path = folder_of(**tables)
    source, _, shown = init(path, f"{SPEND} --events orders")
    assert "leavers" not in source["tables"] and "profiles" in source["tables"]
    assert "leavers: left out; it has no time" in shown
    flags = f"{SPEND} --events orders --set tables.leavers.time=none"
    assert "leavers" in init(path, flags)[0]["tables"]


def test_keys_that_tell_the_future_or_hold_the_labels_are_left_out():
    renamed = {"latest": "last_order_id", "status": "state_id", "depot": "depot_state_id"}
    tables = with_keys_that_tell(shop())
    tables["customers"] = tables["customers"].drop(columns=["joined", "first"])
    path = folder_of(**{name: table.rename(columns=renamed) for name, table in tables.items()})
    found = init(path, SPEND)[0]["tables"]
    assert found["customers"].keys().isdisjoint({"references", "time"})
    assert list(found["orders"]["references"]) == ["customer", "depot_state_id"]
    found = init(path, "--entity orders --label-column depot_state_id --label-time placed")[0]
    assert found["tables"]["orders"]["references"] == {"customer": "customers"}


def test_unix_times_beside_dates_a_repeating_id_and_bytes_are_understood(tmp_path):
    tables = shop()
    orders = tables["orders"]
    tables["visits"] = pd.DataFrame(
        {
            "id": orders["id"] // 2,
            "customer": orders["customer"],
            "ts": (orders["placed"] - pd.Timestamp(0)) // pd.Timedelta(1, "ms"),
            "screenshot": [np.random.default_rng(seed).bytes(400) for seed in range(500)],
            "seconds": orders["total"],
        }
    )
    visits = init(saved(tmp_path, tables, "sqlite"), f"{SPEND} --events orders")[0]["tables"][
        "visits"
    ]
    references = {"customer": "customers"}
    assert visits == {"id": False, "time": "ts", "references": references, "columns": ["seconds"]}


def test_a_faulty_date_is_named_and_costs_no_table_its_time():
    tables = shop()
    orders = tables["orders"]
    orders["placed"] = orders["placed"].astype(str).where(orders.index != 400, "soon")
    with pytest.raises(HubwarpError, match="line 402: column 'placed' is 'soon'"):
        init(folder_of(**tables))


def test_columns_are_judged_by_all_rows_and_the_example_of_labels_imports(tmp_path):
    tables = shop(orders=3000)
    orders = tables["orders"]
    orders["late"] = orders["total"].where(orders.index > 2000)
    orders["new"] = orders["total"].where(orders["placed"] > day(180))
    orders["week"] = (orders["placed"] - day(0)).dt.days // 7
    orders["slip"] = orders["total"].astype(object).where(orders.index != 2999, "twelve")
    orders["lap"] = [f"1:{n % 60:02}.{n}" for n in orders.index]
    orders["page"] = [f"https://example.com/{n % 9}" for n in orders.index]
    source, experiment, shown = init(folder_of(**tables))
    assert source["tables"]["orders"]["columns"] == ["total", "late"]
    assert "'twelve', which is not a number" in shown and "page: web addresses" in shown
    assert "new: only the later rows have it" in shown and "week: it only repeats" in shown
    assert "labels" not in source and "task" not in experiment
    config = yaml.safe_load(Path("config.yaml").read_text().replace("# labels: ", "labels: "))
    assert config["datasets"]["mine"]["labels"]["table"] == "customers"
    assert len(Plan(config).runs) == 2  # One model reads one hop, and the other two.
    assert import_source(tmp_path, **config["datasets"]["mine"]).meta.examples.classes == ["0", "1"]


def test_a_column_of_labels_is_asked_about_and_its_copy_is_left_out():
    tables = shop()
    orders = tables["orders"]
    orders["fraud"] = np.where(orders["id"] % 3, "no", "yes")
    orders["blocked"] = (orders["fraud"] == "yes").astype(int)
    path = folder_of(**tables)
    with pytest.raises(Question, match="--label-time placed"):
        init(path, "--label-column fraud")
    source, experiment, shown = init(path, "--label-column fraud --label-time placed")
    assert source["labels"] == {"table": "orders", "column": "fraud", "time": "placed"}
    assert source["tables"]["orders"]["columns"] == ["total"]
    assert experiment["task"] == "classification" and "blocked: it gives the label away" in shown
    _, experiment, shown = init(path, "--label-column total --label-time none")
    assert experiment["task"] == "regression" and "each example reads all rows" in shown


def test_a_table_without_a_key_may_have_labels_with_times(tmp_path):
    tables = shop()
    del tables["lines"]
    orders = tables["orders"].drop(columns="id")
    orders.insert(0, "weight", np.arange(len(orders)) // 10 * 10 + np.arange(len(orders)) % 9)
    source = init(
        folder_of(**tables | {"orders": orders}), "--label-column total --label-time placed"
    )[0]
    store = import_source(tmp_path, "regression", **source)
    examples = EventExamples.of(store)
    rows = orders.iloc[store.ids[examples.ends[:, 0]].astype(int) - 1]
    np.testing.assert_array_equal(examples.labels[:, 0], rows["total"])
    np.testing.assert_array_equal(pd.to_datetime(examples.times, unit="s"), rows["placed"])


@pytest.mark.parametrize("kind", ["csv", "sqlite"])
def test_a_table_of_labels_keeps_its_times_and_split_and_is_no_table_of_the_graph(tmp_path, kind):
    tables = shop()
    ids = np.tile(tables["customers"]["id"], 3)
    asked = {"customer_id": ids, "as_of": day(np.repeat([160, 170, 180], 40))}
    asked |= {"left": ids // 3 % 2, "split": np.repeat(SPLITS[1:], 40)}
    path = saved(tmp_path, tables | {"asked": pd.DataFrame(asked)}, kind)
    given = f"{path}/asked.csv" if kind == "csv" else "asked"
    source, _, shown = init(path, f"--entity customers --labels {given}")
    assert "asked" not in source["tables"] and source["split"] == {"column": "split"}
    assert {"id": "customer_id", "time": "as_of", "column": "left"}.items() <= source[
        "labels"
    ].items()
    assert "40 train, 40 valid, 40 test" in shown


def test_the_values_decide_a_task_that_the_sql_leaves_open():
    path = folder_of(**shop())
    assert init(path, SPEND.replace("sum", "max"))[1]["task"] == "regression"
    assert init(path, SPEND.replace("(total)", "(total) > 50"))[1]["task"] == "classification"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--entity custmers --label-column age", "did you mean 'customers'.*correct --entity"),
        (f"{SPEND} --set tables.orders.id=customer", "(?s)primary key.*as --set KEY=VALUE"),
        ("--entity customers", "give --label-column, --labels or --forecast"),
        ("--entity customers --forecast 'count(*)'", "--horizon 90d"),
        ("--forecast 'count(*)' --horizon 9d", "--entity customers"),
        (SPEND.replace("total", "totl"), "set --forecast to SQL"),
        (SPEND.replace("20d", "20"), "add a unit to --horizon"),
        ("--set tables.ordrs.time=placed", "did you mean 'orders'"),
        ("--set tables.orders.time=plcd", "did you mean 'placed'"),
        ("--set tables.orders.references.total=nothing", "no table 'nothing'"),
        ("--set tables.orders.references=none", r"tables\.orders\.references\.COLUMN=TABLE"),
        ("--set tables.items.keys_only=true", "only the tables that are stored"),
        ("--label-column nothing", "no table has a column"),
        ("--time placed", "takes none of the flags for edges"),
        ("--task links", "classification or regression"),
    ],
)
def test_a_wrong_flag_is_named_and_nothing_is_written(flags, message):
    with pytest.raises(HubwarpError, match=message):
        init(folder_of(**shop()), flags)
    assert not Path("config.yaml").exists()


def test_what_is_no_database_is_refused():
    path = folder_of(a=pd.DataFrame({"x": [1, 1]}))
    for given, message in (
        (path, "no foreign key"),
        (f"{path}/a.csv", "is text"),
        ("z", "not exist"),
    ):
        with pytest.raises(HubwarpError, match=message):
            init(given)


F1_SPLIT = {"valid": "2005-01-01", "test": "2010-01-01"}


@pytest.mark.mirror
@pytest.mark.slow
def test_f1_gives_the_same_keys_declared_or_not_and_relbenchs_labels(tmp_path):
    declared = write_f1("f1.sqlite")
    source = init("f1.sqlite")[0]
    assert {name: each.get("references", {}) for name, each in source["tables"].items()} == declared
    assert source["tables"]["races"]["time"] == ["date", "time"]
    assert source["tables"]["results"]["time"] == {"from": "raceId"}
    assert "time" not in source["tables"]["drivers"]
    assert keys_of(init(f1_folder())[0]) == keys_of(source)

    for name, task, value, horizon in (
        ("position", "regression", "avg(positionOrder)", "60d"),
        ("dnf", "classification", "max(statusId <> 1)", "30d"),
    ):
        forecast = {"events": "results", "value": value, "horizon": horizon}
        keys = {"labels": {"table": "drivers", "forecast": forecast}, "split": F1_SPLIT}
        store = import_source(tmp_path / name, task, **source | keys)
        examples = EventExamples.of(store)
        ours = pd.DataFrame(
            {"entity": store.ids[examples.ends[:, 0]], "label": examples.labels.ravel()}
        )
        ours["time"] = pd.to_datetime(examples.times, unit="s").strftime("%Y-%m-%d")
        ours["split"] = np.array(SPLITS)[examples.split]
        theirs = pd.read_csv(f1_folder() / "tasks" / f"driver-{name}.csv")
        both = theirs.merge(
            ours[ours["time"].isin(theirs["time"])], "outer", ["entity", "time", "split"]
        )
        assert len(both) == len(theirs)
        np.testing.assert_allclose(both["label_y"], both["label_x"], rtol=1e-5)


@pytest.mark.mirror
def test_the_example_writes_relbenchs_labels():
    for name in ("races.csv", "results.csv", "qualifying.csv"):
        Path(name).symlink_to(f1_folder() / name)
    script = Path(__file__).parents[2] / "examples" / "f1_tasks.py"
    subprocess.run([sys.executable, script, "."], check=True)
    for task in ("position", "dnf", "top3"):
        name = f"tasks/driver-{task}.csv"
        pd.testing.assert_frame_equal(pd.read_csv(name), pd.read_csv(f1_folder() / name), rtol=1e-5)


@pytest.mark.mirror
@pytest.mark.slow
def test_f1_reaches_a_verdict_from_init_and_a_forecast():
    write_f1("f1.sqlite")
    init("f1.sqlite")
    labels = (
        "{table: drivers, forecast: {events: results, value: avg(positionOrder), horizon: 60d}}"
    )
    text = re.sub("# labels: .*", f"labels: {labels}", Path("config.yaml").read_text())
    Path("config.yaml").write_text(text.replace("epochs: 30", "epochs: 3"))
    command = [sys.executable, "-m", "hubwarp", "run", "--configfile", "config.yaml"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "The network's test" in " ".join((done.stdout + done.stderr).split())
    constant = pd.read_csv("results/baseline/baselines.csv")["test_score"].max()
    assert pd.read_csv("results/baseline/summary.csv")["test_score"][0] < constant
    assert Path("results/baseline/figures/schema.png").exists()
