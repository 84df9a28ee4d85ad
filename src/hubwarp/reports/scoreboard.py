"""The scoreboard is what a workflow prints at its end.

Each data set has one table for all its experiments, then the verdict, and then the files' paths.
"""

import textwrap
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hubwarp.config.tasks import LOWER_IS_BETTER
from hubwarp.reports.columns import marked, setting_of, varying
from hubwarp.reports.comparison import Scoring, metric_in_words, scoring_of
from hubwarp.reports.means import (
    Lines,
    Row,
    as_text,
    contests,
    decimals,
    mean_and_spread,
    mean_of,
    read_rows,
    validation_cost,
)
from hubwarp.reports.verdict import verdicts_on
from hubwarp.runs.records import RUN, TRAINED_ON, is_refitted
from hubwarp.store.record import StoreRecord

_MOST_SETTINGS = 12


@dataclass
class _Entry:
    """An experiment's runs on one data set by one metric, by setting, with the best first."""

    folder: Path
    settings: list[list[Row]]

    @property
    def best(self) -> list[Row]:
        return self.settings[0]

    @property
    def run_dir(self) -> Path:
        return Path(self.best[0]["run_dir"])

    @cached_property
    def scorings(self) -> dict[Scoring, Path]:
        """Each store and way of testing by which the runs were scored, with one such run."""
        run_dirs = (Path(run["run_dir"]) for runs in self.settings for run in runs)
        return {scoring_of(run_dir): run_dir for run_dir in run_dirs}

    def name_of(self, runs: list[Row]) -> str:
        return ", ".join(setting_of(runs[0], varying([each[0] for each in self.settings])))


def scoreboard(
    folders: Sequence[Path],
    with_baselines: Collection[Path] = (),
    *,
    width: int = 0,
    workdir: Path = Path(),
) -> str:
    """Returns the scoreboard of the experiments in these folders.

    The folders in `with_baselines` can have a verdict. Sentences are wrapped at `width`, unless it
    is 0. Every printed path begins with `workdir`.
    """
    boards: dict[str, dict[str, list[_Entry]]] = defaultdict(lambda: defaultdict(list))
    for folder in folders:
        for settings in contests(read_rows(folder / "summary.csv")):
            run = settings[0][0]
            dataset = marked(run["dataset"], run["synthetic"] == "True")
            boards[dataset][run["metric"]].append(_Entry(folder, settings))
    text = []
    for dataset, metrics in boards.items():
        names_experiments = sum(map(len, metrics.values())) > 1
        ranked = []
        for metric, unranked in metrics.items():
            entries = sorted(unranked, key=lambda entry: validation_cost(entry.best))
            ranked += entries
            text += ["", _heading(dataset, metric, entries)]
            text += [f"  {line}" for line in _table(entries, names_experiments, workdir)]
            notes = [_winner(entries, names_experiments), *_histories(entries, names_experiments)]
            notes += _outpaced(entries)
            if any(len(runs) > 1 for entry in entries for runs in entry.settings):
                notes.append("± is the standard deviation over the runs.")
            judged = [entry for entry in entries if entry.folder in with_baselines]
            for paragraph in [" ".join(notes).strip(), *_verdicts(judged, names_experiments)]:
                text += ["", *_wrapped(paragraph, width)] if paragraph else []
        text += ["", *(f"  {line}" for line in _files(ranked, workdir))]
    return "\n".join(text)


def _heading(dataset: str, metric: str, entries: list[_Entry]) -> str:
    direction = "lower" if metric in LOWER_IS_BETTER else "higher"
    runs = (run for entry in entries for setting in entry.settings for run in setting)
    devices = " and ".join(dict.fromkeys(run["device"] for run in runs))
    name = metric_in_words(entries[0].best[0])
    return f"{dataset}: {name} ({direction} is better), trained on {devices}"


