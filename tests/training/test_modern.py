"""Norms, residuals, heads and optimizers, against a float64 model of PyG's and torch's layers."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch_geometric.nn as pyg
from torch import nn
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, SequentialLR
from torch_geometric.utils import degree

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.errors import HubwarpError
from hubwarp.inference.chunked import ChunkedInference
from hubwarp.inference.inference import Readout
from hubwarp.inference.resident import ResidentInference
from hubwarp.inference.sampled import SampledInference
from hubwarp.loading import feed
from hubwarp.models.build import new_model
from hubwarp.models.network import Network
from hubwarp.prediction.predict import predict
from hubwarp.runtime.launch import launch
from hubwarp.runtime.world import World, join
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore
from hubwarp.training.probe import plan_training
from hubwarp.training.trainer import Trainer
from support import edge_pairs, relative_error, sample, train

CONVOLUTIONS = ["gcn", "sage", "sage, aggr: sum", "sage, aggr: max", "gin", "gat, heads: 2", "mlp"]
BLOCKS = [
    "norm: layer, residual: linear, head: true",
    "norm: batch, residual: linear, activation: elu, counts: true",
    "norm: batch, residual: identity, encoder: true, jumping: cat, activation: gelu",
    "residual: identity, jumping: sum, activation: leaky_relu, counts: true",
]


class Twin(nn.Module):
    """On the whole graph. A batch norm counts the nodes that a batch's layer has rows for."""

    def __init__(self, settings, store, state):
        super().__init__()
        model, layers = settings.model, len(settings.fanouts)
        self.model = model
        self.x, self.edges = (
            torch.tensor(store.features).double(),
            torch.tensor(edge_pairs(store.csr)).T,
        )
        self.csr, width, head = store.csr, model.width, model.head or model.jumping != "none"
        inputs = [width if model.encoder else 16] + [width] * (layers - 1)
        outputs = [width] * (layers - 1) + [width if head else 4]
        self.convs = nn.ModuleList(map(self.conv, inputs, outputs))
        if model.residual == "linear":
            self.residuals = nn.ModuleList(map(nn.Linear, inputs, outputs))
        norm = {"none": nn.Identity, "layer": nn.LayerNorm, "batch": nn.BatchNorm1d}[model.norm]
        self.norms = nn.ModuleList(norm(width) for _ in range(layers - (not head)))
        self.encoder = nn.Linear(16, width) if model.encoder else nn.Identity()
        joined = width * (layers if model.jumping == "cat" else 1)
        self.output = nn.Linear(joined, 4) if head else nn.Identity()
        if model.counts:
            self.counts = nn.Module()
            self.counts.weights = nn.ParameterList(torch.empty(1, width) for width in outputs)
            self.counts.register_buffer("mean", torch.empty(()))
            self.counts.register_buffer("deviation", torch.empty(()))
        self.double().load_state_dict(state)

    def conv(self, width_in, width_out):
        model, hidden = self.model, self.model.hidden
        if model.name == "gat":
            return pyg.GATConv(width_in, *((4, 1) if width_out == 4 else (hidden, model.heads)))
        if model.name == "gin":
            parts = (nn.Linear(width_in, hidden), nn.LayerNorm(hidden), nn.ReLU())
            return pyg.GINConv(nn.Sequential(*parts, nn.Linear(hidden, width_out)), train_eps=True)
        if model.name == "mlp":
            return nn.ModuleDict({"lin": nn.Linear(width_in, width_out)})
        if model.name == "sage":
            return pyg.SAGEConv(width_in, width_out, model.aggr)
        return pyg.GCNConv(width_in, width_out)

    def forward(self, nodes):
        model, x, kept = self.model, self.encoder(self.x), []
        for index, conv in enumerate(self.convs):
            out = conv["lin"](x) if model.name == "mlp" else conv(x, self.edges)
            if model.residual == "linear":
                out = out + self.residuals[index](x)
            if model.counts:
                logs = (1 + degree(self.edges[1], len(x), torch.float64)).log()
                scaled = (logs - self.counts.mean) / self.counts.deviation
                out = out + scaled[:, None] * self.counts.weights[index]
            if index < len(self.norms):
                if model.residual == "identity" and out.shape == x.shape:
                    out = out + x
                hops = (len(self.convs) - 1 - index) * (model.name != "mlp")
                live = torch.tensor(np.flatnonzero(self.csr.depths(nodes, hops) >= 0))
                normed = torch.zeros_like(out).index_copy(0, live, self.norms[index](out[live]))
                out = getattr(nn.functional, model.activation)(normed)
            kept.append((x := out)[nodes])
        if model.jumping == "none":
            return self.output(kept[-1])
        self.joined = pyg.JumpingKnowledge("cat")(kept) if model.jumping == "cat" else sum(kept)
        return self.output(self.joined)


