"""This module makes each task's examples from a graph's files, as a store holds them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hubwarp.config.dataset import Dataset
from hubwarp.config.sources import DatabaseSource, TablesSource
from hubwarp.config.tasks import TASK_TERMS, kind_of_metric
from hubwarp.data.raw import RawGraph
from hubwarp.data.splits.holding_out import hold_out
from hubwarp.data.splits.labels import class_counts, encode_classes, strata_of, suited_metric
from hubwarp.data.splits.measures import checked_measures, fit_measures
from hubwarp.data.splits.splitting import all_training, split_nodes
from hubwarp.store.examples import NodeExamples, has_label
from hubwarp.store.links import LINK_ARRAYS, write_links
from hubwarp.store.record import SPLITS, TRAIN, ExampleCounts, ExamplesRecord


class Targets(NamedTuple):
    """Holds a store's examples and their record. `labels` and `split` are `NodeExamples`."""

    record: ExamplesRecord
    labels: np.ndarray
    split: np.ndarray
    links: Mapping[str, np.ndarray]
    """The `LINK_ARRAYS`, if the examples are pairs."""

    def write(self, folder: Path) -> None:
        NodeExamples(self.labels, self.split).write(folder)
        write_links(folder, self.links)

    def with_edges(self, edges: int) -> ExamplesRecord:
        """Returns the record, given how many distinct edges remain, which a link task trains on."""
        if not self.record.are_pairs:
            return self.record
        counts = self.record.counts.model_copy(update={"train": edges})
        return self.record.model_copy(update={"counts": counts})


def targets_for(dataset: Dataset, raw: RawGraph) -> Targets:
    return _links(dataset, raw) if dataset.task == "links" else _nodes(dataset, raw)


def no_targets(nodes: int, trained: ExamplesRecord) -> Targets:
    """Returns no examples, in the form of another store's, for a graph to predict on."""
    record = trained.model_copy(update={"counts": ExampleCounts(train=0), "labelled": 0})
    links = dict.fromkeys(LINK_ARRAYS if trained.are_pairs else (), np.empty((0, 2), np.int32))
    return Targets(record, *NodeExamples.unlabelled(nodes, trained), links)


def encoded_labels(dataset: Dataset, raw: RawGraph) -> tuple[np.ndarray, list[str]]:
    """Returns the labels as a store holds them, and the names of the classes or the numbers."""
    if TASK_TERMS[dataset.task].examples == "classes":
        return encode_classes(raw, dataset.classes)
    labels = checked_measures(raw.labels, of_labels(dataset, "transform"))
    names = list(raw.classes or ())
    if not len(set(names)) == len(names) == labels.shape[1]:
        names = [str(number) for number in range(labels.shape[1])]
    return labels, names


def record_of_labels(
    dataset: Dataset, raw: RawGraph, labels: np.ndarray, names: list[str], split: np.ndarray
) -> ExamplesRecord:
    """Describes labelled examples, and fits the scale of labels that are numbers."""
    trained = labels[split == TRAIN]
    keys: dict[str, Any]
    if labels.dtype.kind == "f":
        measures = fit_measures(trained, names, of_labels(dataset, "transform"))
        keys = {"metric": _metric(dataset, "rmse"), "measures": measures}
    else:
        # Among events, no later label may choose the metric by which training stops.
        seen = class_counts(trained if dataset.has_events else labels, len(names)).tolist()
        is_sql = of_labels(dataset, "expression") or of_labels(dataset, "forecast")
        is_condition = is_sql is not None and names == ["0", "1"]
        keys = {
            "metric": _metric(dataset, suited_metric(seen, labels.ndim == 2)),
            "multilabel": labels.ndim == 2,
            "positive": is_condition or of_labels(dataset, "positive") is not None,
            "class_counts": class_counts(labels, len(names)).tolist(),
            "ogb_name": dataset.ogb_name,
        }
    _, train, valid, test = np.bincount(split, minlength=len(SPLITS)).tolist()
    return ExamplesRecord(
        task=dataset.task,
        counts=ExampleCounts(train=train, valid=valid, test=test),
        classes=names,
        labelled=int(np.count_nonzero(has_label(labels))),
        fold=getattr(dataset.source, "fold", None) if raw.splits else None,
        **keys,
    )


def record_of_links(dataset: Dataset, raw: RawGraph, counts: ExampleCounts) -> ExamplesRecord:
    metric = _metric(dataset, "recall@20" if raw.typed else "roc_auc")
    return ExamplesRecord(task=dataset.task, counts=counts, metric=metric, classes=[])


def _nodes(dataset: Dataset, raw: RawGraph) -> Targets:
    """Encodes the labels, and splits the labelled nodes."""
    labels, names = encoded_labels(dataset, raw)
    strata = strata_of(labels)
    shares = dataset.source.split
    split = split_nodes(raw, strata, None if shares and shares.is_read else shares)
    if dataset.refit:
        split = all_training(strata)
    return Targets(record_of_labels(dataset, raw, labels, names, split), labels, split, links={})


def _links(dataset: Dataset, raw: RawGraph) -> Targets:
    """Takes the held-out links out of the graph. All nodes train, so features are fitted on all."""
    links = hold_out(raw, dataset)
    counts = {name: len(pairs) for name, pairs in links.items()}
    # `with_edges` counts the training links.
    record = record_of_links(dataset, raw, ExampleCounts(train=0, **counts))
    split = np.full(raw.num_nodes, TRAIN, np.int8)
    return Targets(record, np.full(raw.num_nodes, -1, np.int32), split, links)


def _metric(dataset: Dataset, usual: str) -> str:
    """Returns the data set's customary metric if it suits the task, and otherwise `usual`."""
    customary = dataset.metric or ""
    suits = kind_of_metric(customary) in TASK_TERMS[dataset.task].metrics
    return customary if suits else usual


def of_labels(dataset: Dataset, key: str) -> Any:
    """Returns a key of the config's labels, of nodes or of edges, or None if it has no such key."""
    source = dataset.source
    if isinstance(source, DatabaseSource):
        return getattr(source.labels, key, None)
    if not isinstance(source, TablesSource):
        return None
    return getattr(source.labels or source.edges.label, key, None)
