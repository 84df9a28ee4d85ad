"""Calls in forks."""

import os
from functools import partial

import pytest

from hubwarp.errors import HubwarpError
from hubwarp.runtime import processes


def write_pid(path):
    path.write_text(str(os.getpid()))


def refuse():
    raise HubwarpError("the cause", "the fix")


@pytest.mark.parametrize("cores", [1, 2])
def test_all_calls_are_made_and_an_error_keeps_its_fix(tmp_path, monkeypatch, cores):
    monkeypatch.setattr(processes, "thread_budget", lambda: cores)
    paths = [tmp_path / name for name in "abc"]
    with pytest.raises(HubwarpError, match="the cause; the fix"):
        processes.in_forks([*(partial(write_pid, path) for path in paths), refuse])
    assert {int(path.read_text()) == os.getpid() for path in paths} == {cores == 1}
