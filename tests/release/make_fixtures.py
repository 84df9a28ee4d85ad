"""Writes data/, results/, exports/ and expected/ in a release's folder, from the files beside them.

The fixtures stand for what users keep, so they are never made again with later code. To pin a
release, give it a folder named after its commit, install that commit in an environment of its own,
and run this script with that Python:

    git worktree add ../released COMMIT
    python -m venv ../released/.venv
    ../released/.venv/bin/pip install -e '../released[dev]'
    ../released/.venv/bin/python tests/release/make_fixtures.py COMMIT

The folder holds write_data.py, commands.sh, program.py, the configs, and a recipe.yaml with:

    configs          The configs that are run. Each is added to those before it.
    only_planned     Further configs, whose jobs are only named.
    targets          The workflow's targets to run.
    interrupted      The run that is trained once more, and killed after two epochs.
    questions        For each name, a run and flags of `hubwarp predict`, whose answer is kept.
    exports          The runs that are exported.
    drawn_negatives  The runs of links whose scores depend on how evaluation draws negatives.
    outdated_metric  The runs that would get another default metric if they were trained today.
    upgrades         The text of program.py that a later break makes its user replace, and by what.
    config_upgrades  The same for config.yaml.
    renamed          The data sets whose meaning has changed since, and so their folders' names.
    unused           Patterns of the files that are not kept.

A run goes by its variant in the experiment `models`, and otherwise by its experiment.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml
from observe import HUBWARP, Release, dry_run, files_and_columns, flags

import hubwarp
from hubwarp.planning.plan import Plan

KILLED_AFTER_TWO_EPOCHS = """
import os
from hubwarp.cli import main
from hubwarp.training.trainer import Trainer
run_epoch = Trainer.run_epoch
Trainer.run_epoch = lambda self, number: os._exit(0) if number > 2 else run_epoch(self, number)
main()
"""
# torch would write the paths of this machine's source files into the export.
WITHOUT_STACK_TRACES = """
import torch.fx.config
from hubwarp.cli import main
torch.fx.config.do_not_emit_stack_traces = True
main()
"""


def call(*command):
    subprocess.run(command, check=True)


def train(release):
    """Returns for each run its folder, and the arguments of `hubwarp train` but --out."""
    names = release.recipe["configs"]
    config = {"experiments": {}}
    for count, name in enumerate(names, 1):
        configs = ["--configfile", *names[:count]]
        call(HUBWARP, "run", "--cores", "2", *configs, "--", *release.recipe["targets"])
        added = yaml.safe_load(Path(name).read_text())
        config |= added | {"experiments": config["experiments"] | added["experiments"]}

    plan, runs = Plan(config), {}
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


def use_runs(recipe, runs):
    run = runs[recipe["interrupted"]]
    killed = [run["store"], *run["arguments"], "--out=results/interrupted"]
    call(sys.executable, "-c", KILLED_AFTER_TWO_EPOCHS, "train", *killed)
    for question, (name, *given) in recipe["questions"].items():
        outputs = [f"--out=expected/{question}.csv", f"--embeddings=expected/{question}.npy"]
        call(HUBWARP, "predict", runs[name]["folder"], *given, *outputs)
    for name in recipe.get("exports", ()):
        exported = [runs[name]["folder"], f"--out=exports/{name}", "--no-onnx"]
        call(sys.executable, "-c", WITHOUT_STACK_TRACES, "export", *exported)


def remove(*patterns):
    for path in (path for pattern in patterns for path in list(Path().glob(pattern))):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def main(commit):
    asked = ["git", "-C", Path(hubwarp.__file__).parent, "rev-parse", "HEAD"]
    if not subprocess.run(asked, capture_output=True, text=True).stdout.startswith(commit):
        sys.exit(f"This Python's hubwarp is not commit {commit}.\n\n{__doc__}")
    release = Release(commit)
    os.chdir(release.folder)
    os.environ["PATH"] = f"{HUBWARP.parent}{os.pathsep}{os.environ['PATH']}"
    remove("data", "results", "exports", "expected", "staged")
    Path("expected").mkdir()
    call(sys.executable, "write_data.py")

    runs = train(release)
    use_runs(release.recipe, runs)
    call(sys.executable, "program.py")
    Path("program.json").rename("expected/program.json")
    call("sh", "-e", "commands.sh")
    shutil.copy("staged/scored.csv", "expected/scored.csv")
    staged = files_and_columns(Path("staged"))
    records = {"runs": runs, "plan": dry_run(release), "flags": flags(), "staged": staged}
    for name, record in records.items():
        Path(f"expected/{name}.json").write_text(json.dumps(record, indent=1) + "\n")

    remove("staged", "*.npz", ".snakemake", "**/__pycache__", "results/_logs")
    remove(*release.recipe["unused"])


if __name__ == "__main__":
    main(*sys.argv[1:])
