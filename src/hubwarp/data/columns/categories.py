"""This module turns a file's columns of text into columns of 0 and 1."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from scipy.sparse import csr_array

from hubwarp.data.columns.encoders import Category, category_encoder
from hubwarp.data.formats.tables.names import warn_of_near_values
from hubwarp.data.formats.tables.numbers import GAPS
from hubwarp.data.raw import FeatureSet
from hubwarp.errors import HubwarpError
from hubwarp.progress import log


def fit_categories(given: FeatureSet, train: np.ndarray) -> dict[str, list[str]]:
    """Returns each column's categories, from only the rows that `train` marks."""
    categories = {}
    texts = given.texts()
    for name, (cells, codes) in given.categorical.items():
        if name in texts:
            continue
        encoder = category_encoder(given.reading, name)
        encoder.fit(cells[code] for code in np.unique(codes[train]).tolist() if code >= 0)
        if len(encoder.categories) > encoder.most_categories:
            raise HubwarpError(
                f"the column '{name}' has {len(encoder.categories):,} categories, and the limit "
                f"is {encoder.most_categories:,}",
                f"merge the rare ones, or leave it out with `{given.key}.columns`",
                key=given.key,
                column=name,
            )
        categories[name] = encoder.categories
    return categories


def hot_columns(
    given: FeatureSet, name: str, encoder: Category, *, new_graph: bool
) -> tuple[csr_array, int]:
    """Returns the 0/1 matrix [rows, categories], and how many rows have another category."""
    column = given.categorical[name]
    subject = f"{given.key}: column '{name}'"
    known = encoder.categories
    position = {value: place for place, value in enumerate(known)}
    # The last entry stands for an empty cell, whose code is -1.
    cells = [set(encoder.transform(cell)) for cell in column.values] + [set()]
    found = set[str]().union(*cells)
    lost = [value for value in known if new_graph and value not in found and value.lower() in GAPS]
    if new_graph:
        respelt = respellings(found.difference(known), known)
        cells = [{respelt.get(value, value) for value in cell} for cell in cells]
    else:
        warn_of_near_values(f"{subject}: the categories", found)
    places = [sorted(position[value] for value in cell if value in position) for cell in cells]
    indptr = np.cumsum([0, *map(len, places)])
    indices = np.array([place for each in places for place in each], np.int32)
    by_cell = csr_array((np.ones(len(indices), bool), indices, indptr), (len(cells), len(known)))
    has_other = np.diff(indptr) < [len(cell) for cell in cells]
    new = column.codes[has_other[column.codes]]
    if len(new):
        log.log(
            logging.WARNING if new_graph and given.noun == "node" else logging.INFO,
            "%s: %s %ss have a category that no training %s had, such as '%s', and get zeros",
            *(subject, f"{len(new):,}", given.noun, given.noun),
            min(cells[new[0]].difference(position)),
        )
    if empty := np.count_nonzero(column.codes < 0):
        message = "%s: %s %ss have an empty cell, and get zeros"
        log.info(message, subject, f"{empty:,}", given.noun)
        if lost:
            log.warning(
                "%s has empty cells, and lacks the category '%s' of training; if pandas "
                "has emptied them, read the file with keep_default_na=False",
                *(subject, lost[0]),
            )
    return by_cell[column.codes], len(new)


def respellings(unknown: Collection[str], known: Sequence[str]) -> dict[str, str]:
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
