"""`Scores` is what every baseline returns."""

from typing import NamedTuple

from hubwarp.tasks.resampling import ResampledScore


class Scores(NamedTuple):
    """Holds a baseline's name, and its scores on the held-out splits."""

    baseline: str
    valid: float
    test: ResampledScore
