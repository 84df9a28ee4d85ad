"""Columns that give the label away, on synthetic tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from hubwarp.errors import HubwarpError
from support import import_source
from tables_support import imported, like, starter_config

N = 1000
RNG = np.random.default_rng(0)
EDGES = pd.DataFrame({"source": range(N), "target": RNG.permutation(N)})
TWO = (RNG.random(N) < 0.3).astype(int)
THREE = RNG.integers(3, size=N)
RARE = np.isin(np.arange(N), RNG.permutation(N)[:15]).astype(int)
SPEND = RNG.lognormal(4, 1, N).round(2)
DAYS = RNG.integers(400, size=N)
DATES = (np.datetime64("2023-01-01") + DAYS).astype(str)
LOT = RNG.random(N)


def noise():
    return RNG.normal(size=N).round(4)


def words(codes):
    return np.char.add("w", np.asarray(codes).astype(str))


# Each case has its labels, the columns that leak, and the columns that must stay.
CASES = {
    "two classes": (
        {"y": TWO},
        {
            "copy": TWO,
            "recoded": np.where(TWO, "closed", "open"),
            "stale copy": np.where(np.arange(N) < 4, 1 - TWO, TWO),
            "copy with gaps": np.where(LOT < 0.4, np.nan, TWO),
            "several values a class": words(3 * TWO + THREE),
            "date": np.where(TWO, DATES, ""),
            "date of some": np.where(TWO & (LOT < 0.5), DATES, ""),
            "minus one": np.where(TWO, DAYS, -1),
            "minus one of some": np.where(TWO & (LOT < 0.5), -1, DAYS),
            "all nines": np.where(TWO & (LOT < 0.5), 9999, DAYS),
            "old date": np.where(TWO, DATES, "1900-01-01"),
            "not applicable": np.where(TWO, "n/a", words(THREE)),
            "zero": TWO * (1 + DAYS),
            "refund of most": np.where(TWO & (LOT < 0.8), SPEND, 0),
            "reason of most": np.where(TWO & (LOT < 0.8), words(THREE), "active"),
            "score": TWO + LOT,
            "tags": np.char.add(words(DAYS % 40), np.where(TWO, "|gone", "|w1")),
        },
        {
            "strong": 3.5 * TWO + noise(),
            "right 19 times in 20": np.where(LOT < 0.05, 1 - TWO, TWO),
            "more gaps in a class": np.where(LOT < 0.2 + 0.6 * TWO, np.nan, DAYS),
            "typical word": TWO * (LOT < 0.8),
            "sparse count": TWO * (LOT < 0.35) * (1 + THREE),
            "count that others have too": (LOT < 0.05 + 0.75 * TWO) * (1 + THREE),
            "three grades": np.where(LOT < 0.6, 1, 2 * TWO),
            "serial": RNG.permutation(N),
            "household": words(np.argsort(np.argsort(TWO + LOT)) // 4),
            "small pure group": words(np.where(TWO & (LOT < 0.1), 3, THREE)),
        },
    ),
    "three classes": (
        {"y": THREE},
        {
            "recoded": np.array([7, -2, 4])[THREE],
            "one hot": (THREE == 1).astype(int),
            "date": np.where(THREE == 2, DATES, ""),
        },
        {"sets one class apart": np.array([0, 10, 12])[THREE] + noise()},
    ),
    "five departments": (
        {"y": words(DAYS % 5)},
        {"aisle": words(DAYS % 100), "code": np.random.default_rng(3).permutation(100)[DAYS % 100]},
        {"shelf": words(DAYS // 5), "aisle of most": words((DAYS + (LOT < 0.1)) % 100)},
    ),
    "a rare class": (
        {"y": RARE},
        {"copy": RARE, "date": np.where(RARE, DATES, "")},
        {
            "constant": np.ones(N),
            "rare flag": (LOT < 0.01).astype(int),
            "all of the class and others": np.maximum(RARE, LOT < 0.05),
            "gaps outside the class": np.where(RARE | (LOT < 0.6), DAYS, np.nan),
            "strong": 4 * RARE + noise(),
        },
    ),
    "several labels": (
        {"y": TWO, "z": (THREE == 0).astype(int), "r": RARE},
        {"second": np.where(THREE == 0, "a", "b"), "third": np.where(RARE, DAYS, np.nan)},
        {"strong": 3 * TWO + noise()},
    ),
    "numbers": (
        {"y": SPEND},
        {
            "cents": (100 * SPEND).round(),
            "falling": 1 / SPEND,
            "logarithm": np.log(SPEND).round(2),
            "whole dollars": SPEND.round(),
            "cents with gaps": np.where(LOT < 0.3, np.nan, 100 * SPEND),
            "cents or minus one": np.where(LOT < 0.3, -1, 100 * SPEND),
            "cents or zero": np.where(LOT < 0.3, 0, 100 * SPEND),
            "bonus or zero": np.where(SPEND > 50, 1 + DAYS, 0),
            "tier": words(np.digitize(SPEND, [30, 120])),
            "bonus date": np.where(SPEND > 50, DATES, ""),
        },
        {"last year": SPEND * np.exp(0.05 * noise()), "serial": RNG.permutation(N)},
    ),
    "copies of one item": (
        {"y": np.select([LOT < 0.08, LOT > 0.9], [60, 0], (SPEND - 10).clip(0.01))},
        {"spent nothing": (LOT > 0.9).astype(int)},
        {"word of the copies": (LOT < 0.08).astype(int)},
    ),
    "a large effect": ({"y": 8 * THREE + noise()}, {}, {"plan": words(THREE)}),
}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def nodes(**columns):
    return pd.DataFrame({"id": range(N), "age": LOT[::-1], **columns})


def warnings_in(logged):
    return " ".join(each.getMessage() for each in logged.records if each.levelname == "WARNING")


@pytest.mark.parametrize("case", CASES)
def test_init_leaves_out_what_gives_the_label_away_and_nothing_else(logged, case):
    labels, leaky, honest = CASES[case]
    EDGES.to_csv("e.csv", index=False)
    nodes(**leaky, **honest, **labels).to_csv("n.csv", index=False)
    text = starter_config(Path("e.csv"), Path("n.csv"), None, label_column=list(labels))
    assert yaml.safe_load(text)["datasets"]["mine"]["features"]["columns"] == ["age", *honest]
    for name in leaky:
        assert f"'{name}'" in warnings_in(logged)
        assert f"'{name}'" in text


@pytest.mark.parametrize("header", [True, False])
def test_import_leaves_out_a_leak_that_no_config_lists_and_predicts_without_it(logged, header):
    table = nodes(cents=(100 * SPEND).round(), size=DAYS).to_csv(index=False, header=header)
    labels = pd.DataFrame({"id": range(N), "label": SPEND})
    tables = {"edges": EDGES, "features": table}
    store = imported(Path("old"), tables | {"labels": labels}, task="regression")
    assert np.array_equal(store.features, np.float32([LOT[::-1], DAYS]).T)
    assert "would give the label away, and is left out" in warnings_in(logged)
    assert np.array_equal(like(Path("new"), store, tables).features, store.features)
    assert not list(store.folder.glob("*.sample"))


def test_a_leak_that_the_config_lists_stays_with_a_warning(logged):
    features = (nodes(days=np.where(TWO, DAYS, -1)), {"columns": ["age", "days"]})
    store = imported(Path(), {"edges": EDGES, "features": features, "labels": nodes(label=TWO)})
    assert store.meta.node_types[0].features.columns == ["age", "days"]
    assert "column 'days' gives the label away" in warnings_in(logged)


@pytest.mark.parametrize("trial", [True, False])
@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ({}, ["age"]),
        ({"features.columns": ["age", "days", "copy"], "honest_columns": []}, ["age"]),
        ({"features.columns": ["age", "days"]}, ["age", "days"]),
        ({"honest_columns": "Days"}, ["age", "days"]),
        ({"honest_columns": [3]}, ["age", "days"]),
    ],
)
def test_under_what_init_writes_a_leak_stays_only_if_it_is_called_honest(trial, keys, kept):
    EDGES.to_csv("e.csv", index=False)
    nodes(days=np.where(TWO, DAYS, -1), copy=TWO, label=TWO).to_csv("n.csv", index=False)
    text = starter_config(Path("e.csv"), Path("n.csv"), None, keys=keys, trial=trial)
    assert (
        import_source(Path(), **yaml.safe_load(text)["datasets"]["mine"])
        .meta.node_types[0]
        .features.columns
        == kept
    )


def test_a_table_of_nothing_but_a_leak_is_refused():
    features = pd.DataFrame({"id": range(N), "copy": TWO})
    with pytest.raises(HubwarpError, match="'copy' would give the label away, and the table has"):
        imported(Path(), {"edges": EDGES, "features": features, "labels": nodes(label=TWO)})


@pytest.mark.parametrize("files", [("g.npz",), ("e.csv", "x.npy", "y.npy")])
def test_one_leak_among_many_columns_of_an_array_is_refused_unless_called_honest(logged, files):
    x = (np.random.default_rng(1).random((N, 700)) < 0.02).astype(np.float32)
    x[:, 600] = THREE == 2
    np.savez("g.npz", x=x, y=THREE, edge_index=EDGES.to_numpy().T)
    EDGES.to_csv("e.csv", index=False)
    np.save("x.npy", x)
    np.save("y.npy", THREE)
    paths = [*map(Path, files), None, None][:3]
    refusal = "column '601', counting from 1, would give the label away.*`honest_columns`"
    with pytest.raises(HubwarpError, match=refusal):
        starter_config(*paths)
    untried = yaml.safe_load(starter_config(*paths, trial=False))["datasets"]["mine"]
    with pytest.raises(HubwarpError, match=refusal):
        import_source(Path(), **untried)
    honest = yaml.safe_load(starter_config(*paths, keys={"honest_columns": 601}))
    assert import_source(Path(), **honest["datasets"]["mine"]).meta.width == 700
    assert "features: column '601' gives the label away" in warnings_in(logged)


def test_a_match_on_a_few_rows_is_taken_for_chance(logged):
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.integers(2, size=(10, 200))).add_prefix("c").assign(id=range(10))
    labels = pd.DataFrame({"id": range(10), "label": table["c0"]})
    store = imported(Path(), {"edges": EDGES[:9] % 10, "features": table, "labels": labels})
    assert store.meta.width == 200
    assert "label away" not in logged.text
