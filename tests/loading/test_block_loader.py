import runpy

import numpy as np
import pytest
import torch
import torch_geometric.nn

import hubwarp
from hubwarp.loading import captured_loop
from hubwarp.sampling.capacity import find_capacity
from hubwarp.sampling.draws import CpuSampler, Sizes
from support import ROOT, awkward_edges, random_csr, relative_error


def make(device, shape="two hubs", home="cpu", **options):
    edges, nodes = awkward_edges(shape, home)
    x, y = torch.randn(nodes, 6, device=home), torch.arange(nodes, device=home) * 2
    given = {"graph": hubwarp.Graph.from_edge_index(edges, nodes), "x": x, "y": y}
    given |= {"train_nodes": torch.arange(nodes) % 3 > 0, "fanouts": [3, 2], "batch_size": 30}
    return hubwarp.BlockLoader(**given | options, device=device), edges.cpu(), x.cpu()


def content(batches):
    return [(b.n_id.tolist(), [block.edge_index.tolist() for block in b.blocks]) for b in batches]


def test_the_example_learns():
    assert runpy.run_path(str(ROOT / "examples/own_loop.py"))["accuracy"] > 0.9


@pytest.mark.parametrize(("cache", "policy"), [("auto", "degree"), ("20%", "vip"), ("9%", "none")])
def test_kept_batches_hold_their_own_rows_edges_and_labels(device, cache, policy):
    loader, edges, x = make(device, cache=cache, policy=policy)
    batches, real = list(loader), set(map(tuple, edges.T.tolist()))
    assert len(batches) == len(loader) == 16
    targets = torch.cat([batch.targets for batch in batches]).tolist()
    assert sorted(targets) == [v for v in range(700) if v % 3] != targets
    for batch in batches:
        assert batch.x.device == batch.y.device == batch.blocks[0].device == loader.device
        assert torch.equal(batch.x.cpu(), x[batch.n_id.cpu()])
        assert torch.equal(batch.y, 2 * batch.targets)
        inner, outer = batch.blocks
        assert (inner.num_sources, inner.num_targets) == (len(batch.x), outer.num_sources)
        assert outer.num_targets == len(batch.y)
        for block in batch.blocks:
            assert set(map(tuple, batch.n_id[block.edge_index].T.tolist())) <= real


def test_epochs_differ_and_follow_from_the_seed_on_any_device(device):
    loader = make(device, cache="20%")[0]
    first, second = content(loader), content(loader)
    assert first != second
    torch.manual_seed(0)
    again = make("cpu")[0]
    again.epoch = 1
    assert content(again) == second


@pytest.mark.gpu
@pytest.mark.parametrize("trouble", ["on the GPU", "above capacity"])
def test_other_paths_give_the_same_batches(trouble, monkeypatch):
    if trouble == "above capacity":
        small = Sizes((30, 90, 120, 72, 200))
        monkeypatch.setattr("hubwarp.loading.builder.find_capacity", lambda *_, **__: small)
    loader, _, x = make("cuda", home="cuda" if trouble == "on the GPU" else "cpu", cache="10%")
    batches = list(loader)
    assert all(torch.equal(batch.x.cpu(), x[batch.n_id.cpu()]) for batch in batches)
    torch.manual_seed(0)
    assert content(batches) == content(make("cpu")[0])


@pytest.mark.parametrize("shape", ["loops", "repeats", "isolated", "no edges"])
@pytest.mark.parametrize("layer", ["GCNConv", "SAGEConv", "GATConv"])
def test_whole_neighbourhoods_give_pygs_full_graph_results(device, shape, layer):
    loader, edges, x = make(device, shape, fanouts=[-1, -1], batch_size=20, shuffle=False)
    theirs, ours = (getattr(nn, layer)(6, 6) for nn in (torch_geometric.nn, hubwarp.nn))
    ours.to(device).load_state_dict(theirs.state_dict())
    found = torch.cat([ours(ours(b.x, b.blocks[0]), b.blocks[1]) for b in loader]).cpu()
    expected = theirs(theirs(x, edges), edges)[torch.arange(len(x)) % 3 > 0]
    assert relative_error(found, expected) < 1e-5
    found.square().sum().backward()
    expected.square().sum().backward()
    for name, parameter in theirs.named_parameters():
        assert torch.allclose(ours.get_parameter(name).grad.cpu(), parameter.grad, 1e-3, 1e-4)