@pytest.mark.parametrize("block", BLOCKS)
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_outputs_gradients_and_inference_match_pygs(make_job, device, name, block, tmp_path):
    job = make_job(f"model: {{name: {name}, layers: 3, hidden: 12, dropout: 0, {block}}}")
    store, nodes = GraphStore(job.store), np.arange(1400, 1430)
    model = new_model(job.settings, 16, 4)
    if model.counts:
        model.counts.fit(store.csr.in_degree())
    with torch.no_grad():
        for parameter in model.parameters():  # Biases and the norms' weights start at 0 and 1.
            parameter += 0.1 * torch.randn_like(parameter)
    twin = Twin(job.settings, store, model.state_dict())
    device = torch.empty(0, device=device).device
    features = FeatureStore(HostFeatures(store.features, device))
    inputs, blocks = sample(store.csr, nodes, [-(name != "mlp")] * 3, device=device)
    found, expected = model.to(device)(features.read(inputs).rows, blocks).cpu(), twin(nodes)
    assert relative_error(found, expected) < 1e-4

    grad = torch.randn_like(expected)
    found.backward(grad)
    expected.backward(grad)
    whole = torch.cat([each.grad.flatten() for each in twin.parameters()]).norm()
    for key, theirs in twin.named_parameters():
        ours = model.get_parameter(key).grad
        error = theirs.grad.norm() if ours is None else (ours.cpu() - theirs.grad).norm()
        assert error < 1e-3 * theirs.grad.norm() + 1e-6 * whole, key

    nodes, expected = (
        NodeExamples.of(store).nodes_in("valid"),
        twin.eval()(NodeExamples.of(store).nodes_in("valid")),
    )
    given, world = (store.csr, Readout(model), nodes), World(device)
    for inference in (
        ChunkedInference(*given, world, 2**15),
        ChunkedInference(*given, world, 2**30),
        ResidentInference(*given, device),
        SampledInference(*given, world, [1500] * 3, 2**32),
    ):
        inference.rehearse(features, tmp_path)
        found = inference.run(features, tmp_path).outputs
        assert relative_error(torch.tensor(found), expected) < 1e-4


