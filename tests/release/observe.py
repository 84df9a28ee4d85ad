"""What make_fixtures.py records of a release, and the tests observe of the current code."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import typer
import yaml

from hubwarp.cli import app

HUBWARP = Path(sys.executable).with_name("hubwarp")
TARGETS = [
    *("all", "data", "partitions", "train", "figures"),
    *("redraw", "benchmarks", "reference_figures"),
]


class Release:
    """The folder in which a released commit ran, with the recipe that it followed."""

    def __init__(self, commit):
        self.commit = commit
        self.folder = Path(__file__).resolve().with_name(commit)
        self.recipe = yaml.safe_load((self.folder / "recipe.yaml").read_text())

    def __str__(self):
        return self.commit

    def expected(self, name):
        return json.loads((self.folder / "expected" / f"{name}.json").read_text())

    def run(self, name):
        """A run's `folder`, its `store`, and the `arguments` that trained it."""
        return self.expected("runs")[name]

    def copy_to(self, folder):
        """A copy of the release's folder, with the upgrade steps that its config needs."""
        shutil.copytree(self.folder, folder)
        config = Path(folder, "config.yaml")
        for released, upgraded in self.recipe.get("config_upgrades", {}).items():
            assert released in config.read_text()
            config.write_text(config.read_text().replace(released, upgraded))
        return folder

    def renamed(self, folders):
        """The folders that belong to a data set whose meaning has changed since the release."""
        names = self.recipe.get("renamed", ())
        return {folder for folder in folders if Path(folder).name.partition("-")[0] in names}

    def assert_table_kept(self, path, released, ignore=()):
        """Every row and column of the release's table is there, with numbers to 1e-4."""
        assert_rows_kept(read_table(path), read_table(self.folder / released), ignore)


RELEASES = [
    Release(path.parent.name) for path in sorted(Path(__file__).parent.glob("*/recipe.yaml"))
]


def run_workflow(configs, *arguments, targets):
    """Runs the configs in the working directory, and returns what was printed."""
    command = [HUBWARP, "run", "--cores", "2", *arguments]
    command += ["--configfile", *configs, "--", *targets]
    done = subprocess.run(command, capture_output=True, text=True)
    text = done.stdout + done.stderr
    assert done.returncode == 0, text
    return text


def dry_run(release):
    """The rules and the stages' folders that Snakemake plans for all configs and targets."""
    options = ["--dry-run", "--forceall", "--printshellcmds"]
    configs = [*release.recipe["configs"], *release.recipe.get("only_planned", ())]
    text = run_workflow(configs, *options, targets=TARGETS)
    folders = r"results/(?:_runs|_stages/(?:import|reorder|partition))/[\w.-]+"
    return {
        "rules": sorted(set(re.findall(r"^(\S+) +\d+$", text, re.MULTILINE)) - {"total"}),
        "folders": sorted(set(re.findall(folders, text))),
    }


def flags():
    """Each command's options, as "command --option"."""
    commands = typer.main.get_command(app).commands
    return sorted(
        f"{name} {flag}"
        for name, command in commands.items()
        for parameter in command.params
        for flag in parameter.opts
        if flag.startswith("--")
    )


def files_and_columns(folder):
    """Every file under `folder`, with its columns if it is a table."""
    return {
        str(path.relative_to(folder)): (
            path.read_text().partition("\n")[0].split(",") if path.suffix == ".csv" else []
        )
        for path in sorted(folder.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }


def read_table(path):
    """Node ids stay text, so that 007 and NA are kept."""
    ids = dict.fromkeys(["node", "source", "target"], str)
    return pd.read_csv(path, dtype=ids, keep_default_na=False)


def assert_rows_kept(new, old, ignore=()):
    old = old.drop(columns=list(ignore)).reset_index(drop=True)
    new = new[old.columns].reset_index(drop=True)
    pd.testing.assert_frame_equal(new, old, rtol=1e-5, atol=1e-4)


def exported_output(folder):
    """What the model.pt2 in `folder` computes on a ring of 9 nodes."""
    record = json.loads((folder / "model.json").read_text())
    width = len(record["features"])
    ring = torch.stack([torch.arange(9), torch.arange(1, 10) % 9])
    inputs = {
        "x": torch.arange(9.0 * width).sin().reshape(9, width),
        "edge_index": torch.cat([ring, ring.flip(0)], dim=1),
        "pairs": ring[:, :5] * 2 % 9,
    }
    model = torch.export.load(folder / "model.pt2").module()
    return np.asarray(model(**{name: inputs[name] for name in record["inputs"]}).detach())