def test_a_pass_may_be_abandoned_but_not_resumed_after_another(device):
    loader = make(device, cache="20%")[0]
    next(abandoned := iter(loader))
    second = content(loader)
    with pytest.raises(RuntimeError, match="another pass"):
        next(abandoned)
    loader.epoch = 1
    assert content(loader) == second


@pytest.mark.parametrize(
    ("shape", "cache"), [("two hubs", "20%"), ("loops", "99%"), ("loops", "0%")]
)
def test_a_repeated_target_counts_each_time(device, shape, cache):
    nodes = awkward_edges(shape)[1]
    wanted = torch.cat([torch.tensor([nodes - 1] * 40 + [0] * 9), torch.randint(nodes, (50,))])
    given = {"train_nodes": wanted, "fanouts": [-1, -1], "cache": cache}
    torch.manual_seed(0)
    loader, edges, x = make(device, shape, **given)
    theirs, ours = (nn.GCNConv(6, 6) for nn in (torch_geometric.nn, hubwarp.nn))
    ours.to(device).load_state_dict(theirs.state_dict())
    batches = list(loader)
    targets = torch.cat([batch.targets for batch in batches]).cpu()
    assert torch.equal(targets.sort().values, wanted.sort().values)
    found = torch.cat([ours(ours(b.x, b.blocks[0]), b.blocks[1]) for b in batches]).cpu()
    assert relative_error(found, theirs(theirs(x, edges), edges)[targets]) < 1e-5
    torch.manual_seed(0)
    assert content(batches) == content(make("cpu", shape, **given)[0])


def test_the_capacity_holds_repeats_beyond_the_graphs_size():
    sampler = CpuSampler(csr := random_csr(30, 200), csr, 1)
    nodes = np.arange(10, dtype=np.int32).repeat(20)
    capacity = find_capacity(sampler, nodes, 100, [5, 5], repeats=True)
    assert sampler.draw(nodes[::2].copy(), [5, 5]).sizes.fit(capacity)


@pytest.mark.parametrize("layer", ["GCNConv", "SAGEConv", "GATConv", "TransformerConv"])
def test_a_captured_loop_trains_as_the_plain_one(device, layer):
    results = []
    for captured in (False, True):
        torch.manual_seed(0)
        loader = make(
            device,
            "loops" if layer == "GCNConv" else "two hubs",
            cache="20%",
            edge_ids=True,
            batch_size=7 if layer == "GCNConv" else 30,
        )[0]
        convs = torch.nn.ModuleList(getattr(hubwarp.nn, layer)(6, 6) for _ in "ab").to(device)
        optimizer, calls = torch.optim.SGD(convs.parameters(), 0.1, momentum=0.5), []

        def step(batch, convs=convs, optimizer=optimizer, calls=calls):
            calls.append(batch.blocks[0].padded)
            out = convs[1](convs[0](batch.x, batch.blocks[0]).tanh(), batch.blocks[1])
            loss = torch.nn.functional.cross_entropy(out, batch.y % 6)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss.detach(), {"targets": batch.targets}

        loop = loader.capture(step)
        steps = [each for _ in range(3) for each in (loop if captured else map(step, loader))]
        results.append((steps, list(convs.parameters())))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)
    assert len(steps) == 3 * len(loop)
    assert sum(calls) == (6 if loader.device.type == "cuda" else 0)  # Two to warm, and one a slot.


@pytest.mark.gpu
def test_a_step_that_cannot_be_recorded_says_what_it_must_do():
    loader, weight = make("cuda")[0], torch.ones(6, device="cuda", requires_grad=True)
    optimizer = torch.optim.Adam([weight])

    def step(batch):
        (batch.x @ weight).sum().backward()
        optimizer.step()

    with pytest.raises(RuntimeError, match="Adam needs capturable=True"):
        list(loader.capture(step))
    assert len(list(loader)) == len(loader)


