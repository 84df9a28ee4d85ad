"""Runs with `train.storage: int8` or `sampler.strategy: labor`. The graphs are synthetic."""

import re

import numpy as np
import pandas as pd
import pytest
import torch

import hubwarp
from event_runs import KNOWN_DAYS, day, event_log, fitted, source_of
from hubwarp.cache.storage import FeatureTable, feature_store, host_features, quantizer_for
from hubwarp.errors import HubwarpError
from hubwarp.runtime.world import join
from hubwarp.store.store import GraphStore
from hubwarp.training.misses import EpochTimes, advice, shares_left
from runs_support import NEW, trained
from stepping import SAMPLER, assert_close, fit
from support import (
    ROOT,
    batches_of,
    edge_pairs,
    random_arrays,
    reordered_store,
    save_npz,
    synthetic_store,
    train,
)

INT8 = SAMPLER % "" + ", train: {storage: int8}"
LABOR = SAMPLER % ", strategy: labor"


@pytest.mark.parametrize("model", ["sage", "gcn", "gat"])
def test_int8_trains_as_float32_does_on_the_rounded_features(make_job, device, tmp_path, model):
    arrays = random_arrays(nodes=500, edges=3000, width=12)
    store = reordered_store(tmp_path, **save_npz(tmp_path, arrays))
    rounded = quantizer_for(GraphStore(store), "int8")(torch.from_numpy(arrays["x"])).numpy()
    assert not np.array_equal(rounded, arrays["x"])
    (folder := tmp_path / "rounded").mkdir()
    plain = reordered_store(folder, **save_npz(folder, arrays | {"x": rounded}))
    named = f", model: {{name: {model}}}"
    found = fit(make_job(INT8 + named, device, store))[1]
    assert torch.equal(found, fit(make_job(SAMPLER % "" + named, device, plain))[1])


@pytest.mark.parametrize("text", [INT8, LABOR], ids=["int8", "labor"])
def test_the_cache_and_the_way_of_sampling_change_no_bit(make_job, device, text):
    job = make_job(text, device)
    epochs, expected = fit(job, cached=0)
    assert epochs[1].loss < epochs[0].loss
    for options in ({"cached": 300, "resident": False}, {"cached": 1500}):
        assert torch.equal(fit(job, **options)[1], expected)
    on_host = make_job(text.replace("100", "100, device: cpu"), device)
    assert torch.equal(fit(on_host)[1], expected)
    assert_close(fit(job, squeeze=True), fit(make_job(text), pipeline=False))


@pytest.mark.slow
def test_workers_load_codes_and_draw_by_labor(make_job):
    text = LABOR + ", train: {storage: int8}"
    with_workers = make_job(text.replace("100", "100, workers: 1"))
    assert torch.equal(fit(with_workers, pipeline=False)[1], fit(make_job(text), pipeline=False)[1])


def test_labor_reads_fewer_rows_and_int8_moves_fewer_bytes(make_job):
    plain, labor, int8 = (fit(make_job(each))[0][0] for each in (SAMPLER % "", LABOR, INT8))
    assert labor.inputs < 0.9 * plain.inputs
    assert 4 * int8.pcie_bytes == plain.pcie_bytes


def test_every_way_to_predict_rounds_as_training_did(make_job, device, tmp_path):
    text = "model: {name: sage}, train: {storage: int8, lr: 0.1}"
    job, nodes, edges, is_new = trained(make_job, tmp_path, text, device=device)
    run, store = hubwarp.load_run(job.out, device=device), GraphStore(job.store)
    own = run.predict(store.ids).filter(like="probability_").to_numpy()
    x = torch.tensor(store.features, device=device)
    edge_index = torch.tensor(edge_pairs(store.csr), device=device).T
    model = run.model
    assert np.allclose(model(x, edge_index).softmax(1).detach().cpu(), own, atol=1e-5)
    model(x.requires_grad_(), edge_index).square().sum().backward()
    assert x.grad.any()
    model.quantizer = None
    assert not np.allclose(model(x, edge_index).softmax(1).detach().cpu(), own, atol=1e-5)

    # A far node of no edges would widen any scales that were fitted to the new graph.
    far = pd.DataFrame({"id": ["far"], "size": [140.0], "town": ["a"]})
    again = run.predict(store.ids, edges=edges[~is_new], features=pd.concat([nodes[:-NEW], far]))
    assert np.allclose(again.filter(like="probability_"), own, atol=1e-5)
    attached = run.embeddings(attach=True, edges=edges[is_new], features=nodes[-NEW:])
    merged = run.embeddings(edges=edges, features=nodes)
    assert np.allclose(attached, merged.loc[attached.index], atol=1e-5)