@pytest.mark.parametrize(
    "options",
    [
        "optimizer: adamw, weight_decay: 2",
        "schedule: cosine, warmup: 3",
        "schedule: cosine",
        "warmup: 4",
        "clip: 0.001, weight_decay: 0.01",
        "label_smoothing: 0.2",
    ],
)
def test_full_batch_training_follows_torchs_optimizers(make_job, device, options):
    model = "model: {norm: layer, residual: linear, head: true, dropout: 0}"
    sampler = "sampler: {fanouts: -1, batch_size: all}"
    job = make_job(f"{model}, {sampler}, train: {{epochs: 8, lr: 0.03, {options}}}", device)
    store, settings = GraphStore(job.store), job.settings.train
    torch.manual_seed(job.seed)
    twin = Twin(job.settings, store, Network(job.settings, 16, 4).state_dict())
    kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    optimizer = kind(twin.parameters(), settings.lr, weight_decay=settings.weight_decay)
    warm, phases = settings.warmup, []
    if warm:
        phases.append(LinearLR(optimizer, 1 / warm, total_iters=warm - 1))
    cosine = settings.schedule == "cosine"
    phases.append(CosineAnnealingLR(optimizer, 8 - warm) if cosine else LinearLR(optimizer, 1))
    schedule = SequentialLR(optimizer, phases, [warm] * bool(warm))
    nodes, losses = NodeExamples.of(store).nodes_in("train"), []
    labels = torch.tensor(NodeExamples.of(store).labels[nodes]).long()
    for _ in range(8):
        optimizer.zero_grad()
        loss = nn.CrossEntropyLoss(label_smoothing=settings.label_smoothing)(twin(nodes), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(twin.parameters(), settings.clip or np.inf)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    results, epochs = train(job)
    assert results.captured == (device == "cuda")
    assert epochs["loss"].tolist() == pytest.approx(losses, rel=3e-4)


def test_the_schedule_moves_the_rate_of_every_replayed_step(make_job, device):
    """A parameter without a gradient shrinks by the rate times AdamW's decay, and by no more."""
    text = "optimizer: adamw, weight_decay: 1, lr: 0.1, schedule: cosine, warmup: 1, epochs: 3"
    job = make_job(
        f"model: {{norm: batch}}, sampler: {{batch_size: 100}}, train: {{{text}}}", device
    )
    store, shrunk = GraphStore(job.store), []
    with (
        join(job.settings, distributed=False) as world,
        Trainer(job, world, store, *plan_training(job, world, store)) as trainer,
    ):
        for epoch in (1, 2, 3):
            bias = nn.init.ones_(trainer.model.convs[0].bias)  # The batch norm takes it away.
            trainer.run_epoch(epoch)
            shrunk.append(bias[0].item())
        assert trainer.step.captures == (device == "cuda")
    rates = np.r_[np.arange(1, 10) / 9, (1 + np.cos(np.pi * np.arange(18) / 18)) / 2] / 10
    assert shrunk == pytest.approx((1 - rates).reshape(3, 9).prod(axis=1), rel=1e-5)


@pytest.mark.parametrize("cache", ["auto", "20%"])
def test_a_full_batch_is_built_once_and_trains_as_one_large_batch(
    make_job, device, cache, monkeypatch
):
    model = f"model: {{norm: batch, dropout: 0}}, cache: {{size: {cache}}}"
    _, expected = train(make_job(f"{model}, sampler: {{fanouts: -1, batch_size: 5000}}", device))
    job, built = make_job(f"{model}, sampler: {{fanouts: -1, batch_size: all}}", device), []
    launch("hubwarp.training.probe", job.model_copy(update={"out": job.out.with_name("probe")}))
    original = feed.blocks_of
    monkeypatch.setattr(feed, "blocks_of", lambda *given: built.append(1) or original(*given))
    _, epochs = train(job.model_copy(update={"probe": job.out.with_name("probe")}))
    assert len(built) == 1
    pd.testing.assert_frame_equal(
        *(e.drop(columns="seconds") for e in (epochs, expected)), rtol=1e-4
    )


def test_one_batch_of_all_is_sampled_anew_and_input_dropout_drops(make_job, device):
    text = "sampler: {fanouts: %d, batch_size: all}, train: {lr: 1e-30}, model: {dropout: 0%s}"
    cases = [(-1, ""), (2, ""), (-1, ", input_dropout: 0.5")]
    runs = [train(make_job(text % case, device))[1] for case in cases]
    assert [run["loss"].nunique() for run in runs] == [1, 3, 3]
    assert all(run["valid_score"].equals(runs[0]["valid_score"]) for run in runs)


@pytest.mark.slow
def test_two_ranks_share_batch_norms_statistics_and_predict_embeddings(make_job, device, tmp_path):
    model = "model: {name: sage, norm: batch, jumping: cat, dropout: 0.1}"
    job = make_job(
        f"{model}, sampler: {{fanouts: 4, batch_size: 64}}, train: {{ranks: 2, epochs: 6}}", device
    )
    results, _ = train(job)
    store = GraphStore(job.store)
    twin = Twin(job.settings, store, torch.load(job.out / "model.pt")).eval()
    right = twin(np.arange(1500)).argmax(dim=1).numpy() == NodeExamples.of(store).labels
    assert (
        0.6
        < results.valid_score
        == pytest.approx(right[NodeExamples.of(store).nodes_in("valid")].mean())
    )
    predict(job.out, tmp_path / "p.csv", embeddings=tmp_path / "e.npy", device=device)
    assert relative_error(torch.tensor(np.load(tmp_path / "e.npy")[store.ids]), twin.joined) < 1e-4


@pytest.mark.parametrize(
    ("text", "fanouts"),
    [
        ("sampler: {fanouts: 5}", [5, 5]),
        ("model: {layers: 3}", [10, 10, 10]),
        ("model: {layers: 1}, sampler: {fanouts: -1}", [-1]),
        ("model: {layers: 2}, sampler: {fanouts: [3, 4]}", [3, 4]),
        ("model: {name: mlp, layers: 3}", [0, 0, 0]),
    ],
)
def test_layers_and_fanouts_agree(make_job, text, fanouts):
    settings = make_job(text).settings
    assert (
        settings.fanouts == settings.from_dump(settings.model_dump(mode="json")).fanouts == fanouts
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: {layers: 3}, sampler: {fanouts: [10, 10]}", "lists 2, but model.layers is 3"),
        ("sampler: {fanouts: 0}", "^sampler.fanouts: each must be at least 1"),
        ("sampler: {fanouts: all}", "^sampler.fanouts: .* -1"),
        ("sampler: {batch_size: ALL}", "^sampler.batch_size: .* did you mean 'all'"),
        ("sampler: {batch_size: -1}", "^sampler.batch_size: .* all"),
        ("train: {warmup: 500}", "counts epochs, and 500 is more than the 3"),
        ("model: {norm: batchnorm}", "did you mean 'batch'"),
    ],
)
def test_mistakes_are_named(make_job, text, message):
    with pytest.raises(HubwarpError, match=message):
        make_job(text)