@pytest.mark.parametrize("is_tensor", [False, True])
def test_a_replay_never_ignores_a_scheduler(device, monkeypatch, is_tensor):
    if device == "cpu":  # Only a GPU records, so here a recording is one call.

        def capture(work, *_):
            work()
            return lambda: None

        monkeypatch.setattr(captured_loop, "capture", capture)
        monkeypatch.setattr(captured_loop, "warm_up", lambda work, _: work())
        monkeypatch.setattr(captured_loop.CapturedLoop, "_can_replay", lambda *_: True)
        monkeypatch.setattr(captured_loop.CapturedLoop, "_run", lambda *_, padded: step(None))
        monkeypatch.setattr(torch.cuda, "graph_pool_handle", lambda: 1)
    weight = torch.ones(3, device=device, requires_grad=True)
    rate = torch.tensor(0.1, device=device) if is_tensor else 0.1
    optimizer = torch.optim.Adam([weight], rate, fused=True, capturable=device == "cuda")
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.5)

    def step(_):
        optimizer.zero_grad()
        weight.sum().backward()
        optimizer.step()

    loop = make(device)[0].capture(step)
    list(loop)
    scheduler.step()
    if is_tensor:
        assert len(list(loop)) == len(loop)
        assert rate.item() == pytest.approx(0.05)
    else:
        with pytest.raises(RuntimeError, match=r"optimizer's lr has changed.* a tensor"):
            list(loop)


def test_no_targets_make_no_batches(device):
    assert list(make(device, train_nodes=[], y=None)[0]) == []


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"graph": torch.zeros(2, 3)}, TypeError, "from_edge_index"),
        ({"x": torch.zeros(699, 2)}, ValueError, "700 rows"),
        ({"x": torch.zeros(700, 2).double()}, TypeError, "float32"),
        ({"x": torch.zeros(700, 2, requires_grad=True)}, ValueError, "n_id"),
        ({"y": torch.zeros(3)}, ValueError, "a row for each"),
        ({"train_nodes": [700]}, IndexError, "names 700"),
        ({"fanouts": [3, 0]}, ValueError, "at least 1"),
        ({"train_nodes": torch.ones(700, dtype=torch.uint8)}, ValueError, "bool"),
        ({"fanouts": 10}, TypeError, "fanouts must be a list"),
        ({"batch_size": 1e3}, TypeError, "batch_size must be an integer"),
        ({"fanouts": []}, ValueError, "at least 1"),
        ({"batch_size": 0}, ValueError, "starts at 1"),
        ({"cache": 0.2}, ValueError, "0% to 100%"),
        ({"policy": "degre"}, ValueError, "did you mean 'degree'"),
    ],
)
def test_bad_arguments_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        make("cpu", **options)


def test_cuda_without_a_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(RuntimeError, match="device is cuda, but"):
        make("cuda")


def test_blocks_name_their_edges_columns_on_request(device):
    loader, edges, _ = make(device, "repeats", edge_ids=True)
    for batch in loader:
        for block in batch.blocks:
            assert isinstance(block, hubwarp.Block)
            assert len(block.edge_ids.unique()) == block.num_edges > 0
            assert torch.equal(edges[:, block.edge_ids.cpu()], batch.n_id[block.edge_index].cpu())
    assert next(iter(make(device)[0])).blocks[0].edge_ids is None


@pytest.mark.parametrize("estimate", [False, True])
def test_sums_estimate_the_whole_unless_the_samples_are_asked_for(device, estimate):
    loader, edges, x = make(device, "repeats", **{} if estimate else {"estimate_sums": False})
    batch, degree = next(iter(loader)), edges[1].bincount(minlength=len(x))
    found = hubwarp.ops.aggregate(
        batch.blocks[1], torch.ones_like(batch.x)[: batch.blocks[1].num_sources]
    )
    whole = degree[batch.targets.cpu()].float()
    assert whole.max() > 3
    assert torch.allclose(found[:, 0].cpu(), whole if estimate else whole.clamp(max=3))
