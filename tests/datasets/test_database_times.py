"""A database's times: their units, dates beside times of day, and stray ones."""

import numpy as np
import pandas as pd
import pytest

from hubwarp.errors import HubwarpError
from hubwarp.store.events import EventExamples
from shop import SPEND, day, shop, source_of
from support import import_source

REVIEWS = {"reviews": {"time": "day", "references": {"customer": "customers"}}}


def imported(folder, tables, **keys):
    return import_source(folder, **source_of(folder, tables, **keys))


def unix(dates, per_second=1):
    return (dates - pd.Timestamp(0)) // pd.Timedelta(1, "s") * per_second


def with_reviews(tables):
    orders = tables["orders"]
    return tables | {"reviews": orders[["customer", "total"]].assign(day=orders["placed"])}


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("dated"), shop(), split=None)


@pytest.mark.parametrize(("joined", "placed"), [(1, 1000), (10**6, None), (None, 1)])
def test_unix_times_of_any_unit_go_with_dates_and_with_each_other(dated, tmp_path, joined, placed):
    tables = shop()
    for name, column, unit in (("customers", "joined", joined), ("orders", "placed", placed)):
        if unit:
            tables[name][column] = unix(tables[name][column], unit)
    store = imported(tmp_path, tables, split=None)
    assert np.array_equal(store.csr.events.times, dated.csr.events.times)
    assert np.array_equal(EventExamples.of(store).labels, EventExamples.of(dated).labels)


def test_unix_times_of_one_unit_stay_numbers_and_take_a_horizon_in_days(dated, tmp_path, logged):
    tables = shop()
    last = tables["customers"]["id"].map(tables["orders"].groupby("customer")["placed"].max())
    tables["customers"]["seen"] = unix(last).where(np.arange(40) % 2 == 0, 0)
    tables["customers"]["joined"] = unix(tables["customers"]["joined"], 1000)
    tables["orders"]["placed"] = unix(tables["orders"]["placed"], 1000)
    store = imported(tmp_path, tables, split=None)
    found, expected = map(EventExamples.of, (store, dated))
    assert not store.meta.events.dates and np.array_equal(found.times, 1000 * expected.times)
    assert np.array_equal(found.labels, expected.labels)
    assert "'seen' tells the future" in logged.text


def test_years_beside_unix_times_are_refused(tmp_path):
    tables = with_reviews(shop())
    tables["customers"]["joined"] = unix(tables["customers"]["joined"])
    tables["orders"]["placed"] = unix(tables["orders"]["placed"])
    tables["reviews"]["day"] = 2024
    with pytest.raises(HubwarpError, match="are Unix times, and those of reviews are numbers"):
        imported(tmp_path, tables, specs=REVIEWS, split=None)


def test_no_example_reads_a_date_of_a_day_whose_events_are_its_label(tmp_path):
    """Each review has only the date of an order that was placed at noon."""
    tables = with_reviews(shop())
    tables["orders"]["placed"] += pd.Timedelta(12, "h")
    forecast = SPEND | {"horizon": "1d", "every": "1d"}
    labels = {"table": "customers", "forecast": forecast}
    store = imported(tmp_path, tables, specs=REVIEWS, labels=labels)
    names = [each.name for each in store.meta.relations]
    events = store.csr.events
    orders, reviews = (
        np.sort(events.times[events.relations == 2 * names.index(f"{name}.customer")])
        for name in ("orders", "reviews")
    )
    assert np.array_equal(orders, np.sort(unix(tables["orders"]["placed"])))
    assert np.array_equal(reviews, orders + 43_199)
    examples = EventExamples.of(store)
    assert (examples.times > store.node_times[examples.ends[:, 0]]).all()


def test_a_stray_early_time_changes_no_example_and_a_late_one_is_refused(dated, tmp_path):
    tables = shop()
    tables["orders"].loc[500] = [501, 3, pd.Timestamp(0), 9.0]
    found = EventExamples.of(imported(tmp_path / "early", tables, split=None))
    assert np.array_equal(found.times, EventExamples.of(dated).times)
    tables["orders"].loc[500, "placed"] = day(3000)
    with pytest.raises(HubwarpError, match=r"break off at 2024-07-18.*`tables\.orders\.where`"):
        imported(tmp_path / "late", tables, split=None)
    specs = {"orders": {"where": "placed < '2025-01-01'"}}
    assert imported(tmp_path, tables, specs=specs).meta.events.last == unix(day(199))


@pytest.mark.parametrize("spelling", ["%Y%m%d", "Unix milliseconds"])
def test_times_of_day_are_added_to_days_that_are_written_as_numbers(tmp_path, spelling):
    tables = shop()
    orders = tables["orders"]
    hours = orders["id"] % 24
    moments = unix(orders["placed"]) + 3600 * hours
    orders["at"] = hours.astype(str) + ":00"
    spec = {"time": ["placed", "at"]}
    if spelling == "%Y%m%d":
        orders["placed"] = orders["placed"].dt.strftime(spelling)
        with pytest.raises(HubwarpError, match=r"times of day.*`tables\.orders\.date_format`"):
            imported(tmp_path / "refused", tables, specs={"orders": spec})
        spec["date_format"] = spelling
    else:
        orders["placed"] = unix(orders["placed"], 1000)
    store = imported(tmp_path, tables, specs={"orders": spec})
    kind = [each.name for each in store.meta.node_types].index("orders")
    assert np.array_equal(store.node_times[store.node_types == kind], moments)
