"""This module describes an imported graph in its record and the log, and chooses its metric."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from hubwarp.data.formats.tables.wording import counted
from hubwarp.data.raw import PLACEHOLDERS
from hubwarp.data.splits.labels import DOMINANT, class_counts, suited_metric
from hubwarp.data.splits.targets import Targets
from hubwarp.data.times import shown_time
from hubwarp.graph.csr import Csr, top_percent_share
from hubwarp.progress import log
from hubwarp.store.events import EventExamples
from hubwarp.store.examples import NodeExamples
from hubwarp.store.links import LinkExamples
from hubwarp.store.record import (
    HELD_OUT,
    SPLITS,
    TRAIN,
    Counts,
    Degree,
    ExamplesRecord,
    StoreRecord,
)
from hubwarp.store.store import GraphStore

_RARE = 0.2
"""A class is rare at this fraction of an equal share or less: 10% of the nodes with two classes."""
_CLASSES_IN_LOG = 20
_FEW_CLASSES = 10


def describe(csr: Csr, removed: Mapping[str, int]) -> tuple[Counts, Degree]:
    degree = csr.out_degree()
    isolated = int(np.count_nonzero(csr.in_degree() + degree == 0))
    degree.sort()
    counts = Counts(isolated=isolated, **removed)
    return counts, Degree(
        mean=csr.num_edges / csr.num_nodes,
        median=int(degree[len(degree) // 2]),
        max=int(degree[-1]),
        top_percent_share=top_percent_share(degree),
    )


def log_import(meta: StoreRecord, targets: Targets) -> None:
    examples = meta.examples
    degree = meta.degree
    assert degree is not None
    goal = "links to predict" if examples.are_pairs else _goal(examples)
    counts = examples.counts.model_dump(exclude_defaults=True) | dict(meta.counts)
    log.info(
        "imported %s%s: %s nodes, %s directed edges, %s, %s; %s",
        meta.name,
        " (synthetic)" if meta.synthetic else "",
        *(f"{n:,}" for n in (meta.nodes, meta.edges)),
        counted(meta.width, "feature"),
        goal,
        ", ".join(f"{name.replace('_', ' ')} {n:,}" for name, n in counts.items()),
    )
    log.info(
        "degree skew: out-degree has mean %.1f, median %s and maximum %s; the top 1%% of the "
        "nodes are the source of %.1f%% of the edges",
        *(degree.mean, f"{degree.median:,}", f"{degree.max:,}"),
        100 * degree.top_percent_share,
    )
    if meta.typed:
        _log_schema(meta)
    elif len(meta.node_types) > 1:
        sizes = (f"{each.nodes:,} {each.name}s" for each in meta.node_types)
        log.info("the graph has %s", " and ".join(sizes))
    if meta.nonzeros is not None:
        log.info(
            "the features are stored sparse, with %.1f values a node", meta.nonzeros / meta.nodes
        )
    if meta.featureless and meta.events:
        log.info("the nodes have no features, so models read only their events")
    elif meta.featureless:
        log.info("no features are given, so by default models read the nodes' counts of links")
    elif meta.structural:
        log.info("no features are given, so the nodes get structural ones, from their degrees")
    if not (examples.are_pairs or examples.classes):
        log.info("no labels are given: the graph can be partitioned, but only trained on for links")
    if examples.labelled and examples.measures:
        log.info(
            "%s %ss are labelled; the default metric is %s",
            *(f"{examples.labelled:,}", _noun(examples), examples.metric),
        )
    elif examples.labelled:
        _log_classes(examples, targets)
        if meta.synthetic or not _warn_of_odd_classes(examples):
            _log_metric(examples)
            _log_absent(targets)


def _goal(examples: ExamplesRecord) -> str:
    count = len(examples.classes)
    if examples.measures:
        return f"{counted(count, 'number')} to predict"
    return counted(count, "task") if examples.multilabel else f"{count} classes"


def _log_schema(meta: StoreRecord) -> None:
    types = meta.node_types
    log.info("the types of node: %s", ", ".join(f"{each.name} {each.nodes:,}" for each in types))
    for each in meta.relations:
        ends = (types[each.source].name, types[each.target].name)
        log.info("%s: %s edges from %s to %s", each.name, f"{each.edges:,}", *ends)
        if each.empty:
            log.info("%s: %s rows have an empty key, and no edge", each.name, f"{each.empty:,}")


def log_events(store: GraphStore) -> None:
    """Logs what a graph of events holds, and when each of its splits begins and ends."""
    meta = store.meta
    events = meta.events
    assert events is not None
    log.info(
        "the edges are stored as %s events%s, with %s each; no example reads %s",
        *(f"{meta.edges // 2:,}", "" if events.timed else " without times"),
        counted(events.width, "feature"),
        "a later event" if events.timed else "a held-out edge",
    )
    if events.timed:
        shown = [shown_time(time, events.dates) for time in split_bounds(store)]
        log.info("the examples' times: %s", ", ".join(split_periods(shown)))
    if meta.examples.are_pairs:
        log.info("%s", unseen_ends(store))


def split_bounds(store: GraphStore) -> np.ndarray:
    """Returns the first and the last time of training, then of validation, and then of the test."""
    examples = EventExamples.of(store)
    return np.concatenate([examples.times[examples.rows_in(each)[[0, -1]]] for each in SPLITS[1:]])


def split_periods(bounds: Sequence[str]) -> list[str]:
    """Words each split's period, given the `split_bounds` as text."""
    return [
        f"{split} at {first}" if first == last else f"{split} from {first} to {last}"
        for split, first, last in zip(SPLITS[1:], bounds[::2], bounds[1::2], strict=True)
    ]


