"""This module recognizes by name and place the files of the releases that kept no ledger.

These lists never grow: whatever hubwarp writes today is in a ledger.
"""

from contextlib import suppress
from pathlib import Path

_FEATURES = ("features.npy", "feature_indptr.npy", "feature_entries.npy")
_EDGES = ("indptr.npy", "indices.npy", "weights.npy")
_IN_FOLDERS = {
    "hubwarp-run": (
        *("run.json", "store.json", "scores.json", "model.pt", "checkpoint.pt", "epochs.csv"),
        *("predictions.csv", "predictions.parquet", "model_source/**/*.py"),
    ),
    "hubwarp-graph": (
        *("meta.json", *_EDGES, *_FEATURES, "times.npy", "labels.npy", "split.npy", "sides.npy"),
        *("ids.npy", "id_text.npy", "id_offsets.npy", "links-valid.npy", "links-test.npy"),
        *("links-valid_negatives.npy", "links-test_negatives.npy"),
    ),
    "hubwarp-sums": ("sums.json", *_FEATURES),
    "hubwarp-partition": (
        "meta.json",
        *(f"part-*/{name}" for name in ("train.npy", "nodes.npy", *_EDGES)),
    ),
    "hubwarp-export": ("model.json", "model.pt2", "model.onnx"),
}

_FIGURES = ("*.png", "*.pdf")
_DIAGNOSTICS = (
    *("by_class.csv", "confusion.csv", "thresholds.csv", "calibration.csv", "residuals.csv"),
    *("ranking.csv", "by_degree.csv"),
)
# These files lie in the folders of a workflow's results. The first folder pattern that fits counts.
_IN_RESULTS = {
    "results": ("runs.csv",),
    "results/_logs": ("*.log",),
    "results/figures": _FIGURES,
    "results/benchmarks": ("*.csv",),
    "results/benchmarks/figures": _FIGURES,
    "results/*": (
        *("summary.csv", "epochs.csv", "scores.md", "scores.tex", "best.yaml", "baselines.csv"),
    ),
    "results/*/diagnostics": _DIAGNOSTICS,
    "results/*/figures": tuple(
        f"{stem}.{kind}"
        for stem in ("learning_curves", "diagnostics", "by_*")
        for kind in ("png", "pdf")
    ),
}


def files_in(folder: Path, kind: str) -> list[str]:
    """Returns the names of the files that such a release wrote in a folder of format `kind`.

    If `kind` is empty, the folder is taken to be one of a workflow's results.
    """
    patterns = _IN_FOLDERS.get(kind, ()) if kind else _in_results(folder.absolute())
    found = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
    with suppress(OSError):  # A probe's folder has no format, but its record states one.
        if b'"format": "hubwarp-probe"' in (folder / "probe.json").read_bytes():
            found.append(folder / "probe.json")
    return [str(path.relative_to(folder)) for path in found]


def _in_results(folder: Path) -> tuple[str, ...]:
    for place, patterns in _IN_RESULTS.items():
        if folder.match(place):
            results = [folder, *folder.parents][place.count("/")]
            return patterns if (results / "_stages").is_dir() else ()
    return ()
