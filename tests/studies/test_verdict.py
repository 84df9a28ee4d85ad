"""The sentences that compare the network with the baselines."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from hubwarp.reports import comparison
from hubwarp.reports.verdict import verdicts_on

SWAY = np.tile([1, -1], 50) * 0.99**0.5 / 2
"""These deviations have a margin of 1."""


@pytest.fixture
def run(monkeypatch):
    """Makes a summary's row, and the records that its `run_dir` stands for."""
    scorings, scores = {}, {}
    monkeypatch.setattr(comparison, "scoring_of", lambda folder: scorings[folder.name])
    monkeypatch.setattr(comparison, "SCORES", SimpleNamespace(read=lambda at: scores[at.name]))

    def made(metric, valid, test, deviations=0 * SWAY, store="a", history="", **setting):
        name = f"run-{len(scores)}"
        scorings[name] = comparison.Scoring(store, history, "")
        scores[name] = SimpleNamespace(deviations=list(deviations))
        return row(metric, valid, test, run_dir=name, **setting)

    return made


def row(metric, valid, test, **more):
    return {"dataset": "d", "metric": metric, "valid_score": valid, "test_score": test} | more


def rule(name, metric, valid, test, margin=0.0, store="a", **more):
    deviations = json.dumps(list(margin * SWAY))
    more |= {"baseline": name, "margin": margin, "deviations": deviations, "store": store}
    return row(metric, valid, test, **more)


@pytest.mark.parametrize(
    ("metric", "scores", "told"),
    [
        (
            "accuracy",
            (0.5, 0.7, 0.8),
            "The network is better than the best baseline. The network's test accuracy is 0.800, "
            "against 0.700 for label propagation, and chance explains a gap of up to 0.033. The "
            "graph helps: the best baseline without it, the linear model, scores 0.500.",
        ),
        (
            "roc_auc",
            (0.5, 0.52, 0.51),
            "The test cannot tell the network from the best baseline. The network's test ROC-AUC "
            "is 0.510, against 0.520 for label propagation, and chance explains a gap of up to "
            "0.033. The graph does not clearly help: the best baseline without it, the linear "
            "model, scores 0.500.",
        ),
        (
            "accuracy",
            (0.5, 0.4, 0.8),
            "The network is better than the best baseline. The network's test accuracy is 0.800, "
            "against 0.500 for the linear model, and chance explains a gap of up to 0.033. No "
            "baseline clearly gains from the graph, so the network may lead for another reason.",
        ),
        (
            "rmse",
            (50_000, 42_013.2, 38_441.048),
            "The network is better than the best baseline. The network's test RMSE (lower is "
            "better) is 38,441, against 42,013 for label propagation, and chance explains a gap of "
            "up to 3,333. The graph helps: the best baseline without it, the linear model, scores "
            "50,000.",
        ),
        (
            "mae",
            (5e-4, 4e-4, 6e-4),
            "The network is worse than the best baseline. The network's test MAE (lower is better) "
            "is 0.000600, against 0.000400 for label propagation, and chance explains a gap of up "
            "to 0.000033. The graph helps: the best baseline without it, the linear model, scores "
            "0.000500.",
        ),
    ],
)
def test_the_verdict_chooses_by_validation_and_ignores_noise(run, metric, scores, told):
    linear, propagation, network = scores
    worst, best = (1e9, 1e-9) if metric in ("rmse", "mae") else (0.01, 0.99)
    margin = linear / 15
    rules = [
        rule("constant", metric, worst, worst),
        rule("linear", metric, linear, linear, margin),
        rule("label propagation", metric, propagation, propagation, -margin),
        rule("boosted trees", metric, worst, best),
    ]
    runs = [run(metric, network, network, variant="a"), run(metric, worst, best, variant="b")]
    assert verdicts_on(runs, rules) == [told]


@pytest.mark.parametrize("rival", ["label propagation", "popularity"])
def test_beating_a_baseline_that_is_below_the_constant_counts_for_nothing(run, rival):
    rules = [rule("constant", "accuracy", 0.5, 0.5), rule(rival, "accuracy", 0.6, 0.38)]
    assert verdicts_on([run("accuracy", 0.6, 0.513, 0.05 * SWAY)], rules) == [
        "The test cannot tell the network from the best baseline. The network's test "
        "accuracy is 0.513, against 0.500 for the constant guess, and chance explains a gap of up "
        "to 0.050. No model is clearly better than the constant guess."
    ]


def test_a_baseline_that_fails_the_test_gives_way_to_the_next_by_validation(run):
    scores = {"node's own past": (3, 8), "linear": (4, 6), "boosted trees": (5, 5.5)}
    scores |= {"constant": (6, 7), "linear with window aggregates": (2, 2)}
    rules = [rule(name, "rmse", *each) for name, each in scores.items()]
    (told,) = verdicts_on([run("rmse", 1, 1)], rules)
    assert told.endswith("the best baseline without it, the linear model, scores 6.000.")


def links_rules(score, margin=0.0, **keys):
    return [
        rule("constant", "mrr", 0, 0, **keys),
        rule("popularity", "mrr", score, score, margin, **keys),
    ]


@pytest.mark.parametrize(
    ("deviations", "words"),
    [
        (0.09 * SWAY, ["is better", "up to 0.010."]),  # Both err on the same examples.
        (-0.09 * SWAY, ["cannot tell", "up to 0.190."]),
        (0.0502 * SWAY, ["is better", "0.5500, against 0.5000", "up to 0.0498."]),
        ([], ["cannot tell", "up to 0.141."]),  # An earlier release has scored the run.
        ([None] * 100, ["too small to compare models", "0.550, against 0.500 for popularity."]),
    ],
)
def test_the_margin_is_that_of_the_gap(run, deviations, words):
    (told,) = verdicts_on([run("mrr", 0.55, 0.55, deviations)], links_rules(0.5, 0.1))
    assert [each for each in words if each not in told] == []


def test_runs_meet_only_the_baselines_of_their_own_stores_and_history(run):
    rules = [*links_rules(0.1, 0.02), *links_rules(0.3, 0.04, store="b")]
    rules += [*links_rules(0.9, store="static"), *links_rules(0.05, 0.01, history="frozen")]
    runs = [
        run("mrr", 0.4, 0.4, variant="events", fold=0),
        run("mrr", 0.6, 0.6, store="b", variant="events", fold=1),
        run("mrr", 0.2, 0.2, store="static", variant="static", fold=0),
        run("mrr", 0.3, 0.3, history="frozen", variant="frozen", fold=0),
    ]
    rolling, frozen = verdicts_on(runs, rules)
    assert rolling == (
        "d (rolling history): The network is better than the best baseline. The network's mean "
        "test MRR is 0.500, against 0.200 for popularity, and chance explains a gap of up to 0.030."
    )
    assert frozen.startswith("d (frozen history): ") and "0.300, against 0.050" in frozen
    assert verdicts_on(runs[:2], rules[:2])[0].startswith("There is no verdict, since")


def test_a_nodes_own_past_needs_no_graph(run):
    scores = {"constant": 0.5, "node's own past": 0.7, "boosted trees with window aggregates": 0.8}
    rules = [rule(name, "roc_auc", score, score) for name, score in scores.items()]
    (told,) = verdicts_on([run("roc_auc", 0.8, 0.8)], rules)
    assert told.endswith("helps: the best baseline without it, the node's own past, scores 0.700.")
