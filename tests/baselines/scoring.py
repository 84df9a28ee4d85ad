"""Runs the baselines stage on one store."""

import pandas as pd

from hubwarp.baselines import stage


def scored(store, **settings):
    out = store.with_name("baselines.csv")
    stage.baselines([stage.Case.parse({"store": store, "dataset": "d", "settings": settings})], out)
    return pd.read_csv(out, index_col="baseline")
