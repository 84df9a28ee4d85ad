import os
import sys
import time

import pytest

from hubwarp.runtime.processes import Child, Report

START = """import signal, sys, time
from hubwarp.runtime.processes import Report
say = sys.stderr.write
"""


def child(code):
    return Child([sys.executable, "-c", START + code], os.environ)


@pytest.fixture(autouse=True)
def no_log_file(monkeypatch):
    monkeypatch.setattr("hubwarp.runtime.processes.log_file", lambda: None)


@pytest.mark.parametrize(("explained", "shown"), [(True, "log\n"), (False, "log\ntrace\n")])
def test_only_a_fault_is_followed_by_its_traceback(capsys, explained, shown):
    with child(f"say('log'); Report('why', {explained}).send(); say('trace\\n')") as run:
        run.process.wait()
    assert (capsys.readouterr().err, run.reports) == (shown, [Report("why", explained)])


def test_a_child_that_is_stopped_goes_quietly(capsys):
    with child("signal.signal(15, lambda *_: 1 / 0); say('log\\n'); time.sleep(60)") as run:
        while not run.output and run.process.poll() is None:
            time.sleep(0.01)
    assert "ZeroDivisionError" in run.output
    assert "Traceback" not in capsys.readouterr().err


def test_a_report_arrives_past_a_torn_one_and_a_full_disk(monkeypatch):
    with open("/dev/full", "wb", buffering=0) as full:  # noqa: PTH123
        monkeypatch.setattr(sys.stderr, "write", lambda line: full.write(line.encode()))
        with child("say('log\\nhubwarp-report [\\n'); Report('why', True).send()") as run:
            run.process.wait()
        monkeypatch.undo()
    assert run.reports == [Report("why", True)]
