"""This module encodes columns of text as one-hot or multi-hot columns."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import csr_array

from hubwarp.data.formats.tables.numbers import GAPS
from hubwarp.data.raw import Categorical, FeatureSet
from hubwarp.errors import HubwarpError
from hubwarp.progress import log

MAX_WIDTH = 2**20
MAX_CATEGORIES = 10_000


def seen_categories(given: FeatureSet, name: str, train: np.ndarray) -> list[str]:
    """Returns a column's sorted categories, from only the rows that `train` marks."""
    column = given.categorical[name]
    several = given.reading.kinds.get(name) == "multi_hot"
    cells = (column.values[code] for code in np.unique(column.codes[train]) if code >= 0)
    values = sorted({value for cell in cells for value in (listed(cell) if several else [cell])})
    limit = MAX_WIDTH if several else MAX_CATEGORIES
    if len(values) > limit:
        raise HubwarpError(
            f"the column '{name}' has {len(values):,} categories, and the limit is {limit:,}",
            f"merge the rare ones, or leave it out with `{given.key}.columns`",
            key=given.key,
            column=name,
        )
    return values


def listed(cell: str) -> list[str]:
    """Returns the values in a cell such as `a|b`, `3, 17`, `3 17` or `['a', 'b']`."""
    separator = r"[,;|]" if re.search(r"[^\d\s\[\]]", cell) else r"\s"
    values = (each.strip(" []{}'\"") for each in re.split(separator, cell))
    return [value for value in values if value]


def hot_columns(
    name: str, column: Categorical, known: Sequence[str], *, several: bool, new_graph: bool
) -> tuple[csr_array, int]:
    """Returns the 0/1 matrix [rows, known categories], and how many rows have another category."""
    position = {value: place for place, value in enumerate(known)}
    cells = [set(listed(cell)) if several else {cell} for cell in column.values] + [set()]
    lost: list[str] = []
    if new_graph:
        given = set[str]().union(*cells)
        lost = [value for value in known if value not in given and value.lower() in GAPS]
        if unknown := given.difference(known):
            respelt = _respellings(unknown, known)
            cells = [{respelt.get(value, value) for value in cell} for cell in cells]
    places = [sorted(position[value] for value in cell if value in position) for cell in cells]
    indptr = np.cumsum([0, *map(len, places)])
    indices = np.array([place for each in places for place in each], np.int32)
    by_cell = csr_array((np.ones(len(indices), bool), indices, indptr), (len(cells), len(known)))
    has_other = np.diff(indptr) < [len(cell) for cell in cells]
    new = column.codes[has_other[column.codes]]
    if len(new):
        log.log(
            logging.WARNING if new_graph else logging.INFO,
            "column '%s': %s nodes have a category that no training node had, such as '%s', "
            "and get zeros",
            *(name, f"{len(new):,}", min(cells[new[0]].difference(position))),
        )
    if empty := np.count_nonzero(column.codes < 0):
        log.info("column '%s': %s nodes have an empty cell, and get zeros", name, f"{empty:,}")
        if lost:
            log.warning(
                "column '%s' has empty cells, and lacks the category '%s' of training; if pandas "
                "has emptied them, read the file with keep_default_na=False",
                *(name, lost[0]),
            )
    return by_cell[column.codes], len(new)


def _respellings(unknown: Iterable[str], known: Sequence[str]) -> dict[str, str]:
    """Maps each unknown value to the known category of which it is another spelling.

    pandas and spreadsheets turn 01 into 1 or 1.0, and true into TRUE or 1.
    """

    def plain(value: str) -> str:
        whole = re.fullmatch(r"0*(\d+)(\.0+)?", value)
        return whole[1] if whole else {"false": "0", "true": "1"}.get(value.lower(), value)

    keys = list(map(plain, known))
    counts = Counter(keys)
    meant = {key: value for key, value in zip(keys, known, strict=True) if counts[key] == 1}
    return {value: meant[plain(value)] for value in unknown if plain(value) in meant}
