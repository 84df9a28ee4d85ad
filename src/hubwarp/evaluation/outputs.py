"""Which files `hubwarp predict` may write: new ones, and its own earlier tables."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

import pyarrow as pa

from hubwarp.errors import HubwarpError
from hubwarp.files import is_other_table, sha256

_HEADING = "node,(side,)?(prediction|embedding_0)|source,(rank,)?target,score"


def check_outputs(
    out: Path | None, embeddings: Path | None, inputs: Iterable[Path], trained_on: Collection[str]
) -> None:
    """`trained_on` has the hashes of the files that the run's graph was imported from."""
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
        if path.is_file() and _holds_other_data(path):
            raise HubwarpError(
                f"{path} is a table that hubwarp did not write; give another {option}, or delete it"
            )
        taken.add(path.resolve())


def _holds_other_data(path: Path) -> bool:
    if path.suffix != ".parquet":
        return path.suffix == ".csv" and is_other_table(path, _HEADING)
    from pyarrow.parquet import read_schema

    try:
        return not re.match(_HEADING, ",".join(read_schema(path).names))
    except pa.ArrowInvalid:
        return False
