"""This module draws the benchmarks that train nothing: cache replays, partitions and import."""

from pathlib import Path

import pandas as pd

from hubwarp.benchmarks.figures.marks import Measure, differing, draw_lines
from hubwarp.plugins import Plugin
from hubwarp.reports.columns import case_columns

_MOST_LINES = 8


def draw_hit_rates(path: Path, table: pd.DataFrame) -> None:
    """Draws hit rates against the cache size, else the last swept key, else the degree skew.

    The first of the three that varies is taken.
    """
    # A user's own policy comes last, so that it takes no built-in policy's colour.
    own = table["policy"].map(Plugin.named).notna()
    table = pd.concat([table[~own], table[own]])
    cases = differing(table, case_columns(table, "policy"))
    measure = Measure("cache_hit_rate", "cache hit rate", ("min_hit_rate", "max_hit_rate"))
    is_by_size = table["size"].nunique() > 1
    fixed = "" if is_by_size else f" with {table['size'].iloc[0]} cached"
    epochs = f"mean and range of {table['repeats'].max()} epochs"
    title = f"Hit rates{fixed}, replayed on the CPU; {epochs}"
    if not is_by_size and not cases and differing(table, ["graph"]) and "degree_skew" in table:
        kinds = table["synthetic"].map({True: "synthetic graphs", False: "real graphs"})
        table = table.assign(skew=100 * table["degree_skew"], graph=kinds)
        draw_lines(path, title, table, "skew", [measure], ["policy"], ["graph"], named="dataset")
        return
    x = "size" if is_by_size or not cases else cases[-1]
    rest = [name for name in cases if name != x]
    together = len(table.groupby([*rest, "policy"], dropna=False)) <= _MOST_LINES
    series, apart = ([*rest, "policy"], ["graph"]) if together else (["policy"], ["graph", *rest])
    draw_lines(path, title, table, x, [measure], series, apart)


def draw_partitions(path: Path, table: pd.DataFrame) -> None:
    table = table.assign(excess=100 * (table["balance"] - 1))
    x, other = ("parts", "hops") if differing(table, ["parts"]) else ("hops", "parts")
    measures = [
        Measure("copies_per_vertex", "copies a node"),
        Measure("excess", "largest part above the mean (%)"),
        Measure("vertices_pruned", "share of nodes pruned"),
        Measure("edges_pruned", "share of edges pruned"),
        Measure("seconds", "time (s)", ("min_seconds", "max_seconds"), log=True),
    ]
    apart = ["graph", *differing(table, [other])]
    fixed = "" if other in apart else f" with {table[other].iloc[0]} {other}"
    times = f"times are the median and range of {table['repeats'].max()}"
    title = f"Partitions{fixed} on {table['device'].iloc[0]}; {times}"
    draw_lines(path, title, table, x, measures, ["partition_method"], apart)


def draw_import(path: Path, table: pd.DataFrame) -> None:
    table = table[table["study"] == "features"]
    table = table.assign(file_gb=table["feature_bytes"] / 1e9)
    table["peak"] = table["peak_resident_bytes"] / 1e6
    measures = [Measure("peak", "peak resident memory (MB)"), Measure("seconds", "time (s)")]
    machine = f"{table['cores'].iloc[0]} cores of {table['cpu'].iloc[0]}"
    title = f"Import of synthetic files on {machine}; one run each"
    draw_lines(path, title, table, "file_gb", measures, ["format"], [])
