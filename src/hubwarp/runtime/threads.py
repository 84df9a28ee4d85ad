"""This module maps work over threads, for NumPy and Arrow, which release the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from hubwarp.runtime.host import thread_budget

T = TypeVar("T")
U = TypeVar("U")


def map_ahead(
    function: Callable[[T], U], items: Iterable[T], threads: int | None = None
) -> Iterator[U]:
    """Maps in order, one result ahead for each thread, so that a slow reader fills no memory."""
    pending: deque[Future[U]] = deque()
    threads = threads or thread_budget()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
