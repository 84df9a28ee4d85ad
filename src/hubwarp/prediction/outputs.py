"""`hubwarp predict` may write only new files, or over its own earlier tables."""

from collections.abc import Collection, Iterable
from pathlib import Path

from hubwarp.errors import HubwarpError
from hubwarp.files import check_output, sha256
from hubwarp.ledger import PREDICTIONS


def check_outputs(
    out: Path | None, embeddings: Path | None, inputs: Iterable[Path], trained_on: Collection[str]
) -> None:
    """Refuses an output of the wrong kind, or one that would overwrite a file it must not.

    `trained_on` has the hashes of the files that the run's graph was imported from.
    """
    taken = {path.resolve() for path in inputs}
    outputs = [
        ("--out", out, [".csv", ".parquet"]),
        ("--embeddings", embeddings, [".csv", ".npy", ".parquet"]),
    ]
    for option, path, kinds in outputs:
        if path is None:
            continue
        if path.suffix not in kinds or path.is_dir():
            raise HubwarpError(f"{option} is {path}; name a {' or '.join(kinds)} file")
        if path.resolve() in taken or (path.is_file() and sha256(path) in trained_on):
            raise HubwarpError(f"{path} is an input, or already has a use; give another {option}")
        check_output(path, PREDICTIONS)
        taken.add(path.resolve())
