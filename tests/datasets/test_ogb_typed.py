"""OGB's layouts with several types of node, against ogb's own loader."""

import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from hubwarp.config.dataset import Dataset
from hubwarp.data.catalog import catalog
from hubwarp.data.formats.layout import source_files
from hubwarp.data.stage import import_dataset
from hubwarp.errors import HubwarpError
from hubwarp.planning.datasets import is_typed
from hubwarp.store.events import EventExamples
from hubwarp.store.examples import NodeExamples
from hubwarp.store.record import SPLITS
from hubwarp.store.store import GraphStore
from ogb_layout import read_with_ogb, zipped
from support import import_source

RNG = np.random.default_rng(0)
SIZES = {"paper": 30, "author": 12, "venue": 3}
COUNTS = {
    ("paper", "cites", "paper"): 50,
    ("author", "writes", "paper"): 40,
    ("paper", "in", "venue"): 20,
    ("author", "in", "venue"): 2,
}
EDGES = {
    key: np.stack([RNG.integers(SIZES[end], size=count) for end in key[::2]])
    for key, count in COUNTS.items()
}
FEATURES = {name: RNG.normal(size=(SIZES[name], 3)).astype("f4") for name in ("paper", "venue")}
LABELS = RNG.permutation(30)[:, None] % 3
PARTS = dict(zip(SPLITS[1:], np.split(RNG.permutation(30), [16, 22]), strict=True))


def save(path, values, header=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(values).to_csv(f"{path}.csv.gz", header=header, index=False)


def csv_layout(root):
    """Returns a folder in ogbn-mag's form, and what ogb reads from it."""
    folder = root / "mag"
    save(folder / "raw/num-node-dict", [SIZES], header=True)
    save(folder / "raw/triplet-type-list", list(EDGES))
    for key, pairs in EDGES.items():
        save(folder / "raw/relations" / "___".join(key) / "edge", pairs.T)
        save(folder / "raw/relations" / "___".join(key) / "num-edge-list", [COUNTS[key]])
    for name, rows in FEATURES.items():
        save(folder / "raw/node-feat" / name / "node-feat", rows)
    save(folder / "raw/node-feat/paper/node_year", LABELS)
    save(folder / "raw/node-label/paper/node-label", LABELS)
    for name in ("raw/nodetype-has-label", "split/time/nodetype-has-split"):
        save(folder / name, [{each: each == "paper" for each in SIZES}], header=True)
    for name, nodes in PARTS.items():
        save(folder / "split/time/paper" / name, nodes)
    (folder / "RELEASE_v2.txt").touch()
    (folder / "processed").mkdir()
    return folder, read_with_ogb("ogbn-mag", folder)


def binary_layout(root):
    """ogb's DatasetSaver writes this one."""
    from ogb.io import DatasetSaver
    from ogb.io.read_graph_raw import read_binary_heterograph_raw

    saver = DatasetSaver("ogbn-own", is_hetero=True, version=1, root=str(root / "saved"))
    graph = {"edge_index_dict": EDGES, "num_nodes_dict": SIZES, "node_feat_dict": FEATURES}
    with mock.patch("builtins.print"):
        saver.save_graph_list([graph])
    saver.save_target_labels({"paper": LABELS})
    splits = {name: {"paper": nodes} for name, nodes in PARTS.items()}
    saver.save_split(splits, "time")
    folder = shutil.copytree(saver.dataset_dir, root / "own")
    (graph,) = read_binary_heterograph_raw(folder / "raw")
    return folder, (graph, dict(np.load(folder / "raw/node-label.npz")), splits)


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize("layout", [csv_layout, binary_layout])
def test_the_store_holds_what_ogbs_loader_reads(tmp_path, layout, as_zip):
    folder, (graph, labels, splits) = layout(tmp_path)
    source = {"format": "ogb", "path": zipped(folder) if as_zip else str(folder)}
    dataset = Dataset.parse({"name": "own", "source": source})
    hashes = dict.fromkeys(source_files(dataset.source), "")
    assert is_typed(dataset.model_copy(update={"hashes": hashes}))
    import_dataset(dataset.for_task("classification", as_events=True), tmp_path / "store")
    store = GraphStore(tmp_path / "store")
    meta = store.meta
    assert {each.name: each.nodes for each in meta.node_types} == graph["num_nodes_dict"]
    names = [each.name for each in meta.node_types]
    types = np.repeat(names, [each.nodes for each in meta.node_types])
    assert [each.name for each in meta.relations] == [
        "author.in.venue",
        "writes",
        "cites",
        "paper.in.venue",
    ]

    targets = np.repeat(np.arange(meta.nodes), np.diff(store.csr.indptr))
    codes = np.load(tmp_path / "store/relations.npy")
    for code, (key, pairs) in enumerate(sorted(graph["edge_index_dict"].items())):
        ends = [each[codes == 2 * code] for each in (store.csr.indices, targets)]
        assert [set(types[each]) for each in ends] == [{key[0]}, {key[2]}]
        wanted = [(a, b) for a, b in pairs.T.tolist() if a != b or key[0] != key[2]]
        assert sorted(zip(*(store.ids[each].tolist() for each in ends), strict=True)) == sorted(
            wanted
        )

    features = np.load(tmp_path / "store/features.npy")
    for each in meta.node_types[1:]:
        own = features[types == each.name, each.first_column : each.first_column + 3]
        np.testing.assert_allclose(own, graph["node_feat_dict"][each.name], rtol=1e-6)
    examples = EventExamples.of(store)
    papers = store.ids[examples.ends[:, 0]]
    assert set(types[examples.ends[:, 0]]) == {"paper"}
    np.testing.assert_array_equal(examples.labels, labels["paper"][papers, 0])
    for name, nodes in splits.items():
        assert set(papers[examples.split == SPLITS.index(name)]) == set(nodes["paper"])


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("raw/relations/paper___in___venue/edge", [[0, 3]] * 20, "venue ids of paper___in___venue"),
        ("raw/relations/paper___in___venue/edge", [[0, 1]], "says 20 edges, but 1 are listed"),
        (
            "raw/triplet-type-list",
            [["paper", "likes", "venue"]],
            "likes___venue/edge.csv.gz is missing",
        ),
        ("raw/node-label/paper/node-label", LABELS[1:], "30 nodes and 29 labels"),
        ("raw/node-label/venue/node-label", [0, 1, 0], "2 types of node have labels"),
        ("raw/node-feat/venue/node-feat", [[1.5]], "1 rows of features but 3"),
        ("raw/num-node-dict", [list(SIZES), [1, 2, 3], [1, 2, 3]], "give one graph"),
        ("split/time/paper/test", [30], "test split's ids name node 30"),
    ],
)
def test_a_wrong_table_is_named(tmp_path, name, values, message):
    folder, _ = csv_layout(tmp_path)
    save(folder / name, values)
    with pytest.raises(HubwarpError, match=message):
        import_source(tmp_path, format="ogb", path=str(folder))


def test_a_type_blind_model_gets_the_same_labels_and_the_catalog_has_mag(tmp_path):
    store = import_source(tmp_path, format="ogb", path=str(csv_layout(tmp_path)[0]))
    labels = NodeExamples.of(store).labels
    assert labels.tolist() == [-1] * 12 + LABELS.ravel().tolist() + [-1] * 3
    mag = catalog.describe("ogbn-mag", tmp_path)
    assert (mag.classes, mag.metric, is_typed(mag)) == (349, "accuracy", True)
    assert not is_typed(catalog.describe("ogbn-arxiv", tmp_path))
    assert catalog.remote_files("ogbn-mag")["mag.zip"].url.startswith("https://")
