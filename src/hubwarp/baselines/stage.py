"""The baselines stage: graph stores in, a table of scores out."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from hubwarp.baselines.links import link_scores
from hubwarp.baselines.margin import margin
from hubwarp.baselines.nodes import NodeBaselines
from hubwarp.config.section import Section
from hubwarp.config.settings import Settings
from hubwarp.graph.links import negatives_of_each
from hubwarp.graph.store import HELD_OUT, GraphStore
from hubwarp.progress import log
from hubwarp.spreadsheet import write_table
from hubwarp.tasks import new_task
from hubwarp.tasks.links import Links
from hubwarp.tasks.task import Metric

_MOST_SCORED, _MOST_RANKED = 50_000, 20_000
_CPU = torch.device("cpu")


class Case(Section):
    """A split and a metric. Of its settings only those of the task and the scores are read."""

    store: Path
    dataset: str
    fold: int | None = None
    settings: Settings = Settings()


def baselines(cases: Sequence[Case], out: Path) -> None:
    table = pd.DataFrame([row for case in cases for row in _rows(case)])
    write_table(table.astype({"fold": "Int64"}), out)
    log.info("wrote %s: %d rows", out, len(table))


def _rows(case: Case) -> Iterator[dict[str, Any]]:
    whole = GraphStore(case.store)
    store = _thinned(whole, Metric.chosen(case.settings.train, whole.meta))
    task = new_task(case.settings, store, _CPU)
    task.check_trainable()
    scored, held_out = _counts(store), _counts(whole)
    if not isinstance(task, Links):
        found = NodeBaselines(store, task).scores()
    else:
        found = link_scores(store, task, _MOST_RANKED)
        if task.ranks_all:
            held_out = [len(task.sources_in(split)) for split in HELD_OUT]
            scored = [min(count, _MOST_RANKED) for count in held_out]
    for name, valid, test in found:
        log.info("%s, %s: valid %.4f, test %.4f", case.dataset, name, valid, test)
        yield {
            "baseline": name,
            "metric": task.metric.name,
            "valid_score": valid,
            "test_score": test,
            "dataset": case.dataset,
            "fold": case.fold,
            "tested": scored[-1],
            "sampled": scored != held_out,
            "margin": margin(test, task.metric, store, scored[-1]),
        }


def _counts(store: GraphStore) -> list[int]:
    return [len(store.links[s] if store.meta.links else store.nodes_in(s)) for s in HELD_OUT]


def _thinned(store: GraphStore, metric: Metric) -> GraphStore:
    if not store.meta.links:
        return _with_fewer_nodes(store)
    # With a cut-off, a score changes if there are fewer negatives, or if a node has fewer links.
    return store if "@" in metric.name else _with_fewer_links(store)


def _with_fewer_nodes(store: GraphStore) -> GraphStore:
    """The same, with a seeded sample of each held-out split that is large."""
    view, rng = copy.copy(store), np.random.default_rng(0)
    view.split = store.split.copy()
    for split in HELD_OUT:
        view.split[rng.permutation(store.nodes_in(split))[_MOST_SCORED:]] = 0
    return view


def _with_fewer_links(store: GraphStore) -> GraphStore:
    """Likewise, by the links' sources, so that each link keeps its own negatives."""
    view, most = copy.copy(store), max(len(store.links[split]) for split in HELD_OUT)
    kept = np.random.default_rng(0).random(store.meta.nodes) < _MOST_SCORED / max(1, most)
    view.links = dict(store.links)
    for split in HELD_OUT:
        links, negatives = store.links[split], store.links[name := f"{split}_negatives"]
        if kept[links[:, 0]].any():
            view.links[split] = links[kept[links[:, 0]]]
            if negatives_of_each(links, negatives):
                view.links[name] = negatives[kept[negatives[:, 0]]]
    return view
