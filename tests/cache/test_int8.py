"""Features as int8 codes: their scales, and the kernels that read them."""

import numpy as np
import pytest
import torch

from hubwarp.cache.scales import fit_scales
from hubwarp.cache.storage import FeatureTable, feature_store, host_features
from hubwarp.ops.block_sum import block_sum
from hubwarp.ops.quantizer import Quantizer
from hubwarp.store.sparse_table import SparseTable
from support import hub_csr, sample

ROWS = 20_000


def rounded(column):
    x = np.asarray(column, np.float32)[:, None]
    return Quantizer(fit_scales(x, np.arange(len(x))))(torch.from_numpy(x)).numpy()[:, 0]


def columns():
    rng = np.random.default_rng(0)
    return {
        "one-hot": rng.random(ROWS) < 0.3,
        "a category of one row": np.arange(ROWS) == 77,
        "signs": rng.choice([-1, 0, 1], ROWS),
        "pixels": np.arange(ROWS) % 256,
        "years": rng.integers(1900, 2027, ROWS),
        "counts": np.where(
            np.arange(ROWS) < 40, rng.integers(5, 195, ROWS), rng.random(ROWS) < 0.5
        ),
        "zeros": np.zeros(ROWS),
        "constant": np.full(ROWS, -3.5),
    }


@pytest.mark.parametrize("name", columns())
def test_a_column_of_few_whole_values_stays_exact(name):
    assert np.array_equal(rounded(columns()[name]), columns()[name])


@pytest.mark.parametrize(("mean", "deviation"), [(0, 1), (2e6, 100), (-5e-6, 1e-7), (0, 1e30)])
@pytest.mark.parametrize("outliers", [0, 1, 100])
def test_outliers_cost_the_other_values_little(mean, deviation, outliers):
    x = np.random.default_rng(0).normal(mean, deviation, ROWS)
    x[:outliers] += 1e6 * deviation * (-1) ** np.arange(outliers)
    found = rounded(x)
    assert np.abs(found - x)[outliers:].max() < 0.09 * deviation
    assert (np.abs(found[:outliers] - mean) > 8 * deviation).all()


def test_a_one_hot_column_survives_an_outlier():
    x = (np.arange(ROWS) % 50 == 0).astype(float)
    x[1] = 1e9
    assert np.array_equal(np.delete(rounded(x), 1), np.delete(x, 1))


def test_large_values_that_many_rows_have_are_kept():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(ROWS) < 0.03, rng.uniform(0.5, 1, ROWS), rng.random(ROWS) * 1e-3)
    assert np.abs(rounded(x) - x).max() < 0.004


@pytest.mark.parametrize("share", [0.05, 0.8])
@pytest.mark.parametrize(
    ("placeholder", "low", "high"), [(-9999, 0, 1), (99999, 0, 120), (0, 2010, 2024)]
)
def test_a_common_placeholder_leaves_the_other_values_apart(share, placeholder, low, high):
    rng = np.random.default_rng(0)
    is_given = rng.random(ROWS) > share
    x = np.where(is_given, rng.uniform(low, high, ROWS), placeholder)
    found = rounded(x)
    assert np.abs(found - x)[is_given].max() < (high - low) / 25
    assert (np.abs(found[~is_given] - (low + high) / 2) > 7 * (high - low)).all()


def test_a_placeholder_in_a_standardized_column_stays_where_it_is():
    x = np.where(np.arange(ROWS) % 20, np.random.default_rng(0).random(ROWS), -9999)
    x = (x - x.mean()) / x.std()
    assert np.abs(rounded(x) - x).max() < 0.02


def test_values_that_the_sample_hardly_shows_are_not_taken_for_outliers(monkeypatch):
    monkeypatch.setattr("hubwarp.cache.scales.rows_per_block", lambda _: 1000)
    rng = np.random.default_rng(0)
    x = (rng.lognormal(size=(ROWS, 100)) * (rng.random((ROWS, 100)) < 0.002)).astype(np.float32)
    quantizer = Quantizer(fit_scales(x, np.arange(ROWS)))
    is_clipped = (quantizer(torch.from_numpy(x)) - torch.from_numpy(x)).abs() > quantizer.scales[0]
    assert is_clipped.sum() < 0.005 * np.count_nonzero(x)


def test_only_a_column_that_loses_its_bulk_gets_a_warning(logged):
    rng = np.random.default_rng(0)
    x = np.stack([*columns().values(), rng.normal(size=ROWS), rng.lognormal(0, 2, ROWS)], axis=1)
    fit_scales(x.astype(np.float32), np.arange(ROWS))
    assert (
        f"rounds 1 of the features' columns coarsely, such as column {x.shape[1] - 1},"
        in logged.text
    )


def test_rows_that_are_left_out_do_not_change_the_scales():
    x = np.random.default_rng(0).normal(size=(500, 3)).astype(np.float32)
    other = np.vstack([x[:300], 100 * x])
    assert torch.equal(fit_scales(x, np.arange(300)), fit_scales(other, np.arange(300)))


@pytest.mark.usefixtures("poison")
@pytest.mark.parametrize("width", [1, 6, 37, 100, 160])
@pytest.mark.parametrize("cached", [0, 300, 900])
def test_kernels_read_codes_as_they_read_the_rounded_floats(device, width, cached):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(900, width)) * rng.lognormal(size=width) + 5).astype(np.float32)
    quantizer = Quantizer(fit_scales(x, np.arange(900)))
    step, centre = quantizer.scales.double().numpy()
    expected = (np.rint((x - centre) / step).clip(-128, 127) * step + centre).astype(np.float32)
    # The subtraction rounds in float32, which may move a value at a boundary by one step.
    assert (np.abs(quantizer(torch.from_numpy(x)).numpy() - expected) <= step).all()
    assert (np.abs(expected - x) <= step / 2 + 1e-5).all()

    nodes, (block,) = sample(hub_csr(), [1, 0, 5, 899], [-1], device=device)
    tables = (
        FeatureTable(x, quantizer=quantizer),
        FeatureTable(quantizer(torch.tensor(x)).numpy()),
    )
    hosts = [host_features(each, "fp32", block.device, pin=True) for each in tables]
    assert hosts[0].table.dtype == torch.int8 and hosts[0].row_bytes < width + 16
    stores = [feature_store(host, np.arange(cached)) for host in hosts]
    codes, floats = (store.read(nodes).rows for store in stores)
    assert torch.equal(codes.collect(), floats.collect())
    weights = torch.rand(block.num_edges, device=device)
    for terms in ({"beside": True, "ones": True}, {"edge_weight": weights}):
        sums = [block_sum(block, rows, torch.float32, **terms) for rows in (codes, floats)]
        assert torch.equal(*sums)


def test_sparse_rows_of_a_new_graph_get_the_codes_of_dense_ones():
    x = np.random.default_rng(0).normal(size=(50, 9)).astype(np.float32).clip(min=0)
    quantizer = Quantizer(fit_scales(x, np.arange(50)))
    dense, sparse = (
        host_features(FeatureTable(rows, quantizer=quantizer), "int8", torch.device("cpu")).table
        for rows in (x, SparseTable.of(x))
    )
    assert torch.equal(dense, sparse)
