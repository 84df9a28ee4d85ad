"""This module keeps users' names and labels as text in a CSV file that a spreadsheet opens."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hubwarp.files import new_file
from hubwarp.ledger import TABLE
from hubwarp.progress import log

if TYPE_CHECKING:
    from pandas import DataFrame

# A spreadsheet would read these cells as formulas. A number is no formula, and nor is a lone sign.
_FORMULA = re.compile(r"(?![+-](?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\Z)'*[=+@\t\r-].", re.DOTALL)


def guarded(cell: Any) -> Any:
    """Puts an apostrophe before a formula, and returns any other cell as it is."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguarded(cell: Any) -> Any:
    """Removes the apostrophe that `guarded` has put before a formula."""
    return cell[1:] if isinstance(cell, str) and cell[:1] == "'" and _FORMULA.match(cell) else cell


def write_table(table: "DataFrame", path: Path, float_format: str | None = None) -> None:
    texts = {
        name: column.map(guarded) for name, column in table.items() if column.dtype.kind == "O"
    }
    with new_file(path, TABLE) as draft:
        table.assign(**texts).to_csv(draft, index=False, float_format=float_format)
    log.info("wrote %s: %d rows", path, len(table))
