"""Importing a relational database: its graph, its labels and its faults."""

import numpy as np
import pandas as pd
import pytest

from hubwarp.config.dataset import Dataset
from hubwarp.data.columns.described import features_of
from hubwarp.errors import HubwarpError
from hubwarp.store.events import EventExamples
from hubwarp.store.examples import NodeExamples
from hubwarp.store.record import SPLITS
from hubwarp.store.store import GraphStore
from shop import AT_DATES, SPEND, TABLES, day, shop, source_of
from support import import_source, reordered_store


def imported(folder, tables=None, kind="csv", **keys):
    return GraphStore(reordered_store(folder, **source_of(folder, tables or shop(), kind, **keys)))


def seconds(times):
    return ((times - pd.Timestamp(0)) / pd.Timedelta(1, "s")).tolist()


def edges_of(store, relation):
    """Lists (source, target, time), after checking that both ends hold the same."""
    number = [each.name for each in store.meta.relations].index(relation)
    csr = store.csr
    rows = np.arange(csr.num_nodes).repeat(csr.in_degree())
    ways = []
    for code, ends in enumerate([(csr.indices, rows), (rows, csr.indices)], 2 * number):
        own = csr.events.relations == code
        ids = (store.names.take(end[own]).ids.tolist() for end in ends)
        ways.append(sorted(zip(*ids, csr.events.times[own].tolist(), strict=True)))
    assert ways[0] == ways[1]
    return ways[0]


def examples_of(store):
    examples = EventExamples.of(store)
    columns = {
        "id": store.names.take(examples.ends[:, 0]).ids,
        "time": pd.to_datetime(examples.times, unit="s"),
        "label": examples.labels.reshape(-1),
        "split": np.array(SPLITS)[examples.split],
    }
    return pd.DataFrame(columns).sort_values(["time", "id"], ignore_index=True)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("shop"))


def test_rows_become_nodes_and_keys_become_edges_with_the_rows_times(store):
    tables = shop()
    orders = tables["orders"]
    sizes = {each.name: each.nodes for each in store.meta.node_types}
    assert sizes == {"customers": 40, "items": 12, "makers": 3, "orders": 500}
    placed = zip(orders["id"], orders["customer"], seconds(orders["placed"]), strict=True)
    assert edges_of(store, "orders.customer") == sorted(placed)
    lines = tables["lines"].merge(orders, left_on="order", right_on="id")
    joined = zip(lines["order"], lines["sku"], seconds(lines["placed"]), strict=True)
    assert edges_of(store, "lines") == sorted(joined)
    made = ((sku, maker, -np.inf) for sku, maker in tables["items"][["sku", "maker"]].to_numpy())
    assert edges_of(store, "items.maker") == sorted(made)
    csr = store.csr
    rows = np.arange(csr.num_nodes).repeat(csr.in_degree())
    order = np.lexsort((csr.events.times, csr.events.relations, rows))
    assert (order == np.arange(csr.num_edges)).all()


def test_each_type_has_its_own_columns_scaled_by_the_training_period(store):
    orders = shop()["orders"].set_index("id")
    columns = {
        (each.side, each.name, each.kind): at for at, each in enumerate(features_of(store.meta))
    }
    is_order = store.node_types == 3
    rows = np.asarray(store.features)
    trained = orders["total"][
        orders["placed"] <= examples_of(store).query("split == 'train'").time.max()
    ]
    expected = (orders["total"] - trained.mean()) / trained.std(ddof=0)
    totals = rows[:, columns["orders", "total", "number"]]
    assert totals[is_order] == pytest.approx(expected[store.names.take(is_order).ids], abs=1e-5)
    assert not totals[~is_order].any()
    assert (rows[:, columns[None, None, "is_orders"]] == is_order).all()
    assert store.meta.width % 4 == 0


