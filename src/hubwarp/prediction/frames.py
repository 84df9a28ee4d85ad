"""A caller's DataFrames are written to files, so that the file readers prepare both alike."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa

from hubwarp.config.sources import TablesSource
from hubwarp.config.tables import FEATURE_KEYS
from hubwarp.errors import HubwarpError
from hubwarp.progress import reworded_log
from hubwarp.store.record import SIDES

Table: TypeAlias = pd.DataFrame | str | os.PathLike[str]

_OPTIONS = ("at", "attach", "edges", "embeddings", "features", "label", "pairs", "store", "top")
_KEYWORDS = {f"--{name}": f"`{name}`" for name in _OPTIONS}
_KEYWORDS |= {"--trust-code": "trust_code=True", "--database": "`tables`"}
_KEYWORDS |= {"--node": "`node`", "--pair": "`node`"}


@contextmanager
def told_for_python() -> Iterator[None]:
    """Makes errors name the keywords of `load_run`, and not the flags of `hubwarp predict`."""
    try:
        yield
    except HubwarpError as error:
        if any(map(TablesSource.is_key_for_reading, error.keys)):
            error.note = "load_run takes no such key of a config, so change the table itself"
        error.respell(_KEYWORDS.get)
        raise


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields a temporary folder, whose files errors and warnings call by their names alone."""
    with tempfile.TemporaryDirectory(prefix="hubwarp-") as folder:

        def without_folder(text: str) -> str:
            return text.replace(folder + os.sep, "")

        try:
            with reworded_log(without_folder):
                yield Path(folder)
        except HubwarpError as error:
            error.cause = without_folder(error.cause)
            raise


def as_file(table: Table, role: str, folder: Path) -> Path:
    if isinstance(table, str | os.PathLike):
        return Path(table)
    if not isinstance(table, pd.DataFrame):
        raise HubwarpError(f"{role} is a {type(table).__name__}; give a DataFrame or a path")
    path = folder / f"the {role} DataFrame"
    if role == "edges" and len(table) == 0:  # A frame of no records has no columns either.
        table = pd.DataFrame(columns=SIDES)
    write_frame(table, path, path.name, indexed=role in FEATURE_KEYS)
    return path


def write_frame(table: pd.DataFrame, path: Path, name: str, *, indexed: bool) -> None:
    """Writes a DataFrame as Parquet. With `indexed`, its unnamed index may hold the ids."""
    levels = [each for each in table.index.names if each is not None and each not in table]
    # As in a file that pandas wrote, an unnamed index holds the ids if no column does.
    may_hold_ids = indexed and table.index.names == [None]
    try:
        plain = _in_plain_types(table.reset_index(levels)).rename(columns=str)
        plain.to_parquet(path, index=None if may_hold_ids else False)
    except (ValueError, TypeError, pa.ArrowException) as error:
        raise HubwarpError(
            f"{name} cannot be read ({error}); give each column one name and one type, or "
            "leave it out"
        ) from None


def _in_plain_types(table: pd.DataFrame) -> pd.DataFrame:
    """Returns the table with sparse columns made dense, and the intervals of `pd.cut` as text."""
    types = {}
    for name, kind in table.dtypes.items():
        if isinstance(kind, pd.SparseDtype):
            types[name] = kind.subtype
        elif isinstance(getattr(kind, "categories", None), pd.IntervalIndex):
            types[name] = "string"
    return table.astype(types)
