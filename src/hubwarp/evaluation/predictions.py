"""Tables of predictions and embeddings, in the user's own ids."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hubwarp.files import new_file
from hubwarp.graph.arrays import row_blocks, write_rows
from hubwarp.graph.store import GraphStore
from hubwarp.spreadsheet import guarded
from hubwarp.tasks.task import Task, Thresholds


def write_predictions(
    path: Path,
    store: GraphStore,
    task: Task,
    outputs: np.ndarray,
    thresholds: Thresholds,
    *,
    detailed: bool,
) -> None:
    blocks = (
        (nodes, task.columns(nodes, outputs[nodes], thresholds, detailed=detailed))
        for nodes in _in_order(store, 256 + 32 * task.width)
    )
    _write(path, store, blocks)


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
