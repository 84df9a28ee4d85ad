"""The hosts of a run agree here on a new file for their store, whatever a killed run has left.

A `FileStore` must start empty, and hosts start in any order. So each host signs a roll with a
random token, and lists the tokens that it finds there. If host B lists the token of host A, then B
was alive after A started. Each host names the store after the tokens of the hosts that list its
own.
"""

import fcntl
import glob
import json
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from hubwarp.errors import HubwarpError
from hubwarp.hashing import digest
from hubwarp.progress import log
from hubwarp.replacements import is_other_version

_SECONDS_TO_ARRIVE = 300
_SECONDS_BETWEEN_TRIES = 0.2
_ADVICE = "the commands must differ in --host alone"


class Arrival(NamedTuple):
    """The entry with which a host signs the roll."""

    host: int
    command: str
    """A hash of the host's stage, settings and seed."""
    ip_of_host_0: str


@contextmanager
def roll_call(out: Path, own: Arrival, count: int) -> Iterator[tuple[list[Arrival], Path]]:
    """Waits for the `count` hosts that write to `out`.

    Yields their arrivals in host order, and an empty file for their store.
    """
    out = out.resolve()
    # Only host 0 clears a run's replacement away, so the hosts may name different versions.
    name = out.stem if is_other_version(out) else out.name
    roll = out.with_name(f".{name}.hosts")
    roll.parent.mkdir(parents=True, exist_ok=True)
    log.info("waiting for all %d hosts at %s", count, roll)
    present = _wait_for_all(roll, own, count)
    store = roll.with_name(f"{roll.name}-{digest(sorted(present))}")
    for other in roll.parent.glob(f"{glob.escape(roll.name)}-{'[0-9a-f]' * 12}"):
        if other != store:  # A killed run has left this file.
            other.unlink(missing_ok=True)
    _open_private(store).close()
    try:
        yield sorted(present.values()), store
    finally:
        roll.unlink(missing_ok=True)
        store.unlink(missing_ok=True)


def _wait_for_all(roll: Path, own: Arrival, count: int) -> dict[str, Arrival]:
    """Signs the roll until `count` hosts have seen this one, and returns them by their tokens.

    An error leaves the roll in place, so that the other hosts find the same fault in it.
    """
    token = secrets.token_hex(8)
    deadline = time.monotonic() + _SECONDS_TO_ARRIVE
    while True:
        present = _sign(roll, token, own)
        first, *others = sorted(present.values())
        for other in others:
            if other.command != first.command:
                raise HubwarpError(
                    f"host {other.host} has another command, settings or seed than host "
                    f"{first.host}; {_ADVICE}"
                )
        if len(present) >= count:
            break
        if time.monotonic() > deadline:
            raise HubwarpError(
                f"only {len(present)} of {count} hosts came to {roll}; start the command on each "
                "of them, with --out on a disk that they share"
            )
        time.sleep(_SECONDS_BETWEEN_TRIES)
    numbers = [each.host for each in present.values()]
    if len(set(numbers)) < len(numbers):
        raise HubwarpError(f"host {max(numbers, key=numbers.count)} came twice; {_ADVICE}")
    return present


def _sign(roll: Path, token: str, own: Arrival) -> dict[str, Arrival]:
    """Renews this host's entry, and returns the hosts that have seen the entry, by token."""
    with _open_private(roll) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError as error:
            raise HubwarpError(
                f"the hosts cannot meet in {roll.parent}, whose disk has no file locks "
                f"({error.strerror}); work on a shared disk that has them"
            ) from None
        try:
            entries = json.load(file)
        except ValueError:  # The roll is new, or a kill has torn it.
            entries = {}
        entries[token] = {"arrival": own, "seen": [*entries, token]}
        file.seek(0)
        file.truncate()
        json.dump(entries, file)
    return {
        other: Arrival(*entry["arrival"])
        for other, entry in entries.items()
        if token in entry["seen"]
    }


def _open_private(path: Path) -> IO[str]:
    """Opens or makes a file that no other user can read or write."""
    file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+")
    status = os.fstat(file.fileno())
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        file.close()
        raise HubwarpError(
            f"the hosts cannot meet at {path}, since other users could open it; delete it, or "
            "work in a folder of your own on a disk that keeps permissions"
        )
    return file
