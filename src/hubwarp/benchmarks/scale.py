"""`python -m hubwarp.benchmarks.scale EXPERIMENT stages.csv` lists each job's time and memory.

It reads the logs of a folder in which that experiment alone has run.
"""

import sys
from pathlib import Path

import pandas as pd

from hubwarp.benchmarks.measure import write_rows
from hubwarp.runtime.host import total_ram, usable_cores
from hubwarp.runtime.provenance import cpu_name
from hubwarp.runtime.usage import logged_usage

_STAGES = ("import", "reorder", "partition", "preaggregate", "probe", "train", "evaluate")


def write_stages(results: Path, experiment: str, out: Path) -> None:
    runs = pd.read_csv(results / experiment / "summary.csv")
    variants = {Path(run.run_dir).name: run.variant for run in runs.itertuples()}
    rows = [
        {"stage": stage, "job": path.stem, "variant": variants.get(path.stem), **usage}
        for stage in _STAGES
        for path in sorted(results.glob(f"_logs/{stage}/*.log"))
        if (usage := logged_usage(path))
    ]
    graph = runs.loc[0, ["dataset", "synthetic", "nodes", "edges", "device"]].to_dict()
    host = {"cpu": cpu_name(), "cores": usable_cores(), "ram_bytes": total_ram()}
    write_rows(rows, out, graph | host)


if __name__ == "__main__":
    write_stages(Path("results"), sys.argv[1], Path(sys.argv[2]))
