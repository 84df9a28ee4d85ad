"""This module makes each task's examples on a graph of events: nodes, labelled edges or links."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hubwarp.config.dataset import Dataset
from hubwarp.config.splits import Split
from hubwarp.data.events.log import EventLog
from hubwarp.data.events.splitting import repeats, split_links, split_rows
from hubwarp.data.raw import LabelRows, RawGraph
from hubwarp.data.splits.labels import strata_of
from hubwarp.data.splits.targets import (
    Targets,
    encoded_labels,
    record_of_labels,
    record_of_links,
    targets_for,
)
from hubwarp.data.times import shown_time
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.events import EventExamples
from hubwarp.store.examples import NodeExamples, has_label
from hubwarp.store.record import SPLITS, TEST, TRAIN, UNUSED, ExampleCounts, ExamplesRecord


class EventTask(NamedTuple):
    """A graph's events, and the examples to learn on them, which lack their features as yet."""

    events: EventLog
    examples: EventExamples
    record: ExamplesRecord
    splits: np.ndarray | None = None
    """Each event's code in `SPLITS`, if the splits overlap in time."""
    rows: np.ndarray | None = None
    """For labelled edges, each example's row in the edge list."""

    def trains(self) -> np.ndarray:
        """Marks the training events, on which alone anything is fitted."""
        return self.examples.reach("train", self.events.times, self.splits)

    def of_nodes(self, nodes: int) -> Targets:
        """Returns no label for any node, and the split `train` for those that training sees."""
        split = np.zeros(nodes, np.int8)
        split[self.events.ends[self.trains()]] = TRAIN
        split[self.examples.ends[self.examples.split == TRAIN]] = TRAIN
        return Targets(self.record, NodeExamples.unlabelled(nodes, self.record).labels, split, {})

    def of_examples(self) -> Targets:
        return Targets(self.record, self.examples.labels, self.examples.split, {})

    def latest_labels(self, nodes: int) -> Targets:
        """Returns each node's last label, which a column of the nodes' features may give away."""
        labels, split = NodeExamples.unlabelled(nodes, self.record)
        examples = self.examples
        if examples.ends.shape[1] == 1:
            rows = np.flatnonzero(has_label(examples.labels))
            latest = np.full(nodes, -1)
            np.maximum.at(latest, examples.ends[rows, 0], rows)
            labels = labels.copy()
            labels[latest >= 0] = examples.labels[latest[latest >= 0]]
        return Targets(self.record, labels, split, {})


def events_for(dataset: Dataset, raw: RawGraph) -> EventTask:
    if dataset.task == "links":
        return _links(dataset, raw)
    if raw.edge_values.labels is not None:
        return _edges(dataset, raw)
    return _timed_nodes(dataset, raw, raw.label_rows) if raw.label_rows else _nodes(dataset, raw)


def _links(dataset: Dataset, raw: RawGraph) -> EventTask:
    events, is_example, splits, of_events = split_links(dataset, raw, EventLog.of(raw))
    if raw.times is None:
        events, order = events.in_drawn_order(of_events, _seed(dataset))
        is_example, splits, of_events = is_example[order], splits[order], of_events[order]
    splits = splits[is_example]
    unused, train, valid, test = np.bincount(splits, minlength=len(SPLITS)).tolist()
    counts = ExampleCounts(train=train, valid=valid, test=test, unused=unused)
    kind = {"timed": raw.times is not None, "repeats": repeats(dataset)}
    record = record_of_links(dataset, raw, counts).model_copy(update=kind)
    labels = NodeExamples.unlabelled(len(splits), record).labels
    examples = _examples(events.ends[is_example], events.times[is_example], labels, splits)
    task = EventTask(events, examples, record, of_events if _overlap(examples) else None)
    _check_pairs_have_a_past(task, raw.dated)
    return task


def _edges(dataset: Dataset, raw: RawGraph) -> EventTask:
    events = EventLog.of(raw)
    values = raw.edge_values
    labels, names = encoded_labels(
        dataset, replace(raw, labels=values.labels, classes=values.classes)
    )
    given = raw.edge_splits
    if given is not None and len(given) != events.listed:
        raise HubwarpError(
            f"the split has {len(given):,} rows, and the edges have {events.listed:,}",
            "set `split.path` to the edges' table, or to one with a row for each edge",
        )
    timed = raw.times is not None
    pairs = None if timed else events.pairs()
    splits, of_events = split_rows(
        dataset,
        raw,
        events.ends,
        events.times,
        strata_of(labels)[events.rows],
        None if given is None else given[events.rows],
        pairs,
    )
    order: np.ndarray = np.arange(len(splits), dtype=np.int32)
    times = events.times
    if pairs is not None:
        is_labelled = has_label(labels)
        of_pairs = np.zeros(pairs.max() + 1, np.int8)
        np.maximum.at(of_pairs, pairs, splits)
        periods = np.where(splits == UNUSED, of_pairs[pairs], splits)
        # A labelled edge that is in no split comes last, so that no scored example reads it.
        periods[(periods == UNUSED) & is_labelled[events.rows]] = TEST + 1
        events, moved = events.in_drawn_order(periods, _seed(dataset))
        splits = splits[moved]
        # An edge without a label is predicted from all the others.
        times = np.where(is_labelled[events.rows], events.times, events.times[-1] + 1)
        order = np.argsort(times, kind="stable")
    rows = events.rows[order]
    examples = _examples(events.ends[order], times[order], labels[rows], splits[order])
    record = record_of_labels(dataset, raw, examples.labels, names, examples.split)
    record = record.model_copy(update={"of_edges": True, "timed": timed})
    task = EventTask(events, examples, record, of_events if _overlap(examples) else None, rows)
    _check_pairs_have_a_past(task, raw.dated)
    return task


