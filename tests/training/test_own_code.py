"""A user's own model, cache policy and partitioner."""

import json
import shutil
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from hubwarp.cache.policy import Workload, ranking
from hubwarp.errors import HubwarpError
from hubwarp.graph.graph import Graph
from hubwarp.models.build import new_model
from hubwarp.partition.assign import assign
from hubwarp.partition.parts import part_of
from hubwarp.planning.plan import Plan
from hubwarp.plugins import Plugin
from hubwarp.prediction.evaluate import evaluate
from hubwarp.prediction.predict import predict
from hubwarp.store.store import GraphStore
from hubwarp.training.checkpoint import Checkpoint
from support import ROOT, edge_pairs, random_csr, relative_error, sample, train

MODEL = 'model: {name: "%s"%s}, sampler: {fanouts: [4, 4, 4], batch_size: 200}'
HEAD = """
import torch
class Net(torch.nn.Module):
    capturable = True
    def __init__(self, in_channels, out_channels, num_layers, hidden, dropout):
        super().__init__()
        self.lin = torch.nn.LazyLinear(out_channels)
    def forward(self, layer, x, block):
"""


def example(name):
    return f"{ROOT}/examples/{name}"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Residual", "Normed"])
def test_an_example_model_learns_resumes_and_predicts(
    make_job, device, name, tmp_path, monkeypatch
):
    source = shutil.copy(example("own_model.py"), tmp_path / "my net.py")
    text = MODEL % (f"{source}:{name}", ", options: {aggr: max}, dropout: 0.2")
    results, epochs = train(job := make_job(text + ", train: {epochs: 8}", device))
    assert results.valid_score > 0.6  # Chance is 0.25.
    assert results.captured == (device == "cuda")

    broken, save = make_job(text + ", train: {epochs: 8}", device), Checkpoint.save
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Checkpoint, "save", lambda self, to: (save(self, to), 1 / (self.epoch - 3)))
        train(broken)
    assert train(broken)[1]["loss"].equals(epochs["loss"])

    net = Plugin(source, name).load()(16, 4, 3, 16, 0.2, aggr="max").eval()
    net.load_state_dict(torch.load(job.out / "model.pt"))
    store = GraphStore(job.store)
    x, graph = (
        torch.tensor(store.features),
        Graph.from_edge_index(torch.tensor(edge_pairs(store.csr)).T, 1500),
    )
    for layer in range(3):
        x = net(layer, x, graph)
    evaluate(job.store, job.out)
    source.unlink()  # The run has its own copy.
    predict(job.out, tmp_path / "out.csv", device=device, trust_code=True)
    found = pd.read_csv(tmp_path / "out.csv").filter(like="probability_").to_numpy()[store.ids]
    assert np.allclose(found, x.softmax(dim=1).detach(), atol=1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["Residual", "Normed"])
def test_a_captured_model_equals_the_eager_one(make_job, name):
    text = MODEL % (example(f"own_model.py:{name}"), ", dropout: 0")
    on, off = (
        train(make_job(f"{text}, train: {{capture: {c}}}", "cuda")) for c in ("true", "false")
    )
    assert (on[0].captured, off[0].captured) == (True, False)
    assert on[1]["loss"].tolist() == pytest.approx(off[1]["loss"].tolist(), rel=1e-3)


@pytest.mark.parametrize("use", ["x.sum().item()", "block.edge_index"])
def test_a_model_that_cannot_be_captured_trains_eagerly(make_job, device, use, tmp_path):
    body = f"        {use}\n        return self.lin(x[:block.num_targets])\n"
    (tmp_path / "net.py").write_text(HEAD + body)
    text = f'model: {{name: "{tmp_path}/net.py:Net"}}, sampler: {{fanouts: [2]}}'
    results, epochs = train(make_job(text, device))
    assert not results.captured
    assert epochs["loss"].is_monotonic_decreasing


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return x", r"layer 0 .* gives \[3, 16\] for a block of 2 targets"),
        ("return x[:2]", "gives 16 columns; give out_channels logits, here 4"),
        ("return y", r"failed at .*net\.py, line 9 with NameError: name 'y'"),
        ("return self.lin(x[:block.num_targets]).detach()", "does not require grad"),
        ("return (", r"net\.py, line 9: '\(' was never closed"),
    ],
)
def test_a_faulty_model_is_explained(make_job, tmp_path, body, message):
    (tmp_path / "net.py").write_text(f"{HEAD}        {body}\n")
    with pytest.raises(HubwarpError, match=message):
        train(make_job(f'model: {{name: "{tmp_path}/net.py:Net"}}, sampler: {{fanouts: [2]}}'))


