"""The metrics and losses of each task."""

METRICS = {
    "classification": ("accuracy", "macro_f1", "roc_auc", "average_precision"),
    "regression": ("rmse", "mae", "r2"),
}
LOSSES = {"classification": (), "regression": ("squared", "absolute", "huber")}
LOWER_IS_BETTER = ("rmse", "mae")
