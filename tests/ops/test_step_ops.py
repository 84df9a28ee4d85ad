"""The training step's own ops, against float64. `make sanitize` runs this file."""

import copy

import numpy as np
import pytest
import scipy.stats
import torch

from hubwarp.ops.block_sum import block_sum
from hubwarp.ops.epilogue import Activated, epilogue
from hubwarp.ops.flatten import flatten_by_kernel
from hubwarp.ops.head_linear import head_linear, tall_linear
from hubwarp.ops.scattered import Scattered
from support import hub_csr, relative_error, sample

pytestmark = pytest.mark.usefixtures("poison")

TOLERANCE = {torch.float32: 1e-5, torch.bfloat16: 1e-2}


def block_and_matrix(device, weighted=False):
    _, (block,) = sample(hub_csr(weighted=weighted), np.r_[1:300, 899], [-1], device=device)
    matrix = torch.zeros(block.num_targets, block.num_sources, dtype=torch.float64, device=device)
    sources, targets = block.edge_index
    matrix[targets, sources] = block.edge_weight.double() if weighted else 1
    return block, matrix


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("beside", [False, True])
def test_the_sum_over_a_block_and_its_gradient(device, dtype, beside):
    block, matrix = block_and_matrix(device, weighted=not beside)
    for width in (1, 6, 100, 133, 320):
        x = torch.randn(block.num_sources, width, device=device).to(dtype).requires_grad_()
        exact = x.detach().double().requires_grad_()
        source, target, own = torch.rand(3, len(x), 1, device=device)
        if beside:
            out = block_sum(block, x, dtype, target_scale=target, beside=True)
            expected = torch.cat([target[:300] * (matrix @ exact), exact[:300]], dim=1)
        else:
            scales = {"source_scale": source, "target_scale": target, "self_scale": own}
            out = block_sum(block, x, dtype, edge_weight=block.edge_weight, **scales)
            expected = target[:300] * (matrix @ (source * exact)) + (own * exact)[:300]
        assert relative_error(out, expected) < TOLERANCE[dtype]
        grad = torch.randn_like(out)
        (found,), (wanted,) = map(torch.autograd.grad, (out, expected), (x, exact), (grad, grad))
        assert relative_error(found, wanted) < TOLERANCE[dtype]


@pytest.mark.parametrize("out_type", TOLERANCE)
@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16, torch.float16])
def test_sums_of_scattered_rows(device, stored, out_type):
    block, matrix = block_and_matrix(device, weighted=True)
    for width in (3, 6, 100):
        table = torch.randn(2000, width, device=device).to(stored)
        ids = torch.randperm(2000, device=device)[: block.num_sources]
        rows = Scattered(table.data_ptr() + ids * table[0].nbytes, width, stored, table)
        x, (source, target, own) = table[ids].double(), torch.rand(3, len(ids), 1, device=device)
        scales = {"source_scale": source, "target_scale": target, "self_scale": own}
        out = block_sum(block, rows, out_type, edge_weight=block.edge_weight, **scales)
        expected = target[:300] * (matrix @ (source * x)) + (own * x)[:300]
        assert relative_error(out, expected) < TOLERANCE[out_type]
        out = block_sum(block, rows, out_type, target_scale=target, beside=True)
        expected = torch.cat([target[:300] * (matrix.bool().double() @ x), x[:300]], dim=1)
        assert relative_error(out, expected) < TOLERANCE[out_type]


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("beside", [False, True])
@pytest.mark.parametrize("norm", ["none", "shifted", "layer", "batch"])
def test_a_sum_that_activates_as_it_reads_equals_the_two_in_a_row(
    device, dtype, beside, norm, monkeypatch
):
    monkeypatch.setattr("hubwarp.ops.block_sum._MOST_READS", 1000)
    monkeypatch.setattr("hubwarp.ops.block_sum._FUSING_DEVICES", ("cpu", "cuda"))
    block, matrix = block_and_matrix(device, weighted=True)
    for width in (8, 104, 256):
        x = torch.randn(block.num_sources, width, device=device).to(dtype).requires_grad_()
        kinds = {"layer": torch.nn.LayerNorm, "batch": torch.nn.BatchNorm1d}
        module = kinds[norm](width, device=device) if norm in kinds else None
        shift = torch.randn(width, device=device, requires_grad=True) if norm == "shifted" else None
        leaves = [x, *(module.parameters() if module else [shift] * (norm == "shifted"))]
        options = {"dropout": 0.5, "key": key(3, device)}
        rows = Activated(x, shift, norm=module, activation="relu", **options)
        source, target, own = torch.rand(3, len(x), 1, device=device)
        scales = {"source_scale": source, "target_scale": target, "self_scale": own}
        out = block_sum(
            block, rows, dtype, edge_weight=block.edge_weight, **scales, beside=beside, ones=True
        )
        assert rows.collected is None

        exact = x.double() if shift is None else x.double() + shift
        if module:
            mean, variance = torch.var_mean(exact, int(norm == "layer"), False, True)[::-1]
            exact = (exact - mean) / (variance + module.eps).sqrt() * module.weight + module.bias
        exact = exact.relu() * epilogue(torch.ones_like(x), **options)
        parts = [target[:300] * (matrix @ (source * exact)), (own * exact)[:300]]
        tail = torch.eye(1, 8, device=device).expand(300, 8)
        expected = torch.cat([sum(parts), *([exact[:300]] if beside else []), tail], dim=1)
        assert relative_error(out, expected) < TOLERANCE[dtype]
        grad = torch.randn_like(out)
        grads = (torch.autograd.grad(each, leaves, grad) for each in (out, expected))
        for found, wanted in zip(*grads, strict=True):
            assert relative_error(found, wanted) < TOLERANCE[dtype]


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_the_columns_for_a_bias_follow_a_sum_of_any_width(device, dtype):
    block, _ = block_and_matrix(device)
    for width in (1, 6, 100, 320):
        x = torch.randn(block.num_sources, width, device=device).to(dtype).requires_grad_()
        plain, out = (block_sum(block, x, dtype, beside=True, ones=each) for each in (False, True))
        assert torch.equal(out[:, :-8], plain)
        assert out[:, -8:].tolist() == [[1, 0, 0, 0, 0, 0, 0, 0]] * 300
        grad = torch.randn_like(out)
        assert torch.equal(
            torch.autograd.grad(out, x, grad)[0], torch.autograd.grad(plain, x, grad[:, :-8])[0]
        )


