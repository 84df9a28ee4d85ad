"""A rule is a baseline for link prediction that needs no gradient descent, such as Adamic-Adar.

A rule finds a link's rank by counting candidates, without a score for every pair.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol, Self

import numpy as np
import scipy.sparse

from hubwarp.graph.csr import Csr, as_ids
from hubwarp.store.links import LinkExamples
from hubwarp.tasks.ranking import Standings


class Lists(NamedTuple):
    """Holds what a metric that ranks all candidates asks of a held-out split."""

    candidates: np.ndarray
    sources: np.ndarray
    wanted: scipy.sparse.csr_array
    """This matrix [sources, nodes] marks each source's held-out links."""
    left_out: scipy.sparse.csr_array
    """This matrix [sources, nodes] marks the candidates that are not ranked for a source."""
    cutoffs: np.ndarray
    """Each source's list is made from the events before this time."""
    length: int
    """Only this many ranks of a list count."""

    @classmethod
    def of(cls, links: LinkExamples, split: str, cutoffs: np.ndarray, length: int) -> Self:
        candidates = links.candidates_in(split)
        nodes = links.by_source(split).num_nodes
        sources = links.sources_in(split)

        def matrix(rows: np.ndarray, targets: np.ndarray) -> scipy.sparse.csr_array:
            entries = (np.ones(len(rows), bool), (rows, targets))
            return scipy.sparse.csr_array(entries, (len(sources), nodes))

        wanted = matrix(*links.by_source(split).entries(sources))
        entries = [(sources[:0], sources[:0])]
        entries += [
            links.by_source(earlier).entries(sources) for earlier in links.known_before(split)
        ]
        if candidates.include_sources:
            entries.append((np.arange(len(sources)), sources))
        left_out = matrix(*np.concatenate(entries, axis=1)) > wanted
        return cls(candidates.nodes, sources, wanted, left_out, cutoffs, length)


class PairRule(Protocol):
    """Says how likely the links of one held-out split are."""

    def pairs(self, pairs: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        """Scores each row of a source and a target, from the events before the row's cutoff."""


class Rule(PairRule, Protocol):
    """A rule ranks all candidates too."""

    def standings(self, lists: Lists) -> Standings:
        """Returns where the wanted links rank under the scores that `pairs` gives."""


class Tally:
    """Counts, for some links, the candidates of the same source that score higher or the same.

    A source is named by its row. NumPy orders complex numbers by their real part first, so a row
    and a score together make one key.
    """

    def __init__(self, rows: np.ndarray, scores: np.ndarray) -> None:
        self._rows = rows
        self._keys, self._places = np.unique(rows + 1j * scores, return_inverse=True)
        self.above = np.zeros(len(rows), np.int64)
        self.tied = np.zeros(len(rows), np.int64)

    def add(self, rows: np.ndarray, scores: np.ndarray, counts: np.ndarray | int) -> None:
        """Adds groups of candidates with one score each. A negative count takes candidates away."""
        keys = rows + 1j * scores
        counts = np.broadcast_to(counts, rows.shape)

        def running_total(bins: np.ndarray, length: int) -> np.ndarray:
            return np.bincount(bins, counts, length).cumsum().astype(np.int64)

        places = self._keys.searchsorted(keys)
        equal = self._keys.take(places, mode="clip") == keys
        not_higher = running_total(places, len(self._keys))[self._places]
        lower = running_total(np.where(equal, places + 1, places), len(self._keys))[self._places]
        self.above += running_total(rows, self._rows.max() + 1)[self._rows] - not_higher
        self.tied += not_higher - lower


class ByTarget:
    """This `Rule` gives each target a score of its own, so all sources share one ranking."""

    def __init__(self, scores: np.ndarray) -> None:
        self._scores = scores.astype(np.float64)

    def pairs(self, pairs: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        return self._scores[pairs[:, 1]]

    def standings(self, lists: Lists) -> Standings:
        rows, targets = lists.wanted.nonzero()
        own = self._scores[targets]
        tally = Tally(rows, own)
        left_rows, left_targets = lists.left_out.nonzero()
        tally.add(left_rows, self._scores[left_targets], -1)
        ordered = np.sort(self._scores[lists.candidates])
        lower = ordered.searchsorted(own)
        not_higher = ordered.searchsorted(own, "right")
        return Standings(
            np.diff(lists.wanted.indptr),
            tally.above + len(ordered) - not_higher,
            tally.tied + not_higher - lower,
        )


def sparse_standings(
    lists: Lists, blocks: Iterable[slice], scores_of: Callable[[slice], scipy.sparse.csr_array]
) -> Standings:
    """Ranks by a matrix [sources, nodes] for each block of sources. No score is below 0."""
    tallies = []
    for block in blocks:
        scores = scores_of(block)
        left_out = lists.left_out[block]
        rows, targets = lists.wanted[block].nonzero()
        scores.sort_indices()
        tally = Tally(rows, values_at(scores, rows, targets))
        ranked = (scores - scores.multiply(left_out)).tocoo()
        tally.add(ranked.row, ranked.data, 1)
        count = scores.shape[0]
        listed = np.diff(left_out.indptr) + np.bincount(ranked.row, minlength=count)
        tally.add(np.arange(count), np.zeros(count), len(lists.candidates) - listed)
        tallies.append((tally.above, tally.tied))
    return Standings(np.diff(lists.wanted.indptr), *np.concatenate(tallies, axis=1))


def values_at(matrix: scipy.sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Reads entries of a matrix with sorted rows, each by a binary search."""
    places = Csr(matrix.indptr.astype(np.int64), as_ids(matrix.indices)).find(columns, rows)
    return np.append(matrix.data, 0)[places]