def _noun(examples: ExamplesRecord) -> str:
    return "edge" if examples.of_edges else "example" if examples.timed else "node"


def unseen_ends(store: GraphStore) -> str:
    """Says how many of a store's held-out links have an end without any training link."""
    if store.meta.events:
        examples = EventExamples.of(store)
        links = [examples.ends[examples.rows_in(split)] for split in HELD_OUT]
        is_unseen = NodeExamples.of(store).split != TRAIN
    else:
        links = [LinkExamples(store).pairs[split] for split in HELD_OUT]
        is_unseen = store.csr.in_degree() + store.csr.out_degree() == 0
    valid, test = (is_unseen[each].any(axis=1) for each in links)
    return (
        f"{np.concatenate([valid, test]).mean():.1%} of the held-out links have an end without a "
        f"training link (valid {valid.mean():.1%}, test {test.mean():.1%})"
    )


def warn_of_placeholders(classes: Sequence[str]) -> None:
    for name in (each for each in classes if each.lower() in PLACEHOLDERS):
        log.warning(
            "the label %r is taken as a class; if it means no label, list it in `labels.missing`, "
            "or leave it empty",
            name,
        )


def _log_classes(examples: ExamplesRecord, targets: Targets) -> None:
    listed = [f"'{c}' {n:,}" for c, n in zip(examples.classes, examples.class_counts, strict=True)]
    if len(listed) > _CLASSES_IN_LOG:
        listed[_CLASSES_IN_LOG:] = [f"and {len(listed) - _CLASSES_IN_LOG:,} more in meta.json"]
    heading = "positives" if examples.multilabel else "class counts"
    labelled = f"{examples.labelled:,} {_noun(examples)}s"
    log.info("%s are labelled; %s: %s", labelled, heading, ", ".join(listed))
    if len(examples.classes) == 2 and not examples.multilabel:
        trained = targets.labels[targets.split == TRAIN]
        scored = 1 if examples.positive or trained.mean() <= 0.5 else 0
        key = "edges.label" if examples.of_edges else "labels"
        why = (
            ""
            if examples.positive
            else f", as the rarer in training (`{key}.positive` names another)"
        )
        log.info("the positive class is '%s'%s", examples.classes[scored], why)


def _warn_of_odd_classes(examples: ExamplesRecord) -> bool:
    """Warns if the labels look like counts or names rather than classes, and tells if they do."""
    classes = len(examples.classes)
    if examples.multilabel or classes <= _FEW_CLASSES:
        return False
    how_many = (
        f"there are {classes:,} classes for {examples.labelled:,} labelled {_noun(examples)}s"
    )
    if all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in examples.classes):
        values = np.array([int(name) for name in examples.classes])
        # Numbered classes follow each other, while counts have a thin tail with gaps.
        has_gaps = np.ptp(values) > 2 * classes and min(examples.class_counts) == 1
        if has_gaps or 2 * classes > examples.labelled:
            log.warning(
                "%s, so the labels look like counts or measures; to predict a number, set the "
                "experiment's `task: regression`",
                how_many,
            )
            return True
    elif 2 * classes > examples.labelled:
        log.warning("%s, so the labels look like names; set `labels.column` to another", how_many)
        return True
    return False


def _log_metric(examples: ExamplesRecord) -> None:
    shares = np.array(examples.class_counts) / examples.labelled
    rarest = int(np.where(shares > 0, shares, np.inf).argmin())
    metric = examples.metric
    if shares[rarest] > _RARE / (2 if examples.multilabel else len(shares)):
        log.info("the default metric is %s", metric)
        return
    if metric != suited_metric(examples.class_counts, examples.multilabel):
        why = "which is customary for this data set"
    elif metric == "accuracy":
        why = f"as no class holds {DOMINANT:.0%} of them"
    else:
        why = "as accuracy would favour a model that never predicts it"
    log.info(
        "'%s' is rare, with %.2g%% of the labelled %ss. The default metric is %s, %s. To "
        "stress rare classes, set `train.class_weight: balanced` and "
        "`train.metric: average_precision`",
        *(examples.classes[rarest], 100 * shares[rarest], _noun(examples), metric, why),
    )


def _log_absent(targets: Targets) -> None:
    """Logs the classes that have labelled nodes, but none in one of the splits."""
    record, labels, split, _ = targets
    classes = record.classes
    present = class_counts(labels, len(classes)) > 0
    for code, name in enumerate(SPLITS[1:], 1):
        here = class_counts(labels[split == code], len(classes)) > 0
        absent = np.flatnonzero(present & ~here)
        if len(absent):
            log.info(
                "the %s split has no %s of '%s'%s; label more, or change `split`",
                *(name, _noun(record), classes[absent[0]]),
                f" or of {len(absent) - 1} more classes" if len(absent) > 1 else "",
            )