LINEAR = """
import torch
class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels, **_):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(out_channels, in_channels).T%s)
    def forward(self, layer, x, block):
        return x[:block.num_targets] @ self.weight
"""


def test_a_transposed_parameter_trains_as_a_contiguous_one(make_job, tmp_path):
    weights = []
    for name, call in (("transposed", ""), ("contiguous", ".contiguous()")):
        (tmp_path / f"{name}.py").write_text(LINEAR % call)
        job = make_job(f'model: {{name: "{tmp_path}/{name}.py:Net"}}, sampler: {{fanouts: [2]}}')
        train(job)
        weights.append(torch.load(job.out / "model.pt"))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


SUMMING = """
import torch, hubwarp, torch_geometric.nn as pyg
class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels, num_layers, hidden, dropout):
        super().__init__()
        self.lin, self.conv = torch.nn.Linear(in_channels, out_channels), %s
    def forward(self, layer, x, block):
        pair, edges = (x, x[:block.num_targets]), block.edge_index
        return self.lin(%s)
"""
BY_HAND = "x.new_zeros(block.num_targets, 16).index_add(0, edges[1], x[edges[0]])"


@pytest.mark.parametrize(
    ("layer", "call"),
    [
        ("hubwarp.nn.SAGEConv(16, 16, 'sum')", "self.conv(x, block)"),
        ("hubwarp.nn.GINConv(torch.nn.Identity())", "self.conv(pair, block)"),
        ("hubwarp.nn.GCNConv(16, 16, normalize=False)", "self.conv(x, block)"),
        ("None", "hubwarp.ops.aggregate(block, x)"),
        ("None", BY_HAND + " * block.sum_scale()[:, None]"),
        ("pyg.GraphConv(16, 16)", "self.conv(pair, edges)"),
        ("pyg.GINConv(torch.nn.Identity())", "self.conv(x, edges)[:block.num_targets]"),
        ("pyg.GraphConv(16, 16, 'mean')", "self.conv(pair, edges)"),
        ("pyg.GATConv(16, 4, 4)", "self.conv(pair, edges)"),
        ("None", BY_HAND),
    ],
)
def test_a_users_sum_estimates_the_whole_one_or_is_named(
    make_job, tmp_path, monkeypatch, layer, call
):
    said = []
    monkeypatch.setattr("hubwarp.progress.log.warning", lambda t, *given: said.append(t % given))
    (tmp_path / "net.py").write_text(SUMMING % (layer, call))
    job = make_job(f'model: {{name: "{tmp_path}/net.py:Net"}}, sampler: {{fanouts: [2]}}')
    model, outputs = new_model(job.settings, 16, 4), []
    for fanout in (2, -1):
        inputs, blocks = sample(GraphStore(job.store).csr, np.arange(50), [fanout])
        outputs.append(model(torch.ones(len(inputs), 16), blocks))
    if call == BY_HAND:
        assert "layer 0 of" in said[0]
        assert "block.sum_scale()" in said[0]
    else:
        assert (said, relative_error(*outputs) < 1e-5) == ([], True)


@pytest.mark.parametrize(
    "source",
    [
        "class Net(torch.nn.Module):\n    def __init__(self, a, b): ...\n"
        "    def forward(self, x, edge_index): ...",
        "class Net(torch.nn.Module):\n    def forward(self, x, edge_index, edge_weight=None): ...",
        "class Net(torch.nn.Module):\n    def forward(self, data): ...",
        "from torch_geometric.nn import GraphSAGE\nNet = lambda **_: GraphSAGE(16, 8, 2)",
    ],
)
def test_a_model_with_pygs_signature_is_shown_ours(make_job, tmp_path, source):
    (tmp_path / "net.py").write_text(f"import torch\n{source}")
    with pytest.raises(HubwarpError, match=r"has forward\((x, e|data)(?s:.*)self, layer, x, block"):
        train(make_job(f'model: {{name: "{tmp_path}/net.py:Net"}}'))


