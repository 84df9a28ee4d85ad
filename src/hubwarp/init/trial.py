"""This module imports a draft on trial, and mends the draft with the keys that errors name."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hubwarp.config.sources import TablesSource
from hubwarp.config.tables import FEATURE_KEYS, FEATURE_KINDS, FeatureFile
from hubwarp.data.formats.paths import table_parts
from hubwarp.data.formats.tables.kinds import kind_of
from hubwarp.data.leaks.handling import LabelLeak, OutcomeLeak, honest_columns
from hubwarp.data.stage import import_unless_leaky
from hubwarp.errors import HubwarpError
from hubwarp.init.draft import Draft
from hubwarp.init.ends import Ends
from hubwarp.init.understood import SHOWN, Imported
from hubwarp.init.wording import split_details
from hubwarp.progress import log
from hubwarp.scratch import scratch_in
from hubwarp.store.store import GraphStore

_WHY = {
    "features.missing": "some numbers are missing; or zero",
    "target_features.missing": "some numbers are missing; or zero",
    "edges.features.missing": "some numbers are missing; or zero",
    "edges.missing": "some weights are missing; or one",
    "unknown_nodes": "some ids have no features; or drop",
    "edges.repeats": "some edges repeat with other weights; or mean, or max",
    "split.by": "the links have too few different times to be split by them",
}


@contextmanager
def held_log() -> Iterator[list[str]]:
    """Silences the log, and yields a list that collects the log's warnings."""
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


def import_on_trial(draft: Draft, ends: Ends | None) -> Imported:
    """Imports the draft, and says what it gave. Each error that a key mends costs another try."""
    # The columns that the survey has listed are not the user's choice.
    listed = [key for key in FEATURE_KEYS if f"{key}.columns" in draft.given]
    while True:
        dataset = draft.dataset()
        honest = {
            key: columns if key in listed or "honest_columns" in draft.values else []
            for key, columns in honest_columns(dataset.source).items()
        }
        with scratch_in(Path()) as scratch:
            try:
                with held_log() as warnings:
                    import_unless_leaky(dataset, scratch / "store", honest)
            except LabelLeak as leak:
                _leave_out(draft, leak)
                continue
            except HubwarpError as fault:
                before = dict(draft.values)
                _mend(draft, fault, ends)
                if draft.values == before:
                    raise
                continue
            for warning in warnings:
                log.warning("%s", warning)
            return _reported(GraphStore(scratch / "store"))


def _reported(store: GraphStore) -> Imported:
    """Returns what the store holds, and how its split has turned out."""
    meta = store.meta
    places = np.arange(min(SHOWN, meta.edges))
    ends = [store.csr.indices[places], store.csr.indptr.searchsorted(places, "right") - 1]
    edges = store.ids[np.column_stack(ends)].astype(str).tolist()
    return Imported(meta, edges, split_details(store))


def _leave_out(draft: Draft, leak: LabelLeak) -> None:
    key = leak.key
    kept = leak.leaves(draft.usable[key])
    if kept == draft.usable[key]:
        raise leak
    if isinstance(leak, OutcomeLeak):
        _make_outcomes(draft, leak)
        return
    spec = FeatureFile.parse(draft.table(key), key)
    for name in set(draft.usable[key]).difference(kept):
        draft.left_out[key, str(name)] = "it gives the label away"
    _keep_columns(draft, key, kept)
    for kind in ("columns", *FEATURE_KINDS):
        if f"{key}.{kind}" in draft.given:
            draft.values[f"{key}.{kind}"] = leak.leaves(getattr(spec, kind))
    if not kept:
        draft.move(key, None)
    remedy = "if it is known before the label is, keep it as a feature and set `honest_columns`"
    draft.warn(key, f"left out: {leak.cause}; {remedy}")


