"""What Snakemake makes of `folds`, short of running it."""

import re
import subprocess
import sys

import numpy as np
import yaml

from support import random_arrays, save_npz


def dry_run(folder, folds):
    split = np.stack([np.roll(np.arange(60) % 3, fold) for fold in range(3)])
    masks = {f"{word}_mask": split == at for at, word in enumerate(("train", "val", "test"))}
    plain = {"dataset": "d", "seeds": [0, 1]}
    config = {"datasets": {"d": save_npz(folder, random_arrays() | masks)}}
    config["experiments"] = {"plain": plain, "folded": plain | {"folds": folds}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    command = [sys.executable, "-m", "hubwarp", "run", "--dry-run", "--configfile", "config.yaml"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_each_fold_is_imported_once_and_the_first_is_shared(tmp_path):
    done = dry_run(tmp_path, "all")
    jobs = dict(re.findall(r"(?m)^(\w+) +(\d+)$", done.stdout + done.stderr))
    assert (jobs["import_graph"], jobs["train_run"]) == ("3", "6")


def test_a_fold_past_the_files_last_stops_every_job(tmp_path):
    done = dry_run(tmp_path, [0, 3])
    assert done.returncode == 1
    last = done.stderr.splitlines()[-1]
    assert last.startswith("hubwarp: error: experiments.folded.folds: there is no fold 3")
    assert "Job stats" not in done.stdout + done.stderr
