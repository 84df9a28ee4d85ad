"""Holding links out on import, against sets of pairs."""

import json
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from hubwarp.config.dataset import Dataset
from hubwarp.data.catalog import catalog
from hubwarp.errors import HubwarpError
from hubwarp.planning.plan import Plan
from hubwarp.store.links import LinkExamples, negatives_of_each
from links.graphs import KINDS, edge_table, link_store, names, pairs_of, rows_of, unordered
from ogb_layout import write_layout, zipped
from support import edge_pairs, import_source, random_csr
from tables_support import edge_values, starter_config

SPLITS = ("train", "valid", "test")


def saved(path, pairs, **options):
    pd.DataFrame(pairs, columns=["source", "target"]).to_csv(path, index=False, **options)
    return str(path)


def test_edges_are_found_as_in_a_set():
    csr, ends = random_csr(300, 4000), np.indices((300, 300)).reshape(2, -1)
    places = {pair: place for place, pair in enumerate(edge_pairs(csr))}
    assert csr.find(*ends).tolist() == [places.get((u, v), -1) for u, v in ends.T.tolist()]
    assert sorted(edge_pairs(csr.transposed())) == sorted((v, u) for u, v in places)


@pytest.mark.parametrize("kind", KINDS)
def test_each_pair_is_in_one_split_with_its_reverse_and_repeats(tmp_path, kind):
    store, rows = link_store(tmp_path, **KINDS[kind]), rows_of(edge_table(), **KINDS[kind])
    train, valid, test = (unordered(pairs_of(store, split)) for split in SPLITS)
    assert train | valid | test == unordered(rows)
    assert len(train) + len(valid) + len(test) == (count := len(unordered(rows)))
    assert (len(valid), len(test)) == pytest.approx((0.05 * count, 0.1 * count), abs=1)
    listed = [pair for split in SPLITS[1:] for pair in pairs_of(store, split)]
    assert len(listed) == len(set(listed)) and set(listed) <= rows
    if store.meta.directed:
        assert {*listed, *pairs_of(store, "train")} == rows
    assert store.meta.examples.counts.train == len(pairs_of(store, "train")) // (
        2 - store.meta.directed
    )


def test_the_split_follows_its_seed_and_not_the_order_of_the_rows(tmp_path):
    def tested(name, edges, **split):
        return unordered(pairs_of(link_store(tmp_path / name, edges, split=split), "test"))

    edges = edge_table()
    assert tested("a", edges) == tested("b", edges[::-1]) != tested("c", edges, seed=1)


@pytest.mark.parametrize(
    ("dataset", "shares"),
    [
        ({"split": {"train": 0.6, "valid": 0.2, "test": 0.2}}, (0.2, 0.2)),
        ({"split": {"test": 0.2}}, (0.05, 0.2)),
        ({"split": {"train": 0.4}}, (0.2, 0.4)),
        ({"split": {"seed": 3}}, (0.05, 0.1)),
        ({"preset": "products-shaped"}, (0.05, 0.1)),
    ],
)
def test_given_shares_reach_the_import_even_if_they_are_those_of_nodes(dataset, shares):
    experiments = {"e": {"dataset": "d", "task": "links"}}
    plan = Plan({"datasets": {"d": {"format": "synthetic"} | dataset}, "experiments": experiments})
    (job,) = plan.graphs.values()
    assert Dataset.parse(json.loads(job.dataset)).link_shares() == pytest.approx(shares)


