"""The evaluate stage: the best model's prediction for every node, and its test score."""

import sys
import time
from pathlib import Path

import numpy as np

from hubwarp.evaluation.predictions import decide, write_predictions
from hubwarp.evaluation.records import CHECKPOINT, SCORES, ScoresRecord
from hubwarp.evaluation.run import FinishedRun
from hubwarp.fingerprint import fingerprint
from hubwarp.graph.arrays import row_blocks
from hubwarp.graph.store import GraphStore
from hubwarp.progress import log
from hubwarp.runtime.job import Job
from hubwarp.runtime.launch import launch
from hubwarp.runtime.world import World
from hubwarp.tasks.metrics import metric_of, score_nodes


def evaluate(store_dir: Path, run_dir: Path) -> None:
    """On as many ranks as one of the run's hosts had."""
    run = FinishedRun(run_dir)
    run.check_store(GraphStore(store_dir))
    train = run.settings().train
    settings = run.settings(ranks=train.ranks // train.hosts, hosts=1)
    launch(__name__, Job(store=store_dir, out=run_dir, settings=settings))


def run_rank(job: Job, world: World) -> None:
    began, store, run = time.perf_counter(), GraphStore(job.store), FinishedRun(job.out)
    logits = run.infer(job.settings, store, world, job.out)[1]
    if world.rank > 0:
        return

    metric, test = metric_of(job.settings, store), store.nodes_in("test")
    if store.meta.ogb_name and metric == store.meta.metric:
        test_score = _ogb_score(store, test, logits[test])
    else:
        test_score = score_nodes(metric, store, test, logits[test])
    (job.out / SCORES.file_name).unlink(missing_ok=True)
    table = job.out / "predictions.csv"
    write_predictions(table, store, logits, run.thresholds, every_class=store.multilabel)
    seconds = time.perf_counter() - began
    SCORES.write(
        job.out, ScoresRecord(test_score=test_score, seconds=seconds, code=fingerprint(__name__))
    )
    # Until now a kill could have had Snakemake start the train stage again.
    (job.out / CHECKPOINT).unlink(missing_ok=True)
    log.info("test %s %.4f; predicted %s nodes", metric, test_score, f"{len(logits):,}")
    if not store.multilabel:
        _warn_if_blind(store, logits, run.thresholds)


def _ogb_score(store: GraphStore, nodes: np.ndarray, logits: np.ndarray) -> float:
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]  # No online version check.
    from ogb.nodeproppred import Evaluator

    labels = store.labels[nodes]
    if store.multilabel:
        columns = {"y_true": np.where(labels >= 0, labels, np.nan), "y_pred": logits}
    else:
        columns = {"y_true": labels[:, None], "y_pred": logits.argmax(axis=1)[:, None]}
    (found,) = Evaluator(store.meta.ogb_name).eval(columns).values()
    return float(found)


def _warn_if_blind(store: GraphStore, logits: np.ndarray, thresholds: list[float] | None) -> None:
    missed = np.zeros(len(store.classes), bool)
    missed[store.labels[store.nodes_in("train")]] = True
    for block in row_blocks(len(logits), logits[0].nbytes):
        missed[decide(logits[block], thresholds, tasks=False)] = False
    if missed.any():
        more = f" or as {missed.sum() - 1} more classes" if missed.sum() > 1 else ""
        log.warning(
            "no node of %s is predicted as '%s'%s; train longer, or set train.class_weight to "
            "balanced",
            *(store.meta.name, store.classes[missed.argmax()], more),
        )
