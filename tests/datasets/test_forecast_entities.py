"""A forecast asks about the same entities in its labels and in `predict`, and `init` helps."""

import numpy as np
import pandas as pd
import pytest
import yaml

from hubwarp.errors import HubwarpError
from hubwarp.init.database.starter import database_config
from hubwarp.prediction.entities import asked_at
from hubwarp.store.events import EventExamples
from hubwarp.store.store import GraphStore
from shop import SPEND, day, saved, shop, source_of
from support import reordered_store


def imported(folder, tables, specs=None, **forecast):
    labels = {"table": "customers", "forecast": SPEND | forecast}
    source = source_of(folder, tables, specs=specs, labels=labels)
    return GraphStore(reordered_store(folder, **source))


@pytest.mark.parametrize("active", [None, 15])
@pytest.mark.parametrize(
    ("events", "joined"),
    [("orders", "joined"), ("orders", None), ("lines", None), ("gifts", None), ("likes", "joined")],
)
def test_labels_and_predictions_ask_about_the_entities_that_pandas_finds(
    tmp_path, events, joined, active
):
    """Lines lie two keys away. Gifts and likes are edges, which end and begin at a customer."""
    tables = shop()
    orders = tables["orders"]
    rows = orders[orders["id"].isin(tables["lines"]["order"])] if events == "lines" else orders
    specs = {"customers": {"time": joined, "columns": ["age"]}}
    keys = {"events": events, "value": "count(*)", "active": active and f"{active}d"}
    if events == "gifts":
        rows = orders[::2]
        tables[events] = rows[["customer", "placed"]].assign(giver=3)[rows["customer"] != 3]
        rows = tables[events]
        references = {"giver": "customers", "customer": "customers"}
        specs[events] = {"time": "placed", "references": references}
        keys["by"] = ["customer"]
    if events == "likes":
        rows = tables[events] = orders[1::2][["customer", "placed"]].assign(sku="sku-1")
        specs[events] = {"time": "placed", "references": {"customer": "customers", "sku": "items"}}
    store = imported(tmp_path, tables, specs, **keys)

    examples = EventExamples.of(store)
    for seconds in np.unique(examples.times):
        time = pd.Timestamp(seconds, unit="s")
        past = rows[rows["placed"] <= time]
        if active:
            expected = set(past["customer"][past["placed"] > time - pd.Timedelta(active, "D")])
        elif joined:
            expected = set(tables["customers"].query("joined <= @time")["id"])
        else:
            expected = set(past["customer"])
        labelled = examples.ends[examples.times == seconds, 0]
        assert set(store.names.take(labelled).ids) == expected
        assert asked_at(seconds, store, store.meta.typed.forecast).tolist() == sorted(labelled)


def test_a_length_that_nobody_is_active_within_is_named(tmp_path):
    tables = shop()
    tables["orders"]["placed"] += pd.Timedelta(12, "h")
    with pytest.raises(HubwarpError, match=r"no example with a row of orders in the 1h.*lengthen"):
        imported(tmp_path, tables, active="1h")


def club(comebacks=()):
    """One member joins every ten days, and comes daily for a month. Some come back once."""
    members = np.arange(100).repeat(30)
    days = 10 * members + np.tile(np.arange(30), 100)
    visits = pd.DataFrame(
        [*zip(members, days, strict=True), *comebacks], columns=["member_id", "at"]
    )
    visits = visits.assign(at=day(visits["at"]), member_id="m" + visits["member_id"].astype(str))
    ids = [f"m{each}" for each in range(100)]
    return {"members": pd.DataFrame({"id": ids, "age": np.arange(100) % 7}), "visits": visits}


def chosen(folder, tables, trial=False, **given):
    keys = {"value": "count(*)", "horizon": "20d"} | given
    keys = {f"labels.forecast.{key}": value for key, value in keys.items()}
    keys |= {"path": saved(folder, tables), "labels.table": "members"}
    shown = []
    config = yaml.safe_load(database_config(keys, trial=trial, show=shown.append))
    return config["datasets"]["mine"]["labels"]["forecast"].get("active"), shown[0]


def test_init_keeps_a_forecast_to_the_active_if_most_have_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    active, shown = chosen(tmp_path / "left", club(), trial=True)
    assert active == "20d" and "active  only the members with visits in the last 20d" in shown
    assert "and 0.0% of those came back" in shown and "train from 2024-01-" in shown
    assert chosen(tmp_path / "own", club(), active="1w")[0] == "1w"
    assert chosen(tmp_path / "none", club(), active="none")[0] is None


@pytest.mark.parametrize(("first", "active"), [(500, None), (900, "20d")])
def test_only_the_training_period_decides_whether_the_silent_come_back(
    tmp_path, monkeypatch, first, active
):
    monkeypatch.chdir(tmp_path)
    assert chosen(tmp_path, club([(each, first + each) for each in range(30)]))[0] == active
