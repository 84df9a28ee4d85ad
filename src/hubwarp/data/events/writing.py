"""This module writes a store's events and examples, with new encodings or a trained model's."""

import tempfile
from pathlib import Path

import numpy as np

from hubwarp.config.dataset import Dataset
from hubwarp.data.assemble import WrittenEdges
from hubwarp.data.events.examples import EventTask
from hubwarp.data.events.features import fill, fit, label_width, weights_as_features
from hubwarp.data.events.log import EventLog
from hubwarp.data.events.new import check_times
from hubwarp.data.raw import EdgeValues, FeatureSet, RawGraph
from hubwarp.data.splits.targets import Targets
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.arrays import create_array, row_blocks
from hubwarp.store.event_builder import build_events
from hubwarp.store.events import EventExamples, Queries
from hubwarp.store.record import EventReading, EventsRecord, ExamplesRecord, StoreRecord


def write_events(raw: RawGraph, task: EventTask, dataset: Dataset, folder: Path) -> WrittenEdges:
    """Writes the events and the examples. The values' encodings are fitted on training events."""
    if raw.reading.get("repeats"):
        log.warning("`edges.repeats` is not used, since every row of the edges stays an event")
    events = task.events
    reached = task.trains()
    trains = np.zeros(events.listed, bool)
    trains[events.rows[reached & (events.rows >= 0)]] = True
    values = raw.edge_values
    weights = weights_as_features(raw.weights, trains)
    labels = None
    if task.record.of_edges:
        assert values.labels is not None
        labels = Targets(task.record, values.labels[trains], np.empty(0, np.int8), {})
    honest = getattr(dataset.source, "honest_columns", None) or ()

    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        sets = {"features": values.features, "outcomes": values.outcomes, "weight": weights}
        encodings = {}
        for key, given in sets.items():
            if given:
                own_labels = labels if key == "features" else None
                sets[key], encodings[key] = fit(given, trains, scratch, own_labels, honest)
        width = sum(each.width for each in encodings.values())
        first = events.times[events.times.searchsorted(-np.inf, "right")]
        last_trained = events.times.max(where=reached, initial=first)
        relations = len(raw.typing.relations) if raw.typing else 1
        record = EventsRecord(
            timed=raw.times is not None,
            dates=raw.times is not None and raw.dated,
            last=_end_of_data(raw, events),
            span=0.0 if raw.times is None else last_trained - first,
            directions=2 * relations if dataset.source.directed or raw.typed else 1,
            width=width + (label_width(task.record, labels.labels) if labels else 0),
            reading=values.reading or EventReading(),
            **encodings,
        )
        values = values._replace(features=sets["features"], outcomes=sets["outcomes"])
        features = _encoded(events, values, sets["weight"], record, task.record, scratch)
        examples = task.examples
        if task.rows is not None:
            examples = examples._replace(features=features[task.rows, : record.own_width])
        examples.write(folder)
        return _write(raw, events, features, task.splits, record, folder, scratch)


def write_events_like(raw: RawGraph, trained: StoreRecord, folder: Path) -> WrittenEdges:
    """Writes a new graph's events as those of a trained model's store were, and no examples."""
    record = trained.events
    assert record is not None
    if record.timed and raw.times is None:
        raise HubwarpError("the model was trained on edges with times; give these theirs too")
    if record.features and raw.edge_values.features is None:
        raise HubwarpError("the model was trained on features of edges; give the edges as a table")
    if record.timed:
        check_times(raw.dated, record, "the edges")
    else:
        raw.times = None
    events = EventLog.of(raw)
    of_pairs = trained.examples.have_two_ends
    if of_pairs and not record.timed:
        events, _ = events.in_drawn_order(np.zeros(len(events.times), np.int8), 0)
    values = raw.edge_values
    absent = {
        "outcomes": record.outcomes and values.outcomes is None,
        "weights": record.weight and raw.weights is None,
        "labels": trained.examples.of_edges and values.labels is None,
    }
    for name in (name for name, is_absent in absent.items() if is_absent):
        log.warning("the model reads the %s of earlier edges, and these edges have none", name)

    nobody = Queries.as_of(np.empty((0, 2 if of_pairs else 1), np.int32), 0.0)
    nobody = nobody._replace(
        features=np.empty((0, record.own_width if of_pairs else 0), np.float32)
    )
    EventExamples.unlabelled(nobody, np.empty(0), trained).write(folder)
    record = record.model_copy(update={"last": _end_of_data(raw, events)})
    with tempfile.TemporaryDirectory(dir=folder) as name:
        weights = weights_as_features(raw.weights, None)
        features = _encoded(events, values, weights, record, trained.examples, Path(name))
        return _write(raw, events, features, None, record, folder, Path(name))


def _end_of_data(raw: RawGraph, events: EventLog) -> float:
    last = raw.typing.last if raw.typing else None
    return float(events.times[-1]) if last is None else last


def _encoded(
    events: EventLog,
    values: EdgeValues,
    weights: FeatureSet | None,
    record: EventsRecord,
    examples: ExamplesRecord,
    scratch: Path,
) -> np.ndarray:
    """Returns each row's features, and a last row of zeros for the links of other files."""
    if record.width == 0:
        return np.empty((events.listed + 1, 0), np.float32)
    features = create_array(scratch / "by_row.npy", np.float32, (events.listed + 1, record.width))
    fill(features[:-1], values, weights, record, examples, scratch)
    return features


def _write(
    raw: RawGraph,
    events: EventLog,
    features: np.ndarray,
    splits: np.ndarray | None,
    record: EventsRecord,
    folder: Path,
    scratch: Path,
) -> WrittenEdges:
    arrays = {"times": events.times}
    if splits is not None:
        arrays["splits"] = splits
    if record.width:
        shape = (len(events.rows), record.width)
        ordered = arrays["edge_features"] = create_array(scratch / "by_time.npy", np.float32, shape)
        for block in row_blocks(len(ordered), ordered[0].nbytes):
            ordered[block] = features.take(events.rows[block], axis=0)
    relations = raw.typing.relation_of_edges()[events.rows] if raw.typing else None
    csr = build_events(folder, raw.num_nodes, events.ends, arrays, record.directions, relations)
    names = [*arrays, "relations"] if record.directions > 1 else list(arrays)
    return WrittenEdges(csr, {"loops_removed": events.loops, "repeats_removed": 0}, names, record)
