"""Writing a store's features: one-hot columns and normalization, fitted or reused."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hubwarp.datasets.prepare import apply_scaling, fit_scaling, normalize_rows
from hubwarp.datasets.raw import Categorical, RawGraph, checked_features
from hubwarp.datasets.rowfile import RowFile
from hubwarp.errors import HubwarpError
from hubwarp.files import check_room
from hubwarp.graph.arrays import row_blocks, write_rows
from hubwarp.graph.store import Scaling, StoreRecord
from hubwarp.progress import log, progress

MAX_WIDTH = 2**20
MAX_CATEGORIES = 10_000


@dataclass(frozen=True)
class WrittenFeatures:
    """What the store's record says of its features."""

    width: int
    columns: list[str] | None
    categories: dict[str, list[str]]
    unseen: dict[str, int]
    scaling: Scaling | None = None


def write_fitted(raw: RawGraph, path: Path, normalize: str, train: np.ndarray) -> WrittenFeatures:
    """Fits on the training nodes."""
    categories = {name: _seen(name, column, train) for name, column in raw.categorical.items()}
    fitted = _write(raw, path, normalize, categories)
    if normalize == "standard":
        scaling = fit_scaling(features := RowFile(path, "r+"), train)
        scaling[:, raw.width :] = [[0], [1]]  # One-hot columns stay 0 and 1.
        apply_scaling(features, scaling)
        mean, deviation = scaling.tolist()
        return replace(fitted, scaling=Scaling(mean=mean, deviation=deviation))
    return fitted


def write_like(raw: RawGraph, path: Path, trained: StoreRecord) -> WrittenFeatures:
    """Treats the features as the record of another store says, and fits nothing."""
    categories = trained.categories
    if absent := [name for name in categories if name not in raw.categorical]:
        raise HubwarpError(
            f"the model was trained with the categorical column '{absent[0]}'; give the features "
            "as a table that has it"
        )
    if raw.width != (width := trained.width - sum(map(len, categories.values()))):
        raise HubwarpError(
            f"the features have {raw.width:,} columns of numbers, but the model was trained on "
            f"{width:,}; give the same features"
        )
    fitted = _write(raw, path, trained.normalize, categories)
    if scaling := trained.scaling:
        apply_scaling(RowFile(path, "r+"), np.array([scaling.mean, scaling.deviation]))
    return replace(fitted, scaling=scaling, columns=trained.columns)


def _seen(name: str, column: Categorical, train: np.ndarray) -> list[str]:
    values = sorted(column.values[code] for code in np.unique(column.codes[train]) if code >= 0)
    if len(values) > MAX_CATEGORIES:
        raise HubwarpError(
            f"the column '{name}' has {len(values):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}; merge the rare ones, or leave it out with `features.columns`"
        )
    return values


def _write(
    raw: RawGraph, path: Path, normalize: str, categories: dict[str, list[str]]
) -> WrittenFeatures:
    width, hot, unseen = raw.width, [], {}
    for name, known in categories.items():
        places, unseen[name] = _places(name, raw.categorical[name], known)
        hot.append(np.where(places < 0, -1, width + places))
        width += len(known)
    if categories and width == 0:
        raise HubwarpError("every feature of the training nodes is empty; fill them in")
    if width > MAX_WIDTH:
        raise HubwarpError(f"{width:,} features are too many; the limit is {MAX_WIDTH:,}")
    task = f"storing {width:,} features of {raw.num_nodes:,} nodes"
    check_room(path.parent, 4 * raw.num_nodes * width, task)

    def rows() -> Iterator[np.ndarray]:
        with progress("read features", raw.num_nodes, "rows") as advance:
            for block in _widened(raw, hot, width) if hot else checked_features(raw):
                yield normalize_rows(block) if normalize == "rows" else block
                advance(len(block))

    write_rows(path, (raw.num_nodes, width), rows())
    columns = None if raw.columns is None else list(raw.columns)
    return WrittenFeatures(width=width, columns=columns, categories=categories, unseen=unseen)


def _places(name: str, column: Categorical, known: Sequence[str]) -> tuple[np.ndarray, int]:
    """Each node's position among the known categories or -1, and how many have another one."""
    position = {value: place for place, value in enumerate(known)}
    places = np.array([*(position.get(v, -1) for v in column.values), -1], np.int32)[column.codes]
    if len(new := column.codes[(places < 0) & (column.codes >= 0)]):
        log.info(
            "column '%s': %s nodes have a category that no training node had, such as '%s', "
            "and get zeros",
            *(name, f"{len(new):,}", column.values[new[0]]),
        )
    if empty := np.count_nonzero(column.codes < 0):
        log.info("column '%s': %s nodes have an empty cell, and get zeros", name, f"{empty:,}")
    return places, len(new)


def _widened(raw: RawGraph, hot: Sequence[np.ndarray], width: int) -> Iterator[np.ndarray]:
    """The blocks, with a 1 in each of a node's `hot` columns."""
    first = 0
    for numbers in checked_features(raw):
        for block in row_blocks(len(numbers), 4 * width):
            rows = np.zeros((block.stop - block.start, width), np.float32)
            rows[:, : raw.width] = numbers[block]
            for places in (each[first : first + len(rows)] for each in hot):
                rows[places >= 0, places[places >= 0]] = 1
            first += len(rows)
            yield rows
