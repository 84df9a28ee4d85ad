"""Giving the jobs that run side by side on one machine their own GPUs. It imports no torch."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from hubwarp._native import peers
from hubwarp.files import digest, locked
from hubwarp.progress import log

# From the workflow to its jobs. They cannot count the cards themselves: CUDA reads its variable
# only once.
_POOL, _VISIBLE = "HUBWARP_CARD_POOL", "CUDA_VISIBLE_DEVICES"
_SECONDS_BETWEEN_TRIES = 0.2


def visible_cards() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. CUDA stops at the first name that it does not know."""
    count = peers.count_cards()
    named = os.environ.get(_VISIBLE) or ",".join(map(str, range(count)))
    return [name.strip() for name in named.split(",")][:count]


def offer_cards(cards: list[str], locks: Path) -> None:
    """Has the jobs that this process starts take turns at these cards."""
    os.environ[_POOL] = json.dumps({"cards": cards, "locks": str(locks.resolve())})


@contextmanager
def leased_cards(wanted: int) -> Iterator[None]:
    """Waits for that many of the offered cards, or all if there are fewer, and hides the rest.

    It must come before any use of CUDA. Without an offer it does nothing. A kill ends the lease.
    """
    pool = json.loads(os.environ.get(_POOL) or "{}")
    if not wanted or not pool.get("cards"):
        yield
        return
    cards, held = pool["cards"], set[str]()
    (folder := Path(pool["locks"])).mkdir(parents=True, exist_ok=True)
    with ExitStack() as leases:
        files = {card: leases.enter_context((folder / digest(card)).open("a")) for card in cards}
        with locked(folder / "queue"):  # Two jobs with half of their cards would wait for ever.
            while len(held) < min(wanted, len(cards)):
                free = (card for card in cards if card not in held and _try_lock(files[card]))
                if card := next(free, None):
                    held.add(card)
                else:
                    time.sleep(_SECONDS_BETWEEN_TRIES)
        os.environ[_VISIBLE] = ",".join(card for card in cards if card in held)
        log.info("this job's %s is %s", _VISIBLE, os.environ[_VISIBLE])
        yield


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        log.warning(
            "%s is on a disk without file locks, so jobs may land on the same GPU; allow only as "
            "many cards in %s as a run has ranks",
            *(Path(file.name).parent, _VISIBLE),
        )
    return True
