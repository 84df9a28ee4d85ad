"""This module describes an imported graph in its record and the log, and chooses its metric."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from hubwarp.data.raw import PLACEHOLDERS
from hubwarp.data.splits.targets import Targets
from hubwarp.graph.csr import Csr, top_percent_share
from hubwarp.progress import log
from hubwarp.store.store import HELD_OUT, SPLITS, Counts, Degree, StoreRecord

_DOMINANT = 0.9
"""A class with this share of the labelled nodes makes macro F1 the default, not accuracy."""
_RARE = 0.2
"""A class is rare at this fraction of an equal share or less: 10% of the nodes with two classes."""
_CLASSES_IN_LOG = 20
_FEW_CLASSES = 10


def describe(csr: Csr, removed: Mapping[str, int], split: np.ndarray) -> tuple[Counts, Degree]:
    _, train, valid, test = np.bincount(split, minlength=len(SPLITS)).tolist()
    degree = csr.out_degree()
    isolated = int(np.count_nonzero(csr.in_degree() + degree == 0))
    degree.sort()
    counts = Counts(train=train, valid=valid, test=test, isolated=isolated, **removed)
    return counts, Degree(
        mean=csr.num_edges / csr.num_nodes,
        median=int(degree[len(degree) // 2]),
        max=int(degree[-1]),
        top_percent_share=top_percent_share(degree),
    )


def suited_metric(counts: Sequence[int], multilabel: bool) -> str:
    if multilabel or len(counts) == 2:
        return "roc_auc"
    return "macro_f1" if counts and max(counts) / sum(counts) >= _DOMINANT else "accuracy"


def log_import(meta: StoreRecord, targets: Targets) -> None:
    counts, degree = meta.counts, meta.degree
    assert degree is not None
    kind = "numbers to predict" if meta.measures else "tasks" if meta.multilabel else "classes"
    goal = "links to predict" if meta.links else f"{len(meta.classes)} {kind}"
    counted = dict(counts) | (meta.links.model_dump(exclude_defaults=True) if meta.links else {})
    log.info(
        "imported %s%s: %s nodes, %s directed edges, %s features, %s; %s",
        meta.name,
        " (synthetic)" if meta.synthetic else "",
        *(f"{n:,}" for n in (meta.nodes, meta.edges, meta.width)),
        goal,
        ", ".join(f"{name.replace('_', ' ')} {n:,}" for name, n in counted.items()),
    )
    log.info(
        "degree skew: out-degree has mean %.1f, median %s and maximum %s; the top 1%% of the "
        "nodes are the source of %.1f%% of the edges",
        *(degree.mean, f"{degree.median:,}", f"{degree.max:,}"),
        100 * degree.top_percent_share,
    )
    if meta.sides:
        sizes = (f"{side.nodes:,}" for side in meta.sides)
        log.info("the graph is bipartite, with %s sources and %s targets", *sizes)
    if meta.nonzeros is not None:
        log.info(
            "the features are stored sparse, with %.1f values a node", meta.nonzeros / meta.nodes
        )
    if meta.featureless:
        log.info("no features are given, so by default models read the nodes' counts of links")
    elif meta.structural:
        log.info("no features are given, so the nodes get structural ones, from their degrees")
    if not (meta.links or meta.classes):
        log.info("no labels are given: the graph can be partitioned, but only trained on for links")
    if meta.labelled and meta.measures:
        log.info(
            "%s nodes are labelled; the default metric is %s", f"{meta.labelled:,}", meta.metric
        )
    elif meta.labelled:
        _log_classes(meta, targets)
        if not _warn_of_odd_classes(meta):
            _log_metric(meta)
            _log_absent(targets)


def log_unseen_ends(csr: Csr, links: Mapping[str, np.ndarray]) -> None:
    """Logs how many held-out links have an end without any training link."""
    is_unseen = csr.in_degree() + csr.out_degree() == 0
    valid, test = (is_unseen[links[split]].any(axis=1) for split in HELD_OUT)
    log.info(
        "%.1f%% of the held-out links have an end without a training link (valid %.1f%%, test "
        "%.1f%%)",
        *(100 * each.mean() for each in (np.concatenate([valid, test]), valid, test)),
    )


def warn_of_placeholders(classes: Sequence[str]) -> None:
    for name in (each for each in classes if each.lower() in PLACEHOLDERS):
        log.warning(
            "the label %r is taken as a class; if it means no label, list it in `labels.missing`, "
            "or leave it empty",
            name,
        )


def class_counts(labels: np.ndarray, classes: int) -> np.ndarray:
    """Counts the nodes of each class, or the positives of each task."""
    if labels.ndim == 2:
        return (labels == 1).sum(axis=0)
    return np.bincount(labels[labels >= 0], minlength=classes)


def _log_classes(meta: StoreRecord, targets: Targets) -> None:
    listed = [f"'{c}' {n:,}" for c, n in zip(meta.classes, meta.class_counts, strict=True)]
    if len(listed) > _CLASSES_IN_LOG:
        listed[_CLASSES_IN_LOG:] = [f"and {len(listed) - _CLASSES_IN_LOG:,} more in meta.json"]
    heading = "positives" if meta.multilabel else "class counts"
    log.info("%s nodes are labelled; %s: %s", f"{meta.labelled:,}", heading, ", ".join(listed))
    if len(meta.classes) == 2 and not meta.multilabel:
        trained = targets.labels[targets.split == SPLITS.index("train")]
        scored = 1 if meta.positive or trained.mean() <= 0.5 else 0
        why = (
            "" if meta.positive else ", as the rarer in training (`labels.positive` names another)"
        )
        log.info("the positive class is '%s'%s", meta.classes[scored], why)


def _warn_of_odd_classes(meta: StoreRecord) -> bool:
    """Warns if the labels look like counts or names rather than classes, and tells if they do."""
    classes = len(meta.classes)
    if meta.multilabel or meta.synthetic or classes <= _FEW_CLASSES:
        return False
    counted = f"there are {classes:,} classes for {meta.labelled:,} labelled nodes"
    if all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in meta.classes):
        values = np.array([int(name) for name in meta.classes])
        # Numbered classes follow each other, while counts have a thin tail with gaps.
        has_gaps = np.ptp(values) > 2 * classes and min(meta.class_counts) == 1
        if has_gaps or 2 * classes > meta.labelled:
            log.warning(
                "%s, so the labels look like counts or measures; to predict a number, set the "
                "experiment's `task: regression`",
                counted,
            )
            return True
    elif 2 * classes > meta.labelled:
        log.warning("%s, so the labels look like names; set `labels.column` to another", counted)
        return True
    return False


def _log_metric(meta: StoreRecord) -> None:
    shares = np.array(meta.class_counts) / meta.labelled
    rarest = int(np.where(shares > 0, shares, np.inf).argmin())
    metric = meta.metric
    if shares[rarest] > _RARE / (2 if meta.multilabel else len(shares)):
        log.info("the default metric is %s", metric)
        return
    if metric != suited_metric(meta.class_counts, meta.multilabel):
        why = "which is customary for this data set"
    elif metric == "accuracy":
        why = f"as no class holds {_DOMINANT:.0%} of them"
    else:
        why = "as accuracy would favour a model that never predicts it"
    log.info(
        "'%s' is rare, with %.2g%% of the labelled nodes. The default metric is %s, %s. To "
        "stress rare classes, set `train.class_weight: balanced` and "
        "`train.metric: average_precision`",
        *(meta.classes[rarest], 100 * shares[rarest], metric, why),
    )


def _log_absent(targets: Targets) -> None:
    """Logs the classes that have labelled nodes, but none in one of the splits."""
    labels, classes, split, _ = targets
    present = class_counts(labels, len(classes)) > 0
    for code, name in enumerate(SPLITS[1:], 1):
        here = class_counts(labels[split == code], len(classes)) > 0
        absent = np.flatnonzero(present & ~here)
        if len(absent):
            log.info(
                "the %s split has no node of '%s'%s; label more, or change `split`",
                *(name, classes[absent[0]]),
                f" or of {len(absent) - 1} more classes" if len(absent) > 1 else "",
            )
