"""Runs the baselines stage on one store."""

import numpy as np
import pandas as pd

from hubwarp.baselines import stage


def scored(store, **settings):
    out = store.with_name("baselines.csv")
    stage.baselines([stage.Case.parse({"store": store, "dataset": "d", "settings": settings})], out)
    return pd.read_csv(out, index_col="baseline")


def ease_weights(links, penalty):
    """Solves one ridge regression for each target, on all the other targets."""
    gram = links.T @ links
    weights = np.zeros_like(gram)
    used = np.flatnonzero(gram.diagonal())
    for target in used:
        others = used[used != target]
        ridge = gram[np.ix_(others, others)] + penalty * np.eye(len(others))
        weights[others, target] = np.linalg.solve(ridge, gram[others, target])
    return weights