@pytest.mark.parametrize("kind", ["parquet", "sqlite", "duckdb"])
def test_the_container_and_the_order_of_rows_change_nothing(store, tmp_path, kind):
    shuffled = {name: table.sample(frac=1, random_state=0) for name, table in shop().items()}
    other = imported(tmp_path, shuffled, kind)
    for name in ("indptr", "indices", "times", "relations", "features", "examples-ends"):
        assert np.array_equal(*(np.load(each.folder / f"{name}.npy") for each in (store, other)))
    assert examples_of(other)["label"].tolist() == pytest.approx(examples_of(store)["label"])


@pytest.mark.parametrize("kind", ["csv", "sqlite"])
def test_empty_and_dangling_keys_are_counted_and_make_no_edge(tmp_path, logged, kind):
    tables = shop()
    tables["orders"].loc[:4, "customer"] = None
    tables["orders"].loc[5:6, "customer"] = 10**6
    tables["lines"].loc[:2, "sku"] = ["", None, "gone"]
    relations = {each.name: each for each in imported(tmp_path, tables, kind).meta.relations}
    counts = {name: (each.edges, each.empty, each.dangling) for name, each in relations.items()}
    assert counts == {
        "items.maker": (12, 0, 0),
        "lines": (997, 2, 1),
        "orders.customer": (493, 5, 2),
    }
    assert "orders.customer: 2 keys, such as '1000000" in logged.text
    assert "orders.customer: 5 rows have an empty key" in logged.text


def test_a_table_without_a_time_takes_that_of_the_rows_it_refers_to(store, tmp_path):
    unsaid = imported(tmp_path, specs={"lines": {"time": None}})
    assert edges_of(unsaid, "lines") == edges_of(store, "lines")


def test_no_edge_is_older_than_its_ends_and_a_row_without_its_time_has_none(tmp_path, logged):
    tables = shop()
    orders = tables["orders"]
    joined = tables["customers"].set_index("id")["joined"]
    orders.loc[0, "placed"] = joined[orders["customer"][0]] - pd.Timedelta(3, "D")
    orders.loc[1, "placed"] = None
    edges = edges_of(imported(tmp_path, tables), "orders.customer")
    assert edges[0][2] == seconds(joined[orders["customer"][:1]])[0]
    assert [each[0] for each in edges[:2]] == [1, 3]
    assert "1 rows are older than a row" in logged.text and "1 rows have no time" in logged.text


def test_a_time_may_have_a_time_of_day_and_an_offset(store, tmp_path):
    tables = shop()
    tables["orders"]["clock"] = np.resize(["06:30", "23:00:15", ""], 500)
    tables["lines"]["count"] = 1.0
    specs = {
        "orders": {"time": ["placed", "clock"]},
        "lines": {"time": {"from": "order", "offset": "2h"}},
    }
    other = imported(tmp_path, tables, specs=specs)
    before, after = (np.array(edges_of(each, "orders.customer"))[:, 2] for each in (store, other))
    assert (after - before == np.resize([23_400, 82_815, 0], 500)).all()
    orders = tables["lines"]["order"] - 1
    assert [each[2] for each in edges_of(other, "lines.sku")] == (after[orders] + 7200).tolist()


def windows(events, times, horizon, column="customer"):
    for time in times:
        inside = (events["placed"] > time) & (events["placed"] <= time + pd.Timedelta(horizon, "D"))
        yield time, events[inside].groupby(column)