@pytest.mark.parametrize("directed", [False, True])
def test_by_time_nothing_later_than_the_training_links_adds_to_a_weight(tmp_path, directed):
    edges = edge_table().assign(day=np.random.default_rng(0).integers(200, size=1500))
    table = (edges, {"time": "day", "repeats": "count"})
    # With a given test the graph is static, and only validation is split by time.
    edges = edges[edges["source"] != edges["target"]]
    last = edges.loc[edges["day"].idxmax(), ["source", "target"]].tolist()
    links = {"test": saved(tmp_path / "t.csv", [last])}
    store = link_store(tmp_path, table, split={"by": "time"}, directed=directed, links=links)
    edges = edges[~(edges["source"].isin(last) & edges["target"].isin(last))]
    pair = [frozenset(ends) for ends in zip(edges["source"], edges["target"], strict=True)]
    began = edges.groupby(pd.factorize(pd.Series(pair))[0])["day"].min()
    began = dict(zip(dict.fromkeys(pair), began, strict=True))
    train, valid = ([began[p] for p in unordered(pairs_of(store, s))] for s in SPLITS[:2])
    assert max(train) < min(valid)
    assert len(train + valid) == len(began) == pytest.approx(len(train) / 0.95, rel=0.02)

    early = edges[edges["day"] <= max(train)]
    if not directed:
        early = pd.concat([early, early.rename(columns={"source": "target", "target": "source"})])
    assert (
        edge_values(store, store.csr.weights) == early.value_counts(["source", "target"]).to_dict()
    )


def test_own_pairs_are_taken_out_of_the_edges_and_true_links_out_of_the_negatives(tmp_path, caplog):
    edges = edge_table()
    u, v = min(rows_of(edges))
    links = {
        "test": saved(tmp_path / "t.csv", [(v, u), (5, 5), (0, 1)]),
        "test_negatives": saved(tmp_path / "n.csv", [(1, 0), max(rows_of(edges)), (3, 4), (2, 3)]),
    }
    store = link_store(tmp_path, edges, links=links)
    assert pairs_of(store, "test") == [(v, u), (0, 1)]
    assert [p for p in pairs_of(store, "test_negatives") if p[0] != p[1]] == [(3, 4), (2, 3)]
    assert "2 pairs of test_negatives are links" in caplog.text
    others = unordered(pairs_of(store, "train")) | unordered(pairs_of(store, "valid"))
    assert others == unordered(rows_of(edges) - {(u, v), (v, u)})


def test_a_dropped_link_takes_its_own_negatives_along(tmp_path):
    negatives = [(0, 2), (0, 999), (777, 1), (777, 2), (1, 3), (1, 4)]
    links = {
        "valid": saved(tmp_path / "v.csv", [(0, 1), (777, 3), (1, 2)]),
        "valid_negatives": saved(tmp_path / "n.csv", negatives),
    }
    store = link_store(tmp_path, links=links, unknown_nodes="drop")
    assert pairs_of(store, "valid_negatives") == [(0, 2), (0, 0), (1, 3), (1, 4)]
    assert (
        negatives_of_each(
            LinkExamples(store).pairs["valid"], LinkExamples(store).pairs["valid_negatives"]
        )
        == 2
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"header": False, "sep": "\t"},
        {"sep": ";", "encoding": "utf-16"},
        {"encoding": "utf-8-sig", "lineterminator": "\r\n", "columns": ["target", "source"]},
    ],
)
def test_a_file_of_pairs_names_each_side_by_its_own_text_ids(tmp_path, options):
    edges, pairs = "é" + edge_table().astype(str), [("é3", "é8"), ("é4", "new")]
    links = {"test": saved(tmp_path / "t.csv", pairs, **options)}
    store = link_store(tmp_path, edges, links=links, bipartite=True, unknown_nodes="add")
    assert store.ids[LinkExamples(store).pairs["test"]].tolist() == list(map(list, pairs))
    assert store.node_types[LinkExamples(store).pairs["test"]].tolist() == [[0, 1]] * 2


@pytest.mark.parametrize(
    ("pairs", "keys", "message"),
    [
        ([(600, 500)], {}, "links.test: .*line 2: the graph has no node '600'; .*unknown_n"),
        ([(0, 1), (2, "007")], {}, "line 3: the graph has no node '007'"),
        ([(600, 500)], {"bipartite": True}, "has no source '600'"),
        ([(3, 3)], {}, "the test split has no links"),
        ([], {}, "links.test: .*t.csv has no pairs"),
        ([(0, 1)], {"split": {"valid": 1e-6}}, r"the valid split has no links \(train 1,"),
        ([(0, 1)], {"split": {"train": 0.5, "valid": 0.1, "test": 0.1}}, "add up to 1"),
    ],
)
def test_bad_pairs_and_empty_splits_are_named(tmp_path, pairs, keys, message):
    with pytest.raises(HubwarpError, match=message):
        link_store(tmp_path, links={"test": saved(tmp_path / "t.csv", pairs)}, **keys)