def activate(x, bias, dropout, key):
    return epilogue(x, bias, activation="relu", dropout=dropout, key=key)


def key(value, device):
    return torch.tensor([value], device=device)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("dropout", [0, 0.25])
def test_the_activation_and_its_gradients(device, dtype, dropout):
    for shape in ((0, 8), (1, 1), (3000, 47), (700, 256)):
        x = torch.randn(shape, device=device).to(dtype).requires_grad_()
        bias, ones = torch.randn(shape[1], device=device, requires_grad=True), torch.ones_like(x)
        mask = activate(ones, torch.zeros_like(bias), dropout, key(7, device)) > 0
        out = activate(x, bias, dropout, key(7, device))
        expected = (x.double() + bias).relu() * mask / (1 - dropout)
        assert relative_error(out, expected) < TOLERANCE[dtype]
        grad = torch.randn_like(out)
        grads = (torch.autograd.grad(each, (x, bias), grad) for each in (out, expected))
        for found, wanted in zip(*grads, strict=True):
            assert relative_error(found, wanted) < TOLERANCE[dtype]


@pytest.mark.parametrize("width", [7, 8])
def test_dropout_is_independent_at_its_rate_and_the_same_everywhere(device, width):
    def kept(rows, value, device):
        x = torch.ones(rows, width, device=device)
        return activate(x, x[0] * 0, 0.3, key(value, device)).cpu() > 0

    mask = kept(20_000, 1, device)
    patterns = (mask[:, :5] * 2 ** torch.arange(5)).sum(dim=1).bincount()
    chances = [0.7 ** i.bit_count() * 0.3 ** (5 - i.bit_count()) for i in range(32)]
    assert scipy.stats.chisquare(patterns.numpy(), 20_000 * np.array(chances)).pvalue > 0.001
    assert torch.equal(kept(500, 1, "cpu"), mask[:500])
    assert (kept(20_000, 2, device) == mask).float().mean() == pytest.approx(0.58, abs=0.01)


def test_the_activation_lets_nan_through(device):
    x = torch.full((5, 4), torch.nan, device=device)
    assert activate(x, torch.zeros(4, device=device), 0.5, key(0, device)).isnan().all()


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_the_norm_and_its_gradients(device, dtype):
    for rows, width in ((0, 8), (900, 47), (9000, 68), (300, 256), (70, 400), (20, 2052)):
        x = (torch.randn(rows, width, device=device) + 5).to(dtype).requires_grad_()
        shift = torch.randn(width, device=device, requires_grad=True)
        norm = torch.nn.LayerNorm(width, device=device)
        for parameter in norm.parameters():
            torch.nn.init.normal_(parameter)
        out = epilogue(x, shift, norm=norm, activation="relu")
        exact = (norm.weight.double(), norm.bias.double())
        expected = torch.layer_norm(x.double() + shift, [width], *exact).relu()
        assert relative_error(out, expected) < TOLERANCE[dtype]
        grad, leaves = torch.randn_like(out), (x, shift, *norm.parameters())
        grads = (torch.autograd.grad(each, leaves, grad) for each in (out, expected))
        for found, wanted in zip(*grads, strict=True):
            assert relative_error(found, wanted) < TOLERANCE[dtype]


