"""This module draws the figures of the kernel benchmarks.

A row of a table is one method's time on one graph, operation and feature width. The column `ids`
says how the graph's nodes are numbered: by degree, or shuffled.
"""

from pathlib import Path

import pandas as pd

from hubwarp.benchmarks.figures.marks import Measure, differing, draw_dots, draw_lines
from hubwarp.reports.columns import marked

_TIME = Measure("ms", "time (ms)", ("min_ms", "max_ms"), log=True)
_RATIO = ("min_ratio", "max_ratio")
_MEMORY = Measure("added_gb", "added memory (GB)", log=True)
_MODELS = {"gcn": "GCN", "gin": "GIN", "mean": "GraphSAGE", "attention": "GAT"}
_LADDER = (
    *("edge-centric", "thread per vertex", "TLPGNN without registers", "TLPGNN hardware"),
    *("TLPGNN software", "fused GAT", "hubwarp"),
)
_DESIGNS = (
    *("push", "edge-centric", "neighbour-group", "thread per vertex", "TLPGNN hardware", "hubwarp"),
)


def _title(subject: str, table: pd.DataFrame) -> str:
    missing = "; a method that ran out of memory has no mark" if table["ms"].isna().any() else ""
    calls = f"median and range of up to {table['repeats'].max():.0f} calls"
    width = "" if differing(table, ["width"]) else f" at width {table['width'].iloc[0]}"
    return f"{subject}{width} on {table['device'].iloc[0]}; {calls}{missing}"


def _with_ratios(table: pd.DataFrame, base: pd.Series, *keys: str) -> pd.DataFrame:
    """Divides each row's times by the time of the matching row among those that `base` marks.

    Rows match if they have the same graph, operation, node order, width and further `keys`.
    """
    case = [table[name] for name in ("graph", "operation", "ids", "width", *keys)]
    unit = table["ms"].where(base).groupby(case).transform("max")
    return table.assign(
        ratio=table["ms"] / unit, min_ratio=table["min_ms"] / unit, max_ratio=table["max_ms"] / unit
    )


def _is_measured(table: pd.DataFrame, column: str) -> bool:
    return column in table and table[column].notna().any()


def draw_aggregation(path: Path, table: pd.DataFrame) -> None:
    """Draws each method's time for mean aggregation against the feature width."""
    table = table[table["ids"] == "by degree"].sort_values("pass", kind="stable")
    title = _title("Mean aggregation", table)
    draw_lines(path, title, table, "width", [_TIME], ["method"], ["graph", "pass"])


def draw_attention(path: Path, table: pd.DataFrame) -> None:
    """Draws the time and any measured memory of PyG's and hubwarp's attention layers."""
    table = table.assign(added_gb=table["added_bytes"] / 1e9)
    measures = [_TIME, _MEMORY] if _is_measured(table, "added_gb") else [_TIME]
    title = _title("Attention, forward and backward,", table)
    draw_dots(path, title, table, ["PyG", "hubwarp"], measures, ["operation"])


def draw_ladder(path: Path, table: pd.DataFrame) -> None:
    """Draws the ablation ladder, the kernels from the edge-centric one up to hubwarp's.

    Each model has a panel, in which the times are divided by hubwarp's.
    """
    table = _with_ratios(table, table["method"] == "hubwarp")
    # The unfused GAT is the "TLPGNN hardware" kernel applied to attention, so they share a place.
    table["method"] = table["method"].replace("unfused GAT", "TLPGNN hardware")
    table = pd.concat(table[table["operation"] == op].assign(model=_MODELS[op]) for op in _MODELS)
    measure = Measure("ratio", "time over hubwarp's", _RATIO, log=True)
    title = _title("Each model's graph part, forward,", table)
    draw_dots(path, title, table, _LADDER, [measure], ["model"])


def draw_designs(path: Path, table: pd.DataFrame) -> None:
    """Draws each kernel design's time, and its memory traffic if Nsight Compute counted it."""
    table = table[table["operation"] == "mean"]
    measures = [_TIME]
    title = _title("Mean aggregation, forward,", table)
    if _is_measured(table, "atomic_bytes"):
        table = table.assign(atomic=table["atomic_bytes"] / table["edges"])
        measures += [Measure("atomic", "atomic traffic (bytes an edge)")]
        measures += [Measure("sectors_per_request", "sectors of 32 bytes a load request")]
    else:
        title += "; ncu counted no traffic"
    draw_dots(path, title, table, _DESIGNS, measures)


def draw_fusion(path: Path, table: pd.DataFrame) -> None:
    """Draws the time, memory and any counted launches of unfused and fused GAT kernels."""
    table = table[table["operation"] == "attention"].assign(added_gb=table["added_bytes"] / 1e9)
    launches = [Measure("launches", "launches")] if _is_measured(table, "launches") else []
    title = _title("GAT's attention, forward,", table)
    methods = ["unfused GAT", "fused GAT", "hubwarp"]
    draw_dots(path, title, table, methods, [*launches, _TIME, _MEMORY])


def draw_assignment(path: Path, table: pd.DataFrame) -> None:
    """Draws the ratio of software to hardware assignment's time against the mean degree.

    In software assignment, warps take their work from a task pool. In hardware assignment, the
    GPU's block scheduler hands the work out. There is a line for each number of nodes, so the
    graphs are labelled by size and not by name.
    """
    table["kernel"] = table["method"].str.split().str[0].replace("TLPGNN", "plain TLPGNN")
    is_pooled = table["method"].str.endswith("software")
    table = _with_ratios(table, ~is_pooled, "kernel")[is_pooled]
    table = table.sort_values("kernel", ascending=False, kind="stable")
    graphs = map(marked, table["nodes"].map("{:,} nodes".format), table["synthetic"])
    table = table.assign(graph=list(graphs), degree=table["edges"] / table["nodes"])
    measure = Measure("ratio", "time, software over hardware", _RATIO, level=1)
    title = _title("Mean aggregation", table)
    apart = ["kernel", *differing(table, ["ids", "width"])]
    draw_lines(path, title, table, "degree", [measure], ["graph"], apart)
