"""The columns of the tables, which the plan, the tables and the figures agree on."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from hubwarp.config.settings import PHASE_COLUMNS

LEADING = ("experiment", "variant", "dataset", "seed")
"""`fold` follows these in an experiment with `folds`, `trial` in one with a search, and then
come the swept and the searched keys."""
REPEATS = ("fold", "seed")
"""The columns that tell the runs of one setting apart. Tables and figures average over them."""
MEASURED = (
    *("nodes", "edges", "metric", "valid_score", "test_score", "epoch_seconds", "total_seconds"),
    *("partition_method", "cache_rows", "cache_hit_rate", "run_dir", "synthetic", "device"),
    *("link_bytes", *PHASE_COLUMNS, "evaluation", "validation_seconds", "evaluate_seconds"),
)
TEXT = ("metric", "partition_method", "run_dir", "synthetic", "device", "evaluation")
"""The measured columns that are not numbers."""


def setting_columns(columns: Iterable[str]) -> list[str]:
    """Those that tell the runs' settings apart, the fold and the seed aside."""
    return [name for name in columns if name not in REPEATS and name not in MEASURED]


def repeat_columns(columns: Container[str]) -> list[str]:
    """Those of `REPEATS` that a table has."""
    return [name for name in REPEATS if name in columns]


def varying(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """The setting columns in which the rows differ."""
    names = setting_columns(rows[0])
    return [name for name in names if len({str(row[name]) for row in rows}) > 1]


def case_columns(columns: Iterable[str], first_measured: str) -> list[str]:
    """Of a benchmark's table: the variant and the swept keys."""
    names = list(columns)
    return names[names.index("variant") : names.index(first_measured)]


def marked(graph: str, synthetic: bool) -> str:
    """A graph's name as tables and figures show it."""
    return f"{graph} (synthetic)" if synthetic else graph


def kind_of(rows: Sequence[Mapping[str, Any]]) -> str | None:
    """Of a benchmark's table. One that does not state it is told by its columns and methods."""
    if "kind" in (first := rows[0]):
        return first["kind"]
    if "operation" in first:
        if any(row["method"] == "push" for row in rows):
            return "ablation"
        return "attention" if first["operation"] == "GATConv" else "aggregation"
    marks = {"policy": "cache", "first_loss": "epoch", "feature_bytes": "import"}
    return next((kind for column, kind in marks.items() if column in first), None)


def view_names(benchmark: str, kind: str) -> list[str]:
    """Of its figures."""
    return [benchmark, *[f"{benchmark}-designs", f"{benchmark}-fusion"] * (kind == "ablation")]
