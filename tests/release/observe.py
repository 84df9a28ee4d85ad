"""What make_fixtures.py records of the release, and the tests observe of the current code."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import typer

from hubwarp.cli import app

FIXTURES = Path(__file__).with_name("b4c0496")
HUBWARP = Path(sys.executable).with_name("hubwarp")
TARGETS = [
    *("all", "data", "partitions", "train", "figures"),
    *("redraw", "benchmarks", "reference_figures"),
]


def dry_run(project):
    """The rules and the stages' folders that Snakemake plans for both configs and all targets."""
    command = [HUBWARP, "run", "--dry-run", "--forceall", "--printshellcmds", "--cores", "2"]
    command += ["--configfile", "config.yaml", "every_key.yaml", "--", *TARGETS]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    text = done.stdout + done.stderr
    assert done.returncode == 0, text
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


def expected(name):
    return json.loads((FIXTURES / "expected" / f"{name}.json").read_text())


def read_table(path):
    """Node ids stay text, so that 007 and NA are kept."""
    return pd.read_csv(path, dtype={"node": str}, keep_default_na=False)


def assert_table_kept(path, released, ignore=()):
    """Every row and column of the release's table is there, with numbers to 1e-4."""
    old = read_table(FIXTURES / released).drop(columns=list(ignore))
    pd.testing.assert_frame_equal(read_table(path)[old.columns], old, rtol=0, atol=1e-4)
