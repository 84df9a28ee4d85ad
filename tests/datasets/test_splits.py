"""Import keeps the split that a config asks for, and fits nothing on its held-out part."""

import numpy as np
import pandas as pd
import pytest

from event_tables import event_store, event_table
from hubwarp.store.examples import NodeExamples
from hubwarp.store.record import SPLITS
from shop import day, shop, source_of
from support import import_source
from tables_support import written


@pytest.mark.parametrize("kind", ["csv", "sqlite"])
@pytest.mark.parametrize("table", ["customers", "asked"])
def test_a_databases_split_column_needs_no_path(tmp_path, kind, table):
    tables = shop()
    customers = tables["customers"]
    given = {"label": np.arange(40) % 2, "part": np.repeat(SPLITS[1:], [10, 12, 18])}
    labels = {"table": "customers", "column": "label"}
    if table == "asked":
        tables["asked"] = customers[["id"]]
        labels["from"] = "asked"
    tables[table] = tables[table].assign(**given)
    keys = {"labels": labels, "split": {"column": "part"}, "task": "classification"}
    store = import_source(tmp_path, **source_of(tmp_path, tables, kind, **keys))
    nodes = store.entities()
    assert store.names.take(nodes).ids.tolist() == customers["id"].tolist()
    assert np.array(SPLITS)[NodeExamples.of(store).split[nodes]].tolist() == given["part"].tolist()


def test_nodes_of_three_times_fill_all_three_splits(tmp_path):
    sizes = [17, 2, 1]
    years = np.repeat([2021, 2022, 2023], sizes)
    tables = {
        "edges": pd.DataFrame({"source": range(19), "target": range(1, 20)}),
        "labels": pd.DataFrame({"id": range(20), "label": [0, 1] * 10, "year": years}),
    }
    split = {"by": "time", "column": "year"}
    store = import_source(tmp_path, **written(tmp_path, tables), split=split)
    assert NodeExamples.of(store).split.tolist() == np.repeat([1, 2, 3], sizes).tolist()


@pytest.mark.parametrize("key", ["features", "outcomes"])
def test_a_column_of_edges_that_begins_after_training_is_muted(tmp_path, key):
    edges = event_table()
    edges["quoted"] = day(edges["day"]).where(edges["day"] > 80)
    keys = {"label": "channel", key: {"columns": "amount", "dates": "quoted", "missing": "mean"}}
    store = event_store(tmp_path, edges, keys)
    assert "quoted" in getattr(store.meta.events, key).columns
    assert np.abs(store.edge_arrays["edge_features"]).max() < 10
