"""This module finds the examples that a run has learnt from, through its chain of warm starts.

It does not import torch.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hubwarp.errors import HubwarpError
from hubwarp.files import new_file, user_path
from hubwarp.hashing import sha256
from hubwarp.replacements import replaced_versions
from hubwarp.runs.records import RUN, find_store
from hubwarp.store.record import STORE
from hubwarp.store.store import GraphStore

if TYPE_CHECKING:
    from hubwarp.data.splits.examples import ExamplesById

INHERITED = "inherited.npz"
"""The file in which a warm-started run lists the examples that only earlier runs trained on."""


def lineage(run_dir: Path) -> Iterator[Path]:
    """Yields the run, and then each earlier run whose examples the later ones do not record.

    Runs of the formats 1 and 2 have no `INHERITED` file, so their chain has to be followed.
    """
    while True:
        if not (run_dir / RUN.file_name).exists():
            raise HubwarpError(
                f"{run_dir} holds no finished run; name a folder from the run_dir "
                "column of a summary.csv",
                where="train.init_from",
            )
        yield run_dir
        record = RUN.read(run_dir)
        started_from = record.settings["train"].get("init_from")
        if not started_from or (run_dir / INHERITED).exists():
            return
        run_dir = _run_with_weights(record.own_code["train.init_from"], started_from, run_dir)


def _run_with_weights(weights_hash: str, started_from: str, run_dir: Path) -> Path:
    """Returns the run that `run_dir` started from, which is recognised by its weights' hash.

    The earlier run may have been replaced since, or moved together with `run_dir`.
    """
    named = user_path(started_from)
    for folder in (named, run_dir.parent / named.name):
        for version in (folder, *replaced_versions(folder)):
            weights = version / "model.pt"
            if version != run_dir and weights.is_file() and sha256(weights) == weights_hash:
                return version
    raise HubwarpError(
        f"{run_dir} started from {named}, which is gone, so nothing tells which "
        "examples it has learnt; put that run back, or remove train.init_from",
        where="train.init_from",
    )


def is_only_store_of(run_dir: Path, store_dir: Path) -> bool:
    """Returns whether every run in the run's `lineage` was trained on the given store.

    If so, the store's split is safe for a warm start. A store that is yet to be imported is
    recognised by its folder's name.
    """
    records = [RUN.read(folder) for folder in lineage(run_dir)]
    if (store_dir / STORE.file_name).exists():
        return {record.store for record in records} == {STORE.read(store_dir).id}
    return {Path(record.store_dir).name for record in records} == {store_dir.name}


def store_of(run_dir: Path) -> GraphStore:
    folder = find_store(run_dir)
    if folder is None:
        recorded = (run_dir / RUN.read(run_dir).store_dir).resolve()
        raise HubwarpError(
            f"train.init_from: the store that {run_dir} was trained on is gone, so nothing tells "
            f"which examples it has learnt; copy the store to {recorded}, or import it again with "
            "that run's config and the target `data`, or remove train.init_from"
        )
    return GraphStore(folder)


def examples_of(run_dir: Path, skipped_store: str | None = None) -> list["ExamplesById"]:
    """Returns the examples of a run and of all the runs before it.

    The examples of the store whose id is `skipped_store` are left out.
    """
    from hubwarp.data.splits.examples import ExamplesById
    from hubwarp.store.record import TRAIN

    found = []
    for folder in lineage(run_dir):
        if RUN.read(folder).store != skipped_store:
            found.append(ExamplesById.of_store(store_of(folder)))
        if (folder / INHERITED).exists():
            with np.load(folder / INHERITED) as arrays:
                ids, sides = arrays["ids"], arrays["sides"]
                times = arrays.get("times", np.full(len(ids), np.nan))
            ends = np.arange(ids.size).reshape(ids.shape)
            untimed = np.isnan(times)
            for rows, own_times in ((untimed, None), (~untimed, times[~untimed])):
                splits = np.full(np.count_nonzero(rows), TRAIN, np.int8)
                found.append(ExamplesById(ids.ravel(), ends[rows], sides[rows], splits, own_times))
    return [examples for examples in found if len(examples.splits)]


def write_inherited(run_dir: Path, ids: np.ndarray, sides: np.ndarray, times: np.ndarray) -> None:
    """Writes the `INHERITED` file. `ids` and `sides` both have the shape [examples, ends]."""
    with new_file(run_dir / INHERITED) as draft, draft.open("wb") as file:
        np.savez_compressed(file, ids=ids, sides=sides, times=times)
