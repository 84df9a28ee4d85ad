import gc
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.loading.builder import MemoryLayout
from hubwarp.runs.records import RUN
from hubwarp.runtime.job import probed_settings
from hubwarp.runtime.launch import launch, start_ranks
from hubwarp.runtime.memory import peak_during
from hubwarp.runtime.world import join
from hubwarp.store.store import GraphStore
from hubwarp.tasks import new_task
from hubwarp.training import probe as probe_stage
from hubwarp.training.probe import PROBE, ProbeRecord, choose_cache_rows, probe
from hubwarp.training.trainer import Trainer
from links.graphs import link_store
from support import synthetic_store

MIB = 2**20
PROBED = ProbeRecord(
    store="a",
    device="another card",
    peak_bytes=100 * MIB,
    allowed_bytes=300 * MIB,
    row_bytes=4096,
    cache_rows=50_000,
    code="b",
)


def rows(size, allowed):
    return choose_cache_rows(Settings.parse({"cache": {"size": size}}), PROBED, allowed, 50_000)


def test_auto_runs_from_no_rows_to_all_and_leaves_room_for_the_peak():
    found = [rows("auto", allowed * MIB) for allowed in (0, 100, 250, 300, 9000)]
    assert found[0] == found[1] == 0 < found[2] < found[3] < found[4] == 50_000
    assert found[2] * 4096 < 150 * MIB


def test_a_size_that_cannot_fit_is_refused_with_the_numbers():
    assert rows("20%", 150 * MIB) == 10_000
    with pytest.raises(
        HubwarpError, match=r"50% is 25,000 rows in 97\.7 MiB.* 100\.0 MiB of the 150"
    ):
        rows("50%", 150 * MIB)


def test_a_cache_of_everything_takes_the_room_of_the_staging():
    layout = MemoryLayout(capacity=[], low_memory=True, resident=True)
    probed = PROBED.model_copy(update={"staging_bytes": 80 * MIB, "layout": layout})
    assert rows("auto", 280 * MIB) < 50_000
    for size, expected in (("auto", 50_000), ("100%", 50_000), ("95%", 47_500)):
        settings = Settings.parse({"cache": {"size": size}})
        assert choose_cache_rows(settings, probed, 280 * MIB, 50_000) == expected


def test_the_peak_is_seen_after_its_memory_is_freed(device):
    def work():
        for _ in range(3):
            torch.ones(50 * MIB, device=device).sum()

    gc.collect()
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved() if device == "cuda" else 0
    assert 180 * MIB < peak_during(work, torch.device(device)) - before < 230 * MIB


def test_the_probe_records_its_peak_and_a_limit_shrinks_the_cache(make_job):
    records = []
    for limit in ("1MiB", "4GiB"):
        launch("hubwarp.training.probe", job := make_job(f"train: {{memory_limit: {limit}}}"))
        records.append(PROBE.read(job.out))
    assert [record.cache_rows for record in records] == [0, 1500]
    assert (records[0].allowed_bytes, records[0].row_bytes) == (MIB, 64)


def test_a_probe_from_another_device_is_not_trusted(make_job, tmp_path):
    PROBE.write(tmp_path, PROBED.model_copy(update={"cache_rows": 7}))
    launch("hubwarp.training.train", job := make_job("", probe=tmp_path))
    assert RUN.read(job.out).results.cache_rows == 1500


@pytest.mark.parametrize(("model", "trusted"), [("hidden: 16", True), ("hidden: 64", False)])
def test_a_probe_of_another_model_is_not_trusted(make_job, model, trusted):
    launch("hubwarp.training.probe", probed := make_job(""))
    PROBE.write(probed.out, PROBE.read(probed.out).model_copy(update={"cache_rows": 7}))
    launch("hubwarp.training.train", job := make_job(f"model: {{{model}}}", probe=probed.out))
    assert RUN.read(job.out).results.cache_rows == (7 if trusted else 1500)


@pytest.mark.parametrize("model", ["gcn", "two_tower"])
def test_the_workflows_probe_has_batches_of_its_runs_size_under_every_loss(tmp_path, model):
    """A GPU's buffers get the probe's capacity, and hold no more targets than that."""
    store = link_store(tmp_path)

    def most_targets(settings):
        return new_task(settings, store, torch.device("cpu")).training_examples().most_targets(8)

    found = set()
    for loss in ("auto", "binary", "bpr", "softmax"):
        run = Settings.parse({"task": "links", "model": {"name": model}, "train": {"loss": loss}})
        assert most_targets(Settings.parse(probed_settings(run))) == most_targets(run), loss
        found.add(most_targets(run))
    assert found == {8 * 3, 8 * 2 + 120}


