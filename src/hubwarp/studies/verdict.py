"""What the graph and the network add, in a line. Validation chooses, and the test is reported."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hubwarp.config.tasks import LOWER_IS_BETTER
from hubwarp.studies.means import Row, best_first, by_setting

_WITHOUT_GRAPH = ("constant", "linear", "boosted trees")


class _Result(NamedTuple):
    name: str
    score: float


def verdicts(summary: Sequence[Row], baselines: Sequence[Row]) -> list[str]:
    """A line for each data set and metric."""
    lines = []
    for case in dict.fromkeys((row["dataset"], row["metric"]) for row in baselines):
        rules, runs = (
            [row for row in table if (row["dataset"], row["metric"]) == case]
            for table in (baselines, summary)
        )
        if runs:
            network = _Result("the network", _test_score(best_first(by_setting(runs))[0]))
            lines.append(f"{case[0]}, test {case[1]}: {_verdict(rules, network)}")
    return lines


def _verdict(rules: Sequence[Row], network: _Result) -> str:
    """A gain counts if it is above 1 / sqrt(tested), which is twice an accuracy's standard error.

    For an error in the labels' units, that is taken as a share of the error.
    """
    lower_is_better = rules[0]["metric"] in LOWER_IS_BETTER
    noise = (network.score if lower_is_better else 1) / int(rules[0]["tested"]) ** 0.5

    def gain(better: _Result, other: _Result) -> float:
        difference = (other.score - better.score) * (1 if lower_is_better else -1)
        return difference if abs(difference) > noise else 0

    best = _best(rules)
    added = gain(network, best)
    of_network = f"adds {added:.3f} to" if added > 0 else "is below" if added else "adds nothing to"
    of_network = f"the network ({network.score:.3f}) {of_network} {best.name} ({best.score:.3f})"
    if any(row["baseline"] == "popularity" for row in rules):
        return of_network
    alone = _best(row for row in rules if row["baseline"] in _WITHOUT_GRAPH)
    if (added := gain(best, alone)) > 0:
        return f"the graph adds {added:.3f} to {alone.name} ({alone.score:.3f}); {of_network}"
    helped = "any baseline" if gain(network, alone) > 0 else ""
    return f"the graph does not help {helped}".rstrip() + f"; {of_network}"


def _best(rules: Iterable[Row]) -> _Result:
    folds = defaultdict(list)
    for row in rules:
        folds[row["baseline"]].append(row)
    rows = best_first(folds.values())[0]
    return _Result(rows[0]["baseline"], _test_score(rows))


def _test_score(rows: Sequence[Row]) -> float:
    return statistics.mean(float(row["test_score"]) for row in rows)
