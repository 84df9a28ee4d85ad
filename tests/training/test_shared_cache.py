import logging

import pandas as pd
import pytest

from hubwarp.progress import log, log_to
from hubwarp.runs.records import RUN
from hubwarp.runtime.launch import launch
from support import synthetic_store, train

TEXT = "sampler: {fanouts: [3, 3], batch_size: 64%s}, cache: {size: %s}, train: {ranks: 2%s}"


@pytest.mark.slow
@pytest.mark.usefixtures("own_stages")
def test_sharing_raises_the_hit_rate_and_changes_no_bit(make_job, device, tmp_path, capfd):
    alone = train(make_job(TEXT % ("", "20%", ""), device))
    shared = train(make_job(TEXT % (", workers: 1", "20%, shared: true", ""), device))
    whole = train(make_job(TEXT % ("", "60%, shared: true", ""), device))
    assert [run[0].cache_shared for run in (alone, shared, whole)] == [False, True, True]
    assert alone[0].cache_hit_rate + 0.1 < shared[0].cache_hit_rate < 1
    assert whole[0].cache_hit_rate == 1

    handlers = log.handlers
    try:
        log_to(tmp_path / "log")
        launch("unreachable_stage", job := make_job(TEXT % ("", "20%, shared: true", ""), device))
    finally:
        log.handlers = handlers
        log.setLevel(logging.NOTSET)
    fallen = RUN.read(job.out).results, pd.read_csv(job.out / "epochs.csv")
    assert "warning: the ranks cannot share their cache (" in (terminal := capfd.readouterr().out)
    assert "no peer access" in terminal
    assert not fallen[0].cache_shared
    assert fallen[0].cache_hit_rate == alone[0].cache_hit_rate
    for _, epochs in (shared, whole, fallen):
        assert epochs[["loss", "valid_score"]].equals(alone[1][["loss", "valid_score"]])


@pytest.mark.gpu
def test_a_shared_cache_counts_against_the_memory_limit(make_job, tmp_path):
    store = synthetic_store(tmp_path, nodes=400_000, features=1024, split={"train": 0.02})
    text = TEXT % ("", "auto, shared: true", ", epochs: 2, memory_limit: 1000MiB, storage: bf16")
    results, _ = train(job := make_job(text, "cuda", store))
    share = 1000 * 2**20 * RUN.read(job.out).hardware.cards / 2
    assert results.cache_shared or results.cache_rows == 400_000
    assert 0.7 * share < results.peak_gpu_bytes <= share
