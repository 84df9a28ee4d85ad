"""The keys that take tables with gaps, repeats, dates, vectors and parts."""

import numpy as np
import pandas as pd
import pytest

from hubwarp.config.sources import TablesSource
from hubwarp.data.formats.layout import source_files
from hubwarp.errors import HubwarpError
from hubwarp.store.events import EventExamples
from hubwarp.store.examples import NodeExamples
from hubwarp.store.reorder import reorder
from hubwarp.store.store import GraphStore
from support import edge_pairs, import_source
from tables_support import assert_holds, edge_values, frames, imported, like

GRAPH = frames(range(30))
NODES = GRAPH.features.set_index("id").sort_index()
DAYS = pd.Series(pd.date_range("2021-03-01", periods=30, freq="3D"))
SECONDS = (DAYS - pd.Timestamp(0)).dt.total_seconds().to_numpy()
PAID = "source,target,weight\n0,1,1\n1,2,4\n2,2,7\n1,0,9\n3,4,5\n3,4,5\n3,4,5\n"


def parquet(frame, path):
    frame.to_parquet(path)


def with_features(features, **keys):
    return GRAPH._replace(features=(features.reset_index(), keys))


@pytest.mark.parametrize("how", ["mean", "zero"])
def test_gaps_are_filled_from_the_training_nodes_and_marked(tmp_path, logged, how):
    gappy = NODES.assign(mass=NODES["mass"].mask(NODES.index % 4 == 0))
    with pytest.raises(HubwarpError, match=r"line 2: column 'mass' is empty.*`features\.missing`"):
        imported(tmp_path, with_features(gappy))
    store = imported(tmp_path, with_features(gappy, missing=how))
    fills = gappy.loc[NodeExamples.of(store).nodes_in("train")].mean() * (how == "mean")
    assert np.allclose(store.features, np.c_[gappy.fillna(fills), gappy["mass"].isna()])
    assert "'mass' 8" in logged.text

    new = (gappy * 2).assign(age=["?", *range(29)])
    found = like(tmp_path, store, {"edges": GRAPH.edges, "features": new.reset_index()}).features
    new["age"] = pd.to_numeric(new["age"], errors="coerce")
    assert np.allclose(found, np.c_[new.fillna(fills), new["mass"].isna()])


def test_an_array_may_have_gaps(tmp_path):
    np.save(path := tmp_path / "x.npy", np.float32([[1, np.nan], [2, 3]] * 15))
    store = imported(tmp_path, GRAPH._replace(features=(path, {"missing": "mean"})))
    assert store.features.tolist() == [[1, 3, 1], [2, 3, 0]] * 15


@pytest.mark.parametrize("how", ["drop", "add"])
def test_ends_and_labels_that_the_features_lack(tmp_path, logged, how):
    known = NODES.drop([0, 7, 8, 29])
    edges = GRAPH.edges.assign(weight=GRAPH.edges.sum(axis=1))
    tables = GRAPH._replace(edges=edges, features=known.reset_index())
    with pytest.raises(HubwarpError, match="set `unknown_nodes` to add or drop"):
        imported(tmp_path, tables)
    store = imported(tmp_path, tables, unknown_nodes=how, directed=True)
    kept, expected = (
        edges,
        np.c_[known.reindex(range(30)).fillna(0), ~NODES.index.isin(known.index)],
    )
    if how == "drop":
        kept, expected = edges[edges.iloc[:, :2].isin(list(known.index)).all(axis=1)], known
        assert f"{len(edges) - len(kept)} edges have an end that the features lack" in logged.text
    assert "4 ids are not among the features" in logged.text
    assert np.allclose(store.features, expected)
    assert edge_values(store, store.csr.weights) == {(u, v): w for u, v, w in kept.values if u != v}
    assert store.meta.counts.loops_removed == (kept["source"] == kept["target"]).sum()
    assert store.meta.examples.labelled == GRAPH.labels["id"].isin(store.ids).sum()
    assert np.array_equal(like(tmp_path, store, tables).features, store.features)


def test_no_key_hides_that_no_end_is_a_node(tmp_path):
    with pytest.raises(HubwarpError, match=r"no id in .* is a node"):
        imported(tmp_path, GRAPH._replace(edges=GRAPH.edges + 100), unknown_nodes="add")


@pytest.mark.parametrize(
    ("how", "weights"),
    [("sum", [10, 4, 15]), ("mean", [5, 4, 5]), ("max", [9, 4, 5]), ("count", [2, 1, 3])],
)
def test_repeated_edges_are_merged_in_prediction_too(tmp_path, how, weights):
    store = imported(tmp_path, {"edges": (PAID, {"repeats": how})})
    expected = dict(zip([(0, 1), (1, 2), (3, 4)], weights, strict=True))
    expected |= {(v, u): weight for (u, v), weight in expected.items()}
    for each in (store, like(tmp_path, store, {"edges": PAID})):
        assert edge_values(each, each.csr.weights) == expected
        assert each.meta.counts.repeats_removed == 3


