"""This module sets an experiment's best network beside the baselines that were scored alike.

Validation scores choose the models, and their test scores are compared.
"""

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from hubwarp.config.tasks import LOWER_IS_BETTER
from hubwarp.reports.margins import Deviations, margin, mean_deviations
from hubwarp.reports.means import Row, best_first, by_setting, mean_of
from hubwarp.runs.records import RUN, SCORES, TRAINED_ON

_WITHOUT_GRAPH = ("constant", "linear", "boosted trees", "node's own past")
_METRIC_NAMES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
    "mrr": "MRR",
    "roc_auc": "ROC-AUC",
    "macro_f1": "macro F1",
    "average_precision": "average precision",
}


class Scoring(NamedTuple):
    """What a run or a baseline was scored on, as the columns of `baselines.csv` say it."""

    store: str
    history: str
    negatives: str


class Predictor(NamedTuple):
    """A baseline or a network, with its mean scores over the folds and seeds."""

    name: str
    valid: float
    test: float
    deviations: dict[str, np.ndarray | None]
    """For each store, the deviations on its resamples, or None if an earlier release scored it."""

    @classmethod
    def of(
        cls, name: str, rows: Sequence[Row], resampled: Iterable[tuple[str, Deviations]]
    ) -> Self:
        """Averages the rows. `resampled` gives each row's store and deviations."""
        by_store: dict[str, list[Deviations]] = defaultdict(list)
        for store, own in resampled:
            by_store[store].append(own)
        deviations = {store: mean_deviations(each) for store, each in by_store.items()}
        return cls(name, mean_of(rows, "valid_score"), mean_of(rows, "test_score"), deviations)

    @classmethod
    def of_baseline(cls, rows: Sequence[Row]) -> Self:
        resampled = ((row["store"], json.loads(row.get("deviations") or "[]")) for row in rows)
        return cls.of(rows[0]["baseline"], rows, resampled)

    @property
    def margin(self) -> float:
        """The margin of the test score itself, which is infinite if it is unknown."""
        each_store = self.deviations.values()
        return statistics.mean(math.inf if each is None else margin(each) for each in each_store)


class Comparison:
    """The runs of one setting, and the baselines of the same data, metric and way of scoring."""

    def __init__(
        self, name: str, runs: Sequence[Row], network: Predictor, baselines: Sequence[Row]
    ) -> None:
        self.name = name
        self.runs = runs
        self.metric = runs[0]["metric"]
        self.is_error = self.metric in LOWER_IS_BETTER
        self.network = network
        folds = defaultdict(list)
        for row in baselines:
            folds[row["baseline"]].append(row)
        self.baselines = [Predictor.of_baseline(rows) for rows in best_first(folds.values())]
        """The baselines, of which the first validates best."""
        self._widest_margin = max((mean_of(rows, "margin") for rows in folds.values()), default=0)

    @property
    def metric_name(self) -> str:
        return metric_in_words(self.runs[0])

    @property
    def constant(self) -> Predictor:
        return next(each for each in self.baselines if each.name == "constant")

    @property
    def best_without_graph(self) -> Predictor:
        alone = [each for each in self.baselines if each.name in _WITHOUT_GRAPH]
        return self._first_as_good_as(self.constant, alone)

    @property
    def best(self) -> Predictor:
        return self._first_as_good_as(self.best_without_graph, self.baselines)

    def margin_between(self, first: Predictor, second: Predictor) -> float:
        """Returns the largest gap between two test scores that chance explains.

        The tests of several folds overlap, so their margins are averaged and not pooled. A score
        that was never resampled counts as independent, and as unsteady as any baseline's.
        """
        margins = []
        for store, own in first.deviations.items():
            other = second.deviations.get(store)
            if own is None or other is None:
                return math.sqrt(2) * self._widest_margin
            margins.append(margin(own - other))
        return statistics.mean(margins)

    def beats(self, first: Predictor, second: Predictor) -> bool:
        gain = second.test - first.test if self.is_error else first.test - second.test
        # Means of equal scores may differ in their last bits.
        is_equal = math.isclose(first.test, second.test)
        return gain > self.margin_between(first, second) and not is_equal

    def _first_as_good_as(self, simpler: Predictor, ranked: Sequence[Predictor]) -> Predictor:
        """Returns the best by validation, of the baselines that test no worse than a simpler one.

        Thus nothing is credited with beating a baseline that the test puts below the simpler one.
        """
        sign = -1 if self.is_error else 1
        found = next(each for each in ranked if sign * each.test >= sign * simpler.test)
        # On a tie, the verdict names the simpler baseline.
        return simpler if found.test == simpler.test else found


class _Case(NamedTuple):
    """Scores can be compared only within one case."""

    dataset: str
    metric: str
    history: str
    negatives: str

    @classmethod
    def of(cls, row: Row, scoring: Scoring) -> Self:
        return cls(row["dataset"], row["metric"], scoring.history or "rolling", scoring.negatives)

    def name_among(self, cases: Collection[Self]) -> str:
        """Names the data set, and whatever tells this case from its others of the same metric."""
        others = [each for each in cases if each[:2] == self[:2]]
        notes = []
        if any(each.history != self.history for each in others):
            notes.append(f"{self.history} history")
        if any(each.negatives != self.negatives for each in others):
            notes.append(f"evaluate.negatives {self.negatives or 'unset'}")
        return f"{self.dataset} ({', '.join(notes)})" if notes else self.dataset


def comparisons(summary: Sequence[Row], baselines: Sequence[Row]) -> list[Comparison]:
    """Returns a comparison for each data set, metric and way of scoring.

    The best setting meets the baselines of its own stores. It meets none if one of those stores
    has none, as when `keep_runs` has kept a run with other features or another split.
    """
    cases = defaultdict(list)
    store_of = {}
    for run in summary:
        scoring = scoring_of(Path(run["run_dir"]))
        store_of[run["run_dir"]] = scoring.store
        cases[_Case.of(run, scoring)].append(run)
    found = []
    for case, runs in cases.items():
        best = best_first(by_setting(runs))[0]
        resampled = [
            (store_of[run["run_dir"]], SCORES.read(Path(run["run_dir"])).deviations) for run in best
        ]
        network = Predictor.of("network", best, resampled)
        alike = _baselines_of(case, set(network.deviations), baselines)
        found.append(Comparison(case.name_among(cases), best, network, alike))
    return found


def _baselines_of(case: _Case, stores: set[str], baselines: Sequence[Row]) -> list[Row]:
    """Returns the case's baselines on these stores, or none unless every store has some."""
    alike = []
    for row in baselines:
        # The table of an earlier release lacks these columns.
        scoring = Scoring(row.get("store", ""), row.get("history", ""), row.get("negatives", ""))
        if scoring.store in stores and _Case.of(row, scoring) == case:
            alike.append(row)
    return alike if {row["store"] for row in alike} == stores else []


def scoring_of(run_dir: Path) -> Scoring:
    record = RUN.read(run_dir)
    negatives = record.settings.get("evaluate", {}).get("negatives")
    return Scoring(record.store, record.results.history or "", str(negatives or ""))


def metric_in_words(run: Row) -> str:
    """Returns the name of a run's metric as a sentence has it."""
    name = _METRIC_NAMES.get(run["metric"], run["metric"])
    record = TRAINED_ON.find(Path(run["run_dir"]))
    measures = record and record.examples.measures
    return f"{name} of the logarithm" if measures and measures.transform == "log" else name
