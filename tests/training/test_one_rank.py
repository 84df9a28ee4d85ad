import json

import numpy as np
import pandas as pd
import pytest
import torch
import torch_geometric.nn
from sklearn.metrics import f1_score

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.errors import HubwarpError
from hubwarp.inference import host_matrices as tables
from hubwarp.inference.chunked import ChunkedInference
from hubwarp.inference.inference import Readout
from hubwarp.models.network import Network
from hubwarp.prediction.evaluate import evaluate
from hubwarp.reports.summarize import list_runs
from hubwarp.runs.records import SCORES
from hubwarp.runtime import group
from hubwarp.runtime.launch import launch
from hubwarp.runtime.world import World
from hubwarp.sampling.draws import CpuSampler
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore
from hubwarp.tasks.metrics import score
from support import (
    edge_pairs,
    random_arrays,
    relative_error,
    reordered_store,
    sample,
    save_npz,
    train,
)


def mlp(outputs):
    nn = torch.nn
    return nn.Sequential(nn.Linear(16, 16), nn.LayerNorm(16), nn.ReLU(), nn.Linear(16, outputs))


def pyg_twin(name, state):
    nn = torch_geometric.nn
    convs = {
        "gcn": lambda: [nn.GCNConv(16, 16), nn.GCNConv(16, 4)],
        "sage": lambda: [nn.SAGEConv(16, 16), nn.SAGEConv(16, 4)],
        "gat": lambda: [nn.GATConv(16, 16, 4), nn.GATConv(64, 4, concat=False)],
        "gatv2": lambda: [nn.GATv2Conv(16, 16, 4), nn.GATv2Conv(64, 4, concat=False)],
        "transformer": lambda: [nn.TransformerConv(16, 16, 4), nn.TransformerConv(64, 4)],
        "gin": lambda: [nn.GINConv(mlp(n), train_eps=True) for n in (16, 4)],
    }[name]()
    twin = torch.nn.ModuleDict({"convs": torch.nn.ModuleList(convs)})
    twin.load_state_dict(state)
    return twin.double()


def pyg_logits(twin, store):
    x, edges = torch.tensor(store.features).double(), torch.tensor(edge_pairs(store.csr)).T
    return twin.convs[1](twin.convs[0](x, edges).relu(), edges)


@pytest.mark.parametrize("name", ["gcn", "sage", "gin", "gat", "gatv2", "transformer"])
def test_whole_neighbourhoods_give_pygs_full_batch_losses(make_job, device, name):
    job = make_job(f"model: {{name: {name}, dropout: 0}}, sampler: {{fanouts: [-1, -1]}}", device)
    store = GraphStore(job.store)
    torch.manual_seed(job.seed)
    twin = pyg_twin(name, Network(job.settings, 16, 4).state_dict())
    optimizer = torch.optim.Adam(twin.parameters(), 0.01, weight_decay=5e-4)
    nodes, labels, losses = (
        NodeExamples.of(store).nodes_in("train"),
        torch.tensor(NodeExamples.of(store).labels).long(),
        [],
    )
    for _ in range(3):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(pyg_logits(twin, store)[nodes], labels[nodes])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert train(job)[1]["loss"].tolist() == pytest.approx(losses, rel=2e-4)


