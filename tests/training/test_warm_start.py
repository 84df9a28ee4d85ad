"""`train.init_from` on data that has changed. The graphs are synthetic."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import hubwarp
from hubwarp.errors import HubwarpError
from hubwarp.store.store import GraphStore
from links.graphs import edge_table, link_store, names
from support import ROOT, reordered_store, train
from tables_support import written

STILL = "epochs: 1, lr: 1e-12"


def people(count=90):
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": [f"p{n}" for n in range(count)]})
    nodes[["age", "spend", "visits"]] = rng.normal(size=(count, 3))
    nodes["town"] = np.resize(["north", "south", "west"], count)
    labels = nodes[["id"]].assign(label=np.resize(["gold", "gold", "plain", "trial"], count))
    split = nodes[["id"]].assign(split=np.resize(["train"] * 3 + ["valid", "test"], count))
    edges = pd.DataFrame(rng.choice(nodes["id"], (4 * count, 2)), columns=["source", "target"])
    return nodes, labels, split, edges


def node_store(folder, nodes, labels, split, edges):
    tables = {"edges": edges, "features": (nodes, {"categorical": "town"})}
    return reordered_store(folder, **written(folder, tables | {"labels": labels, "split": split}))


def logits(job):
    """By id and class, relative to the class `gold`."""
    table = hubwarp.load_run(job.out).predict().set_index("node").filter(like="probability_")
    return np.log(table).sub(np.log(table["probability_gold"]), axis=0)


@pytest.mark.parametrize(
    "model",
    [
        "gcn",
        "sage, norm: layer, residual: linear, head: true, counts: true",
        "gin, embedding: 4",
        "mlp, encoder: true, residual: linear, counts: true",
        "gatv2, head: true",
        "lightgcn",
        f"'{ROOT}/examples/own_model.py:Residual', embedding: 3",
    ],
    ids=lambda model: model.rpartition(":Residual")[1] or model,
)
def test_features_and_classes_go_by_name_and_new_ones_start_fresh(make_job, tmp_path, model):
    nodes, labels, split, edges = people()
    before = node_store(tmp_path / "before", nodes, labels, split, edges)
    train(first := make_job(f"model: {{name: {model}}}", store=before))

    # The new column is zero, and the new node has no edges, so neither changes the others' logits.
    added = pd.DataFrame({"id": ["a"], "age": 0, "spend": 0, "visits": 0, "town": "east"})
    nodes = pd.concat([nodes, added]).assign(zero=0.0)
    nodes = nodes[["id", "zero", "town", "visits", "age", "spend"]]
    labels = pd.concat([labels, added[["id"]].assign(label="bronze")])
    split = pd.concat([split, added[["id"]].assign(split="train")])
    after = node_store(tmp_path / "after", nodes, labels, split, edges)
    text = f"model: {{name: {model}}}, train: {{{STILL}, init_from: {first.out}}}"
    train(second := make_job(text, store=after, seed=1))

    expected, found = logits(first), logits(second)
    assert found.shape == (91, 4) and expected.std().max() > 1e-3
    assert np.allclose(found.loc[expected.index, expected.columns], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("before", "after"),
    [(["age", "Age"], ["age", "Age"]), (["age", "spend"], ["AGE", "Spend"])],
    ids=["two columns", "one column"],
)
def test_names_that_differ_in_case_get_their_own_weights(make_job, tmp_path, before, after):
    nodes, *rest = people()
    nodes = nodes.drop(columns="visits")
    stores = [
        node_store(tmp_path / "before", nodes.set_axis(["id", *before, "town"], axis=1), *rest),
        node_store(
            tmp_path / "after",
            nodes.set_axis(["id", *after, "town"], axis=1).iloc[:, [0, 2, 1, 3]],
            *rest,
        ),
    ]
    train(first := make_job("", store=stores[0]))
    train(second := make_job(f"train: {{{STILL}, init_from: {first.out}}}", store=stores[1]))
    assert np.allclose(logits(second), logits(first), atol=1e-4)


@pytest.mark.parametrize("name", ["gat", "gatv2", "transformer"])
def test_each_output_head_moves_its_classes(make_job, tmp_path, name):
    nodes, labels, split, edges = people()
    labels = labels[labels["label"] != "trial"]
    split, model = split.loc[labels.index], f"model: {{name: {name}, output_heads: 3}}"
    stores = []
    for positive in ("gold", "plain"):  # The positive class comes second.
        given = (labels, {"positive": positive})
        stores.append(node_store(tmp_path / positive, nodes, given, split, edges))
    assert (
        GraphStore(stores[0]).meta.examples.classes
        == GraphStore(stores[1]).meta.examples.classes[::-1]
    )
    train(first := make_job(model, store=stores[0]))
    text = f"{model}, train: {{{STILL}, init_from: {first.out}}}"
    train(second := make_job(text, store=stores[1], seed=1))
    expected = logits(first)
    assert np.allclose(logits(second)[expected.columns], expected, atol=1e-4)


SKIPPING = """
import torch

