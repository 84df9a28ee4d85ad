"""What a baseline reports."""

from typing import NamedTuple


class Scores(NamedTuple):
    """A baseline's name, and its scores on the held-out splits."""

    baseline: str
    valid: float
    test: float
