"""What the graph and the network add, in a line. Validation chooses, and the test is reported."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hubwarp.config.tasks import LOWER_IS_BETTER
from hubwarp.studies.means import Row, best_first, by_setting, decimals

_WITHOUT_GRAPH = ("constant", "linear", "boosted trees")


class _Result(NamedTuple):
    name: str
    score: float
    margin: float = 0


def verdicts(summary: Sequence[Row], baselines: Sequence[Row]) -> list[str]:
    """A line for each data set and metric."""
    lines = []
    for case in dict.fromkeys((row["dataset"], row["metric"]) for row in baselines):
        rules, runs = (
            [row for row in table if (row["dataset"], row["metric"]) == case]
            for table in (baselines, summary)
        )
        if runs:
            network = _Result("the network", _mean(best_first(by_setting(runs))[0], "test_score"))
            lines.append(f"{case[0]}, test {case[1]}: {_verdict(rules, network)}")
    return lines


def _verdict(rules: Sequence[Row], network: _Result) -> str:
    """A gain over a baseline counts if it is above that baseline's margin."""
    metric, best = rules[0]["metric"], _best(rules)
    digits = decimals(metric, best.score)

    def gain(better: _Result, other: _Result) -> float:
        difference = (other.score - better.score) * (1 if metric in LOWER_IS_BETTER else -1)
        return difference if abs(difference) > other.margin else 0

    def told(result: _Result) -> str:
        return f"{result.name} ({result.score:.{digits}f})"

    if (added := gain(network, best)) > 0:
        of_network = f"{told(network)} adds {added:.{digits}f} to {told(best)}"
    elif added < 0:
        of_network = f"{told(network)} is below {told(best)}"
    else:
        of_network = f"{told(network)} adds nothing to {told(best)}"
        of_network += f" beyond the margin of {best.margin:.{digits}f}"
    if any(row["baseline"] == "popularity" for row in rules):
        return of_network
    alone = _best(row for row in rules if row["baseline"] in _WITHOUT_GRAPH)
    if (added := gain(best, alone)) > 0:
        return f"the graph adds {added:.{digits}f} to {told(alone)}; {of_network}"
    helped = "any baseline" if gain(network, alone) > 0 else ""
    return f"the graph does not help {helped}".rstrip() + f"; {of_network}"


def _best(rules: Iterable[Row]) -> _Result:
    folds = defaultdict(list)
    for row in rules:
        folds[row["baseline"]].append(row)
    rows = best_first(folds.values())[0]
    return _Result(rows[0]["baseline"], _mean(rows, "test_score"), _mean(rows, "margin"))


def _mean(rows: Sequence[Row], column: str) -> float:
    return statistics.mean(float(row[column]) for row in rows)