def _timed_nodes(dataset: Dataset, raw: RawGraph, given: LabelRows) -> EventTask:
    events = EventLog.of(raw)
    labels, names = encoded_labels(dataset, replace(raw, labels=given.labels))
    order = np.argsort(given.times, kind="stable")
    ends = given.nodes[order, None].astype(np.int32)
    times = given.times[order]
    labels = labels[order]
    _check_ages(events, ends[:, 0], times, raw)
    _check_unit(events, times, raw.dated, "labels.time")
    own = None if given.splits is None else given.splits[order]
    splits, _ = split_rows(dataset, raw, ends, times, strata_of(labels), own)
    record = record_of_labels(dataset, raw, labels, names, splits)
    record = record.model_copy(update={"timed": True})
    return EventTask(events, _examples(ends, times, labels, splits), record)


def _nodes(dataset: Dataset, raw: RawGraph) -> EventTask:
    """Makes an example of every entity. Split by time, each is asked as of its split's end."""
    raw.edges = list(raw.edges)  # A split by first edges reads them too.
    record, labels, splits, _ = targets_for(dataset, raw)
    events = EventLog.of(raw)
    raw.edges = ()
    times = np.full(raw.num_nodes, events.times[-1])
    if raw.times is not None and raw.node_times is not None and not dataset.refit:
        _check_unit(events, raw.node_times[splits != UNUSED], raw.dated, "split.column")
        for code in range(TRAIN, TEST + 1):
            times[splits == code] = raw.node_times[splits == code].max()
        _check_some_past(events, times[splits == TRAIN][0], raw.dated)
        times[splits == UNUSED] = max(events.times[-1], times.max())
    entities = raw.entities()
    order = (entities.start + np.argsort(times[entities], kind="stable")).astype(np.int32)
    examples = _examples(order[:, None], times[order], labels[order], splits[order])
    return EventTask(events, examples, record)


def _examples(
    ends: np.ndarray, times: np.ndarray, labels: np.ndarray, splits: np.ndarray
) -> EventExamples:
    return EventExamples(ends, times, labels, splits, np.empty((len(times), 0), np.float32))


def _seed(dataset: Dataset) -> int:
    return (dataset.source.split or Split()).seed


def _overlap(examples: EventExamples) -> bool:
    """Tells whether some held-out example is no later than one of an earlier split."""
    return any(
        examples.times.min(where=examples.split > SPLITS.index(split), initial=np.inf)
        <= examples.last_time(split)
        for split in ("train", "valid")
    )


def _check_pairs_have_a_past(task: EventTask, dated: bool) -> None:
    """Refuses training links or edges that are all of the first time, as they read no event."""
    last = task.examples.last_time("train")
    if task.record.timed and not (task.trains() & (task.events.times < last)).any():
        raise HubwarpError(
            f"all training examples are at {shown_time(last, dated)}, and each reads only earlier "
            "events, so training would read no edge",
            "give finer times, or do without `edges.time`",
            key="edges.time",
        )


def _check_some_past(events: EventLog, last_trained: float, dated: bool) -> None:
    if last_trained < events.times[0]:
        last, first = (shown_time(each, dated) for each in (last_trained, events.times[0]))
        raise HubwarpError(
            f"the training nodes' times end at {last}, before the first event at {first}, so "
            "training would read no edge",
            "in place of `split.column`, set `labels.time` to the times as of which the labels "
            "are asked, or remove `edges.time` if all edges are known by then",
        )


def _check_unit(events: EventLog, times: np.ndarray, dated: bool, key: str) -> None:
    """Refuses labels' times that lie after all events, as numbers in a finer unit do.

    Labels of a single time may well follow the log, though not by more than the log's length.
    """
    first, last = events.times[[0, -1]]
    earliest = times.min()
    if dated or earliest <= last:
        return
    if times.max() > earliest or earliest - last > last - first:
        raise HubwarpError(
            f"the labels' times begin at {shown_time(earliest, dated)}, after the last event at "
            f"{shown_time(last, dated)}, so every label would read all events",
            f"write `{key}` in the unit of `edges.time`, or write both as dates",
        )


def _check_ages(events: EventLog, nodes: np.ndarray, times: np.ndarray, raw: RawGraph) -> None:
    """Refuses a label that is older than all events, and counts those older than their node's."""
    if times[0] < events.times[0]:
        label, event = (shown_time(each[0], raw.dated) for each in (times, events.times))
        (name,) = raw.names().take(nodes[:1]).ids
        raise HubwarpError(
            f"the label of '{name}' at {label} is older than the first "
            f"event, at {event}, so nothing is known by then",
            "remove such rows, or write `labels.time` in the unit of `edges.time`",
        )
    first = np.full(raw.num_nodes, np.inf)
    for end in events.ends.T:
        np.minimum.at(first, end, events.times)
    if early := np.count_nonzero(times < first[nodes]):
        log.info("%s labels come before their node's first event, and read none", f"{early:,}")
