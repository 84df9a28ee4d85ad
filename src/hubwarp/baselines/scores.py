"""Every baseline reports its result in this form."""

from typing import NamedTuple


class Scores(NamedTuple):
    """Holds a baseline's name, and its scores on the held-out splits."""

    baseline: str
    valid: float
    test: float
