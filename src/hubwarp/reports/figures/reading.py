"""This module reads the tables that figures are drawn from."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from hubwarp.errors import HubwarpError
from hubwarp.reports.columns import LEADING
from hubwarp.spreadsheet import unguarded


def read_table(path: Path, needed: Sequence[str] = LEADING) -> pd.DataFrame:
    """Reads a table in which names stay text, even 007 or NA. Only an empty cell is missing."""
    names = dict.fromkeys(LEADING[:-1], str)
    try:
        table = pd.read_csv(path, dtype=names, keep_default_na=False, na_values=[""])
    except (OSError, ValueError):
        table = pd.DataFrame()
    if table.empty or not set(needed) <= set(table.columns):
        raise HubwarpError(f"{path} is missing or not hubwarp's; delete it and run the workflow")
    return table.map(unguarded)
