"""The verdict says in two or three sentences what the network and the graph add."""

import math
from collections.abc import Sequence

from hubwarp.reports.comparison import Comparison, Predictor, comparisons
from hubwarp.reports.means import Row, decimals

_MOST_FURTHER_DECIMALS = 3


def verdicts_on(summary: Sequence[Row], baselines: Sequence[Row]) -> list[str]:
    """Returns a verdict for each data set, metric and way of scoring. Several get their names."""
    found = comparisons(summary, baselines)
    names = [f"{each.name}: " if len(found) > 1 else "" for each in found]
    return [name + " ".join(verdict(each)) for name, each in zip(names, found, strict=True)]


def verdict(comparison: Comparison) -> list[str]:
    """Returns the verdict's sentences. The first gives the answer, and the second its figures."""
    if not comparison.baselines:
        return ["There is no verdict, since the runs are from another store than the baselines."]
    network = comparison.network
    best = comparison.best
    margin = comparison.margin_between(network, best)
    digits = decimals_for(comparison)
    mean = "mean " if len(comparison.runs) > 1 else ""
    direction = " (lower is better)" if comparison.is_error else ""
    scores = (
        f"The network's {mean}test {comparison.metric_name}{direction} is "
        f"{network.test:,.{digits}f}, against {best.test:,.{digits}f} for {in_words(best)}"
    )
    if math.isinf(margin):
        return ["The test is too small to compare models.", f"{scores}."]
    if comparison.beats(network, best):
        answer = "The network is better than the best baseline"
    elif comparison.beats(best, network):
        answer = "The network is worse than the best baseline"
    else:
        answer = "The test cannot tell the network from the best baseline"
    return [
        f"{answer}.",
        f"{scores}, and chance explains a gap of up to {margin:,.{digits}f}.",
        *_on_the_graph(comparison, digits),
    ]


def _on_the_graph(comparison: Comparison, digits: int) -> list[str]:
    network = comparison.network
    best = comparison.best
    constant = comparison.constant
    if not (comparison.beats(network, constant) or comparison.beats(best, constant)):
        score = "" if best is constant else f", which scores {constant.test:,.{digits}f}"
        return [f"No model is clearly better than the constant guess{score}."]
    if any(each.name == "popularity" for each in comparison.baselines):
        return []  # Links cannot be predicted without a graph.
    alone = comparison.best_without_graph
    without = f"the best baseline without it, {in_words(alone)}, scores {alone.test:,.{digits}f}"
    if comparison.beats(best, alone):
        return [f"The graph helps: {without}."]
    if comparison.beats(network, alone):
        return [
            "No baseline clearly gains from the graph, so the network may lead for another reason."
        ]
    return [f"The graph does not clearly help: {without}."]


def decimals_for(comparison: Comparison) -> int:
    """Returns the fewest decimals with which the rounded figures still bear the verdict out."""
    network = comparison.network
    fewest = 0 if abs(network.test) >= 1000 else decimals(comparison.metric, network.test)
    if not comparison.baselines:
        return fewest
    best = comparison.best
    margin = comparison.margin_between(network, best)
    is_clear = comparison.beats(network, best) or comparison.beats(best, network)
    for digits in range(fewest, fewest + _MOST_FURTHER_DECIMALS):
        gap = round(abs(round(network.test, digits) - round(best.test, digits)), digits)
        shown_margin = round(margin, digits)
        if (gap > shown_margin) == is_clear and (shown_margin > 0 or margin == 0):
            return digits
    return fewest + _MOST_FURTHER_DECIMALS


def in_words(baseline: Predictor) -> str:
    """Returns a baseline's name as a sentence has it."""
    name = baseline.name.replace("constant", "the constant guess")
    name = name.replace("linear", "the linear model")
    return f"the {name}" if name.endswith(("own past", "biases")) else name
