"""The plot stage draws an experiment's figures, and the figures that a config asks for."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from hubwarp.errors import HubwarpError, suggest
from hubwarp.files import remove_own
from hubwarp.ledger import FIGURE
from hubwarp.reports.columns import LEADING, MEASURED, varying
from hubwarp.reports.figures.compare import draw_comparison, draw_trials
from hubwarp.reports.figures.curves import draw_curves
from hubwarp.reports.figures.diagnostics import draw_diagnostics
from hubwarp.reports.figures.schema import draw_schema
from hubwarp.runtime.processes import in_forks
from hubwarp.spreadsheet import unguarded

# The keys that affect the hit rate begin with these prefixes.
_BEAR_ON_HITS = (
    *("variant", "dataset", "cache.", "partition.", "sampler.", "model.preaggregate"),
    *("train.ranks", "train.hosts", "train.memory_limit", "train.storage"),
)
_COST_NO_TIME = (
    *("model.dropout", "model.input_dropout", "model.attention_dropout", "train.lr"),
    *("train.weight_decay", "train.embedding_penalty", "train.optimizer", "train.schedule"),
    *("train.warmup", "train.clip", "train.label_smoothing", "train.epochs", "train.patience"),
    *("train.eval_every", "train.metric", "train.loss", "train.class_weight", "train.init_from"),
)


def plot_experiment(experiment_dir: Path) -> None:
    """Draws the learning curves, the diagnostics, any schema, and each setting that varies."""
    summary = read_table(experiment_dir / "summary.csv")
    out = experiment_dir / "figures"
    for earlier in (*out.glob("by_*.png"), *out.glob("by_*.pdf"), *out.glob("schema.p[nd][gf]")):
        remove_own(earlier, FIGURE)
    epochs = read_table(experiment_dir / "epochs.csv")
    drawings: list[Callable[[], None]] = [
        partial(draw_diagnostics, out / "diagnostics", experiment_dir / "diagnostics", summary),
        partial(draw_curves, out / "learning_curves", epochs, summary),
    ]
    if (schema := experiment_dir / "schema.csv").exists():
        drawings.append(partial(draw_schema, out / "schema", schema, summary))
    for column in varying(summary.to_dict("records")):
        if "trial" in summary:
            drawings.append(partial(draw_trials, out / f"by_{column}", summary, column))
            continue
        has_misses = summary["cache_hit_rate"].min() < 1
        hits = ["cache_hit_rate"] if has_misses and column.startswith(_BEAR_ON_HITS) else []
        time = [] if column in _COST_NO_TIME else ["epoch_seconds"]
        measures = [*hits, *time, "valid_score"]
        drawings.append(partial(draw_comparison, out / f"by_{column}", summary, column, measures))
    in_forks(drawings)


def plot_figure(summaries: Sequence[Path], out: Path, x: str, y: str, hue: str | None) -> None:
    """Draws one column against another, and saves it to `out` with .png and .pdf added."""
    tables = [read_table(path) for path in summaries]
    for path, table in zip(summaries, tables, strict=True):
        for column in filter(None, (x, y, hue)):
            if column not in table:
                raise HubwarpError(
                    f"{path} has no column '{column}'; run the workflow if the config is newer "
                    f"than the table, or else {suggest(column, table)}"
                )
    summary = pd.concat(tables, ignore_index=True)
    summary = summary.dropna(subset=[name for name in (x, y, hue) if name in MEASURED])
    if summary.empty:
        raise HubwarpError(
            f"figure {out.name}: no run has measured {x} and {y}; train again, with "
            "train.time_phases if that is a phase"
        )
    # A key that only some of the experiments sweep is not known for the others.
    summary = summary.astype(object).fillna("unswept").infer_objects()
    draw_comparison(out, summary, x, [y], hue)


def read_table(path: Path, needed: Sequence[str] = LEADING) -> pd.DataFrame:
    """Reads a table in which names stay text, even 007 or NA. Only an empty cell is missing."""
    names = dict.fromkeys(LEADING[:-1], str)
    try:
        table = pd.read_csv(path, dtype=names, keep_default_na=False, na_values=[""])
    except (OSError, ValueError):
        table = pd.DataFrame()
    if table.empty or not set(needed) <= set(table.columns):
        raise HubwarpError(f"{path} is missing or not hubwarp's; delete it and run the workflow")
    return table.map(unguarded)
