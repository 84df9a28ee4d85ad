"""Baselines are simple predictors, scored on the same split and metric as the networks."""
