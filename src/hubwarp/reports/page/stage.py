"""The report stage fills a template with an experiment's tables, figures and runs' records."""

import base64
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from hubwarp.errors import HubwarpError
from hubwarp.files import check_output, write_text
from hubwarp.ledger import TABLE
from hubwarp.reports.columns import LEADING, marked, repeat_columns, varying
from hubwarp.reports.comparison import Comparison, comparisons
from hubwarp.reports.means import Row, contests, means_of, read_rows
from hubwarp.reports.page.findings import findings
from hubwarp.reports.page.question import graph_in_words, question, split_in_words, split_rows
from hubwarp.reports.page.scores import baseline_meanings, score_rows
from hubwarp.reports.paths import without_folders
from hubwarp.reports.verdict import verdict
from hubwarp.runs.records import RUN, SCORES, TRAINED_ON, is_refitted

_MOST_SETTINGS = 12
_TEMPLATE = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
).get_template("page.html.jinja")


def write_report(
    experiment_dir: Path, config: Mapping[str, Any] | None = None, baselines: Path | None = None
) -> None:
    """Writes `report.html` into an experiment's folder, with the figures that are there.

    `config` is a whole config of this experiment alone, and `baselines` is a `baselines.csv`.
    """
    out = experiment_dir / "report.html"
    check_output(out, TABLE)
    summary = _table(experiment_dir / "summary.csv", [*LEADING, "run_dir"])
    rules = _table(baselines, ["baseline", "margin"]) if baselines else []
    datasets = (config or {}).get("datasets")
    sources = datasets if isinstance(datasets, dict) else {}
    ranked = contests(summary)
    figures = experiment_dir / "figures"
    settings = [[without_folders(cell) for cell in line] for line in _settings_table(summary)]
    shared_config = without_folders(dict(config or {}))
    experiment = summary[0]["experiment"]
    cases = [_case(each, summary, sources) for each in comparisons(summary, rules)]
    page = _TEMPLATE.render(
        title=cases[0]["question"] if len(cases) == 1 else experiment,
        experiment=experiment,
        has_baselines=bool(rules),
        cases=cases,
        findings=dict(_findings(ranked)),
        has_repeats=any(len(runs) > 1 for rivals in ranked for runs in rivals),
        settings=settings if any(len(rivals) > 1 for rivals in ranked) else [],
        unshown=sum(map(len, ranked)) - (len(settings) - 1),
        schema=_embedded(figures / "schema.png"),
        diagnostics=_embedded(figures / "diagnostics.png"),
        curves=_embedded(figures / "learning_curves.png"),
        by_setting={name: _embedded(figures / f"by_{name}.png") for name in varying(summary)},
        config=config and _as_yaml(shared_config),
        paths_are_cut=shared_config != dict(config or {}),
    )
    write_text(out, page, TABLE)


def _table(path: Path, needed: Sequence[str]) -> list[Row]:
    rows = read_rows(path) if path.is_file() else []
    if not rows or not set(needed) <= set(rows[0]):
        raise HubwarpError(f"{path} is missing or not hubwarp's; delete it and run the workflow")
    return rows


def _case(
    comparison: Comparison, summary: Sequence[Row], sources: Mapping[str, object]
) -> dict[str, Any]:
    """Describes one data set and way of scoring, from the first run of its best setting."""
    first = comparison.runs[0]
    run_dir = Path(first["run_dir"])
    run = RUN.read(run_dir)
    record = TRAINED_ON.read(run_dir)
    source = sources.get(first["dataset"])
    rivals = [row for row in summary if row["dataset"] == first["dataset"]]
    return {
        "name": marked(comparison.name, record.synthetic),
        "question": question(record, source),
        "verdict": verdict(comparison),
        "metric": comparison.metric_name,
        "is_error": comparison.is_error,
        "scores": score_rows(comparison),
        "meanings": baseline_meanings(comparison),
        "is_compared": bool(comparison.baselines),
        "repeats": {
            name: len({row[name] for row in comparison.runs}) for name in repeat_columns(first)
        },
        "model": without_folders(run.settings["model"]["name"]),
        "setting": {name: without_folders(first[name]) for name in varying(rivals)},
        "graph": graph_in_words(record),
        "split": split_in_words(record, source),
        "splits": split_rows(record, run_dir),
        "examples": record.examples,
        "run": run,
        "run_dir": shlex.quote(without_folders(str(run_dir))),
        "is_refitted": is_refitted(run_dir),
    }


def _settings_table(summary: Sequence[Row]) -> list[list[str]]:
    """Returns the best settings' scores, without the columns on speed."""
    lines = means_of(summary, _MOST_SETTINGS)
    return [line[: lines[0].index("metric") + 3] for line in lines]


def _findings(ranked: Sequence[list[list[Row]]]) -> Iterator[tuple[str, list[str]]]:
    """Yields the findings on the runs that the figure of diagnostics shows, under their names."""
    for rivals in ranked:
        run = rivals[0][0]
        diagnostics = SCORES.read(Path(run["run_dir"])).diagnostics
        yield f"{run['dataset']}, {run['metric']}", findings(diagnostics, run["metric"])


def _as_yaml(config: Mapping[str, Any]) -> str:
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _embedded(figure: Path) -> str | None:
    if not figure.is_file():
        return None
    return f"data:image/png;base64,{base64.b64encode(figure.read_bytes()).decode()}"
