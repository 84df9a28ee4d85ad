"""The verdict says in words what the graph and the network add.

Validation scores choose the models, and their test scores are reported.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import NamedTuple, Self

from hubwarp.config.tasks import LOWER_IS_BETTER
from hubwarp.reports.means import Row, best_first, by_setting, decimals, mean_of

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


class _Baseline(NamedTuple):
    """A baseline's name as a sentence has it, its test score, and that score's margin."""

    name: str
    score: float
    margin: float


class _Case(NamedTuple):
    """Scores can be compared only within one case."""

    dataset: str
    metric: str
    history: str
    negatives: str

    @classmethod
    def of(cls, row: Row) -> Self:
        history = row.get("history") or "rolling"
        return cls(row["dataset"], row["metric"], history, row.get("negatives", ""))

    def name_among(self, cases: Sequence[Self]) -> str:
        """Names the data set, and whatever tells this case from its others of the same metric."""
        others = [each for each in cases if each[:2] == self[:2]]
        notes = []
        if any(each.history != self.history for each in others):
            notes.append(f"{self.history} history")
        if any(each.negatives != self.negatives for each in others):
            notes.append(f"evaluate.negatives {self.negatives or 'unset'}")
        return f"{self.dataset} ({', '.join(notes)})" if notes else self.dataset


def verdicts(
    summary: Sequence[Row], baselines: Sequence[Row], scored_on: Sequence[Row] = ()
) -> list[str]:
    """Returns a line for each data set, metric and way of scoring.

    `scored_on` gives each run's `store`, `history` and `negatives`, as the baselines' rows do.
    The best setting is compared with the baselines of its own stores.
    """
    cases = list(dict.fromkeys(map(_Case.of, baselines)))
    scored = list(zip_longest(summary, scored_on, fillvalue=Row()))
    lines = []
    for case in cases:
        runs = [run for run, scoring in scored if _Case.of(run | scoring) == case]
        if not runs:
            continue
        best = best_first(by_setting(runs))[0]
        stores = {scoring.get("store") for run, scoring in scored if run in best}
        rules = [row for row in baselines if _Case.of(row) == case and row.get("store") in stores]
        verdict = _Comparison(rules).verdict(mean_of(best, "test_score"))
        lines.append(f"On {case.name_among(cases)}, {verdict}")
    return lines


class _Comparison:
    """The baselines of one case. A gain counts if it exceeds a baseline's margin."""

    def __init__(self, rules: Sequence[Row]) -> None:
        self._metric = rules[0]["metric"]
        self._is_error = self._metric in LOWER_IS_BETTER
        self._score_name = f"test {_METRIC_NAMES.get(self._metric, self._metric)}"
        self._folds: dict[str, list[Row]] = defaultdict(list)
        for row in rules:
            self._folds[row["baseline"]].append(row)

    def verdict(self, network: float) -> str:
        best = self._best(["constant"], _WITHOUT_GRAPH, self._folds)
        of_network = f"network's {self._score_name} is {self._compared(network, best)}."
        if "popularity" in self._folds:  # Links cannot be predicted without a graph.
            return f"the {of_network}"
        alone = self._best(["constant"], _WITHOUT_GRAPH)
        if self._gain(best.score, alone) > alone.margin:
            size = self._difference(best.score, alone)
            change = f"adds {size} to the {self._score_name}"
            if self._is_error:
                change = f"lowers the {self._score_name} by {size}"
            of_graph = (
                f"the graph {change}, from {self._shown(alone.score)} with {alone.name} to "
                f"{self._shown(best.score)} with {best.name}."
            )
        elif self._gain(network, alone) > alone.margin:
            of_graph = "the graph does not help any baseline."
        else:
            of_graph = "the graph does not help."
        return f"{of_graph} The {of_network}"

    def _best(self, *families: Collection[str]) -> _Baseline:
        """Chooses a baseline of each family by validation, and returns the best on the test.

        Thus nothing is credited with beating a baseline that the test puts below a simpler one.
        """
        chosen = []
        for family in families:
            ranked = best_first(rows for name, rows in self._folds.items() if name in family)
            chosen += [_baseline(rows) for rows in ranked[:1]]
        return (min if self._is_error else max)(chosen, key=lambda baseline: baseline.score)

    def _compared(self, score: float, other: _Baseline) -> str:
        theirs = f"the {self._shown(other.score)} of {other.name}"
        if abs(score - other.score) <= other.margin:
            return (
                f"{self._shown(score)}, which the test cannot tell from {theirs} (the margin is "
                f"{self._shown(other.margin)})"
            )
        direction = "higher" if score > other.score else "lower"
        return f"{self._shown(score)}, {self._difference(score, other)} {direction} than {theirs}"

    def _gain(self, score: float, other: _Baseline) -> float:
        return other.score - score if self._is_error else score - other.score

    def _difference(self, score: float, other: _Baseline) -> str:
        """Formats a difference of scores. Errors have the labels' units, so theirs is a share."""
        size = abs(score - other.score)
        if not self._is_error or other.score == 0:
            return self._shown(size)
        share = size / other.score
        return f"{share:,.0%}" if share >= 0.1 else f"{share:.1%}"

    def _shown(self, score: float) -> str:
        digits = 0 if abs(score) >= 1000 else decimals(self._metric, score)
        return f"{score:,.{digits}f}"


def _baseline(folds: Sequence[Row]) -> _Baseline:
    name = folds[0]["baseline"]
    name = name.replace("constant", "the constant guess").replace("linear", "the linear model")
    if name.endswith(("own past", "biases")):
        name = f"the {name}"
    return _Baseline(name, mean_of(folds, "test_score"), mean_of(folds, "margin"))
