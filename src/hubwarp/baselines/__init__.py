"""Simple predictors on the split and metric of an experiment, to compare its networks with."""
