"""The sentences that compare the network with the baselines."""

import pytest

from hubwarp.reports.verdict import verdicts


def row(metric, valid, test, **more):
    return {"dataset": "d", "metric": metric, "valid_score": valid, "test_score": test} | more


@pytest.mark.parametrize(
    ("metric", "scores", "told"),
    [
        (
            "accuracy",
            (0.5, 0.7, 0.8),
            "the graph adds 0.200 to the test accuracy, from 0.500 with the linear model to 0.700 "
            "with label propagation. The network's test accuracy is 0.800, 0.100 higher than the "
            "0.700 of label propagation.",
        ),
        (
            "roc_auc",
            (0.5, 0.52, 0.51),
            "the graph does not help. The network's test ROC-AUC is 0.510, which the test cannot "
            "tell from the 0.520 of label propagation (the margin is 0.033).",
        ),
        (
            "accuracy",
            (0.5, 0.4, 0.8),
            "the graph does not help any baseline. The network's test accuracy is 0.800, 0.300 "
            "higher than the 0.500 of the linear model.",
        ),
        (
            "rmse",
            (50_000, 45_013.2, 40_441.048),
            "the graph lowers the test RMSE by 10.0%, from 50,000 with the linear model to 45,013 "
            "with label propagation. The network's test RMSE is 40,441, 10% lower than the 45,013 "
            "of label propagation.",
        ),
        (
            "mae",
            (5e-4, 4e-4, 6e-4),
            "the graph lowers the test MAE by 20%, from 0.000500 with the linear model to 0.000400 "
            "with label propagation. The network's test MAE is 0.000600, 50% higher than the "
            "0.000400 of label propagation.",
        ),
    ],
)
def test_the_verdict_chooses_by_validation_and_ignores_noise(metric, scores, told):
    linear, propagation, network = scores
    is_error = metric in ("rmse", "mae")
    worst, best = (1e9, 1e-9) if is_error else (0.01, 0.99)
    rules = [
        row(metric, linear, linear, baseline="linear"),
        row(metric, propagation, propagation, baseline="label propagation"),
        row(metric, worst, best, baseline="boosted trees"),
    ]
    runs = [row(metric, network, network, variant="a"), row(metric, worst, best, variant="b")]
    assert verdicts(runs, [each | {"margin": linear / 15} for each in rules]) == [f"On d, {told}"]


@pytest.mark.parametrize(
    ("rival", "opening"),
    [("label propagation", "the graph does not help. The"), ("popularity", "the")],
)
def test_beating_a_baseline_that_is_below_the_constant_counts_for_nothing(rival, opening):
    rules = [
        row("accuracy", 0.5, 0.5, baseline="constant", margin=0.05),
        row("accuracy", 0.6, 0.38, baseline=rival, margin=0.05),
    ]
    assert verdicts([row("accuracy", 0.6, 0.513)], rules) == [
        f"On d, {opening} network's test accuracy is 0.513, which the test cannot tell from the "
        "0.500 of the constant guess (the margin is 0.050)."
    ]


def test_runs_meet_only_the_baselines_of_their_own_stores_and_history():
    def rule(score, store, history):
        more = {"baseline": "popularity", "margin": 0.01, "store": store, "history": history}
        return row("mrr", score, score, **more)

    rules = [rule(0.1, "a", "rolling"), rule(0.3, "b", "rolling"), rule(0.9, "static", "")]
    rules.append(rule(0.05, "a", "frozen"))
    runs = [
        (row("mrr", 0.4, 0.4, variant="events", fold=0), {"store": "a"}),
        (row("mrr", 0.6, 0.6, variant="events", fold=1), {"store": "b"}),
        (row("mrr", 0.2, 0.2, variant="static", fold=0), {"store": "static"}),
        (row("mrr", 0.3, 0.3, variant="frozen", fold=0), {"store": "a", "history": "frozen"}),
    ]
    summary, scored_on = zip(*runs, strict=True)
    assert verdicts(summary, rules, scored_on) == [
        "On d (rolling history), the network's test MRR is 0.500, 0.300 higher than the 0.200 of "
        "popularity.",
        "On d (frozen history), the network's test MRR is 0.300, 0.250 higher than the 0.050 of "
        "popularity.",
    ]


def test_a_nodes_own_past_needs_no_graph():
    scores = {"constant": 0.5, "node's own past": 0.7, "boosted trees with window aggregates": 0.8}
    rules = [row("roc_auc", s, s, baseline=name, margin=0.05) for name, s in scores.items()]
    (told,) = verdicts([row("roc_auc", 0.8, 0.8)], rules)
    assert "adds 0.100 to the test ROC-AUC, from 0.700 with the node's own past to 0.800" in told