@pytest.mark.gpu
def test_ranks_on_one_card_fill_a_limit_without_passing_it(make_job, tmp_path):
    store = synthetic_store(tmp_path, nodes=150_000, features=1024, split={"train": 0.05})
    text = "sampler: {batch_size: 256}, train: {ranks: 2, epochs: 2, memory_limit: 1200MiB}"
    launch("hubwarp.training.train", job := make_job(text, "cuda", store))
    run = RUN.read(job.out)
    share = 1200 * MIB * run.hardware.cards / 2
    assert 0.8 * share < run.results.peak_gpu_bytes <= share
    assert 0 < run.results.cache_rows < 150_000 or run.hardware.cards == 2
    assert np.isfinite(run.results.valid_score)


@pytest.mark.gpu
def test_a_limit_too_small_for_a_step_names_the_settings_to_change(make_job):
    job = make_job("model: {hidden: 8192}, train: {memory_limit: 24MiB}", "cuda")
    with pytest.raises(HubwarpError, match=r"ran out of GPU memory.*raise train\.memory_limit"):
        start_ranks("hubwarp.training.probe", job)


@pytest.mark.parametrize(
    "model", ["sage, hidden: 512", "gat, hidden: 64, jumping: cat, norm: batch, encoder: true"]
)
def test_where_all_plainly_fits_no_step_is_run_and_the_bound_holds(
    make_job, device, model, monkeypatch
):
    job = make_job(f"model: {{name: {model}}}", device)
    with join(job.settings, distributed=False) as world:
        measured = probe(job, world, GraphStore(job.store), measure=True)
        monkeypatch.setattr(Trainer, "run_epoch", None)
        bounded = probe(job, world, GraphStore(job.store))
    assert (measured.measured, bounded.measured) == (True, False)
    assert (bounded.cache_rows, bounded.layout) == (1500, measured.layout)
    assert device == "cuda" or measured.peak_bytes < bounded.peak_bytes  # Other tests hold some.


def test_a_bound_gives_way_to_a_measurement_when_the_memory_has_shrunk(make_job):
    launch("hubwarp.training.probe", probed := make_job(""))
    PROBE.write(probed.out, PROBE.read(probed.out).model_copy(update={"peak_bytes": 2**50}))
    launch("hubwarp.training.train", job := make_job("", probe=probed.out))
    assert RUN.read(job.out).results.cache_rows == 1500


@pytest.mark.gpu
def test_edges_too_many_for_the_card_share_its_memory_and_change_no_bit(make_job, tmp_path):
    shape = {"nodes": 400_000, "edges": 26_000_000, "features": 256, "split": {"train": 0.02}}
    store = synthetic_store(tmp_path, **shape)
    text = "sampler: {batch_size: 256}, evaluate: {fanouts: 3}, train: {epochs: 2%s}"
    limited, free = (
        make_job(text % each, "cuda", store) for each in (", memory_limit: 512MiB", "")
    )

    def run(stage, job, out):
        """In a process of its own, since a limit counts all that a process holds."""
        command = [sys.executable, "-m", "hubwarp", stage, store, job.partition, "--out", out]
        subprocess.run([*command, "--settings", json.dumps(job.settings.changed())], check=True)

    run("probe", limited, tmp_path / "probe")
    probed = PROBE.read(tmp_path / "probe")
    assert not probed.layout.resident and probed.layout.edge_cache.offsets > 0
    assert probed.cache_rows < 400_000
    losses = []
    for job in (limited, free):
        run("train", job, job.out)
        losses.append(pd.read_csv(job.out / "epochs.csv")["loss"].tolist())
    assert losses[0] == losses[1]


def test_the_edge_cache_gets_what_a_fixed_cache_size_leaves(make_job, monkeypatch):
    """A GPU's layout on the CPU, with room for all edges or for all rows but not for both."""
    layout = MemoryLayout(capacity=[], low_memory=True, resident=False)
    monkeypatch.setattr(probe_stage, "plan_layout", lambda *_: layout.model_copy())
    monkeypatch.setattr(probe_stage, "_rehearse", lambda *_: 0)
    monkeypatch.setattr(probe_stage, "allowance", lambda _: 48 * MIB + 100_000)
    monkeypatch.setattr(MemoryLayout, "staged_rows", lambda *_: 0)
    found = {}
    for size in ("auto", "100%"):
        job = make_job(f"cache: {{size: {size}}}")
        store = GraphStore(job.store)
        with join(job.settings, distributed=False) as world:
            rows, planned = probe_stage.plan_training(job, world, store)
        found[size] = planned.edge_cache.bytes_in(store.csr)
        assert 99_900 < 64 * rows + found[size] <= 100_000
    assert found["auto"] > found["100%"] == 4000
