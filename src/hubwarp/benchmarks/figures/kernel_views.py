"""This module draws the figures of the kernel benchmarks.

A row of a table is one method's time on one graph, operation and feature width. The column `ids`
says how the graph's nodes are numbered: by degree, or shuffled.
"""

from pathlib import Path

import pandas as pd

from hubwarp.benchmarks.figures.marks import Measure, differing, draw_dots, draw_lines
from hubwarp.reports.columns import marked
from hubwarp.reports.figures.style import groups, panels

_TIME = Measure("ms", "time (ms)", ("min_ms", "max_ms"), log=True)
_RATIO = ("min_ratio", "max_ratio")
_MEMORY = Measure("added_gb", "added memory (GB)", log=True)
_MODELS = {"gcn": "GCN", "gin": "GIN", "mean": "GraphSAGE", "attention": "GAT"}
_LADDER = (
    *("edge-centric", "thread per vertex", "TLPGNN without registers", "TLPGNN hardware"),
    *("TLPGNN software", "fused GAT", "hubwarp"),
)
_DESIGNS = (
    "push",
    "edge-centric",
    "neighbour-group",
    "thread per vertex",
    "TLPGNN hardware",
    "hubwarp",
)


def _title(subject: str, table: pd.DataFrame) -> str:
    missing = "; a method that ran out of memory has no mark" if table["ms"].isna().any() else ""
    calls = f"median and range of up to {table['repeats'].max():.0f} calls"
    width = "" if differing(table, ["width"]) else f" at width {table['width'].iloc[0]}"
    return f"{subject}{width} on {table['device'].iloc[0]}; {calls}{missing}"


def _with_ratios(table: pd.DataFrame, base: pd.Series) -> pd.DataFrame:
    """Divides each row's times by the time of the matching row among those that `base` marks.

    Rows match if they have the same graph, operation, node order and width.
    """
    keys = [table[name] for name in ("graph", "operation", "ids", "width")]
    unit = table["ms"].where(base).groupby(keys).transform("max")
    return table.assign(
        ratio=table["ms"] / unit, min_ratio=table["min_ms"] / unit, max_ratio=table["max_ms"] / unit
    )


def _series(table: pd.DataFrame) -> list[str]:
    """Returns the columns that tell the series apart: the graph, and the width if it varies."""
    return ["graph", *differing(table, ["width"])]


def draw_aggregation(path: Path, table: pd.DataFrame) -> None:
    """Draws each method's time for mean aggregation against the feature width."""
    table = table[table["ids"] == "by degree"].sort_values("pass", kind="stable")
    title = _title("Mean aggregation", table)
    x = ("width", "width (columns)")
    draw_lines(path, title, table, x, [_TIME], ["method"], ["graph", "pass"])


def draw_attention(path: Path, table: pd.DataFrame) -> None:
    """Draws the time and any measured memory of PyG's and hubwarp's attention layers."""
    table = table.assign(added_gb=table["added_bytes"] / 1e9)
    measures = [_TIME, _MEMORY] if table["added_gb"].notna().any() else [_TIME]
    layers = table.groupby("operation")
    title = _title("Attention, forward and backward,", table)
    with panels(path, title, len(layers), len(measures)) as grid:
        for row, (layer, rows) in zip(grid, layers, strict=True):
            for axes, measure in zip(row, measures, strict=True):
                draw_dots(axes, rows, ["PyG", "hubwarp"], measure, _series(table))
                axes.set_title(str(layer))


def draw_ladder(path: Path, table: pd.DataFrame) -> None:
    """Draws the ablation ladder, the kernels from the edge-centric one up to hubwarp's.

    Each model has a panel, in which the times are divided by hubwarp's.
    """
    table = _with_ratios(table, table["method"] == "hubwarp")
    # The unfused GAT is the "TLPGNN hardware" kernel applied to attention, so they share a place.
    table["method"] = table["method"].replace("unfused GAT", "TLPGNN hardware")
    measure = Measure("ratio", "time over hubwarp's", _RATIO, log=True)
    models = [name for name in _MODELS if name in set(table["operation"])]
    title = _title("Each model's graph part, forward,", table)
    with panels(path, title, -(-len(models) // 2), 2, (4.2, 2.6)) as grid:
        for axes, operation in zip(grid.flat, models, strict=False):
            rows = table[table["operation"] == operation]
            draw_dots(axes, rows, _LADDER, measure, _series(table), labelled=True)
            axes.set_title(_MODELS[operation])


def draw_designs(path: Path, table: pd.DataFrame) -> None:
    """Draws each kernel design's time, and its memory traffic if Nsight Compute counted it."""
    table = table[table["operation"] == "mean"]
    measures = [_TIME]
    title = _title("Mean aggregation, forward,", table)
    if "atomic_bytes" in table and table["atomic_bytes"].notna().any():
        table = table.assign(atomic=table["atomic_bytes"] / table["edges"])
        measures += [Measure("atomic", "atomic traffic (bytes an edge)")]
        measures += [Measure("sectors_per_request", "sectors of 32 bytes a load request")]
    else:
        title += "; ncu counted no traffic"
    with panels(path, title, 1, len(measures)) as grid:
        for axes, measure in zip(grid[0], measures, strict=True):
            draw_dots(axes, table, _DESIGNS, measure, _series(table))


def draw_fusion(path: Path, table: pd.DataFrame) -> None:
    """Draws the time, memory and any counted launches of unfused and fused GAT kernels."""
    table = table[table["operation"] == "attention"].assign(added_gb=table["added_bytes"] / 1e9)
    measures = [_TIME, _MEMORY]
    if "launches" in table and table["launches"].notna().any():
        measures.insert(0, Measure("launches", "launches"))
    with panels(path, _title("GAT's attention, forward,", table), 1, len(measures)) as grid:
        for axes, measure in zip(grid[0], measures, strict=True):
            draw_dots(axes, table, ["unfused GAT", "fused GAT", "hubwarp"], measure, _series(table))


def draw_assignment(path: Path, table: pd.DataFrame) -> None:
    """Draws the ratio of software to hardware assignment's time against the mean degree.

    In software assignment, warps take their work from a task pool. In hardware assignment, the
    GPU's block scheduler hands the work out. There is a line for each number of nodes, so the
    graphs are labelled by size and not by name.
    """
    kernel = table["method"].str.split().str[0].replace("TLPGNN", "plain TLPGNN")
    pooled = [
        _with_ratios(rows, rows["method"].str.endswith("hardware")).query(
            "method.str.endswith('software')"
        )
        for _, rows in groups(table.assign(kernel=kernel), ["kernel"])
    ]
    table = pd.concat(pooled)
    table["graph"] = list(map(marked, table["nodes"].map("{:,} nodes".format), table["synthetic"]))
    table["degree"] = table["edges"] / table["nodes"]
    measure = Measure("ratio", "time, software over hardware", _RATIO, level=1)
    title = _title("Mean aggregation", table)
    apart = ["kernel", *differing(table, ["ids", "width"])]
    draw_lines(
        path, title, table, ("degree", "mean degree"), [measure], ["graph"], apart, ticks=False
    )
