"""This module encodes the values of events: features, then outcomes, the weight and the label."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hubwarp.data.columns.encode import encode
from hubwarp.data.columns.feature_files import write_dense
from hubwarp.data.columns.rowfile import RowFile
from hubwarp.data.leaks.handling import handle_leaks
from hubwarp.data.leaks.search import LeakSearch
from hubwarp.data.raw import (
    Categorical,
    EdgeValues,
    FeatureBlock,
    FeatureSet,
    dense_blocks,
    in_blocks,
)
from hubwarp.data.splits.measures import checked_measures
from hubwarp.data.splits.targets import Targets
from hubwarp.errors import HubwarpError
from hubwarp.store.encoding import Encoding
from hubwarp.store.examples import has_label
from hubwarp.store.record import EventsRecord, ExamplesRecord

MAX_EDGE_WIDTH = 4096


def weights_as_features(weights: np.ndarray | None, trains: np.ndarray | None) -> FeatureSet | None:
    """Returns the weights as a column. The median of the rows that `trains` marks fills gaps."""
    if weights is None:
        return None
    gaps = np.isnan(weights)
    if gaps.any():
        known = weights[~gaps if trains is None else trains & ~gaps]
        weights = np.where(gaps, np.median(known) if len(known) else 1, weights)
    rows = np.arange(len(weights), dtype=np.int32)
    return FeatureSet(in_blocks(weights[:, None]), 1, rows, ["weight"], key="edges.weight")


def fit(
    given: FeatureSet,
    trains: np.ndarray,
    scratch: Path,
    labels: Targets | None = None,
    honest: Sequence[str | int] = (),
) -> tuple[FeatureSet, Encoding]:
    """Fits an encoding to the rows that `trains` marks, which alone are shown to the encoder.

    Returns the features too, to be read again. With the `labels` of those rows, it raises for a
    column that gives them away and is not `honest`.
    """
    count = np.count_nonzero(trains)
    blocks: Iterable[FeatureBlock] = [np.empty((count, 0), np.float32)]
    if given.width:
        path = scratch / f"{given.key}.given"
        write_dense(path, (len(given.nodes), given.width), given.blocks, "<f8")
        blocks = RowFile(path).blocks(trains)
        given = replace(given, blocks=RowFile(path).blocks())
    categorical = {
        name: Categorical(cells, codes[trains])
        for name, (cells, codes) in given.categorical.items()
    }
    seen = replace(
        given, blocks=blocks, nodes=given.nodes[:count], categorical=categorical, has_future=True
    )
    search = labels and LeakSearch(seen, labels, scratch / "sample")
    encoded = encode(
        search.features if search else seen, "standard", scratch, np.ones(count, bool), None
    )
    if search:
        handle_leaks(search.features, search.leaks(), honest)
    if encoded.encoding.width > MAX_EDGE_WIDTH:
        raise HubwarpError(
            f"the edges would have {encoded.encoding.width:,} columns of values, and the limit is "
            f"{MAX_EDGE_WIDTH:,}",
            f"merge rare categories, or list fewer columns in `{given.key}`",
        )
    return given, encoded.encoding


def label_width(record: ExamplesRecord, trained: np.ndarray) -> int:
    """Returns how many columns an edge's label takes, given the labels of the training events."""
    if len(record.classes) > MAX_EDGE_WIDTH:
        raise HubwarpError(
            f"the edges have {len(record.classes):,} classes, and the limit is {MAX_EDGE_WIDTH:,}; "
            "to predict a number, set the experiment's `task: regression`"
        )
    return len(record.classes) + (0 if has_label(trained).all() else 1)


def fill(
    out: np.ndarray,
    values: EdgeValues,
    weights: FeatureSet | None,
    events: EventsRecord,
    examples: ExamplesRecord,
    scratch: Path,
) -> None:
    """Encodes the values into `out`, [rows, width] of zeros, and fits nothing.

    Outcomes and labels that are absent are marked as missing, if any were in training.
    """
    first = 0
    sets = (values.features, values.outcomes, weights)
    for given, encoding in zip(
        sets, (events.features, events.outcomes, events.weight), strict=True
    ):
        if encoding is None:
            continue
        columns = out[:, first : first + encoding.width]
        first += encoding.width
        if given is None:
            marks = len(encoding.gaps.marked) if encoding.gaps else 0
            columns[:, encoding.width - marks :] = 1
            continue
        row = 0
        encoded = encode(given, "standard", scratch, np.zeros(len(out), bool), encoding)
        for block in dense_blocks(encoded.blocks):
            columns[row : row + len(block)] = block
            row += len(block)
    if examples.of_edges:
        _fill_labels(out[:, first:], values.labels, examples)


def _fill_labels(out: np.ndarray, labels: np.ndarray | None, record: ExamplesRecord) -> None:
    classes = len(record.classes)
    known = np.zeros(len(out), bool) if labels is None else has_label(labels)
    out[:, classes:] = ~known[:, None]
    if labels is None:
        return
    if measures := record.measures:
        numbers = checked_measures(labels[known], measures.transform) if known.any() else labels[:0]
        numbers = np.log1p(numbers) if measures.transform else numbers
        out[known, :classes] = (numbers - measures.mean) / measures.deviation
    else:
        out[np.flatnonzero(known), labels[known]] = 1