def test_only_a_count_needs_no_weights(tmp_path):
    with pytest.raises(HubwarpError, match="needs weights"):
        imported(tmp_path, {"edges": (GRAPH.edges, {"repeats": "sum"})})
    store = imported(tmp_path, {"edges": (GRAPH.edges, {"repeats": "count"})}, directed=True)
    counts = {pair: n for pair, n in GRAPH.edges.value_counts().items() if pair[0] != pair[1]}
    for each in (store, like(tmp_path, store, {"edges": GRAPH.edges})):
        assert edge_values(each, each.csr.weights) == counts


@pytest.mark.parametrize("form", ["dates", "numbers", "parquet"])
def test_an_edge_keeps_its_earliest_time_through_reordering(tmp_path, monkeypatch, form):
    monkeypatch.setattr("hubwarp.store.arrays.BLOCK_BYTES", 500)
    at = np.random.default_rng(0).integers(30, size=len(GRAPH.edges))
    edges = GRAPH.edges.assign(day=SECONDS[at] if form == "numbers" else DAYS.to_numpy()[at])
    imported(tmp_path, {"edges": (edges, {"time": "day"})}, *[parquet] * (form == "parquet"))
    reorder(tmp_path / "imported", tmp_path / "store")
    expected = {}
    for (u, v), time in sorted(zip(GRAPH.edges.values.tolist(), SECONDS[at], strict=True))[::-1]:
        for pair in {(u, v), (v, u)} - {(u, u)}:
            expected[pair] = min(time, expected.get(pair, time))
    store = GraphStore(tmp_path / "store")
    assert edge_values(store, store.edge_arrays["times"]) == expected


def test_a_split_by_date_keeps_equal_dates_together(tmp_path, logged):
    days = DAYS.mask(DAYS.index == 15, DAYS[14]).mask(DAYS.index == 29)
    labels = pd.DataFrame({"id": range(30), "label": [0, 1] * 15, "joined": days})[::-1]
    split = {"by": "time", "column": "joined", "train": 0.5, "valid": 0.3, "test": 0.2}
    store = imported(
        tmp_path, GRAPH._replace(labels=labels), split=split | {"train": 0.52, "test": 0.18}
    )
    assert NodeExamples.of(store).split.tolist() == [1] * 16 + [2] * 8 + [3] * 5 + [0]
    assert "1 labelled nodes have no time" in logged.text
    with pytest.raises(HubwarpError, match="only 1 different times"):
        imported(tmp_path, GRAPH._replace(labels=labels.assign(joined=7)), split=split)


def test_a_split_by_time_may_go_by_each_nodes_first_edge(tmp_path):
    edges = pd.DataFrame({"source": range(10), "target": range(10, 20), "t": range(10, 0, -1)})
    labels = pd.DataFrame({"id": range(10), "label": [0, 1] * 5})
    tables = {"edges": (edges, {"time": "t"}), "labels": labels}
    store = imported(tmp_path, tables, split={"by": "time"})
    examples = EventExamples.of(store)
    by_node = examples.split[examples.ends[:, 0].argsort()]
    assert by_node.tolist() == [3] * 2 + [2] * 2 + [1] * 6 + [0] * 10
    assert store.csr.num_edges == 20
    with pytest.raises(HubwarpError, match=r"split\.by: needs times"):
        imported(tmp_path, tables | {"edges": edges}, split={"by": "time"})


def test_dates_become_seconds_and_an_unclear_one_needs_its_format(tmp_path):
    dated = pd.DataFrame({"joined": DAYS}).rename_axis("id")
    with pytest.raises(HubwarpError, match=r"`features\.dates`"):
        imported(tmp_path, with_features(dated))
    for write in ([], [parquet]):
        store = imported(tmp_path, with_features(dated, dates="joined"), *write)
        assert np.array_equal(store.features[:, 0], SECONDS.astype("f"))
    dated["joined"] = DAYS.dt.strftime("%d/%m/%Y")
    with pytest.raises(HubwarpError, match=r"line 2: .* '01/03/2021'.* `date_format`"):
        imported(tmp_path, with_features(dated, dates="joined"))
    store = imported(tmp_path, with_features(dated, dates="joined", date_format="%d/%m/%Y"))
    again = like(tmp_path, store, GRAPH._replace(features=dated.reset_index()))
    assert np.array_equal(again.features[:, 0], SECONDS.astype("f"))


