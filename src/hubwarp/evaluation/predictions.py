"""From logits to a table in the user's own ids and label names."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hubwarp.files import new_file
from hubwarp.graph.arrays import row_blocks, write_rows
from hubwarp.graph.store import SPLITS, GraphStore
from hubwarp.spreadsheet import guarded
from hubwarp.tasks.metrics import log_probabilities

_BETWEEN_LABELS = "|"


def decide(logits: np.ndarray, thresholds: Sequence[float] | None, *, tasks: bool) -> np.ndarray:
    """Each node's class; or for several `tasks`, bool [nodes, tasks]."""
    if tasks:
        return logits > np.array(thresholds or 0.0)
    if thresholds:
        return (logits[:, 1] - logits[:, 0] > np.array(thresholds)).astype(np.int64)
    return logits.argmax(axis=1)


def write_predictions(
    path: Path,
    store: GraphStore,
    logits: np.ndarray,
    thresholds: Sequence[float] | None,
    *,
    every_class: bool,
) -> None:
    """With `every_class`, each class or task gets a column of its probability."""
    names, splits = np.array(store.classes, object), np.array(SPLITS, object)
    cells = np.array([guarded(name) for name in names], object)

    def columns(nodes: np.ndarray) -> dict[str, Any]:
        chosen = decide(own := logits[nodes], thresholds, tasks=store.multilabel)
        if store.multilabel:
            each = -np.logaddexp(0, -own.astype(np.float64))
            named: Any = [guarded(_BETWEEN_LABELS.join(names[row])) for row in chosen]
            whole = np.where(chosen, each, each - own).sum(axis=1)
        else:
            each = log_probabilities(own)
            named, whole = cells[chosen], each[np.arange(len(each)), chosen]
        table = {"prediction": named, "probability": np.exp(whole).astype(np.float32)}
        table["split"] = splits[store.split[nodes]]
        for name, column in zip(names, each.T, strict=True) if every_class else ():
            table[f"probability_{name}"] = np.exp(column).astype(np.float32)
        return table

    blocks = _in_order(store, 256 + 32 * len(names))
    _write(path, store, ((nodes, columns(nodes)) for nodes in blocks))


def write_embeddings(path: Path, store: GraphStore, hidden: np.ndarray) -> None:
    """As `.npy`, with the rows of the predictions, or else as a table."""
    blocks = _in_order(store, 8 * hidden[0].nbytes)
    if path.suffix == ".npy":
        with new_file(path) as draft:
            write_rows(draft, hidden.shape, (hidden[nodes] for nodes in blocks))
        return
    names = [f"embedding_{index}" for index in range(hidden.shape[1])]
    _write(path, store, ((n, dict(zip(names, hidden[n].T, strict=True))) for n in blocks))


def _in_order(store: GraphStore, row_bytes: int) -> Iterator[np.ndarray]:
    order = np.argsort(store.ids)
    return (order[block] for block in row_blocks(len(order), row_bytes))


def _write(
    path: Path, store: GraphStore, blocks: Iterator[tuple[np.ndarray, dict[str, Any]]]
) -> None:
    with new_file(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        for number, (nodes, columns) in enumerate(blocks):
            ids: Any = store.ids[nodes]
            ids = ids if ids.dtype.kind == "i" else [guarded(each) for each in ids.tolist()]
            pd.DataFrame({"node": ids, **columns}).to_csv(file, header=number == 0, index=False)
