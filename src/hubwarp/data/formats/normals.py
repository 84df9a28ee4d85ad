"""The values of one NumPy stream of float32 normals, drawn on all threads.

A normal takes one random word or, now and then, a few. So nobody knows at which word the n-th
begins, but a copy of the generator that starts at any word falls into step within a few values.
Each thread draws a little past the next one's first word, and pieces are joined where they agree.
"""

import copy
from collections.abc import Iterator, Sequence

import numpy as np

from hubwarp.runtime.threads import map_ahead

_PIECE_WORDS = 2**22
_OVERLAP = 1024
# The values by which a piece is recognized. It is in step long before them.
_MARKER = slice(64, 72)
# A bound: the mean is 1.02.
_MOST_WORDS_A_NORMAL = 1.1


def standard_normals(rng: np.random.Generator, counts: Sequence[int]) -> Iterator[list[np.ndarray]]:
    """For each count, pieces that together are the next `rng.standard_normal(count, "f4")`.

    `rng` itself is left as it was.
    """
    pieces, rest = _pieces(rng, sum(counts)), np.empty(0, np.float32)
    for count in counts:
        taken, lacking = [], count
        while len(rest) < lacking:
            taken.append(rest)
            lacking, rest = lacking - len(rest), next(pieces)
        yield [*taken, rest[:lacking]]
        rest = rest[lacking:]


def _pieces(rng: np.random.Generator, total: int) -> Iterator[np.ndarray]:
    """At least `total` values."""

    def draw_from(word: int) -> np.ndarray:
        own = copy.deepcopy(rng)
        if word:
            own.bit_generator.advance(word // 2)  # type: ignore[attr-defined]  # Two words a step.
        return own.standard_normal(min(total, _PIECE_WORDS + _OVERLAP), np.float32)

    words = 1 if total <= _PIECE_WORDS else int(total * _MOST_WORDS_A_NORMAL)
    drawn, first = map_ahead(draw_from, range(0, words, _PIECE_WORDS)), 0
    piece = next(drawn)
    for following in drawn:
        yield piece[first : _place_of(following[_MARKER], piece)]
        piece, first = following, _MARKER.start
    yield piece[first:]


def _place_of(marker: np.ndarray, piece: np.ndarray) -> int:
    earliest = int(_PIECE_WORDS / _MOST_WORDS_A_NORMAL)
    places = earliest + np.flatnonzero(piece[earliest:] == marker[0])
    return next(
        at for at in places.tolist() if np.array_equal(piece[at : at + len(marker)], marker)
    )
