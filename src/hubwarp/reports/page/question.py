"""This module says in words what a run predicts, and from which data."""

from pathlib import Path
from typing import NamedTuple

from hubwarp.config.dataset import Dataset
from hubwarp.config.splits import TableSplit
from hubwarp.runs.records import find_store
from hubwarp.store.record import StoreRecord
from hubwarp.store.store import GraphStore

_MOST_NAMES = 8
_SPLIT_NAMES = {"train": "training", "valid": "validation", "test": "test"}


class SplitRow(NamedTuple):
    """A split's name, its number of examples, and the period that they span if they have times."""

    name: str
    examples: int
    period: str


def question(record: StoreRecord, source: object) -> str:
    """Returns the question that the model answers. `source` is the config's data set."""
    examples = record.examples
    if examples.are_pairs:
        pairs = " and ".join(_type_names(record)) if record.is_bipartite else "nodes"
        linked = "will be linked next" if examples.timed else "are linked"
        return f"Which pairs of {pairs} {linked}?"
    subject = "each edge" if examples.of_edges else "each node"
    if record.typed:
        subject = f"each row of {record.node_types[record.typed.entity].name}"
    are_truths = examples.classes == ["0", "1"] and not (examples.multilabel or examples.measures)
    match source:
        case {"labels": {"forecast": {"horizon": horizon, "events": events} as forecast}}:
            value = forecast["value"]
            if active := forecast.get("active"):
                subject += f" with {events} in the last {active}"
            period = f"over the next {horizon} of {events}"
            if are_truths:
                return f"For {subject}, will “{value}” be true (1) or false (0) {period}?"
            return f"For {subject}, what will “{value}” be {period}?"
    if examples.timed:
        subject += " at its time"
    if examples.multilabel:
        return f"For {subject}, which of these labels apply: {listed(examples.classes)}?"
    label = _label_name(record, source)
    if examples.measures:
        if len(examples.classes) > 1:
            return f"For {subject}, what are {listed(examples.classes)}?"
        return f"For {subject}, what is the value of “{label or examples.classes[0]}”?"
    if label and are_truths:
        return f"For {subject}, is “{label}” true (1) or false (0)?"
    asked = f"“{label}”" if label else "the class"
    return f"For {subject}, what is {asked}: {listed(examples.classes, 'or')}?"


def _type_names(record: StoreRecord) -> list[str]:
    """Returns the quoted names of the types of node. A header names a bipartite graph's sides."""
    names = [each.name for each in record.node_types]
    if record.is_bipartite and len(record.reading.end_names) == len(names):
        names = record.reading.end_names
    return [f"“{name}”" for name in names]


def _label_name(record: StoreRecord, source: object) -> str | None:
    match source:
        case {"labels": {"column": str(name) | [str(name)]}}:
            return name
    of_edges = record.events.reading.label if record.events else {}
    label = of_edges.get("expression") or of_edges.get("column")
    return label if isinstance(label, str) else None


def listed(names: list[str], joint: str = "and") -> str:
    """Lists the first names in quotes, and counts the rest."""
    shown = [f"“{name}”" for name in names[:_MOST_NAMES]]
    if len(names) > _MOST_NAMES:
        shown.append(f"{len(names) - _MOST_NAMES:,} more")
    return f" {joint} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def graph_in_words(record: StoreRecord) -> str:
    nodes = f"{record.nodes:,} nodes"
    if len(record.node_types) > 1:
        named = zip(record.node_types, _type_names(record), strict=True)
        types = ", ".join(f"{each.nodes:,} of {name}" for each, name in named)
        nodes += f" ({types})"
    # A store holds an event, or an undirected edge, at both of its ends.
    is_doubled = record.events is not None or not record.directed
    count = record.edges // 2 if is_doubled else record.edges
    edges = f"{count:,} {'directed ' if record.directed and not record.typed else ''}edges"
    if record.events and record.events.timed:
        edges += " with times"
    elif record.examples.are_pairs and not record.events:
        edges += ", apart from the held-out links"
    features = f"The nodes' features are encoded as {record.width:,} numbers."
    if record.structural:
        features = "The nodes have no features of their own."
    made = "The graph is synthetic. It" if record.synthetic else "The graph"
    return f"{made} has {nodes} and {edges}. {features}"


def split_in_words(record: StoreRecord, source: object) -> str:
    """Says how the examples were split. `source` is the config's data set, if the config has it."""
    if source is None:
        return ""
    dataset = Dataset.parse({"name": record.name, "source": source}).for_task(record.examples.task)
    split = dataset.source.split
    if isinstance(split, TableSplit) and split.per:
        return "The latest examples of each source are held out, so the splits' periods overlap."
    if dataset.by_time:
        return "The split is by time: the earliest examples train, and the latest test."
    if isinstance(split, TableSplit) and split.names_a_table:
        return "The split came with the data."
    return "The split is drawn at random, unless it came with the data."


def split_rows(record: StoreRecord, run_dir: Path) -> list[SplitRow]:
    counts = dict(record.examples.counts)
    periods = _periods(run_dir) if record.examples.timed else {}
    return [SplitRow(name, counts[key], periods.get(key, "")) for key, name in _SPLIT_NAMES.items()]


def _periods(run_dir: Path) -> dict[str, str]:
    """Returns each split's first and last time, provided that the run's store is still there."""
    from hubwarp.data.report import split_bounds  # This is slow to import.
    from hubwarp.data.times import readable_times

    folder = find_store(run_dir)
    store = GraphStore(folder) if folder else None
    if store is None or store.meta.events is None:
        return {}
    bounds = readable_times(split_bounds(store), store.meta.events.dates)
    return {
        split: " to ".join(dict.fromkeys(period))
        for split, *period in zip(_SPLIT_NAMES, bounds[::2], bounds[1::2], strict=True)
    }
