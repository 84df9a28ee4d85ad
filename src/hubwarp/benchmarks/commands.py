"""This benchmark times `hubwarp run` in a new folder, beside a PyG script of the same work."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from hubwarp.benchmarks.cases import Rows
from hubwarp.benchmarks.peer_training import pyg_layers
from hubwarp.config.benchmark import Benchmark
from hubwarp.config.settings import Settings
from hubwarp.data.catalog import catalog
from hubwarp.errors import HubwarpError
from hubwarp.planning.places import DOWNLOADS
from hubwarp.reports.columns import cells
from hubwarp.reports.means import read_rows
from hubwarp.scratch import scratch_in
from hubwarp.store.store import GraphStore


def compare_commands(store: GraphStore, benchmark: Benchmark, device: str) -> Rows:
    """Times both commands. With several seeds, one is also timed alone, to price a further seed."""
    if store.meta.name not in catalog.names() or store.meta.examples.metric != "accuracy":
        raise HubwarpError(
            f"kind command takes data sets of the catalog that are scored by accuracy; leave "
            f"{store.meta.name} out"
        )
    pyg_layers()
    for point in benchmark.points():
        for method, timed in (("hubwarp", _hubwarp), ("PyG", _pyg)):
            with scratch_in(Path.cwd()) as scratch:
                runs = [
                    timed(store, point.settings, benchmark, seeds, scratch / str(seeds))
                    for seeds in sorted({1, benchmark.repeats})
                ]
            further = benchmark.repeats - 1
            seconds_per_seed = (
                (runs[-1]["seconds"] - runs[0]["seconds"]) / further if further else None
            )
            row = {
                "model": point.settings.model.name,
                "start": benchmark.start,
                "method": method,
                "repeats": benchmark.repeats,
                "further_seed_seconds": seconds_per_seed,
                **runs[-1],
            }
            yield {"variant": point.variant} | cells(point.swept) | row


def _hubwarp(
    store: GraphStore, settings: Settings, benchmark: Benchmark, seeds: int, folder: Path
) -> dict[str, Any]:
    experiment = settings.changed() | {"dataset": store.meta.name, "seeds": list(range(seeds))}
    config: dict[str, Any] = {"experiments": {"timed": experiment}}
    # Earlier downloads are reused, so that the network is not timed.
    if (DOWNLOADS / store.meta.name).is_dir():
        config["mirror"] = str(DOWNLOADS.resolve())
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    cores = os.environ.get("OMP_NUM_THREADS", "all")
    command = ["hubwarp", "run", "--cores", cores, "--configfile", "config.json"]
    if benchmark.start == "partitions":
        _run([*command, "--", "partitions"], folder)
    seconds, _ = _run(command, folder)
    rows = read_rows(folder / "results/timed/summary.csv")
    means = {
        name: statistics.mean(float(row[name]) for row in rows)
        for name in ("test_score", "evaluate_seconds")
    }
    return {"seconds": seconds} | means


def _pyg(
    store: GraphStore, settings: Settings, benchmark: Benchmark, seeds: int, folder: Path
) -> dict[str, Any]:
    folder.mkdir()
    arguments = [str(store.folder.resolve()), json.dumps(settings.changed()), str(seeds)]
    seconds, printed = _run(["hubwarp.benchmarks.pyg_script", *arguments], folder)
    return {"seconds": seconds, "test_score": statistics.mean(map(float, printed.split()))}


def _run(module: list[str], folder: Path) -> tuple[float, str]:
    """Runs `python -m` with these arguments, and returns the wall-clock time and the output."""
    began = time.perf_counter()
    command = [sys.executable, "-P", "-m", *module]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise HubwarpError(f"{module[0]} failed in the benchmark:\n{done.stderr[-2000:]}")
    return time.perf_counter() - began, done.stdout
