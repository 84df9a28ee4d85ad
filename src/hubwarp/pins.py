"""Holds a user's files to the content that a job was planned and named with.

The first hash that is taken of a file goes into the environment. Jobs and their ranks inherit it,
and any of them that finds another hash fails.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

from hubwarp.errors import HubwarpError

_PINS = "HUBWARP_PINS"


def start_pinning() -> None:
    """For this process and all that it starts, without any pins that it has inherited."""
    os.environ[_PINS] = "{}"


@contextmanager
def pinning() -> Iterator[None]:
    """For one command. That of a workflow's job goes on with the plan's pins."""
    inherited = _PINS in os.environ
    if not inherited:
        start_pinning()
    try:
        yield
    finally:
        if not inherited:
            del os.environ[_PINS]


def pinned(name: str, found: str) -> str:
    """Returns the hash that was `found`, unless an earlier one of that name differs."""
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
