"""EASE (Steck, 2019) predicts each target from a source's other targets, by ridge regression.

With X as the matrix [sources, targets] of links and P as the inverse of XᵀX + penalty I, the weight
of target i for target j is -P[i, j] / P[j, j], and 0 where i is j.
"""

import numpy as np
import scipy.linalg
import scipy.sparse

from hubwarp.baselines.history import Contacts
from hubwarp.baselines.rules import Lists, sparse_standings
from hubwarp.graph.csr import Csr, offsets, ranges
from hubwarp.store.arrays import row_blocks
from hubwarp.tasks.ranking import Standings

PENALTIES = (10, 30, 100, 300, 1000, 3000)
_SIDE = 4096
"""The largest matrix to invert has this many rows, or twice as many with `_MANY_LINKS`."""
_MANY_LINKS = 1_000_000
_UNIT = 2.0**-32
"""Weights are rounded to multiples of this. Their sums are then exact, so equal scores tie."""


class Problem:
    """Holds what all penalties share: the targets that are kept, and the smaller Gram matrix.

    A row of `fitted` lists a source's targets. A source is scored from its `contacts`.
    """

    def __init__(self, fitted: Csr, candidates: np.ndarray, contacts: Contacts) -> None:
        self.contacts = contacts
        links = Csr(fitted.indptr, fitted.indices).adjacency()[:, candidates]
        popularity = np.bincount(links.indices, minlength=len(candidates))
        side = 2 * _SIDE if links.nnz >= _MANY_LINKS else _SIDE
        sources = np.flatnonzero(np.diff(links.indptr))
        most = min(max(side, side**2 // len(sources)), len(np.flatnonzero(popularity)))
        kept = np.sort(np.argsort(-popularity, kind="stable")[:most])
        self.targets = candidates[kept]
        self.columns = np.full(fitted.num_nodes, -1, np.int32)
        """Each node's position in `targets`, or -1."""
        self.columns[self.targets] = np.arange(len(kept))
        links = links[sources][:, kept].astype(np.float64)
        self.transposed = links.T.tocsr() if links.shape[0] < links.shape[1] else None
        """Xᵀ, if the sources are fewer than the targets. The Gram matrix is then XXᵀ."""
        left = links.T.tocsr() if self.transposed is None else links
        right = left.T.tocsr()
        self.gram = np.empty((left.shape[0], left.shape[0]))
        for block in row_blocks(len(self.gram), self.gram[0].nbytes):
            self.gram[block] = (left[block] @ right).toarray()


class Ease:
    """This `Rule` solves a `Problem` for one penalty. A target that is not kept scores 0.

    A source's state is the sum of its targets' rows of `_weights`. On the targets' side the state
    holds the scores. On the sources' side, by Woodbury's identity, it is yet to be multiplied by X.
    """

    def __init__(self, problem: Problem, penalty: float) -> None:
        self._problem = problem
        inverse = _inverse(problem.gram, penalty)
        if problem.transposed is None:
            self._weights = _rounded(np.divide(inverse, -inverse.diagonal(), out=inverse))
            np.fill_diagonal(self._weights, 0)
            self._links = None
        else:
            self._weights = _rounded(problem.transposed @ inverse)
            self._links = problem.transposed.toarray()
            self._own = np.einsum("ij,ij->i", self._weights, self._links)
            """What each target adds to its own score, which is to be taken out."""

    def pairs(self, pairs: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        """Scores pairs in the order of their sources and times, so that each adds to a state."""
        contacts = self._problem.contacts
        columns = self._problem.columns[pairs[:, 1]]
        stops = contacts.timeline.stops(pairs[:, 0], cutoffs)
        asked = np.flatnonzero((columns >= 0) & (stops > contacts.timeline.indptr[pairs[:, 0]]))
        asked = asked[np.argsort(stops[asked], kind="stable")]
        scores = np.zeros(len(pairs))
        for block in row_blocks(len(asked), 2 * self._weights[0].nbytes):
            at = asked[block]
            distinct, firsts, rows = np.unique(stops[at], return_index=True, return_inverse=True)
            states = self._growing_states(pairs[at[firsts], 0], distinct)
            if self._links is None:
                scores[at] = states[rows, columns[at]]
                continue
            own = self._own[columns[at]]
            found = np.einsum("ij,ij->i", states[rows], self._links[columns[at]])
            is_known = contacts.first_times(*pairs[at].T) < cutoffs[at]
            scores[at] = np.where(is_known, found - own, found) / (1 - own)
        return scores

    def standings(self, lists: Lists) -> Standings:
        """Ranks by each source's best scores. All scores that are not above 0 count as equal."""
        problem = self._problem
        timeline = problem.contacts.timeline
        stops = timeline.stops(lists.sources, lists.cutoffs)
        left_out = lists.left_out[:, problem.targets]
        last = -min(lists.length, len(problem.targets))

        def scores_of(block: slice) -> scipy.sparse.csr_array:
            known = self._known(timeline.indptr[lists.sources[block]], stops[block])
            scores = known @ self._weights
            if self._links is not None:
                scores = scores @ self._links.T
                rows, columns = known.nonzero()
                scores[rows, columns] -= self._own[columns]
                scores /= 1 - self._own
            scores[left_out[block].nonzero()] = 0
            least = np.partition(scores, last)[:, [last]]
            rows, columns = np.nonzero(scores >= least.clip(min=np.finfo(float).tiny))
            entries = (scores[rows, columns], (rows, problem.targets[columns]))
            return scipy.sparse.csr_array(entries, (len(scores), len(problem.columns)))

        blocks = row_blocks(len(lists.sources), 8 * len(problem.targets))
        return sparse_standings(lists, blocks, scores_of)

    def _growing_states(self, sources: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Returns the state at each of the ascending `stops`, and sums no contact twice."""
        starts = self._problem.contacts.timeline.indptr[sources]
        later = np.flatnonzero(sources[1:] == sources[:-1]) + 1
        starts[later] = stops[later - 1]
        states = self._known(starts, stops) @ self._weights
        for row in later.tolist():  # A row has thousands of values, so the loop costs little.
            states[row] += states[row - 1]
        return states

    def _known(self, starts: np.ndarray, stops: np.ndarray) -> scipy.sparse.csr_array:
        """Returns a matrix that marks the kept targets in each range of the contacts."""
        problem = self._problem
        rows, places = ranges(starts, stops - starts)
        columns = problem.columns[problem.contacts.others[places]]
        indptr = offsets(np.bincount(rows[columns >= 0], minlength=len(starts)))
        arrays = (np.ones(indptr[-1]), columns[columns >= 0], indptr)
        return scipy.sparse.csr_array(arrays, (len(starts), len(problem.targets)))


def _inverse(gram: np.ndarray, penalty: float) -> np.ndarray:
    """Inverts gram + penalty I by Cholesky's method, in a single copy of the matrix."""
    matrix = gram.T.copy(order="F")
    matrix[np.diag_indices_from(matrix)] += penalty
    factor = scipy.linalg.cholesky(matrix, overwrite_a=True, check_finite=False)
    lower = scipy.linalg.lapack.dpotri(factor, overwrite_c=True)[0].T
    for block in row_blocks(len(lower), lower[0].nbytes):
        lower[block] += np.triu(lower[:, block].T, block.start + 1)
    return lower


def _rounded(weights: np.ndarray) -> np.ndarray:
    weights /= _UNIT
    np.rint(weights, out=weights)
    weights *= _UNIT
    return weights
