"""This module tabulates the network's score beside the baselines'."""

import math
from typing import NamedTuple

from hubwarp.reports.comparison import Comparison, Predictor
from hubwarp.reports.verdict import decimals_for

_MEANINGS = {
    "constant": "gives every example the same answer",
    "neighbour means": "are the means of the features of a node's neighbours",
    "structural features": "are statistics of the degrees",
    "window aggregates": "are counts and means of a node's earlier events",
    "label propagation": "spreads the training labels along the edges",
    "own past": "predicts that what a node did before will go on",
    "biases": "adds one learnt number for the source to one for the target",
    "popularity": "prefers the targets with the most links",
    "recency": "prefers the targets with the latest events",
    "Adamic-Adar": "prefers the pairs with many common neighbours",
    "EASE": "is a linear recommender",
    "feature similarity": "prefers the pairs whose features are alike",
}


class ScoreRow(NamedTuple):
    """A predictor's row, as the page shows it."""

    name: str
    valid: str
    test: str
    bar: float
    """The test score as a share of the largest."""
    outcome: str
    """How the network compares with this baseline."""


def score_rows(comparison: Comparison) -> list[ScoreRow]:
    """Returns the network's row, and then the baselines' by their validation scores."""
    digits = decimals_for(comparison)
    network = comparison.network
    predictors = [network, *comparison.baselines]
    largest = max(each.test for each in predictors)

    def with_margin(value: float, margin: float) -> str:
        return f"{value:,.{digits}f}" + ("" if math.isinf(margin) else f" ± {margin:,.{digits}f}")

    def outcome(baseline: Predictor) -> str:
        margin = comparison.margin_between(network, baseline)
        gap = with_margin(abs(round(network.test, digits) - round(baseline.test, digits)), margin)
        if comparison.beats(network, baseline):
            return f"better, by {gap}"
        return (
            f"worse, by {gap}" if comparison.beats(baseline, network) else f"unclear: {gap} apart"
        )

    return [
        ScoreRow(
            name=each.name,
            valid=f"{each.valid:,.{digits}f}",
            test=with_margin(each.test, each.margin),
            bar=each.test / largest if each.test > 0 else 0,
            outcome="" if each is network else outcome(each),
        )
        for each in predictors
    ]


def baseline_meanings(comparison: Comparison) -> dict[str, str]:
    """Explains the terms in the baselines' names, for a reader who does not have the manual."""
    names = [each.name for each in comparison.baselines]
    return {term: text for term, text in _MEANINGS.items() if any(term in name for name in names)}