@pytest.mark.parametrize(
    ("value", "of_groups", "of_none"),
    [
        ("sum(total)", lambda groups: groups["total"].sum(), 0),
        ("avg(Total)", lambda groups: groups["total"].mean(), None),
        ("count(*) = 0", lambda groups: groups.size() * 0, 1),
        (
            "SUM (total) filter (where total > 50) >= 70 -- sum(",
            lambda groups: groups["total"].agg(lambda each: each[each > 50].sum()) >= 70,
            0,
        ),
    ],
)
def test_a_forecasts_labels_equal_those_of_pandas(tmp_path, value, of_groups, of_none):
    tables = shop()
    labels = {"table": "customers", "forecast": SPEND | {"value": value}}
    task = "classification" if "=" in value else "regression"
    found = examples_of(imported(tmp_path, labels=labels, task=task, split=AT_DATES))
    customers = tables["customers"].set_index("id")
    expected = []
    for time, groups in windows(tables["orders"], found["time"].unique(), 20):
        labels = (
            of_groups(groups).astype(float).reindex(customers.index[customers["joined"] <= time])
        )
        labels = labels.dropna() if of_none is None else labels.fillna(of_none)
        expected += [(each, time, label) for each, label in labels.items()]
    assert found[["id", "time"]].to_numpy().tolist() == [list(each[:2]) for each in expected]
    assert found["label"].tolist() == pytest.approx([each[2] for each in expected])


@pytest.mark.parametrize(
    ("value", "of_rows"),
    [
        ("count(*) filter (where coupon = 'none')", lambda rows: rows["coupon"] == "none"),
        ("count(*) filter (where zip like '0%')", lambda rows: rows["zip"] < "1"),
        ("count(*) filter (where paid)", lambda rows: rows["paid"]),
        ("count(DISTINCT ticket)", lambda rows: rows["id"] > 0),
        ("sum(date_diff('day', placed, due))", lambda rows: rows["id"] % 5),
    ],
)
def test_a_forecast_reads_words_codes_and_dates_as_they_are_meant(tmp_path, value, of_rows):
    tables = shop()
    orders = tables["orders"]
    orders["coupon"] = np.resize(["none", "spring", None], 500)
    orders["zip"] = np.resize(["01067", "80331"], 500)
    orders["paid"] = orders["total"] > 30
    orders["ticket"] = 10**18 + orders["id"]
    orders["due"] = orders["placed"] + pd.to_timedelta(orders["id"] % 5, "D")
    specs = {"orders": {"columns": ["total"]}}
    found = examples_of(imported(tmp_path, tables, specs=specs, **forecast(value=value)))
    for time, groups in windows(orders.assign(own=of_rows(orders)), found["time"].unique(), 20):
        labels = found[found["time"] == time].set_index("id")["label"]
        assert labels.tolist() == groups["own"].sum().reindex(labels.index, fill_value=0).tolist()


def test_an_entity_without_a_time_is_an_example_only_from_its_first_event_on(tmp_path):
    tables = shop()
    specs = {"customers": {"time": None, "columns": ["age"]}}
    found = examples_of(imported(tmp_path, specs=specs))
    first = tables["orders"].groupby("customer")["placed"].min()
    expected = [
        (each, time) for time in found["time"].unique() for each in first.index[first <= time]
    ]
    assert list(zip(found["id"], found["time"], strict=True)) == expected


def test_a_forecasts_events_may_lie_two_keys_from_their_entity(tmp_path):
    tables = shop()
    forecast = SPEND | {"events": "lines", "value": "count(DISTINCT sku)"}
    found = examples_of(imported(tmp_path, labels={"table": "customers", "forecast": forecast}))
    lines = tables["lines"].merge(tables["orders"], left_on="order", right_on="id")
    for time, groups in windows(lines, found["time"].unique(), 20):
        own = found[found["time"] == time].set_index("id")["label"]
        assert own.tolist() == groups["sku"].nunique().reindex(own.index, fill_value=0).tolist()


@pytest.mark.parametrize("every", ["7d", "20d", "33d"])
@pytest.mark.parametrize("split", [None, AT_DATES, {"test": "2024-06-10"}])
def test_no_window_reaches_into_the_next_split_or_past_the_end(tmp_path, split, every):
    labels = {"table": "customers", "forecast": SPEND | {"every": every}}
    times = examples_of(imported(tmp_path, labels=labels, split=split)).groupby("split")["time"]
    ends = times.max() + pd.Timedelta(20, "D")
    last = shop()["orders"]["placed"].max()
    assert ends["train"] == times.min()["valid"] and ends["valid"] <= times.min()["test"]
    assert last - pd.Timedelta(int(every[:-1]), "D") < ends["test"] <= last
    if split:
        assert [str(times.min()[name].date()) for name in split] == list(split.values())


