"""This module keeps the file that `--log` names, which grows while a command runs."""

from contextlib import suppress
from pathlib import Path

from hubwarp.files import check_output
from hubwarp.ledger import LOG, Ledger
from hubwarp.progress import log_file


def start_log(path: Path, *, is_snakemakes: bool) -> None:
    """Empties an earlier log, and refuses a user's file. Snakemake clears its jobs' logs itself."""
    path.parent.mkdir(parents=True, exist_ok=True)
    is_stream = path.exists() and not path.is_file() and not path.is_dir()
    if is_stream or path.absolute().is_relative_to("/dev/fd") or path.parent == Path("/dev"):
        return
    if not is_snakemakes:
        file = path.resolve()
        check_output(file, LOG)
        Ledger(file.parent).add(file, LOG, None)
    path.write_bytes(b"")


def finish_log() -> None:
    """Records the log's bytes in the ledger, so that a later edit makes the file the user's."""
    if path := log_file():
        file = path.resolve()
        with suppress(OSError):  # After an error the log counts as a killed command's.
            ledger = Ledger(file.parent)
            if ledger.writer_of(file) == LOG:
                ledger.add(file, LOG, file)
