"""The benchmark stage: graph stores in, one tidy table out."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import torch

from hubwarp.benchmarks.kinds import KINDS
from hubwarp.config.benchmark import Benchmark
from hubwarp.errors import HubwarpError
from hubwarp.files import new_file
from hubwarp.graph.store import GraphStore
from hubwarp.progress import log, progress
from hubwarp.threads import thread_budget
from hubwarp.training.provenance import commit
from hubwarp.training.world import count_cards

_VERSION = 1
_COLUMNS = (
    *("dataset", "synthetic", "nodes", "edges", "operation", "pass", "ids", "width", "method"),
    *("ms", "min_ms", "max_ms", "repeats", "added_bytes", "gathered_gb_per_s"),
    *("compulsory_gb_per_s", "relative_error", "note", "device", "torch", "commit", "version"),
)


def benchmark(stores: Sequence[Path], settings: Benchmark, out: Path) -> None:
    wanted = settings.wanted_device
    device = "cuda" if count_cards(wanted, f"the {settings.kind} benchmark's device") else "cpu"
    torch.set_num_threads(thread_budget())
    name = torch.cuda.get_device_name() if device == "cuda" else f"CPU, {thread_budget()} threads"
    setting = {"device": name, "torch": torch.__version__, "commit": commit(), "version": _VERSION}

    rows = []
    with progress(f"benchmark {settings.kind}", None, "timings") as advance:
        for folder in stores:
            store = GraphStore(folder)
            graph = {key: store.meta[key] for key in ("synthetic", "nodes", "edges")}
            torch.manual_seed(0)
            try:
                for row in KINDS[settings.kind](
                    _edge_index(store, device), graph["nodes"], settings
                ):
                    rows.append({"dataset": store.meta["name"]} | graph | row | setting)
                    advance(1)
            except torch.OutOfMemoryError:
                raise HubwarpError(
                    f"{store.meta['name']} and its float64 reference do not fit on the GPU; lower "
                    "the benchmark's widths, or leave the data set out"
                ) from None
    table = pd.DataFrame(rows, columns=_COLUMNS).astype(
        {"repeats": "Int64", "added_bytes": "Int64"}
    )
    with new_file(out) as draft:
        table.to_csv(draft, index=False, float_format="%.4g")
    log.info("wrote %s: %d timings on %s", out, len(rows), name)


def _edge_index(store: GraphStore, device: str) -> torch.Tensor:
    targets = torch.repeat_interleave(torch.tensor(store.csr.in_degree(), device=device))
    return torch.stack([torch.tensor(store.csr.indices, device=device).long(), targets])