@pytest.mark.gpu
def test_torchs_batch_norm_runs_eagerly_and_ours_is_named(make_job, tmp_path, monkeypatch):
    said, source = [], (ROOT / "examples/own_model.py").read_text()
    monkeypatch.setattr("hubwarp.progress.log.warning", lambda t, *given: said.append(t % given))
    (tmp_path / "net.py").write_text(source.replace("BatchNorm(width)", "nn.BatchNorm1d(width)"))
    assert not train(make_job(MODEL % (f"{tmp_path}/net.py:Normed", ""), "cuda"))[0].captured
    assert "use hubwarp.nn.BatchNorm" in said[0]


def test_a_policy_sees_the_part_and_its_scores_rank_the_rows(tmp_path):
    part = part_of(csr := random_csr(60, 300), np.arange(10, dtype=np.int32), 2)
    (tmp_path / "p.py").write_text(
        "def degree(a, train, fanouts, size): return a.sum(axis=0)\nbad = lambda *_: [1]"
    )
    workload = Workload(part, [3, 3], 4)
    assert (
        ranking(f"{tmp_path}/p.py:degree", workload).tolist()
        == ranking("degree", workload).tolist()
    )
    assert set(ranking(example("own_policy.py:by_walks"), workload)[: len(part.nodes)]) == set(
        part.nodes
    )
    with pytest.raises(HubwarpError, match=f"a number for each of the {csr.num_nodes} nodes"):
        ranking(f"{tmp_path}/p.py:bad", workload)


def test_a_partitioners_answer_is_followed_or_refused(tmp_path):
    csr, nodes = random_csr(60, 300), np.array([9, 2, 5, 4])
    code = "odd = lambda a, train, parts, hops: train % parts\nbad = lambda a, train, *_: train"
    (tmp_path / "p.py").write_text(code)
    assert [e.tolist() for e in assign(csr, nodes, 2, 2, f"{tmp_path}/p.py:odd")] == [
        [2, 4],
        [5, 9],
    ]
    assert list(map(len, assign(csr, nodes, 2, 2, example("own_partitioner.py:by_bands")))) == [
        2,
        2,
    ]
    with pytest.raises(HubwarpError, match="a part from 0 to 1 for each of the 4"):
        assign(csr, nodes, 2, 2, f"{tmp_path}/p.py:bad")


def plan(experiment):
    return Plan({"experiments": {"e": {"dataset": "cora"} | yaml.safe_load(f"{{{experiment}}}")}})


@pytest.mark.parametrize(
    ("key", "renamed"),
    [
        ("model: {name", [False, True, True]),
        ("partition: {method", [True, True, True]),
        ("cache: {policy", [False, False, True]),
    ],
)
def test_the_source_and_its_imports_name_the_stages_that_use_it(
    key, renamed, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text("from helper import thing\nraise SystemExit")
    names = []
    for text in ("thing = 1", "thing = 1  # A remark.", "thing = 2"):
        (tmp_path / "helper.py").write_text(dedent(text))
        made = plan(f'{key}: "own.py:thing"}}')
        names.append([list(each) for each in (made.partitions, made.probes, made.runs)])
    assert names[0] == names[1]
    assert [old != new for old, new in zip(*names[1:], strict=True)] == renamed


def test_options_are_swept_and_mistakes_are_found_before_any_job():
    own = f'model: {{name: "{example("own_model.py:Residual")}"}}'
    runs = plan(f"{own}, sweep: {{model.options.eps: [5e-4, 2, 1E+3]}}").runs.values()
    assert [json.loads(run.settings)["model"]["options"]["eps"] for run in runs] == [5e-4, 2, 1e3]
    for text, message in [
        (own.replace("Residual", "Residul"), r"e\.model\.name: .* did you mean 'Residual'"),
        ('cache: {policy: "gone.py:f"}', r"e\.cache\.policy: gone\.py cannot be read"),
        (own.replace("}", ", norm: batch}"), "your own model is not given it"),
        ("model: {name: net.py}", "name your own as file.py:object"),
        ("model: {options: {a: 1}}", "only your own model has them"),
        (own.replace("}", ", options: {hidden: 1}}"), "one that hubwarp passes"),
    ]:
        with pytest.raises(HubwarpError, match=message):
            plan(text)
