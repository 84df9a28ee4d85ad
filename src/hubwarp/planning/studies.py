"""A study is an experiment's planned runs, which decide the figures that can be drawn of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hubwarp.config.experiment import Figure
from hubwarp.config.settings import PHASE_COLUMNS
from hubwarp.errors import HubwarpError, suggest, within
from hubwarp.reports.columns import MEASURED, TEXT, varying


@dataclass
class Study:
    """An experiment's runs: their names, and the leading cells of their rows in its summary."""

    runs: list[str] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    times_phases: bool = False
    """Whether any of the runs times its phases."""
    typed: bool = False
    """Whether any of the graphs has types of node and relations, and so a schema to draw."""
    baselines: dict[str, str] = field(default_factory=dict)
    """The graph's name for each baseline case (as JSON), if the experiment asks for baselines."""
    refits: dict[str, str] = field(default_factory=dict)
    """For each run with `train.refit`, the name of its graph with nothing held out."""
    shared: dict[str, Any] = field(default_factory=dict)
    """The top-level config keys that a config of only these runs would need."""
    config: dict[str, Any] = field(default_factory=dict)
    """A config of this experiment alone, as the user wrote it, for the report."""

    @property
    def has_rivals(self) -> bool:
        """Whether the experiment compares several settings on a data set."""
        return bool(set(varying(self.rows)) - {"dataset"})

    def comparisons(self) -> list[str]:
        """Returns the names of the figures that plot the score against each setting that varies."""
        return [f"by_{column}" for column in varying(self.rows)]


def check_swept_keys(keys: Iterable[str]) -> None:
    """Refuses a swept key that cannot be part of a file name.

    A swept key names a figure's file, and a key inside `model.options` may hold any text.
    """
    for key in keys:
        if not key.isprintable() or set(key) & set("</{}"):
            raise HubwarpError(
                f"the swept or searched key {key!r} becomes a file name, so it cannot hold <, /, "
                "braces or control characters; rename it, or set it in variants"
            )


def check_figure(figure: Figure, studies: Mapping[str, Study]) -> None:
    """Refuses an entry of `figures` that cannot be drawn from the studies' summaries."""
    for name in figure.experiments:
        if name not in studies:
            hint = suggest(name, studies)
            raise HubwarpError(f"there is no '{name}'; {hint}", where="experiments")
        study = studies[name]
        for axis in ("x", "y", "hue"):
            with within(axis):
                _check_column(getattr(figure, axis), name, study)
        values = (row.get(figure.y, 0) for row in study.rows)
        if figure.y in TEXT or not all(isinstance(value, int | float) for value in values):
            raise HubwarpError(f"{figure.y} is not numbers; use it as x or hue", where="y")


def _check_column(column: str | None, name: str, study: Study) -> None:
    """Refuses a figure's column that the summary of the experiment `name` will not fill."""
    columns = [*study.rows[0], *MEASURED]
    if column == "fold" and column not in columns:
        raise HubwarpError(f"{name} runs no folds; set its folds to all, or to a list such as [0]")
    if column not in (None, *columns):
        raise HubwarpError(
            f"the summary of {name} has no column '{column}' (a setting has one if it is swept); "
            f"{suggest(column, columns)}"
        )
    if column in PHASE_COLUMNS and not study.times_phases:
        raise HubwarpError(f"no run of {name} measures {column}; set its train.time_phases to true")
