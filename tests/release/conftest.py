import logging

import pytest
from typer.testing import CliRunner

from hubwarp.cli import app
from release.observe import RELEASES


@pytest.fixture(params=RELEASES, ids=str)
def release(request):
    """Each release in turn, unless the test chooses its own."""
    return request.param


@pytest.fixture
def project(release, tmp_path, monkeypatch):
    """The working directory: a copy of the folder in which the release ran."""
    monkeypatch.chdir(release.copy_to(tmp_path / "project"))
    return tmp_path / "project"


@pytest.fixture
def hubwarp(project, monkeypatch):
    """Runs a command in this process, and returns what it printed."""
    monkeypatch.setattr(logging.getLogger("hubwarp"), "handlers", [])

    def call(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return call
