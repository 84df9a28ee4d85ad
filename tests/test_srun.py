"""What comes back through srun, for which a script stands in."""

import sys

import psutil
import pytest

from hubwarp.errors import HubwarpError
from hubwarp.runtime.cluster import srun

START = """import os, signal, sys, time
from hubwarp.errors import HubwarpError
from hubwarp.runtime import cluster
report_line = lambda cause: cluster.report_line(HubwarpError(cause))
say = sys.stderr.write
"""


def run_task(code):
    srun(2, [sys.executable, "-c", START + code])


@pytest.fixture(autouse=True)
def stand_in(monkeypatch, tmp_path):
    (tmp_path / "srun").write_text(
        '#!/bin/sh\nwhile [ "${1#--}" != "$1" ]; do shift; done\nexec "$@"'
    )
    (tmp_path / "srun").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.setattr("hubwarp.runtime.cluster.log_file", lambda: None)


def test_what_precedes_the_first_report_is_shown_and_nothing_after_it(capsys):
    with pytest.raises(HubwarpError, match=r"^why$"):
        run_task("say('log' + report_line('why') + 'trace'); sys.exit(report_line('later'))")
    assert capsys.readouterr().err == "log\n"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("os.kill(os.getpid(), 9)", "srun was killed by signal 9"),
        ("sys.exit('no')", "srun exited with status 1"),
    ],
)
def test_an_end_without_a_report_is_explained(code, cause):
    with pytest.raises(HubwarpError, match=cause):
        run_task(code)


def test_a_child_that_is_stopped_goes_quietly(capfd, monkeypatch):
    def interrupt(pid):
        raise KeyboardInterrupt(int(pid))

    with monkeypatch.context() as patch:
        patch.setattr(sys.stderr, "write", interrupt)
        with pytest.raises(KeyboardInterrupt) as stop:
            run_task(
                "signal.signal(15, lambda *_: 1 / 0); say(f'{os.getpid()}\\n'); time.sleep(60)"
            )
    assert not psutil.pid_exists(stop.value.args[0])
    assert "Traceback" not in capfd.readouterr().err


def test_a_report_arrives_past_a_torn_one_and_a_full_disk(monkeypatch):
    with open("/dev/full", "wb", buffering=0) as full, monkeypatch.context() as patch:  # noqa: PTH123
        patch.setattr(sys.stderr, "write", lambda line: full.write(line.encode()))
        with pytest.raises(HubwarpError, match=r"^why$"):
            run_task("say('log\\nhubwarp-report [\\n'); sys.exit(report_line('why'))")
