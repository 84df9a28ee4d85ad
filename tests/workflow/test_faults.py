"""Kills and full disks, in every stage. faults.py does the striking and the checking."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]


def strike(fault, folder, prefix=()):
    (work := folder / "work").mkdir()
    command = [*prefix, sys.executable, Path(__file__).with_name("faults.py"), fault, work, folder]
    # A fork cannot use its parent's threads.
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=one_thread, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    struck = json.loads(done.stdout)
    assert len(struck) == 7
    return struck


@pytest.mark.slow
def test_a_stage_killed_before_any_change_to_a_file_finishes_alike_when_run_again(tmp_path):
    assert min(strike("kill", tmp_path).values()) >= 5


@pytest.mark.slow
def test_a_full_disk_is_explained_and_leaves_nothing_that_looks_finished(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs"]
    if subprocess.getstatusoutput(" ".join([*PRIVATE_MOUNTS, *mount, "/mnt"]))[0]:
        pytest.skip("needs the right to mount a small tmpfs in a namespace")
    script = f'{" ".join(mount)} "$4" && exec "$@"'
    struck = strike("disk", tmp_path, [*PRIVATE_MOUNTS, "sh", "-c", script, "sh"])
    assert min(struck.values()) >= 1