class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels, **_):
        super().__init__()
        self.first = torch.nn.Linear(in_channels, 5)
        self.last = torch.nn.Linear(5 + in_channels, out_channels)

    def forward(self, layer, x, block):
        x = x[: block.num_targets]
        return self.last(x) if layer else torch.cat([self.first(x).relu(), x], dim=1)
"""


def test_a_model_whose_weights_lie_otherwise_is_refused(make_job, tmp_path):
    (tmp_path / "own.py").write_text(SKIPPING)
    nodes, *rest = people()
    model = f"model: {{name: '{tmp_path}/own.py:Net'}}"
    train(first := make_job(model, store=node_store(tmp_path / "before", nodes, *rest)))
    after = node_store(tmp_path / "after", nodes[["id", "town", "spend", "age", "visits"]], *rest)
    with pytest.raises(HubwarpError, match="cannot be matched to them by name"):
        train(make_job(f"{model}, train: {{init_from: {first.out}}}", store=after))


def test_counts_may_be_turned_on(make_job):
    _, epochs = train(first := make_job(""))
    text = f"model: {{counts: true}}, train: {{{STILL}, init_from: {first.out}}}"
    assert train(make_job(text, seed=1))[0].valid_score == epochs["valid_score"].max()


def held_out_links(folder, edges):
    folder.mkdir()
    edges[:60].to_csv(folder / "valid.csv", index=False)
    edges[60:120].to_csv(folder / "test.csv", index=False)
    return {split: str(folder / f"{split}.csv") for split in ("valid", "test")}


@pytest.mark.parametrize("bipartite", [False, True])
def test_embeddings_go_by_id_and_side(make_job, device, tmp_path, bipartite):
    edges = edge_table().query("source < target").drop_duplicates()
    keys = {"bipartite": bipartite, "links": held_out_links(tmp_path / "held", edges)}
    more = pd.DataFrame({"source": [500] * 40 + ["new"], "target": [*range(60, 100), 7]})
    before = link_store(tmp_path / "before", edges, **keys)
    after = link_store(tmp_path / "after", pd.concat([edges, more]), **keys)
    text = "task: links, model: {name: lightgcn}, sampler: {batch_size: 64}, "
    text += "train: {metric: roc_auc, %s}"
    train(first := make_job(text % "epochs: 2", device, before.folder))
    still = text % f"{STILL}, init_from: {first.out}"
    train(second := make_job(still, device, after.folder, seed=1))

    def rows(job, store):
        sides = store.node_types.tolist()
        table = torch.load(job.out / "model.pt")["node_vectors"]
        return dict(zip(zip(map(str, store.ids), sides, strict=True), table, strict=True))

    expected, found = rows(first, before), rows(second, after)
    assert list(expected) != list(found)[: len(expected)] and len(names(before)) < len(found)
    torch.testing.assert_close({key: found[key] for key in expected}, expected)

    shutil.rmtree(before.folder)
    with pytest.raises(HubwarpError, match=r"the store that \S+ was trained on is gone"):
        train(make_job(still, device, after.folder))
