"""Pins hold a user's files to the content that a job was planned and named with.

The first hash that is taken of a file is its pin, and goes into the environment. Jobs and their
ranks inherit the pin, and any of them that finds another hash fails.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

from hubwarp.errors import HubwarpError

_PINS = "HUBWARP_PINS"


def start_pinning() -> None:
    """Turns pinning on for this process and its children, and drops any inherited pins."""
    os.environ[_PINS] = "{}"


@contextmanager
def pinning() -> Iterator[None]:
    """Turns pinning on for one command. A workflow's job keeps the pins of the plan."""
    inherited = _PINS in os.environ
    if not inherited:
        start_pinning()
    try:
        yield
    finally:
        if not inherited:
            del os.environ[_PINS]


def pinned_names() -> list[str]:
    return list(json.loads(os.environ.get(_PINS, "{}")))


def pinned(name: str, found: str) -> str:
    """Returns the hash `found`, or raises an error if `name` is pinned to another hash."""
    if _PINS in os.environ:
        pins = json.loads(os.environ[_PINS])
        if name not in pins:
            os.environ[_PINS] = json.dumps(pins | {name: found})
        elif pins[name] != found:
            raise HubwarpError(
                f"{name} has changed since this job was planned; run again, either with the change "
                "undone to go on, or with it to start anew"
            )
    return found
