"""This benchmark times `hubwarp run` in a new folder, beside a PyG script of the same work."""

import json
import os
import statistics
from pathlib import Path
from typing import Any

from hubwarp.benchmarks.cases import Case
from hubwarp.benchmarks.measure import Row, Rows, timed_module
from hubwarp.benchmarks.peers import pyg_layers
from hubwarp.data.catalog import catalog
from hubwarp.errors import HubwarpError
from hubwarp.planning.places import DOWNLOADS
from hubwarp.reports.means import mean_of, read_rows
from hubwarp.scratch import scratch_in


def compare_commands(case: Case) -> Rows:
    """Times both commands. With several seeds, one is also timed alone, to price a further seed."""
    meta = case.store.meta
    if meta.name not in catalog.names() or meta.examples.metric != "accuracy":
        raise HubwarpError(
            f"kind command takes data sets of the catalog that are scored by accuracy; leave "
            f"{meta.name} out"
        )
    pyg_layers()
    seeds = case.benchmark.repeats
    for method, command in (("hubwarp", _hubwarp), ("PyG", _pyg)):
        runs = []
        for count in sorted({1, seeds}):
            with scratch_in(Path.cwd()) as folder:
                runs.append(command(case, count, folder))
        further = (runs[-1]["seconds"] - runs[0]["seconds"]) / (seeds - 1) if seeds > 1 else None
        row = {"model": case.settings.model.name, "start": case.benchmark.start, "method": method}
        yield row | {"repeats": seeds, "further_seed_seconds": further} | runs[-1]


def _hubwarp(case: Case, seeds: int, scratch: Path) -> Row:
    name = case.store.meta.name
    experiment = case.settings.changed() | {"dataset": name, "seeds": list(range(seeds))}
    config: dict[str, Any] = {"experiments": {"timed": experiment}}
    # Earlier downloads are reused, so that the network is not timed.
    if (DOWNLOADS / name).is_dir():
        config["mirror"] = str(DOWNLOADS.resolve())
    folder = scratch / "project"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    cores = os.environ.get("OMP_NUM_THREADS", "all")
    command = ["hubwarp", "run", "--cores", cores, "--configfile", "config.json"]
    if case.benchmark.start == "partitions":
        timed_module([*command, "--", "partitions"], folder)
    seconds, _ = timed_module(command, folder)
    rows = read_rows(folder / "results/timed/summary.csv")
    means = {column: mean_of(rows, column) for column in ("test_score", "evaluate_seconds")}
    return {"seconds": seconds} | means


def _pyg(case: Case, seeds: int, scratch: Path) -> Row:
    arguments = [str(case.store.folder.resolve()), json.dumps(case.settings.changed()), str(seeds)]
    seconds, printed = timed_module(["hubwarp.benchmarks.pyg_script", *arguments], scratch)
    return {"seconds": seconds, "test_score": statistics.mean(map(float, printed.split()))}
