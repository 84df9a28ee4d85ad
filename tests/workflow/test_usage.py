import pandas as pd

from hubwarp.benchmarks.scale import write_stages
from hubwarp.progress import log_to
from hubwarp.runtime.usage import logged_usage, logging_usage


def test_a_jobs_log_gives_its_time_and_memory_to_the_table_of_stages(tmp_path, monkeypatch):
    (logs := tmp_path / "_logs/train").mkdir(parents=True)
    log_to(logs / "run-1.log")
    monkeypatch.setattr("time.perf_counter", iter([10.0, 12.5]).__next__)
    with logging_usage():
        held = b"x" * 2**27
    monkeypatch.undo()
    log_to(logs / "failed.log")
    log_to(None)
    assert logged_usage(logs / "failed.log") is None

    (tmp_path / "big").mkdir()
    graph = {"dataset": "a", "synthetic": True, "nodes": 5, "edges": 7, "device": "CPU"}
    runs = pd.DataFrame([graph | {"variant": "lean", "run_dir": "results/_runs/run-1"}])
    runs.to_csv(tmp_path / "big/summary.csv")
    write_stages(tmp_path, "big", tmp_path / "stages.csv")
    (row,) = pd.read_csv(tmp_path / "stages.csv").itertuples()
    assert (row.stage, row.variant, row.seconds, row.synthetic) == ("train", "lean", 2.5, True)
    assert len(held) < row.peak_bytes < row.ram_bytes
