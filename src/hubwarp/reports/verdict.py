"""The verdict says in words what the graph and the network add.

Validation scores choose the models, and their test scores are reported.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from hubwarp.config.tasks import LOWER_IS_BETTER
from hubwarp.reports.means import Row, best_first, by_setting, decimals, mean_of

_WITHOUT_GRAPH = ("constant", "linear", "boosted trees")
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


def verdicts(summary: Sequence[Row], baselines: Sequence[Row]) -> list[str]:
    """Returns a line for each data set and metric."""
    lines = []
    for case in dict.fromkeys((row["dataset"], row["metric"]) for row in baselines):
        rules, runs = (
            [row for row in table if (row["dataset"], row["metric"]) == case]
            for table in (baselines, summary)
        )
        if runs:
            network = mean_of(best_first(by_setting(runs))[0], "test_score")
            lines.append(f"On {case[0]}, {_Comparison(rules).verdict(network)}")
    return lines


class _Comparison:
    """The baselines of one data set and metric. A gain counts if it exceeds a baseline's margin."""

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
    return _Baseline(name, mean_of(folds, "test_score"), mean_of(folds, "margin"))
