"""This module draws the values of one NumPy stream of float32 normals on all threads.

A normal takes one random word or, now and then, a few, so the word at which the n-th normal begins
is unknown. But a copy of the generator that starts at any word falls into step within a few values.
Each thread draws a little past the next thread's first word, and the pieces are joined where they
agree.
"""

import copy
from collections.abc import Iterator, Sequence

import numpy as np

from hubwarp.runtime.threads import map_ahead

_PIECE_WORDS = 2**22
_OVERLAP = 1024
# A piece is recognized by these values. It falls into step long before them.
_MARKER = slice(64, 72)
# This is an upper bound; a normal takes 1.02 words on average.
_MOST_WORDS_A_NORMAL = 1.1


def standard_normals(rng: np.random.Generator, counts: Sequence[int]) -> Iterator[list[np.ndarray]]:
    """Yields, for each count, the pieces of the next `rng.standard_normal(count, "f4")`.

    `rng` itself is left as it was.
    """
    pieces = _pieces(rng, sum(counts))
    rest = np.empty(0, np.float32)
    for count in counts:
        taken = []
        lacking = count
        while len(rest) < lacking:
            taken.append(rest)
            lacking -= len(rest)
            rest = next(pieces)
        yield [*taken, rest[:lacking]]
        rest = rest[lacking:]


def _pieces(rng: np.random.Generator, total: int) -> Iterator[np.ndarray]:
    """Yields consecutive pieces of the stream, which hold at least `total` values in all."""

    def draw_from(word: int) -> np.ndarray:
        own = copy.deepcopy(rng)
        if word:
            # A step is two words.
            own.bit_generator.advance(word // 2)  # type: ignore[attr-defined]
        return own.standard_normal(min(total, _PIECE_WORDS + _OVERLAP), np.float32)

    words = 1 if total <= _PIECE_WORDS else int(total * _MOST_WORDS_A_NORMAL)
    drawn = map_ahead(draw_from, range(0, words, _PIECE_WORDS))
    first = 0
    piece = next(drawn)
    for following in drawn:
        yield piece[first : _place_of(following[_MARKER], piece)]
        piece = following
        first = _MARKER.start
    yield piece[first:]


def _place_of(marker: np.ndarray, piece: np.ndarray) -> int:
    earliest = int(_PIECE_WORDS / _MOST_WORDS_A_NORMAL)
    places = earliest + np.flatnonzero(piece[earliest:] == marker[0])
    return next(
        at for at in places.tolist() if np.array_equal(piece[at : at + len(marker)], marker)
    )
