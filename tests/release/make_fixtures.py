"""Writes data/, results/ and expected/ in b4c0496/, from the config and programs beside them.

The fixtures stand for what users keep, so they are never made again with later code. To add one,
install the released commit in an environment of its own and run this script with that Python:

    git worktree add ../released b4c0496
    python -m venv ../released/.venv
    ../released/.venv/bin/pip install '../released[dev]'
    ../released/.venv/bin/python tests/release/make_fixtures.py
"""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from observe import FIXTURES, HUBWARP, dry_run, files_and_columns, flags

from hubwarp.studies.plan import Plan

KILLED_AFTER_TWO_EPOCHS = """
import os
from hubwarp.cli import main
from hubwarp.training.trainer import Trainer
run_epoch = Trainer.run_epoch
Trainer.run_epoch = lambda self, number: os._exit(0) if number > 2 else run_epoch(self, number)
main()
"""


def call(*command):
    subprocess.run(command, check=True)


def write_arrays(rng):
    def graph(nodes):
        x = rng.standard_normal((nodes, 4)).astype(np.float32)
        edges = np.unique(rng.integers(nodes, size=(2, 4 * nodes), dtype=np.int32), axis=1)
        return x, edges

    x, edges = graph(60)
    tags = (x[:, :3] > 0).astype(np.int8)
    np.savez("data/tags.npz", x=x, y=tags, edge_index=edges, class_names=["red", "round", "ripe"])

    x, edges = graph(60)
    weights = rng.uniform(0.1, 3, edges.shape[1]).astype(np.float32)
    np.savez("data/weighted.npz", x=x, y=x[:, :3].argmax(1), edge_index=edges, edge_weight=weights)

    # One node in 13 is positive, in each split of both folds.
    x, edges = graph(104)
    rare = np.arange(104) % 13 == 0
    x[rare] += 1.5
    quarter = np.stack([np.arange(104) % 4, (np.arange(104) + 1) % 4])
    masks = {"train_mask": quarter < 2, "val_mask": quarter == 2, "test_mask": quarter == 3}
    np.savez("data/rare.npz", x=x, y=rare.astype(np.int8), edge_index=edges, **masks)


def write_tables(rng, prefix, ids, towns):
    age, spend = rng.integers(18, 80, len(ids)), rng.gamma(2, 50, len(ids)).round(2)
    nodes = pd.DataFrame({"id": ids, "age": age, "town": rng.choice(towns, len(ids))})
    nodes["spend"] = spend
    if prefix:  # A new graph has no labels, and its columns are matched by name.
        nodes = nodes[["id", "spend", "town", "age"]]
    else:
        nodes["kind"] = np.select([spend > 110, age > 50], ["gold", "plain"], "trial")
    nodes.to_csv(f"data/{prefix}nodes.csv", index=False)
    edges = pd.DataFrame(rng.choice(ids, (3 * len(ids), 2)), columns=["source", "target"])
    edges.to_csv(f"data/{prefix}edges.csv", index=False)


def write_data():
    rng, towns = np.random.default_rng(0), ["north", "south", "east"]
    for folder in ("data/mirror/ogbn-arxiv", "data/planetoid"):
        Path(folder).mkdir(parents=True)
    write_arrays(rng)
    write_tables(rng, "", ["007", "NA", "é, x", *(f"c{n}" for n in range(57))], towns)
    write_tables(rng, "new_", [f"d{n}" for n in range(20)], [*towns, "west"])
    # Planning and downloading look at these files' names and bytes, and never import them.
    with zipfile.ZipFile("data/mirror/ogbn-arxiv/arxiv.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo("note.txt"), "A placeholder without a graph.\n")
    for part in ("x", "y", "tx", "ty", "allx", "ally", "graph", "test.index"):
        Path(f"data/planetoid/ind.placeholder.{part}").write_text(f"{part}\n")


def planned_runs():
    """For each run of config.yaml: its folder, and the arguments of `hubwarp train` but --out."""
    plan, runs = Plan(yaml.safe_load(Path("config.yaml").read_text())), {}
    for experiment, study in plan.studies.items():
        for name, row in zip(study.runs, study.rows, strict=True):
            job, stages = plan.runs[name], "results/_stages"
            label = row["variant"] if experiment == "models" else experiment
            runs[label] = {
                "folder": row["run_dir"],
                "store": f"{stages}/reorder/{job.graph}",
                "arguments": [
                    *(f"{stages}/partition/{job.partition}", f"--seed={job.seed}"),
                    *(f"--probe={stages}/probe/{job.probe}", f"--settings={job.settings}"),
                ],
            }
    return runs


def remove(*patterns):
    for path in (path for pattern in patterns for path in list(Path().glob(pattern))):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def main():
    if find_spec("hubwarp.training.own_model") is None:
        sys.exit(f"This Python's hubwarp is not the release.\n\n{__doc__}")
    os.chdir(FIXTURES)
    os.environ["PATH"] = f"{HUBWARP.parent}{os.pathsep}{os.environ['PATH']}"
    remove("data", "results", "expected", "staged")
    Path("expected").mkdir()
    write_data()

    targets = ["train", "results/benchmarks/hits.csv"]
    call(HUBWARP, "run", "--cores", "2", "--configfile", "config.yaml", "--", *targets)
    runs = planned_runs()
    killed = [runs["sage"]["store"], *runs["sage"]["arguments"], "--out=results/interrupted"]
    call(sys.executable, "-c", KILLED_AFTER_TWO_EPOCHS, "train", *killed)
    new = ["--edges=data/new_edges.csv", "--features=data/new_nodes.csv"]
    outputs = ["--out=expected/new_graph.csv", "--embeddings=expected/new_graph.npy"]
    call(HUBWARP, "predict", runs["tables"]["folder"], *new, *outputs)

    call(sys.executable, "program.py")
    Path("program.json").rename("expected/program.json")
    call("sh", "-e", "commands.sh")
    shutil.copy("staged/scored.csv", "expected/scored.csv")
    staged = files_and_columns(Path("staged"))
    records = {"runs": runs, "plan": dry_run(FIXTURES), "flags": flags(), "staged": staged}
    for name, record in records.items():
        Path(f"expected/{name}.json").write_text(json.dumps(record, indent=1) + "\n")

    remove("staged", "*.npz", ".snakemake", "**/__pycache__", "results/_logs", "results/.stamps")
    remove("results/_stages/import/[!s]*")  # One imported store is enough.
    remove(*(f"results/{name}" for name in runs if name != "swept"))  # So are two experiments.


if __name__ == "__main__":
    main()
