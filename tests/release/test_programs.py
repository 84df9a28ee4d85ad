"""Configs, commands and a Python program in the release's terms, under the current code."""

import json
import runpy
import shlex
import socket
from pathlib import Path

import numpy as np
import pytest

from release.observe import assert_table_kept, dry_run, expected, files_and_columns, flags


def test_the_configs_plan_the_same_folders_and_rules(project):
    plan, released = dry_run(project), expected("plan")
    assert plan["folders"] == released["folders"]
    assert set(released["rules"]) - set(plan["rules"]) == set()


def test_every_flag_is_still_there():
    assert set(expected("flags")) - set(flags()) == set()


def test_the_commands_write_every_file_and_column(hubwarp, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("the mirror was not used"))
    for line in Path("commands.sh").read_text().replace("\\\n", "").splitlines()[1:]:
        hubwarp(*shlex.split(line)[1:])
    written = files_and_columns(Path("staged"))
    written["parts/part-0/indices.npy"] = []  # In version 2 a single part reads the store's edges.
    for file, columns in expected("staged").items():
        assert set(columns) - set(written[file]) == set(), file
    assert_table_kept("staged/scored.csv", "expected/scored.csv")


def test_the_python_program_gives_the_same_numbers(project):
    runpy.run_path("program.py")
    found = json.loads(Path("program.json").read_text())
    for name, value in expected("program").items():
        np.testing.assert_allclose(found[name], value, atol=1e-4, err_msg=name, strict=True)