def asked_table():
    rows = [(3 * each, day(at)) for at in range(150, 200, 5) for each in range(1, 41)]
    asked = pd.DataFrame(rows, columns=["entity", "time"])
    return asked.assign(label=np.arange(400) % 3, part=np.repeat(SPLITS[1:], [240, 80, 80]))


@pytest.mark.parametrize("kind", ["csv", "sqlite"])
def test_labels_may_be_a_table_of_the_database_or_a_file(tmp_path, kind):
    asked = asked_table()
    keys = {"table": "customers", "id": "entity", "time": "time", "column": "label"}
    asked.to_csv(path := tmp_path / "asked.csv", index=False)
    ways = [
        {"labels": keys | {"from": "asked"}, "split": {"column": "part"}},
        {"labels": keys | {"path": str(path)}, "split": {"path": str(path), "column": "part"}},
    ]
    for number, way in enumerate(ways):
        tables = shop() | {"asked": asked}
        store = imported(tmp_path / str(number), tables, kind, task="classification", **way)
        assert examples_of(store).to_numpy().tolist() == asked.to_numpy().tolist()


def test_a_column_of_labels_and_the_tables_split_are_no_features(tmp_path):
    tables = shop()
    tables["customers"]["split"] = np.resize(SPLITS[1:], 40)
    specs = {"customers": {"categorical": []}}
    labels = {"table": "customers", "column": "tier"}
    store = imported(tmp_path, tables, specs=specs, labels=labels, task="classification")
    assert store.meta.events is None and store.meta.node_types[0].features.columns == ["age"]
    nodes = store.entities()
    examples = NodeExamples.of(store).take(nodes)
    customers = tables["customers"].set_index("id").loc[store.names.take(nodes).ids]
    assert np.array(store.meta.examples.classes)[examples.labels].tolist() == list(
        customers["tier"]
    )
    assert np.array(SPLITS)[examples.split].tolist() == list(customers["split"])


def test_a_copy_of_the_label_is_left_out(tmp_path, logged):
    tables = shop(customers=300)
    customers = tables["customers"]
    customers["left"] = np.random.default_rng(0).integers(2, size=300)
    customers["refund"] = customers["left"] * 9.5
    labels = {"table": "customers", "column": "left"}
    store = imported(tmp_path, tables, labels=labels, task="classification")
    assert store.meta.node_types[0].features.columns == ["age", "tier"]
    assert "'refund' would give the label away" in logged.text


def test_lists_of_ids_may_give_the_split_of_a_table_that_has_only_keys(tmp_path):
    pd.DataFrame({"film": np.arange(30), "actor": np.arange(30) % 7}).to_csv(
        tmp_path / "cast.csv", index=False
    )
    np.save(tmp_path / "labels.npy", np.arange(30) % 3)
    lists = dict(zip(SPLITS[1:], np.split(np.arange(30)[::-1], [12, 21]), strict=True))
    for name, ids in lists.items():
        np.save(tmp_path / f"{name}.npy", ids)
    tables = {"cast": {"references": {"film": "films", "actor": "actors"}}}
    tables |= {name: {"keys_only": True} for name in ("films", "actors")}
    source = {
        "path": str(tmp_path),
        "tables": tables,
        "labels": {"table": "films", "path": "labels.npy"},
    }
    source["split"] = {"lists": {name: f"{name}.npy" for name in lists}}
    store = GraphStore(reordered_store(tmp_path, format="database", **source))
    examples = NodeExamples.of(store)
    for name, ids in lists.items():
        nodes = examples.nodes_in(name)
        assert sorted(store.ids[nodes]) == sorted(ids) and (store.node_types[nodes] == 1).all()
        assert (examples.labels[nodes] == store.ids[nodes] % 3).all()


