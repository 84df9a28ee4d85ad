"""The step through every path by which a batch can come. On the CPU nothing is captured."""

import numpy as np
import pytest
import torch

from hubwarp.training.trainer import Trainer
from stepping import SAMPLER, assert_close, fit
from support import random_arrays, reordered_store, save_npz, train

MODELS = [
    "gcn",
    "sage",
    "sage, aggr: sum",
    "sage, aggr: max",
    "gin",
    "gat, attention_dropout: 0.3",
    "gatv2, attention_dropout: 0.3, residual: linear",
    "transformer, attention_dropout: 0.3, output_heads: 2, norm: layer",
    "sage, norm: batch, residual: linear, head: true, input_dropout: 0.2",
    "gcn, norm: layer, residual: identity, encoder: true, jumping: cat, activation: gelu",
    "gat, norm: batch, residual: linear, jumping: sum, activation: elu",
    "gin, norm: batch, residual: identity",
    "mlp, norm: batch, head: true, activation: leaky_relu, counts: true",
    "sage, norm: layer, residual: linear, head: true, counts: true",
    "sage, preaggregate: true, counts: true",
    "gatv2, counts: true",
]


@pytest.mark.parametrize("model", MODELS)
def test_captured_padded_eager_and_exact_steps_agree(make_job, device, model, padded_everywhere):
    text = f"model: {{name: {model}}}, {SAMPLER % ''}"
    eager = make_job(f"{text}, train: {{capture: false}}", device)
    exact = fit(eager, pipeline=False)
    assert_close(fit(eager), exact)
    padded_everywhere()
    assert_close(fit(make_job(text, device)), exact)


def test_edge_weights_reach_a_padded_gcn(make_job, device, tmp_path, padded_everywhere):
    arrays = random_arrays(nodes=600, edges=6000)
    arrays["edge_index"] = np.unique(arrays["edge_index"], axis=1)
    arrays["edge_weight"] = np.random.default_rng(0).random(arrays["edge_index"].shape[1])
    store = reordered_store(tmp_path, **save_npz(tmp_path, arrays), directed=True)
    exact = fit(job := make_job(SAMPLER % "", device, store), pipeline=False)
    padded_everywhere()
    assert_close(fit(job), exact)
    assert_close(fit(make_job(SAMPLER % ", workers: 1", device, store)), exact)


@pytest.mark.parametrize("sampler", ["", ", device: cpu", ", workers: 2"])
@pytest.mark.parametrize("low_memory", [False, True])
def test_a_batch_above_capacity_is_trained_whole(make_job, device, sampler, low_memory):
    whole = fit(make_job(SAMPLER % "", device), low_memory=low_memory)
    squeezed = fit(make_job(SAMPLER % sampler, device), low_memory=low_memory, squeeze=True)
    assert [epoch.slow_steps for epoch in whole[0]] == [0, 0]
    assert all(0 < epoch.slow_steps < 9 for epoch in squeezed[0])
    assert_close(squeezed, whole)


def test_the_layout_and_the_sampler_change_no_bit(make_job, device):
    job = make_job(SAMPLER % "", device)
    others = [
        fit(job, low_memory=True, resident=False, cached=0),
        fit(job, resident=False, offsets=700, edges=5001),
        fit(job, cached=1500),
        fit(make_job(SAMPLER % ", device: cpu, threads: 3", device)),
    ]
    parameters = fit(job)[1]
    assert all(torch.equal(each, parameters) for _, each in others)


def test_speed_settings_change_the_hit_rate_and_no_bit_of_the_result(make_job, device):
    speeds = [
        ("cache: {policy: none}", ""),
        ("cache: {size: 10%, policy: random}", ", workers: 1, threads: 2"),
        ("cache: {size: 10%}, kernel: {assignment: software}", ""),
        ("cache: {size: 20%, policy: presample}, train: {time_phases: true}", ""),
        ("cache: {size: 32000B, policy: vip}", ", workers: 3"),
        ("cache: {size: auto}", ", device: cpu"),
    ]
    runs = [train(make_job(f"{speed}, {SAMPLER % more}", device)) for speed, more in speeds]
    assert [results.cache_rows for results, _ in runs] == [0, 150, 150, 300, 500, 1500]
    rates = [results.cache_hit_rate for results, _ in runs]
    assert rates == sorted({0, *rates, 1})
    sent = [results.link_bytes for results, _ in runs]
    assert sent == pytest.approx([sent[0] * (1 - rate) for rate in rates], abs=1)
    assert len({(*epochs["loss"], *epochs["valid_score"]) for _, epochs in runs}) == 1
    assert not runs[0][1]["loss"].equals(train(make_job(SAMPLER % "", device, seed=1))[1]["loss"])

    timed, untimed = (runs[i][1].filter(like="_seconds") for i in (3, 0))
    assert untimed.isna().all(axis=None)
    assert (timed.iloc[:, :3] > 0).all(axis=None)
    assert (timed.sum(axis=1) < runs[3][1]["seconds"]).all()


@pytest.mark.parametrize("storage", ["fp16", "bf16"])
@pytest.mark.parametrize("model", ["gcn", "sage", "gat"])
def test_narrow_storage_halves_the_traffic_and_hardly_moves_the_loss(
    make_job, device, storage, model
):
    def second_epoch(storage, sampler=""):
        text = f"model: {{name: {model}}}, {SAMPLER % sampler}, train: {{storage: {storage}}}"
        return fit(make_job(text, device), pipeline=device == "cuda")[0][1]

    wide = second_epoch("fp32")
    narrow = second_epoch(storage, ", workers: 1" if model == "gcn" else "")
    assert 2 * narrow.pcie_bytes == wide.pcie_bytes == 64 * (wide.inputs - wide.hits)
    assert wide.loss != narrow.loss == pytest.approx(wide.loss, rel=0.01)


@pytest.mark.gpu
@pytest.mark.parametrize("model", MODELS)
def test_steps_never_wait_for_a_stream(make_job, model, monkeypatch):
    job = make_job(f"model: {{name: {model}}}, {SAMPLER % ''}", "cuda")
    original, steps = Trainer.run_epoch, []

    def watched(self, number):
        batches = self._feed.batches

        def strictly(requests):
            each = batches(requests)
            torch.cuda.set_sync_debug_mode("error" if number == 2 else "default")
            try:
                for batch in each:
                    steps.append(number)
                    yield batch
            finally:
                torch.cuda.set_sync_debug_mode("default")

        with monkeypatch.context() as patch:
            patch.setattr(self._feed, "batches", strictly)
            return original(self, number)

    monkeypatch.setattr(Trainer, "run_epoch", watched)
    fit(job)
    assert steps.count(2) == 9
