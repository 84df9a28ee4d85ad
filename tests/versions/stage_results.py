"""Small results of each stage, as lists of numbers. Run it to record them in reference.json.

Each stage reads what a release stored, so a change to one stage moves no other stage's result.
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import yaml

from hubwarp.cache.preaggregate import KINDS, preaggregated
from hubwarp.cli import app
from hubwarp.planning.plan import Plan
from hubwarp.result_versions import RESULT_VERSIONS
from hubwarp.store.store import GraphStore

REFERENCE = Path(__file__).resolve().with_name("reference.json")
RELEASES = REFERENCE.parents[1] / "release"
RUNS = json.loads((RELEASES / "f86fce1/expected/runs.json").read_text())
RUNS = {name: run for name, run in RUNS.items() if "init_from" not in run["arguments"][-1]}


def hubwarp(*arguments):
    app([*map(str, arguments)], standalone_mode=False)


def summary(values):
    """The count, and two sums that nearly any change to the values or their order would move."""
    values = np.nan_to_num(np.asarray(values, np.float64).ravel(), nan=-1)
    places = np.arange(len(values))
    return [len(values), float(values @ np.sin(places + 1)), float(values @ np.cos(2 * places))]


def arrays_in(folder):
    """One summary of all the numeric arrays."""
    arrays = [np.load(path) for path in sorted(Path(folder).rglob("*.npy"))]
    fields = [each[name] for each in arrays for name in each.dtype.names or ()]
    numeric = [each.ravel() for each in (*arrays, *fields) if each.dtype.kind in "iuf"]
    return summary(np.arcsinh(np.concatenate(numeric), dtype=float))  # Or times drown the rest.


def imported():
    config = yaml.safe_load(Path("config.yaml").read_text())
    del config["experiments"]["models"]["variants"]["sums"]  # Events cannot be preaggregated.
    for name, job in Plan(config).graphs.items():
        hubwarp("import", job.dataset, "--out", f"out/{name}")
        meta = GraphStore(Path("out", name)).meta
        yield f"{meta.name} for {meta.examples.task}", arrays_in(f"out/{name}")


def reordered():
    (store,) = (RELEASES / "b4c0496/results/_stages/import").iterdir()
    hubwarp("reorder", store, "--out", "out")
    yield "shop", arrays_in("out")


def summed():
    for name in ("timed", "sparse"):
        for kind in KINDS:
            shutil.rmtree(Path(RUNS[name]["store"], f"sums-{kind}"), ignore_errors=True)
            sums = preaggregated(GraphStore(Path(RUNS[name]["store"])), kind)
            yield f"{name}, {kind}", arrays_in(sums.folder)


def partitioned():
    for name in ("timed", "links"):
        for method in ("pagraph", "stream", "metis", "hash"):
            options = ["--parts=3", "--hops=2", f"--method={method}"]
            hubwarp("partition", RUNS[name]["store"], *options, "--out", "out")
            yield f"{name}, {method}", arrays_in("out")


def probed():
    for name in ("timed", "sparse", "links"):
        partition, *_, settings = RUNS[name]["arguments"]
        hubwarp("probe", RUNS[name]["store"], partition, settings, "--out", name)
        record = json.loads(Path(name, "probe.json").read_text())
        yield name, [record[key] for key in ("peak_bytes", "row_bytes", "cache_rows")]


def trained():
    for name, run in RUNS.items():
        hubwarp("train", run["store"], *run["arguments"], "--out", name)
        last = pd.read_csv(f"{name}/epochs.csv").iloc[-1]
        weights = torch.cat([each.flatten() for each in torch.load(f"{name}/model.pt").values()])
        yield name, [last["loss"], last["valid_score"], len(weights), weights.abs().mean().item()]


def evaluated():
    for name, run in RUNS.items():
        hubwarp("evaluate", run["store"], run["folder"])
        scores = json.loads(Path(run["folder"], "scores.json").read_text())
        numbers = pd.read_csv(f"{run['folder']}/predictions.csv").select_dtypes("float")
        by_degree = scores["diagnostics"]["by_degree"]["count"]
        yield name, [scores["test_score"], *summary(numbers), *by_degree]


def baselines():
    for name in ("timed", "regression", "links", "links-lightgcn"):
        settings = json.loads(RUNS[name]["arguments"][-1].removeprefix("--settings="))
        case = {"store": RUNS[name]["store"], "dataset": name, "settings": settings}
        hubwarp("baselines", json.dumps(case), "--out", "baselines.csv")
        yield name, summary(pd.read_csv("baselines.csv")[["valid_score", "test_score"]])


def benchmarked():
    settings = {"kind": "cache", "training": {"sampler": {"fanouts": [3, 2], "batch_size": 20}}}
    hubwarp(
        "benchmark", RUNS["timed"]["store"], f"--settings={json.dumps(settings)}", "--out=b.csv"
    )
    yield "cache", summary(pd.read_csv("b.csv")["cache_hit_rate"])


STAGES = {
    "import": imported,
    "reorder": reordered,
    "preaggregate": summed,
    "partition": partitioned,
    "probe": probed,
    "train": trained,
    "evaluate": evaluated,
    "baselines": baselines,
    "benchmark": benchmarked,
}


def results_of(stage, folder):
    with chdir(shutil.copytree(RELEASES / "f86fce1", Path(folder, stage))):
        return {case: [float(f"{each:.7g}") for each in found] for case, found in STAGES[stage]()}


def moved(found, reference):
    """The cases of the reference whose numbers differ beyond rounding."""
    return [
        case
        for case, numbers in reference.items()
        if len(found.get(case, ())) != len(numbers)
        or not np.allclose(found[case], numbers, rtol=2e-4, atol=2e-4)
    ]


def record(folder):
    reference = json.loads(REFERENCE.read_text())
    for stage, version in RESULT_VERSIONS.items():
        found, earlier = results_of(stage, folder), reference.get(stage, {})
        if earlier.get("version") == version:
            if cases := moved(found, earlier["results"]):
                sys.exit(f"the results of {stage} have moved in {cases}; raise its version first")
            found |= earlier["results"]
        reference[stage] = {"version": version, "results": found}
    text = json.dumps(reference, indent=1).replace("\n    ", " ").replace("\n   ]", " ]")
    REFERENCE.write_text(text + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(scratch)