@pytest.mark.parametrize("activation", ["identity", "relu", "gelu", "elu", "leaky_relu"])
@pytest.mark.parametrize("norm", ["none", "layer", "batch", "frozen batch"])
def test_each_epilogue_is_torchs_on_the_live_rows(device, norm, activation):
    for rows, live, width in ((0, 0, 8), (900, 700, 47), (300, 300, 256), (20, 5, 2052)):
        x = (torch.randn(rows, width, device=device) + 5).requires_grad_()
        shift = (torch.randn(width, device=device) - 5).requires_grad_()
        kinds = {"none": torch.nn.Identity, "layer": torch.nn.LayerNorm}
        ours = kinds.get(norm, torch.nn.BatchNorm1d)(width, device=device)
        for parameter in ours.parameters():
            torch.nn.init.normal_(parameter)
        theirs = copy.deepcopy(ours.train(norm != "frozen batch")).double()
        dropping = {"dropout": 0.25, "key": key(7, device)}
        mask = epilogue(torch.ones_like(x), **dropping)[:live]
        given = {"norm": None if norm == "none" else ours, "live": key(live, device)}
        out = epilogue(x, shift, activation=activation, **given, **dropping)
        act = getattr(torch.nn.functional, activation, torch.clone)
        expected = act(theirs(x[:live].double() + shift)) * mask
        assert out.isfinite().all()
        assert relative_error(out[:live], expected) < 1e-5
        for found, wanted in zip(ours.buffers(), theirs.buffers(), strict=True):
            assert relative_error(found, wanted) < 1e-5

        grad = torch.randn_like(expected)
        found, wanted = (
            torch.autograd.grad(each, (x, shift, *m.parameters()), grad, materialize_grads=True)
            for each, m in ((out[:live], ours), (expected, theirs))
        )
        for a, b in zip(found, wanted, strict=True):  # A batch norm's shift has the gradient 0.
            assert (a - b).norm() <= 1e-5 * b.norm() + 1e-6


@pytest.mark.parametrize("live", [0, 1])
def test_a_batch_without_a_variance_leaves_the_running_statistics(device, live):
    norm, x = torch.nn.BatchNorm1d(8, device=device), torch.randn(9, 8, device=device)
    out = epilogue(x.requires_grad_(), norm=norm, live=key(live, device))
    assert not out.any()
    assert not torch.autograd.grad(out.sum(), x)[0].any()
    assert (norm.running_mean.tolist(), norm.running_var.tolist()) == ([0] * 8, [1] * 8)


def test_tensors_of_any_strides_are_laid_end_to_end(device):
    wide = torch.randn(7, 30, device=device)
    tensors = [wide[:, 3:11], wide.T, wide[:, 4], wide[:0], wide[0, 0], wide.view(7, 5, 6)[:, :2]]
    tensors = [*tensors, wide[1, :1].expand(3, 4)] * 20
    expected = torch.cat([each.flatten() for each in tensors])
    flatten_by_kernel(out := torch.zeros_like(expected), tensors)
    assert torch.equal(out, expected)


@pytest.mark.parametrize(("rows", "heads"), [(0, 2), (5, 3), (128, 4), (128, 1), (333, 1)])
@pytest.mark.parametrize("tall", [False, True])
def test_a_linear_map_for_each_head(device, rows, heads, tall, monkeypatch):
    monkeypatch.setattr("hubwarp.ops.head_linear._is_tall", lambda x: tall)
    x, weight = (
        torch.randn(shape, device=device, requires_grad=True)
        for shape in ((rows, heads * 5), (heads, 3, 5))
    )
    found = tall_linear(x, weight[0]) if heads == 1 else head_linear(x, weight)
    expected = torch.einsum(
        "rhi,hoi->rho", x.double().view(rows, heads, 5), weight.double()
    ).flatten(1)
    grads = [
        torch.autograd.grad(out, (x, weight), found.detach().to(out)) for out in (found, expected)
    ]
    for result, reference in zip([found, *grads[0]], [expected, *grads[1]], strict=True):
        assert relative_error(result, reference) < 1e-5