def _make_outcomes(draft: Draft, leak: OutcomeLeak) -> None:
    source = draft.dataset().source
    assert isinstance(source, TablesSource)
    edges = leak.removed_from(source).edges
    for key, columns in {
        "edges.features": edges.features,
        "edges.outcomes": edges.outcomes,
    }.items():
        draft.move(key, None)
        if columns:
            draft.values |= {f"{key}.{kind}": each for kind, each in columns.changed().items()}
        draft.usable[key] = list(dict.fromkeys(columns.listed())) if columns else []
    draft.warn("edges.outcomes", f"{leak.cause}, so it is no feature")


def _keep_columns(draft: Draft, key: str, kept: list[str | int]) -> None:
    draft.usable[key] = kept
    draft.suggest(f"{key}.columns", kept)
    for kind in (f"{key}.{each}" for each in FEATURE_KINDS):
        if kind in draft.values and kind not in draft.given:
            draft.values[kind] = [name for name in draft.values[kind] if name in kept]
            if not draft.values[kind]:
                del draft.values[kind]


def _drop_coarse_times(draft: Draft) -> None:
    """Leaves out times that are too few to split by, as a link reads no event of its own time."""
    if (
        draft.has_events()
        and "edges.time" not in draft.given
        and "split.repeats" not in draft.values
    ):
        draft.left_out["edges", str(draft.values.pop("edges.time"))] = "too few different times"
        draft.notes.pop("split", None)
        draft.warn("edges", "`time` is left out, so that each link has others to read")


def _features_lack_ids(draft: Draft) -> bool:
    """Tells whether the features lack ids.

    An end beyond their rows then shows a wrong numbering, and not a node to add.
    """
    if draft.values.get("features.id") or "features.path" not in draft.values:
        return False
    return kind_of(table_parts(draft.values["features.path"])) != "JSON"


def _mend(draft: Draft, fault: HubwarpError, ends: Ends | None) -> None:
    key = fault.key
    cause = fault.cause
    if key == "unknown_nodes" and _features_lack_ids(draft):
        if ends and ends.start_above_zero():
            draft.suggest("first_id", 1, "the first row of the features is node 1")
    elif key.endswith("where"):
        return  # A filter changes what the survey has seen, so the whole draft is made again.
    elif key == "unknown_nodes" and any(f"{each}.where" in draft.given for each in FEATURE_KEYS):
        draft.suggest(key, "drop", "some ids are not among the rows that are read; or add")
    elif key == "edges.weight":
        if key in draft.doubtful and key not in draft.given:
            column = str(draft.values.get(key))
            draft.suggest(key, False)
            draft.give_up(key, column, cause)
    elif key == "split.by" and draft.has_events() and draft.task != "links":
        # A random split would train on later labels than it tests, so the user must ask.
        if draft.table("edges.label"):
            fault.fix = "give finer times, or give --time none to split the edges at random"
    elif "labels.time" in fault.keys and "labels.time" in draft.values.keys() - draft.given:
        fault.fix += ". If the labels are not as of that column's times, give --label-time none"
    elif fault.value is not None:
        draft.suggest(key, fault.value, _WHY[key])
        if key == "split.by" and key not in draft.given:
            log.warning("%s, so they are split at random", _WHY[key])
            _drop_coarse_times(draft)
    elif key == "edges.time" and key not in draft.given:
        if "labels.time" in draft.values:
            raise fault
        if draft.dataset().by_time:
            # A random split in its place would let the model train on the future.
            fault.fix += ". To do without the times, give --time none"
            raise fault
        draft.left_out["edges", str(draft.values.pop(key))] = cause
        draft.warn("edges", f"`time` is left out: {cause}")
    elif key in draft.usable and f"{key}.columns" not in draft.given:
        kept = [name for name in draft.usable[key] if str(name) != fault.column]
        if kept:
            _keep_columns(draft, key, kept)
        elif key not in FEATURE_KEYS:
            draft.move(key, None)
        draft.give_up(key, str(fault.column), cause)
