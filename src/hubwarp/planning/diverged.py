"""This module finds the trials of a search whose training has diverged."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from hubwarp.planning.job_state import has_diverged
from hubwarp.planning.plan import Study


def diverged_trials(studies: Mapping[str, Study], train_logs: Path) -> Iterator[str]:
    """Yields a message for each diverged trial, which says how to let the failed search go on."""
    for name, study in studies.items():
        trials = set()
        for run, row in zip(study.runs, study.rows, strict=True):
            if "trial" in row and has_diverged(train_logs / f"{run}.log"):
                trials.add(row["trial"])
        for trial in sorted(trials):
            yield f"trial {trial} of {name} diverged; to rank the others, list it in search.skip"