def forecast(**keys):
    return {"labels": {"table": "customers", "forecast": SPEND | keys}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"orders": {"references": {"customer": "custmers"}}}, "no table 'custmers'; did you mean"),
        ({"lines": {"time": {"from": "ordr"}}}, r"lines\.time\.from: 'ordr' is not among"),
        ({"lines": {"time": {"from": "sku"}}}, "items has no times"),
        (
            {"orders": {"time": {"from": "line"}, "references": {"line": "lines"}}},
            r"cycle \((orders from lines from orders|lines from orders from lines)\)",
        ),
        ({"makers": {"id": "name"}}, r"makers\.id: is for a table that is stored"),
        ({"orders": {"references": {}}}, "no references lead from orders to customers"),
        (
            {"orders": {"references": {"customer": "customers", "payer": "customers"}}},
            r"forecast\.by: is needed, as orders leads to customers by \[customer\] or \[payer\]",
        ),
    ],
)
def test_a_faulty_schema_is_refused_before_any_file_is_read(keys, message):
    tables = {name: spec | keys.get(name, {}) for name, spec in TABLES.items()}
    source = {"format": "database", "path": "absent", "tables": tables, **forecast()}
    with pytest.raises(HubwarpError, match=message):
        Dataset.parse({"name": "shop", "source": source})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (forecast(value="sum(totl)"), "is no aggregate that can be computed .*totl.*'total'"),
        (forecast(value="total"), "is no aggregate|no single value"),
        (forecast(value="sum(total"), "is no aggregate"),
        (forecast(value="1"), "gives no single value"),
        (forecast(value="count(*); DROP TABLE orders"), "is no aggregate"),
        (forecast(horizon="3 months"), "is no length of time"),
        (forecast(horizon=20), "the times are dates.*add a unit"),
        (forecast(horizon="90d"), "no window of the forecast fits into the train split"),
        (forecast(every="1min"), "the limit is 20,000"),
        (forecast() | {"split": {"by": "random"}}, "a forecast is split by time"),
        ({"task": "links"}, "a typed graph has labels on nodes"),
        ({"labels": None}, "nothing says what to predict"),
        (
            {"specs": {"orders": {"id": "customer"}}},
            r"line \d+: orders has the primary key '\d+' on line",
        ),
        ({"specs": {"orders": {"references": {"client": "customers"}}}}, "has no column 'client'"),
        ({"specs": {"items": {"id": None, "columns": []}}}, "items, which has no primary key"),
        ({"specs": {"items": {"id": "price", "columns": []}}}, "all of lines.sku's keys"),
        ({"specs": {"items": {"time": "price"}}}, "are dates, and those of items are numbers"),
        (
            {"specs": {"customers": {"categorical": []}}},
            r"list the column in `tables\.customers\.categ",
        ),
        ({"specs": {"returns": {}}}, "has no file named returns"),
    ],
)
def test_a_fault_is_named(tmp_path, keys, message):
    with pytest.raises(HubwarpError, match=message):
        import_source(tmp_path, **source_of(tmp_path, shop(), **keys))


def test_the_table_of_labels_is_refused_among_the_tables(tmp_path):
    labels = {"table": "customers", "from": "asked", "id": "entity", "time": "time"}
    specs = {"asked": {"references": {"entity": "customers"}}}
    with pytest.raises(HubwarpError, match="the table asked holds the labels"):
        imported(tmp_path, shop() | {"asked": asked_table()}, "sqlite", labels=labels, specs=specs)


def test_a_forecasts_sql_reaches_no_file(tmp_path):
    (secret := tmp_path / "secret.csv").write_text("a\n7\n")
    for number, sql in enumerate([f"read_csv('{secret}')", f"'{secret}'"]):
        with pytest.raises(HubwarpError, match="is no aggregate"):
            imported(tmp_path / str(number), **forecast(value=f"count(*) + (SELECT a FROM {sql})"))