@pytest.mark.parametrize("bipartite", [False, True])
def test_a_held_out_link_may_end_at_a_node_without_a_training_link(tmp_path, bipartite):
    links = {"test": saved(tmp_path / "t.csv", [(0, 1), (2, 500)])}
    store = link_store(tmp_path, links=links, bipartite=bipartite)
    tested = LinkExamples(store).pairs["test"]
    assert store.ids[tested].tolist() == [[0, 1], [2, 500]]
    assert store.csr.in_degree()[tested[1, 1]] == 0


def test_columns_that_could_be_either_side_are_refused_and_guarded_ids_are_found(tmp_path):
    (path := tmp_path / "t.csv").write_text("item,user\n1,2\n")
    edges = edge_table().set_axis(["user_id", "item_id"], axis=1)
    with pytest.raises(HubwarpError, match="not clear which of 'item', 'user' holds the sources"):
        link_store(tmp_path, edges, links={"test": str(path)}, bipartite=True)
    path.write_text("item_id,user_id\n'=x1,=x2\n")
    store = link_store(
        tmp_path, "=x" + edges.astype(str), links={"test": str(path)}, bipartite=True
    )
    assert store.ids[LinkExamples(store).pairs["test"]].tolist() == [["=x2", "=x1"]]


def test_links_of_one_time_cannot_be_split(tmp_path):
    table = (edge_table().assign(day=3), {"time": "day"})
    with pytest.raises(HubwarpError, match=r"valid split has no examples.*one time stay together"):
        link_store(tmp_path, table, split={"by": "time"})


@pytest.mark.parametrize("kind", KINDS)
def test_drawn_negatives_are_fixed_on_the_right_side_and_never_links(tmp_path, kind):
    edges = edge_table(nodes=30, edges=500, groups=1)  # Most pairs are links.
    edges = pd.concat([edges, pd.DataFrame({"source": 0, "target": range(30)})])
    store = link_store(tmp_path, edges, **KINDS[kind], split={"valid": 0.05, "test": 0.3})
    pairs = LinkExamples(store).negatives("test", 7)
    assert np.array_equal(pairs, LinkExamples(store).negatives("test", 7))
    assert negatives_of_each(LinkExamples(store).pairs["test"], pairs) == 7
    named = names(store)[pairs]
    absent = named[:, 0] == named[:, 1]
    assert (named[~absent, 0] != 0).all() and np.mean(absent[named[:, 0] != 0]) < 0.05
    assert not unordered(named[~absent].tolist()) & unordered(rows_of(edges, **KINDS[kind]))
    assert len(store.meta.node_types) == 1 or (named[~absent, 1] < 0).all()


@pytest.mark.parametrize(
    ("keys", "model"),
    [({}, "lightgcn"), ({"bipartite": True}, "lightgcn"), ({"features.path": "x.csv"}, "gcn")],
)
def test_init_writes_a_config_from_an_edge_file(tmp_path, monkeypatch, keys, model):
    monkeypatch.chdir(tmp_path)
    edge_table().to_csv("e.csv", index=False)
    pd.DataFrame({"id": range(120), "x": np.arange(120) / 7}).to_csv("x.csv", index=False)
    config = yaml.safe_load(starter_config(tmp_path / "e.csv", None, None, keys=keys, task="links"))
    assert config["experiments"]["baseline"]["model"]["name"] == model
    (graph,) = Plan(config).graphs.values()
    assert json.loads(graph.dataset)["task"] == "links"
    with pytest.raises(HubwarpError, match="'link' is not a task; did you mean 'links'"):
        starter_config(tmp_path / "e.csv", None, None, task="link")


