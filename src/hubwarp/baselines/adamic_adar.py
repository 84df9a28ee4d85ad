"""This module computes the Adamic-Adar index without listing all pairs of a hub's neighbours.

Here a hub is a node whose degree exceeds the square root of the number of edges.
"""

import numpy as np
import scipy.sparse

from hubwarp.baselines.history import Contacts
from hubwarp.baselines.rules import Lists, Tally, values_at
from hubwarp.graph.csr import Csr, as_ids, offsets, ranges
from hubwarp.store.arrays import uneven_blocks
from hubwarp.tasks.ranking import Standings

_UNIT = 2**30
"""Terms are scaled to integers up to this size, so sums are exact and equal scores always tie."""
_ENTRY_BYTES = 64


class AdamicAdar:
    """This link baseline sums 1 / log(degree) over a pair's common neighbours, ignoring direction.

    If `weighted`, each term is multiplied by the weight of the source's edge to that neighbour.
    The scores are scaled by a common factor, so only their order has a meaning.
    """

    def __init__(self, graph: Csr, *, directed: bool, weighted: bool = False) -> None:
        weights = graph.adjacency().astype(np.float64)
        if not weighted:
            weights.data[:] = 1
        if directed:
            weights = weights.maximum(weights.T).tocsr()
        weights.sort_indices()
        self._edges = Csr(weights.indptr.astype(np.int64), as_ids(weights.indices))
        self._degree = self._edges.in_degree()
        terms = weights.data / np.log(self._degree.clip(min=2))[weights.indices]
        if terms.any():
            weights.data = np.ceil(terms / terms.max() * _UNIT)
        self._terms = weights
        """Entry [u, z] is what the neighbour z adds to the scores of the source u."""

    def pairs(self, pairs: np.ndarray, cutoffs: np.ndarray | None = None) -> np.ndarray:
        """Scores pairs by seeking the lower-degree end's neighbours among the other end's.

        The graph has no times, so `cutoffs` is not read.
        """
        by_degree = np.take_along_axis(pairs, self._degree[pairs].argsort(axis=1), axis=1)
        smaller, larger = by_degree.T
        scores = np.empty(len(pairs))
        for block in uneven_blocks(offsets(self._degree[smaller]), _ENTRY_BYTES):
            rows, neighbours = self._edges.entries(smaller[block])
            common = self._edges.find(neighbours, larger[block][rows]) >= 0
            rows = rows[common]
            places = self._edges.positions(neighbours[common], pairs[block, 0][rows])
            scores[block] = np.bincount(rows, self._terms.data[places], block.stop - block.start)
        return scores

    def standings(self, lists: Lists) -> Standings:
        """Counts, for each held-out link, the candidate targets that score higher or the same.

        Candidates that are adjacent to the same hubs form a group. A source's common hubs give all
        of a group the same score, so the group is first counted as a whole. The counts are then
        corrected for single candidates: those in `lists.left_out` are removed, and those that
        also share a neighbour other than a hub with the source are moved to their full scores.
        """
        is_hub = self._degree > np.sqrt(self._edges.num_edges)
        linked = self._edges.adjacency()
        group_of, sizes, of_groups = _grouped(linked[:, is_hub])
        terms = self._terms[lists.sources]
        hub_terms = terms[:, is_hub]
        other_terms = terms[:, ~is_hub]
        of_others = linked[~is_hub]
        reach = self._degree.copy()
        reach[is_hub] = np.diff(of_groups.indptr)
        entries = linked[lists.sources].astype(np.int64) @ reach + 1

        tallies = []
        for block in uneven_blocks(offsets(entries), _ENTRY_BYTES):
            sources = lists.sources[block]
            rows, targets = lists.wanted[block].nonzero()
            tally = Tally(rows, self.pairs(np.stack([sources[rows], targets], axis=1)))
            by_hubs = hub_terms[block] @ of_groups
            by_hubs.sort_indices()
            groups = by_hubs.tocoo()
            tally.add(groups.row, groups.data, sizes[groups.col])
            unreached = len(lists.candidates) - by_hubs.sign() @ sizes
            tally.add(np.arange(len(sources)), np.zeros(len(sources)), unreached)

            left_out = lists.left_out[block]
            rows, targets = left_out.nonzero()
            tally.add(rows, values_at(by_hubs, rows, group_of[targets]), -1)
            by_others = other_terms[block] @ of_others
            reached = (by_others - by_others.multiply(left_out)).tocoo()
            shared = values_at(by_hubs, reached.row, group_of[reached.col])
            tally.add(reached.row, shared, -1)
            tally.add(reached.row, shared + reached.data, 1)
            tallies.append((tally.above, tally.tied))
        return Standings(np.diff(lists.wanted.indptr), *np.concatenate(tallies, axis=1))


class AdamicAdarAsOf:
    """Scores each pair by Adamic-Adar on the `contacts` before the pair's own cutoff."""

    def __init__(self, contacts: Contacts) -> None:
        self._contacts = contacts

    def pairs(self, pairs: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        contacts = self._contacts
        degree = np.column_stack([contacts.timeline.count_before(end, cutoffs) for end in pairs.T])
        smaller, larger = np.take_along_axis(pairs, degree.argsort(axis=1), axis=1).T
        sizes = degree.min(axis=1)
        scores = np.empty(len(pairs))
        for block in uneven_blocks(offsets(sizes), _ENTRY_BYTES):
            rows, places = ranges(contacts.timeline.indptr[smaller[block]], sizes[block])
            neighbours = contacts.others[places]
            common = contacts.first_times(larger[block][rows], neighbours) < cutoffs[block][rows]
            rows = rows[common]
            shared = contacts.timeline.count_before(neighbours[common], cutoffs[block][rows])
            terms = np.ceil(_UNIT / np.log(shared.clip(min=2)))
            scores[block] = np.bincount(rows, terms, block.stop - block.start)
        return scores


def _grouped(
    hubs_of: scipy.sparse.csr_array,
) -> tuple[np.ndarray, np.ndarray, scipy.sparse.csr_array]:
    """Groups the equal rows of a matrix [nodes, hubs], which a 64-bit hash tells apart.

    Returns each node's group, the groups' sizes, and the matrix [hubs, groups].
    """
    keys = np.random.default_rng(0).integers(2**64, size=hubs_of.shape[1], dtype=np.uint64)
    _, firsts, group_of, sizes = np.unique(
        hubs_of.astype(np.uint64) @ keys, return_index=True, return_inverse=True, return_counts=True
    )
    return group_of, sizes, hubs_of[firsts].T.tocsr()
