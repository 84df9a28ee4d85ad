"""This module makes each task's examples from a graph's files, as a store holds them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hubwarp.config.sources import Dataset, Split, TablesSource
from hubwarp.config.tasks import TASK_TERMS, kind_of_metric
from hubwarp.data.raw import RawGraph
from hubwarp.data.splits.holding_out import hold_out
from hubwarp.data.splits.labels import class_counts, encode_classes, strata_of, suited_metric
from hubwarp.data.splits.measures import checked_measures, fit_measures
from hubwarp.data.splits.splitting import split_nodes
from hubwarp.store.examples import NodeExamples, has_label
from hubwarp.store.links import LINK_ARRAYS, write_links
from hubwarp.store.record import SPLITS, ExampleCounts, ExamplesRecord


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
    return _MAKERS[TASK_TERMS[dataset.task].examples](dataset, raw)


def no_targets(nodes: int, trained: ExamplesRecord) -> Targets:
    """Returns no examples, in the form of another store's, for a graph to predict on."""
    record = trained.model_copy(update={"counts": ExampleCounts(train=0), "labelled": 0})
    links = dict.fromkeys(LINK_ARRAYS if trained.are_pairs else (), np.empty((0, 2), np.int32))
    return Targets(record, *NodeExamples.unlabelled(nodes, trained), links)


def _classes(dataset: Dataset, raw: RawGraph) -> Targets:
    """Encodes the labels, and splits the nodes by class."""
    labels, names = encode_classes(raw, dataset.classes)
    split = split_nodes(raw, strata_of(labels), _shares(dataset))
    counts = class_counts(labels, len(names)).tolist()
    return _of_nodes(
        dataset,
        raw,
        NodeExamples(labels, split),
        metric=_metric(dataset, suited_metric(counts, labels.ndim == 2)),
        classes=names,
        multilabel=labels.ndim == 2,
        positive=_of_labels(dataset, "positive") is not None,
        class_counts=counts,
        ogb_name=dataset.ogb_name,
    )


def _numbers(dataset: Dataset, raw: RawGraph) -> Targets:
    """Checks the labels, splits the labelled nodes, and fits the labels' scale."""
    transform = _of_labels(dataset, "transform")
    labels = checked_measures(raw.labels, transform)
    names = list(raw.classes or ())
    if not len(set(names)) == len(names) == labels.shape[1]:
        names = [str(number) for number in range(labels.shape[1])]
    split = split_nodes(raw, strata_of(labels), _shares(dataset))
    measures = fit_measures(labels[split == SPLITS.index("train")], names, transform)
    examples = NodeExamples(labels, split)
    metric = _metric(dataset, "rmse")
    return _of_nodes(dataset, raw, examples, metric=metric, classes=names, measures=measures)


def _links(dataset: Dataset, raw: RawGraph) -> Targets:
    """Takes the held-out links out of the graph. All nodes train, so features are fitted on all."""
    links = hold_out(raw, dataset)
    counts = {name: len(pairs) for name, pairs in links.items()}
    record = ExamplesRecord(
        task=dataset.task,
        counts=ExampleCounts(train=0, **counts),  # `with_edges` counts the training links.
        metric=_metric(dataset, "recall@20" if raw.typed else "roc_auc"),
        classes=[],
    )
    split = np.full(raw.num_nodes, SPLITS.index("train"), np.int8)
    return Targets(record, np.full(raw.num_nodes, -1, np.int32), split, links)


_MAKERS = {"classes": _classes, "numbers": _numbers, "links": _links}


def _of_nodes(dataset: Dataset, raw: RawGraph, examples: NodeExamples, **keys: Any) -> Targets:
    """Completes the record of examples that are nodes, of which `keys` give the rest."""
    _, train, valid, test = np.bincount(examples.split, minlength=len(SPLITS)).tolist()
    record = ExamplesRecord(
        task=dataset.task,
        counts=ExampleCounts(train=train, valid=valid, test=test),
        labelled=int(np.count_nonzero(has_label(examples.labels))),
        fold=getattr(dataset.source, "fold", None) if raw.splits else None,
        **keys,
    )
    return Targets(record, *examples, links={})


def _metric(dataset: Dataset, usual: str) -> str:
    """Returns the data set's customary metric if it suits the task, and otherwise `usual`."""
    customary = dataset.metric or ""
    suits = kind_of_metric(customary) in TASK_TERMS[dataset.task].metrics
    return customary if suits else usual


def _shares(dataset: Dataset) -> Split | None:
    """Returns the config's split of the nodes, unless a table names each node's split."""
    source = dataset.source
    table = source.split if isinstance(source, TablesSource) else None
    return None if table and table.path and not table.by_time else source.split


def _of_labels(dataset: Dataset, key: str) -> Any:
    """Returns a key of the config's table of labels, or None if there is no such table."""
    return getattr(getattr(dataset.source, "labels", None), key, None)