@pytest.mark.parametrize(
    "spelt",
    [
        lambda row: ", ".join(map(str, row)),
        lambda row: ";".join(map(str, row)).replace(".", ","),
        str,
        lambda row: str(np.array(row)),
        None,
    ],
    ids=["commas", "decimal commas", "list", "numpy", "parquet"],
)
def test_a_cell_may_hold_a_vector(tmp_path, spelt):
    cells = [None, *map(spelt or list, NODES.to_numpy().tolist()[1:])]
    table, write = pd.DataFrame({"n": 5, "x": cells}).rename_axis("id"), [parquet] * (not spelt)
    store = imported(tmp_path, with_features(table, vectors="x", missing="zero"), *write)
    expected = np.c_[[5] * 30, NODES * (NODES.index > 0)[:, None], NODES.index == 0]
    assert np.allclose(store.features, expected)
    table.reset_index().to_parquet(path := tmp_path / "x")
    assert np.allclose(like(tmp_path, store, GRAPH._replace(features=path)).features, expected)


def test_the_advice_for_lists_works(tmp_path):
    table = pd.DataFrame({"has": ["72,9,4", "9", "4,72"] * 10}).rename_axis("id")
    with pytest.raises(HubwarpError, match=r"'72,9,4'.*`features\.vectors`") as error:
        imported(tmp_path, with_features(table))
    assert "decimal" not in str(error.value)
    with pytest.raises(
        HubwarpError, match=r"line 3: .* has 1 numbers, not 3.*`features\.multi_hot`"
    ):
        imported(tmp_path, with_features(table, vectors="has"))
    store = imported(tmp_path, with_features(table, multi_hot="has"))
    assert np.array_equal(store.features, table["has"].str.get_dummies(","))
    new = like(tmp_path, store, GRAPH._replace(features=table.assign(has="9|11").reset_index()))
    assert (new.features.tolist(), new.meta.node_types[0].features.unseen) == (
        [[0, 0, 1]] * 30,
        {"has": 30},
    )


@pytest.mark.parametrize("given", ["parts", "parts/part-*", ["parts/part-2", "parts/*-1?"]])
@pytest.mark.parametrize("write", [parquet, lambda frame, path: frame.to_csv(path, index=False)])
def test_a_table_may_lie_in_many_files(tmp_path, given, write):
    (folder := tmp_path / "parts").mkdir()
    for name, content in {"_SUCCESS": "", "_meta": "x", ".part-2.crc": "x", "part-3": ""}.items():
        (folder / name).write_text(content)
    write(GRAPH.edges[:40], folder / "part-2")
    write(GRAPH.edges[:0], folder / "part-10")
    write(GRAPH.edges[40:].iloc[:, ::-1], folder / "part-11")
    keys = {"edges": given, "path": str(tmp_path), "directed": True}
    assert_holds(imported(tmp_path, GRAPH._replace(edges=None), **keys), GRAPH, directed=True)
    files = source_files(TablesSource.parse({"format": "tables", **keys}))
    assert [path.name for path in files.values()] == ["part-2", "part-10", "part-11"]


@pytest.mark.parametrize(
    ("second", "says"),
    [
        ("source,target\n5,6\n7,\n", r"b\.csv, line 3: column 'target' has no id"),
        ("source,weight\n5,6\n", r"b\.csv has no column 'target'"),
        ("5,6,7\n", r"b\.csv has other columns"),
    ],
)
def test_a_fault_names_its_part(tmp_path, second, says):
    (tmp_path / "a.csv").write_text("source,target\n1,2\n3,4\n")
    (tmp_path / "b.csv").write_text(second)
    with pytest.raises(HubwarpError, match=says):
        import_source(tmp_path, format="tables", edges=str(tmp_path / "*.csv"))
    with pytest.raises(HubwarpError, match="no file is at"):
        import_source(tmp_path, format="tables", edges=str(tmp_path / "*.tsv"))


def test_large_close_values_are_scaled_before_they_are_narrowed(tmp_path, logged):
    table = NODES.assign(seen=1.7e9 + np.arange(30) % 11 - 5)
    imported(tmp_path, with_features(table))
    assert "column 'seen' varies too little" in logged.text
    store = imported(tmp_path, with_features(table), normalize="standard")
    fitted = table.loc[NodeExamples.of(store).nodes_in("train")]
    assert np.allclose(store.features, (table - fitted.mean()) / fitted.std(ddof=0), atol=1e-5)
    again = like(tmp_path, store, GRAPH._replace(features=table.reset_index()))
    assert np.array_equal(again.features, store.features)


def test_one_long_id_does_not_pad_the_others(tmp_path):
    graph = frames([*(f"é{n}" for n in range(299)), "x" * 920])
    assert_holds(imported(tmp_path, graph), graph)
    reorder(tmp_path / "imported", tmp_path / "store")
    store = GraphStore(tmp_path / "store")
    assert sum(path.stat().st_size for path in store.folder.glob("id*")) < 6000
    assert set(edge_pairs(store.csr, store.ids)) >= {
        (u, v) for u, v in graph.edges.values if u != v
    }
