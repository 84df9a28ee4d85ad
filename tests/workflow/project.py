"""A folder in which Snakemake runs on a copy of the package, which a test may edit."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd
import psutil

import hubwarp
from hubwarp import _native
from hubwarp.prediction.predict import predict
from support import ROOT, assert_ended

# For the data of tests/release.
SHOP = """
datasets:
  shop:
    format: tables
    edges: data/edges.csv
    features: {path: data/nodes.csv, categorical: [town]}
    labels: {path: data/nodes.csv, column: kind}
    normalize: standard
experiments:
  e: {dataset: shop, seeds: [0, 1], train: {epochs: 5, eval_every: 2, device: cpu}}
"""
# An editable install's import hook would win over PYTHONPATH.
UNHOOK = "import sys\nsys.meta_path = [f for f in sys.meta_path if 'ScikitBuild' not in repr(f)]\n"


class Project:
    def __init__(self, folder, config):
        self.folder, self.package = folder, folder / "code/hubwarp"
        shutil.copytree(Path(hubwarp.__file__).parent, self.package)
        for built in Path(_native.__file__).parent.glob("_native*.*"):
            shutil.copy(built, self.package)
        (folder / "code/sitecustomize.py").write_text(UNHOOK)
        (folder / "config.yaml").write_text(config)

    def start(self, *arguments, cores=2):
        search = os.pathsep.join(filter(None, [str(self.package.parent), os.getenv("PYTHONPATH")]))
        command = [sys.executable, "-m", "snakemake", *arguments, "--cores", str(cores)]
        command += ["--snakefile", ROOT / "Snakefile", "--directory", self.folder]
        return subprocess.Popen(
            [*command, "--configfile", self.folder / "config.yaml"],
            env=os.environ | {"PYTHONPATH": search},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
            # A shell's background job ignores Ctrl-C, and so would its children.
            preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
        )

    def snakemake(self, *arguments, status=0):
        process = self.start(*arguments)
        try:
            output = process.communicate(timeout=400)[0]
        finally:
            process.kill()
        assert process.returncode == status, output
        return output

    def stale(self, *arguments):
        return jobs_in(self.snakemake(*arguments, "--dry-run"))

    def edit(self, name, old, new):
        path = self.folder / name
        text = path.read_text()
        assert old in text
        path.write_text(text.replace(old, new, 1))

    def upgrade(self, stage):
        """Raises the version of a stage's results, and changes nothing that it does."""
        with (self.package / "result_versions.py").open("a") as file:
            file.write(f"RESULT_VERSIONS[{stage!r}] += 1\n")

    @contextmanager
    def changed(self, name, old, new):
        """Replaces bytes in a file, keeping its date, and then puts it back."""
        path = self.folder / name
        content, status = path.read_bytes(), path.stat()
        assert old in content
        try:
            path.write_bytes(content.replace(old, new, 1))
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
            yield
        finally:
            path.write_bytes(content)

    @contextmanager
    def without_metadata(self):
        (self.folder / ".snakemake").rename(self.folder / "aside")
        try:
            yield
        finally:
            shutil.rmtree(self.folder / ".snakemake")
            (self.folder / "aside").rename(self.folder / ".snakemake")


def jobs_in(output):
    if "Nothing to be done" in output:
        return {}
    counts = re.findall(r"^(\w+) +(\d+)$", output.split("Job stats:")[1], re.MULTILINE)
    return {rule: int(count) for rule, count in counts if rule not in ("all", "total")}


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def assert_predicts_as_stored(run):
    predict(run, again := run.parents[2] / "again.csv", device="cpu")
    stored = pd.read_csv(run / "predictions.csv")[["node", "prediction", "probability"]]
    pd.testing.assert_frame_equal(pd.read_csv(again)[stored.columns], stored, atol=1e-4)


def wait_until(has_come, snakemake):
    while not has_come():
        assert snakemake.poll() is None, snakemake.stdout.read()
        time.sleep(0.005)


def stop(snakemake, how=signal.SIGKILL):
    """SIGINT is Ctrl-C, which reaches the jobs too. Returns all that was printed."""
    jobs = psutil.Process(snakemake.pid).children(recursive=True)
    (os.killpg if how == signal.SIGINT else os.kill)(snakemake.pid, how)
    output = snakemake.communicate(timeout=60)[0]
    assert_ended(jobs)
    return output
