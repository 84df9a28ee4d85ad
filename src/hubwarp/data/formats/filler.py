"""This module limits text without data, since a small compressed file can hold gigabytes of it."""

import random
from collections.abc import Callable, Iterable, Iterator

from hubwarp.errors import HubwarpError

MAX_FILLER_BYTES = 64 * 2**20
_SAMPLED_PLACES = sorted(random.Random(0).sample(range(2**20), 256))
"""A block's lines are sampled at these places, in 2^20ths of the block's length.

The places are random, since even steps could all hit the blank lines of a double-spaced table.
"""


def limit_filler(
    blocks: Iterable[str], is_filler: Callable[[str], bool], name: object
) -> Iterator[str]:
    """Yields the blocks, and refuses the file `name` if too many in a row hold only filler.

    `is_filler` says whether a line is one that the reader skips. Readers skip such lines slowly,
    so blocks of filler are held back until data or the file's end follows them.
    """
    held: list[str] = []
    size = 0
    for block in blocks:
        held.append(block)
        size += len(block)
        if not all(map(is_filler, _sampled_lines(block))):
            yield from held
            held.clear()
            size = 0
        elif size > MAX_FILLER_BYTES:
            raise HubwarpError(
                f"{name} has more than {MAX_FILLER_BYTES // 2**20} MiB in a row of blank lines, "
                "comments or other text without data, which is the limit; remove that text"
            )
    yield from held


def _sampled_lines(block: str) -> Iterator[str]:
    """Yields a sample of lines lazily, so that a block of data costs only a line or so to check."""
    end = -1
    for place in _SAMPLED_PLACES:
        position = place * len(block) // 2**20
        if position > end:
            start = block.rfind("\n", 0, position) + 1
            end = block.find("\n", position)
            if end < 0:
                end = len(block)
            yield block[start:end]
