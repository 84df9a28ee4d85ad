import io
import sys

from hubwarp import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_gets_a_bar_and_the_log_plain_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_BAR", 0)
    monkeypatch.setattr(progress.log, "handlers", [])
    progress.log_to(tmp_path / "log")
    for stream in (Terminal(), io.StringIO()):
        monkeypatch.setattr(sys, "stdout", stream)
        with progress.progress("sort", 2000, "rows") as advance:
            advance(1500)
        assert ("\rsort:" in stream.getvalue()) == stream.isatty()
    lines = (tmp_path / "log").read_bytes().decode().split("\n")
    assert [line[20:] for line in lines] == ["sort: 1,500 of 2,000 rows"] * 2 + [""]
