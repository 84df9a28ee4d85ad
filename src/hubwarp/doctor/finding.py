"""Each of the doctor's checks reports a `Finding`."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """The outcome of one of the doctor's checks."""

    level: Literal["ok", "note", "problem"]
    """A note is something that works, but could be better."""
    topic: str
    found: str
    remedy: str = ""