def test_an_own_model_keeps_its_own_state(make_job, tmp_path):
    text = f"model: {{name: '{ROOT}/examples/own_model.py:Normed'}}, train: {{storage: int8}}"
    job, *_ = trained(make_job, tmp_path, text)
    model, saved = hubwarp.load_run(job.out).model, torch.load(job.out / "model.pt")
    model.load_state_dict(saved)
    assert model.state_dict().keys() == saved.keys()


def test_sparse_features_stay_as_they_are(make_job, tmp_path):
    job, *_ = trained(make_job, tmp_path, "train: {storage: int8}", wide=True, normalize="rows")
    train(plain := make_job("", store=job.store))
    assert hubwarp.load_run(job.out).predict().equals(hubwarp.load_run(plain.out).predict())


def test_nodes_that_come_after_training_do_not_change_the_scales(tmp_path):
    log = event_log(False)
    early = log[log["paid"] < day(KNOWN_DAYS)]
    late = early[:50].assign(payer=[f"n{50 + n % 5}" for n in range(50)], paid=day(KNOWN_DAYS))
    split = {"by": "time", "valid_from": day(20), "test_from": day(60)}
    scales = []
    for name, events in (("early", early), ("late", pd.concat([early, late]))):
        (folder := tmp_path / name).mkdir()
        source = source_of("edges", events, folder, features=True, split=split)
        table = pd.read_csv(source["features"])
        table.loc[table["id"] >= "n50", "age"] = 400
        table.to_csv(source["features"], index=False)
        run = fitted(folder, source, "model: {name: sage}, train: {storage: int8}")
        scales.append(np.load(run / "scales.npy"))
    assert np.array_equal(*scales)


def test_what_cannot_work_is_refused_by_name(make_job, tmp_path):
    with pytest.raises(HubwarpError, match=r"int8 would round the sums of model\.preaggregate"):
        make_job("model: {preaggregate: true}, train: {storage: int8}")
    source = source_of("edges", event_log(False), tmp_path)
    with pytest.raises(HubwarpError, match="labor shares neighbours"):
        fitted(tmp_path, source, "sampler: {strategy: labor}")


@pytest.mark.parametrize(("size", "int8_rows"), [("auto", 1200), ("20%", 300), ("19200B", 1200)])
def test_the_probe_expects_the_bytes_that_each_setting_then_misses(make_job, size, int8_rows):
    job = make_job(SAMPLER % "" + f", cache: {{size: {size}}}")
    with join(job.settings, distributed=False) as world:
        batches = batches_of(job, world, GraphStore(job.store))
    host = host_features(FeatureTable(GraphStore(job.store).features), "fp32", world.device)
    features = feature_store(host, np.arange(300))
    assert len(shares_left(job.settings, batches, features, suits_labor=False)) == 1
    shares = shares_left(job.settings, batches, features, suits_labor=True)
    both = LABOR + ", train: {storage: int8}"
    cases = ((SAMPLER % "", 300), (INT8, int8_rows), (LABOR, 300), (both, int8_rows))
    now, *others = (
        fit(make_job(text), cached=rows, pipeline=False)[0][0].pcie_bytes for text, rows in cases
    )
    assert list(shares.values()) == pytest.approx([each / now for each in others], rel=0.15)


def test_the_line_names_only_the_settings_that_gain():
    times = EpochTimes(whole=4, steps=0.5, pcie=3.6)
    assert times.misses_dominate
    assert times._replace(pcie=2.4).gain(0.1) == 2.5
    assert not times._replace(pcie=1).misses_dominate
    assert not times._replace(steps=3.9).misses_dominate
    assert advice(times, {"int8": 0.1, "labor": 0.5, "both": 0.05}, "auto") == (
        "the rows that the cache lacks take 90% of an epoch to reach the GPU; a probe expects an "
        "epoch 8.0 times as fast with int8, 2.0 times as fast with labor"
    )
    line = advice(times, {"int8": 0.25, "labor": 0.5, "both": 0.125}, "20%")
    assert line.endswith("8.0 times as fast with both; a larger cache.size would help too")
    assert advice(times, {"labor": 0.95}, "auto") is None


@pytest.mark.gpu
def test_a_gpu_that_waits_for_rows_says_so_once(make_job, tmp_path, logged):
    store = synthetic_store(tmp_path, nodes=100_000, edges=1_000_000, features=1024, classes=4)
    text = "model: {name: sage}, sampler: {fanouts: [10, 10], steps: 20}, cache: {size: %s}"
    for size, count in (("100%", 0), ("5%", 1)):
        train(make_job(text % size, "cuda", store))
        assert len(re.findall(r"times as fast with `train.storage: int8`", logged.text)) == count
