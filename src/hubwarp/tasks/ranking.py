"""This module ranks all candidates for each source, a block of sources at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp.graph.csr import Csr, offsets
from hubwarp.store.negatives import Candidates
from hubwarp.tasks.scorers import Scorer

_GROUP = 64


class Recommendations(NamedTuple):
    """Holds recommendations by source and then by rank. A source with few candidates has few."""

    sources: np.ndarray
    ranks: np.ndarray
    """Ranks count from 1."""
    targets: np.ndarray
    scores: np.ndarray


class Standings(NamedTuple):
    """Says where some sources' held-out links rank. The links are grouped by source."""

    counts: np.ndarray
    """Each source has this many links."""
    above: np.ndarray
    """This counts, for each link, the candidates that score above it, up to the cut-off."""
    tied: np.ndarray
    """This counts, for each link, the candidates with the same score, including the link itself."""

    def scores(self, cut_off: int, *, discounted: bool = False) -> np.ndarray:
        """Returns each source's recall@K, or its ndcg@K if `discounted`.

        K is `cut_off`, which must not exceed the cut-off of the standings. Candidates with equal
        scores share the gains of their ranks, as in scikit-learn's ndcg.
        """
        gains = 1 / np.log2(np.arange(cut_off) + 2) if discounted else np.ones(cut_off)

        def gained(ranks: np.ndarray) -> np.ndarray:
            return np.append(0, gains.cumsum())[ranks.clip(max=cut_off)]

        shares = (gained(self.above + self.tied) - gained(self.above)) / self.tied.clip(min=1)
        totals = np.add.reduceat(shares, offsets(self.counts)[:-1])
        return totals / (gained(self.counts) if discounted else self.counts)


class Ranking:
    """Ranks a source's candidates, leaving out the source itself and its `known` links.

    In each matrix of `known`, a source's row lists its targets.
    """

    def __init__(self, scorer: Scorer, candidates: Candidates, known: Sequence[Csr]) -> None:
        self._candidates = candidates
        self._known = known
        count = len(candidates.nodes)
        self._padded = np.resize(candidates.nodes, -(-count // _GROUP) * _GROUP)
        self._columns = np.zeros(candidates.nodes[-1] + 1, np.int64)
        self._columns[candidates.nodes] = np.arange(count)
        self._scores_of = scorer.against(self._padded)
        self._sources_per_block = max(1, scorer.block_bytes // (4 * len(self._padded)))

    def recommend(self, sources: np.ndarray, count: int) -> Iterator[Recommendations]:
        for block in self._blocks(sources):
            scores = self._scores_of(block)
            self._leave_out(block, scores)
            best, columns = (each.cpu().numpy() for each in _top(scores, count))
            del scores
            rows, places = np.nonzero(best > -np.inf)
            targets = self._padded[columns[rows, places]]
            yield Recommendations(block[rows], places + 1, targets, best[rows, places])

    def standings(self, wanted: Csr, sources: np.ndarray, cut_off: int) -> Standings:
        """Returns where these sources' `wanted` links rank, as far down as the cut-off."""
        cut_off = min(cut_off, len(self._padded))
        counts = wanted.in_degree()[sources]
        # One array holds all results, since a small one for each block would fragment the heap.
        found = np.empty((2, counts.sum()), np.int64)
        first = 0
        for block in self._blocks(sources):
            rows, targets = wanted.entries(block)
            standing = self._standing(block, rows, self._columns[targets], cut_off)
            found[:, first : first + len(rows)] = standing
            first += len(rows)
        return Standings(counts, *found)

    def _standing(
        self, block: np.ndarray, rows: np.ndarray, columns: np.ndarray, cut_off: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Counts, for each cell of the block's scores, the higher and the equal scores in its row.

        A cell that ranks past the cut-off gets the cut-off and 0.
        """
        scores = self._scores_of(block)
        at, column = (torch.from_numpy(each).to(scores.device) for each in (rows, columns))
        own = scores[at, column]
        self._leave_out(block, scores)
        scores[at, column] = own  # A wanted link is ranked even if another split has it too.
        top = _top(scores, cut_off)[0]
        lowest = top[:, -1]
        best = top[at]
        above, tied = (best > own[:, None]).sum(dim=1), (best == own[:, None]).sum(dim=1)
        # A tie with the lowest of the top scores may continue past the cut-off.
        at_cut = own == lowest[at]
        cut_rows, places = at[at_cut].unique(return_inverse=True)
        tied[at_cut] = (scores[cut_rows] == lowest[cut_rows, None]).count_nonzero(dim=1)[places]
        return above.cpu().numpy(), tied.cpu().numpy()

    def _blocks(self, sources: np.ndarray) -> list[np.ndarray]:
        size = self._sources_per_block
        return np.split(sources, range(size, len(sources), size))

    def _leave_out(self, block: np.ndarray, scores: Tensor) -> None:
        entries = [each.entries(block) for each in self._known]
        if self._candidates.include_sources:
            entries.append((np.arange(len(block)), block))
        cells = [rows * scores.shape[1] + self._columns[targets] for rows, targets in entries]
        flat = torch.from_numpy(np.concatenate([np.empty(0, np.int64), *cells])).to(scores.device)
        scores.view(-1).index_fill_(0, flat, -torch.inf)
        scores[:, len(self._candidates.nodes) :] = -torch.inf


def _top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Computes `topk` in one pass, since the best scores lie in the groups with the best maxima."""
    groups = scores.unflatten(1, (-1, _GROUP))
    chosen = groups.amax(dim=2).topk(min(count, groups.shape[1])).indices
    shortlist = groups.gather(1, chosen[:, :, None].expand(-1, -1, _GROUP)).flatten(1)
    best, places = shortlist.topk(min(count, shortlist.shape[1]))
    return best, chosen.gather(1, places // _GROUP) * _GROUP + places % _GROUP