def ogbl_layout(folder, name, **options):
    """A synthetic graph in the layout of one of OGB's sets."""
    rng, edges = np.random.default_rng(0), np.array(sorted(rows_of(edge_table())))
    edges = rng.permutation(edges[edges[:, 0] < edges[:, 1]])
    valid, test, train = np.split(edges, [20, 50])
    graph = {"edge_index": train.T, "node_feat": rng.random((120, 3), np.float32)}
    if name == "ogbl-collab":
        graph["edge_index"] = np.hstack([train.T, train[:9].T])
        graph["edge_weight"] = rng.integers(1, 4, len(train) + 9)
        graph["edge_year"] = np.full(len(train) + 9, 2000)
    if name == "ogbl-citation2":
        graph["node_year"] = np.full(120, 2000)
    kind = "throughput" if name == "ogbl-ppa" else "time"
    write_layout(folder, graph, np.zeros(120), {}, split_name=kind)
    (folder / "raw/node-label.csv.gz").unlink()
    for split, pairs in (("train", train), ("valid", valid), ("test", test)):
        arrays = {
            "edge": pairs,
            "edge_neg": pairs + np.array([0, 1]) * (1 - pairs[:, 1:] // 119 * 2),
        }
        if name == "ogbl-citation2":
            arrays = {"source_node": pairs[:, 0], "target_node": pairs[:, 1]}
            arrays["target_node_neg"] = (pairs[:, :1] + np.arange(1, 5)) % 120
        torch.save(arrays, folder / f"split/{kind}/{split}.pt", **options)
    return folder


@pytest.mark.parametrize(
    ("name", "metric"),
    [("ogbl-collab", "hits@50"), ("ogbl-ppa", "hits@100"), ("ogbl-citation2", "mrr")],
)
@pytest.mark.filterwarnings("ignore:Environment variable TORCH_FORCE")
@pytest.mark.parametrize("as_zip", [False, True])
def test_ogbs_layouts_read_as_with_its_own_loader(tmp_path, monkeypatch, name, metric, as_zip):
    from ogb.linkproppred import LinkPropPredDataset

    folder = tmp_path / name.replace("-", "_")
    ogbl_layout(folder, name, _use_new_zipfile_serialization=as_zip)
    path = zipped(folder) if as_zip else str(folder)
    store = import_source(tmp_path, task="links", format="ogb", path=path)
    assert catalog.describe(name, tmp_path).metric == metric
    assert "task: links" in starter_config(tmp_path / path, None, None)

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # These files are the test's own.
    theirs = LinkPropPredDataset(name, str(tmp_path))
    assert unordered(edge_pairs(store.csr)) == unordered(theirs[0]["edge_index"].T.tolist())
    assert np.allclose(store.features, theirs[0]["node_feat"])
    if name == "ogbl-collab":
        assert store.csr.weights.sum() == theirs[0]["edge_weight"].sum()
    for split in ("valid", "test"):
        given, negatives = (
            theirs.get_edge_split()[split],
            LinkExamples(store).pairs[f"{split}_negatives"],
        )
        if name == "ogbl-citation2":
            assert np.array_equal(
                LinkExamples(store).pairs[split].T, [given["source_node"], given["target_node"]]
            )
            assert np.array_equal(negatives[:, 1].reshape(-1, 4), given["target_node_neg"])
            assert negatives_of_each(LinkExamples(store).pairs[split], negatives) == 4
        else:
            assert np.array_equal(LinkExamples(store).pairs[split], given["edge"])
            assert np.array_equal(negatives, given["edge_neg"])


class Folder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"edge": Folder()}, "valid.pt is not read, as it asks for posix.mkdir"),
        ({"edge": np.array([[0, 120]])}, "valid.pt name node 120"),
        ({"edge": np.arange(4)}, "valid.pt holds no pairs"),
        ([1], "valid.pt is not read, as it is damaged"),
    ],
)
def test_a_split_file_runs_no_code_and_its_faults_are_named(
    tmp_path, monkeypatch, content, message
):
    monkeypatch.chdir(tmp_path)
    folder = ogbl_layout(tmp_path / "set", "ogbl-collab")
    torch.save(content, folder / "split/time/valid.pt")
    assert zipfile.is_zipfile(folder / "split/time/valid.pt")
    with pytest.raises(HubwarpError, match=message):
        import_source(tmp_path, task="links", format="ogb", path=str(folder))
    assert not (tmp_path / "made").exists()
    with pytest.raises(HubwarpError, match="set `task: links`"):
        import_source(tmp_path, format="ogb", path=str(folder))