@pytest.mark.parametrize("name", ["gcn", "sage", "gin", "gat", "gatv2", "transformer"])
def test_inference_in_small_spilled_chunks_is_exact(make_job, device, name, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_SPILL_BYTES", 1000)
    monkeypatch.setattr(tables, "free_ram", lambda: 0)
    job = make_job(f"model: {{name: {name}}}")
    store, model = GraphStore(job.store), Network(job.settings, 16, 4)
    expected = pyg_logits(pyg_twin(name, model.state_dict()), store)
    nodes, scratch = NodeExamples.of(store).nodes_in("valid"), tmp_path / "scratch"
    scratch.mkdir()
    world, spilled, original = World(torch.empty(0, device=device).device), [], group.new_descriptor
    monkeypatch.setattr(group, "new_descriptor", lambda at: spilled.append(at) or original(at))
    scorer = ChunkedInference(store.csr, Readout(model.to(device)), nodes, world, chunk_bytes=2**14)
    logits = scorer.run(FeatureStore(HostFeatures(store.features, world.device)), scratch).outputs
    assert spilled == [scratch, scratch]
    assert relative_error(torch.tensor(logits), expected[nodes]) < 1e-5
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("chunk_bytes", [2**14, 2**18, 2**30])
def test_a_rehearsed_inference_follows_the_model(make_job, device, chunk_bytes, tmp_path):
    job = make_job("")
    store, model = GraphStore(job.store), Network(job.settings, 16, 4).to(device)
    features = FeatureStore(HostFeatures(store.features, model.convs[0].bias.device))
    scorer = ChunkedInference(
        store.csr,
        Readout(model),
        NodeExamples.of(store).nodes_in("valid"),
        World(features.host.device),
        chunk_bytes,
    )
    scorer.rehearse(features, tmp_path)
    for _ in range(2):
        model.convs[0].reset_parameters()
        logits = scorer.run(features, tmp_path).outputs
        expected = pyg_logits(pyg_twin("gcn", model.state_dict()), store)[scorer.nodes]
        assert relative_error(torch.tensor(logits), expected) < 1e-5


@pytest.mark.parametrize(
    "model",
    ["name: gcn", "name: sage, aggr: sum", "name: sage, aggr: max", "name: gin", "name: gat"],
)
@pytest.mark.parametrize("precision", ["tf32", "bf16"])
def test_each_model_learns_from_samples(make_job, device, model, precision):
    text = "sampler: {fanouts: [4, 4], batch_size: 100}, train: {epochs: 8, precision: %s}"
    results, _ = train(make_job(f"model: {{{model}, dropout: 0.1}}, {text % precision}", device))
    assert results.valid_score > 0.6  # Chance is 0.25.


def test_a_sampled_sum_estimates_the_whole_one(make_job):
    job = make_job("model: {name: sage, aggr: sum}")
    csr, conv = GraphStore(job.store).csr, Network(job.settings, 16, 4).convs[0]
    outputs = []
    for fanout in (2, -1):
        inputs, (block,) = sample(csr, np.arange(50), [fanout])
        outputs.append(conv(torch.ones(len(inputs), 16), block))
    assert relative_error(*outputs) < 1e-5


@pytest.mark.parametrize("sampler", ["batch_size: 128", "global_batch_size: 70, shuffle: global"])
def test_each_training_vertex_is_trained_once_an_epoch_in_a_new_order(
    make_job, monkeypatch, sampler
):
    epochs, original = {}, CpuSampler.draw

    def spy(self, targets, fanouts, counters=(), *hidden, **options):
        if counters and counters[0] == 5:
            epochs.setdefault(counters[1], []).extend(targets.tolist())
        return original(self, targets, fanouts, counters, *hidden, **options)

    job = make_job(f"sampler: {{{sampler}}}", seed=5)
    launch("hubwarp.training.probe", job.model_copy(update={"out": job.out.with_name("probe")}))
    monkeypatch.setattr(CpuSampler, "draw", spy)
    train(job.model_copy(update={"probe": job.out.with_name("probe")}))
    evaluate(job.store, job.out)
    assert epochs[1] != epochs[2]
    assert [sorted(each) for each in epochs.values()] == [
        NodeExamples.of(GraphStore(job.store)).nodes_in("train").tolist()
    ] * 3


def test_early_stopping_keeps_the_best_epochs_model(make_job):
    job = make_job("train: {epochs: 200, patience: 4, eval_every: 2, lr: 0.1}")
    results, epochs = train(job)
    assert len(epochs) == results.best_epoch + 4 < 200
    assert epochs["valid_score"].notna().tolist() == [False, True] * (len(epochs) // 2)
    store, twin = GraphStore(job.store), pyg_twin("gcn", torch.load(job.out / "model.pt"))
    valid = NodeExamples.of(store).nodes_in("valid")
    accuracy = np.mean(
        pyg_logits(twin, store).argmax(dim=1).numpy()[valid] == NodeExamples.of(store).labels[valid]
    )
    assert accuracy == results.valid_score == pytest.approx(epochs["valid_score"].max())


def test_predictions_are_in_the_users_ids_and_label_names(make_job, tmp_path, device):
    arrays = random_arrays(nodes=90, edges=100)
    names = np.array(["NA", 'a, "b"', "é"])
    arrays |= {"x": np.eye(3)[arrays["y"]], "y": names[arrays["y"]]}
    arrays["y"][::10] = ""
    store = reordered_store(tmp_path, **save_npz(tmp_path, arrays), honest_columns=[1, 2, 3])
    job = make_job("model: {name: sage, dropout: 0}, train: {epochs: 40, lr: 0.05}", device, store)
    train(job)
    evaluate(store, job.out)
    table = pd.read_csv(job.out / "predictions.csv", keep_default_na=False)
    assert list(table) == ["node", "prediction", "probability", "split", "label"]
    assert table["node"].tolist() == list(range(90))
    right = table["prediction"] == np.tile(names, 30)
    assert right.mean() > 0.85
    assert table["label"].tolist() == arrays["y"].tolist()
    assert table["probability"].between(1 / 3, 1).all()
    assert table.index[table["split"] == "none"].tolist() == list(range(0, 90, 10))
    assert SCORES.read(job.out).test_score == right[table["split"] == "test"].mean()


def test_balanced_class_weights_rescue_a_rare_class(make_job, tmp_path):
    arrays = random_arrays(nodes=2000, edges=0, width=1)
    arrays["y"] = np.arange(2000) < 60
    arrays["x"][:60] += 1
    store, recalled = reordered_store(tmp_path, **save_npz(tmp_path, arrays)), []
    for weight in ("none", "balanced"):
        text = f"train: {{epochs: 30, lr: 0.05, metric: macro_f1, class_weight: {weight}}}"
        train(job := make_job(text, store=store))
        evaluate(store, job.out)
        recalled.append(pd.read_csv(job.out / "predictions.csv")["prediction"][:60].mean())
    assert recalled[0] < 0.1 < 0.5 < recalled[1]


def test_metrics():
    labels, logits = np.array([0, 0, 1, 1]), np.array([[0, -9], [0, 200], [0, 100], [0, 300.0]])
    assert score("accuracy", labels, logits) == 0.75
    assert score("roc_auc", labels, logits) == 0.75
    assert score("macro_f1", labels, logits) == f1_score(labels, [0, 1, 1, 1], average="macro")
    assert score("roc_auc", np.arange(3), np.eye(3)) == 1
    with pytest.raises(HubwarpError, match="single class"):
        score("roc_auc", labels[:2], logits[:2])


def test_a_diverging_run_fails_and_leaves_no_record(make_job):
    job = make_job("train: {lr: 1e30, epochs: 9, eval_every: 9}")
    with pytest.raises(HubwarpError, match=r"the loss is .* lower train\.lr"):
        train(job)
    assert not {"run.json", "model.pt"} & {path.name for path in job.out.iterdir()}


def test_cuda_without_a_gpu_is_an_error(make_job, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(HubwarpError, match=r"train\.device is cuda, but"):
        train(make_job("", "cuda"))


def test_what_was_made_from_another_split_of_the_graph_is_refused(make_job, tmp_path):
    source = save_npz(tmp_path, random_arrays())
    first, other = (reordered_store(tmp_path / str(s), **source, split={"seed": s}) for s in (1, 2))
    train(job := make_job("", store=first))
    with pytest.raises(HubwarpError, match="trained on another store"):
        evaluate(other, job.out)
    with pytest.raises(HubwarpError, match="made from another store"):
        train(job.model_copy(update={"store": other}))


def test_a_model_too_large_for_ram_is_explained(make_job):
    with pytest.raises(HubwarpError, match=r"ran out of RAM; lower .*model\.hidden"):
        train(make_job("model: {name: gat, hidden: 2000000000, heads: 100000}"))


def test_a_run_recorded_before_some_keys_existed_is_evaluated_and_listed(make_job):
    train(job := make_job(""))
    run = json.loads((job.out / "run.json").read_text())
    del run["data"]["fold"]
    del run["results"]["link_bytes"], run["settings"]["sampler"]["threads"]
    for key in ("storage", "capture", "time_phases"):
        del run["settings"]["train"][key]
    (job.out / "run.json").write_text(json.dumps(run | {"version": 1}))
    evaluate(job.store, job.out)
    list_runs(job.out.parent, table := job.out.with_name("runs.csv"))
    (row,) = pd.read_csv(table).to_dict("records")
    assert row["test_score"] == pytest.approx(SCORES.read(job.out).test_score)
    assert np.isnan(row["link_bytes"])
    assert np.isnan(row["fold"])


def test_the_table_of_runs_lists_the_fold(make_job, tmp_path):
    arrays = random_arrays()
    places = np.stack([np.arange(len(arrays["x"])) + shift for shift in (0, 1)]) % 3
    arrays |= {f"{name}_mask": places == at for at, name in enumerate(("train", "val", "test"))}
    store = reordered_store(tmp_path, **save_npz(tmp_path, arrays), fold=1)
    for name, job in (("folded", make_job("", store=store)), ("drawn", make_job(""))):
        train(job)
        evaluate(job.store, job.out)
        job.out.rename(tmp_path / name)
    list_runs(tmp_path, table := tmp_path / "runs.csv")
    assert sorted(pd.read_csv(table, dtype=str, keep_default_na=False)["fold"]) == ["", "1"]