def _table(entries: list[_Entry], names_experiments: bool, workdir: Path) -> list[str]:
    """Returns a row for each setting, the best by validation first. Empty columns are left out."""
    share = max(1, _MOST_SETTINGS // len(entries))
    shown = [(entry, runs) for entry in entries for runs in entry.settings[:share]]
    shown.sort(key=lambda row: validation_cost(row[1]))
    best = entries[0].best
    digits = decimals(best[0]["metric"], mean_of(best, "valid_score"))
    has_misses = any(mean_of(runs, "cache_hit_rate") < 1 for _, runs in shown)
    cells: dict[str, list[str]] = defaultdict(list)
    for entry, runs in shown:
        cells["experiment"].append(entry.folder.name)
        cells["setting"].append(entry.name_of(runs))
        cells["valid"].append(mean_and_spread(runs, "valid_score", digits))
        cells["test"].append(mean_and_spread(runs, "test_score", digits))
        is_sampled = runs[0].get("evaluation") == "sampled"
        cells["neighbours"].append("sampled" if is_sampled else "all")
        cells["runs"].append(str(len(runs)))
        cells["s/epoch"].append(f"{mean_of(runs, 'epoch_seconds'):.3f}")
        cells["cache hits"].append(f"{mean_of(runs, 'cache_hit_rate'):.0%}")
    is_needed = {
        "experiment": names_experiments or not any(cells["setting"]),
        "setting": any(cells["setting"]),
        "neighbours": "sampled" in cells["neighbours"],
        "runs": set(cells["runs"]) != {"1"},
        "cache hits": has_misses,
    }
    columns = [[name, *column] for name, column in cells.items() if is_needed.get(name, True)]
    lines: Lines = [list(line) for line in zip(*columns, strict=True)]
    return as_text(lines) + [
        f"and {len(entry.settings) - share:,} more in {workdir / entry.folder / 'scores.md'}"
        for entry in entries
        if len(entry.settings) > share
    ]


def _winner(entries: list[_Entry], names_experiments: bool) -> str:
    """Names the best setting, if there are several and they can be compared."""
    winner = entries[0]
    if len(entries) == 1 and len(winner.settings) == 1:
        return ""
    if any(entry.scorings.keys() != winner.scorings.keys() for entry in entries[1:]):
        return (
            "These experiments differ in their split, task, folds, history or negatives, so "
            "compare their scores with care."
        )
    names = [winner.folder.name if names_experiments else "", winner.name_of(winner.best)]
    return f"Best by validation: {', '.join(filter(None, names))}."


def _outpaced(entries: list[_Entry]) -> list[str]:
    """Names the settings that a portfolio's race has stopped, whose scores may look poor."""
    names = [
        entry.name_of(runs)
        for entry in entries
        for runs in entry.settings
        if any(_is_outpaced(Path(run["run_dir"])) for run in runs)
    ]
    listed = "; ".join(dict.fromkeys(names))
    return [f"Stopped early, as too slow to catch up: {listed}."] if names else []


def _is_outpaced(run_dir: Path) -> bool:
    record = RUN.find(run_dir)
    return record is not None and record.results.outpaced_by is not None


def _histories(entries: list[_Entry], names_experiments: bool) -> list[str]:
    """Says which events the tests read, and in which experiments if they differ."""
    readers = defaultdict(list)
    for entry in entries:
        for scoring, run_dir in entry.scorings.items():
            if scoring.history and (store := TRAINED_ON.find(run_dir)):
                readers[history_line(scoring.history, store)].append(entry.folder.name)
    if names_experiments and len(readers) > 1:
        return [f"{line} ({', '.join(dict.fromkeys(names))})." for line, names in readers.items()]
    return [f"{line}." for line in readers]


def _verdicts(entries: list[_Entry], names_experiments: bool) -> list[str]:
    """Returns the verdicts. Of the experiments that were scored alike, only the best has one."""
    lines = []
    judged: set[Scoring] = set()
    for entry in entries:
        if judged.issuperset(entry.scorings):
            continue
        judged.update(entry.scorings)
        summary = [run for runs in entry.settings for run in runs]
        label = f"Experiment {entry.folder.name}: " if names_experiments else ""
        baselines = read_rows(entry.folder / "baselines.csv")
        lines += [label + line for line in verdicts_on(summary, baselines)]
    return lines


def _wrapped(sentence: str, width: int) -> list[str]:
    if not width:
        return [f"  {sentence}"]
    lines = textwrap.wrap(sentence, max(40, min(width, 100) - 3), break_on_hyphens=False)
    return [f"  {line}" for line in lines]


def _files(entries: list[_Entry], workdir: Path) -> list[str]:
    """Returns the paths of each experiment's best model and files."""
    lines = []
    for folder in dict.fromkeys(entry.folder for entry in entries):
        paths = []
        for entry in (each for each in entries if each.folder == folder):
            note = " (refitted on all labelled examples)" if is_refitted(entry.run_dir) else ""
            paths.append(f"model:   {workdir / entry.run_dir}{note}")
        for label, name in (("config:  ", "best.yaml"), ("report:  ", "report.html")):
            if (folder / name).exists():
                paths.append(f"{label}{workdir / folder / name}")
        paths.append(f"files:   {workdir / folder}")
        if all(entry.folder == folder for entry in entries):
            return paths
        lines += [folder.name, *(f"  {path}" for path in paths)]
    return lines


def history_line(history: str, store: StoreRecord) -> str:
    """Says which events a test read, given the run's `evaluate.history` and its store's record."""
    if not store.examples.timed:
        return (
            "History: the labels have no times, so every test node reads the events up to the "
            "test's end; set `labels.time` if they were asked earlier"
        )
    if history == "rolling":
        return "Rolling history: each test example reads the events up to its own time"
    if "splits" in store.edge_arrays:
        return "Frozen history: a test example reads its past, except for the test's own events"
    return "Frozen history: a test example reads no event after the test's first time"
