"""Importing a draft on trial, and mending it with the keys that the faults name."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hubwarp.config.sources import Dataset, TablesSource
from hubwarp.config.tables import FEATURE_KINDS
from hubwarp.datasets.layout import table_parts
from hubwarp.datasets.raw import Remediable
from hubwarp.datasets.stage import import_dataset
from hubwarp.datasets.survey.draft import Draft
from hubwarp.datasets.survey.ends import Ends
from hubwarp.datasets.tables.opening import kind_of
from hubwarp.graph.store import STORE, StoreRecord
from hubwarp.progress import log

_WHY = {
    "missing": "some numbers are missing; or zero",
    "unknown_nodes": "some ids have no features; or drop",
    "repeats": "some edges repeat with other weights; or mean, or max",
}


@contextmanager
def held_log() -> Iterator[list[str]]:
    """Keeps the log quiet, and yields its warnings."""
    warnings: list[str] = []

    def hold(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return False

    log.addFilter(hold)
    try:
        yield warnings
    finally:
        log.removeFilter(hold)


def import_on_trial(draft: Draft, ends: Ends | None) -> StoreRecord:
    """Each fault that a key mends costs another try."""
    while True:
        dataset = Dataset(name="mine", source=TablesSource.parse(draft.source()))
        dataset = dataset.for_task(draft.task or "classification")
        try:
            with (
                tempfile.TemporaryDirectory(dir=".", prefix=".hubwarp-") as scratch,
                held_log() as warnings,
            ):
                import_dataset(dataset, Path(scratch, "store"))
                record = STORE.read(Path(scratch, "store"))
        except Remediable as fault:
            before = dict(draft.values)
            _mend(draft, fault, ends)
            if draft.values == before:
                raise
            continue
        for warning in warnings:
            log.warning("%s", warning)
        return record


def _features_lack_ids(draft: Draft) -> bool:
    """An end beyond their rows then shows a wrong numbering, and not a node to add."""
    if draft.values.get("features.id") or "features.path" not in draft.values:
        return False
    return kind_of(table_parts(draft.values["features.path"])) != "JSON"


def _mend(draft: Draft, fault: Remediable, ends: Ends | None) -> None:
    key, cause = fault.key, str(fault).removeprefix("mine: ").partition("; ")[0]
    if key == "unknown_nodes" and _features_lack_ids(draft):
        if ends and ends.start_above_zero():
            draft.suggest("first_id", 1, "the first row of the features is node 1")
    elif fault.value is not None:
        draft.suggest(key, fault.value, _WHY[key.rpartition(".")[2]])
    elif key == "edges.weight":
        draft.suggest(key, False, cause)
    elif key == "edges.time" and key not in draft.given:
        del draft.values[key]
        draft.notes["edges"].append(f"`time` is left out: {cause}")
    elif len(draft.usable.get(key, ())) > 1 and f"{key}.columns" not in draft.given:
        draft.usable[key] = kept = [name for name in draft.usable[key] if str(name) != fault.column]
        draft.suggest(f"{key}.columns", kept)
        for kind in (each for each in FEATURE_KINDS if f"{key}.{each}" in draft.values):
            draft.suggest(f"{key}.{kind}", [n for n in draft.values[f"{key}.{kind}"] if n in kept])
        draft.notes[key].append(f"left out: {cause}")
