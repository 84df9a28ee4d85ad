"""This benchmark times recommendations: `python -m hubwarp.benchmarks.recommending top.csv`.

It trains a GCN briefly on a synthetic bipartite graph, and then times `hubwarp predict --top`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from hubwarp.benchmarks.measure import timed, timed_module, write_rows
from hubwarp.config.dataset import Dataset
from hubwarp.config.settings import Settings
from hubwarp.data.stage import import_dataset
from hubwarp.partition.stage import partition
from hubwarp.prediction.predict import predict
from hubwarp.runs.origin import TRAIN
from hubwarp.runs.records import RUN
from hubwarp.runtime.job import Job
from hubwarp.runtime.launch import launch
from hubwarp.runtime.provenance import cpu_name
from hubwarp.scratch import scratch_in

SOURCES = 100_000
TARGETS = 1_000_000
WIDTH = 256
TOP = 20
_LINKS_A_TARGET = 3


def train_a_model(folder: Path, sources: int = SOURCES, targets: int = TARGETS) -> None:
    ends = np.arange(_LINKS_A_TARGET * targets)
    edges = {"user": np.random.default_rng(0).permutation(ends) % sources, "item": ends % targets}
    path = folder / "edges.csv"
    pd.DataFrame(edges).to_csv(path, index=False)
    source = {"format": "tables", "edges": str(path), "bipartite": True, "normalize": "standard"}
    dataset = Dataset.parse({"name": "shop", "source": source, "task": "links", "synthetic": True})
    store = folder / "store"
    import_dataset(dataset, store)
    partition(store, folder / "parts", parts=1, hops=2, method="auto")
    given = {"model": {"hidden": WIDTH}, "train": {"epochs": 1, "metric": "roc_auc"}}
    settings = Settings.parse(given | {"task": "links", "sampler": {"steps": 20}})
    job = Job(store=store, partition=folder / "parts", out=folder / "run", settings=settings)
    launch(TRAIN, job)


def time_recommending(folder: Path, out: Path) -> None:
    """Times `predict` as a command and as a call.

    Both times include reading the run, inference, ranking and writing the table.
    """
    run = folder / "run"
    table = folder / "top.csv"
    command = ["hubwarp", "predict", str(run), f"--top={TOP}", f"--out={table}"]
    seconds = {"command_seconds": timed_module(command, Path())[0]}
    seconds["call_seconds"] = timed(predict, run, table, top=TOP)[0]
    record = RUN.read(run)
    sources = pd.read_csv(table)["source"]
    sizes = {"sources": sources.nunique(), "targets": record.data.nodes - sources.nunique()}
    row = {"synthetic": True, **sizes, "width": WIDTH, "rows": len(sources), **seconds}
    write_rows([row], out, {"device": record.hardware.device, "cpu": cpu_name()})


if __name__ == "__main__":
    with scratch_in(Path()) as scratch:
        train_a_model(scratch)
        time_recommending(scratch, Path(sys.argv[1]))
