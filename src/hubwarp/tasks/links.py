"""Link prediction finds which pairs of nodes are joined, beyond the edges that the graph shows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import softplus

from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.ops.sparse_rows import take_rows
from hubwarp.store.arrays import row_blocks
from hubwarp.store.links import LinkExamples, hides_most, links_per_step, negatives_of_each
from hubwarp.store.record import HELD_OUT, StoreRecord
from hubwarp.store.store import GraphStore
from hubwarp.tasks import diagnostics, link_metrics
from hubwarp.tasks.chance import Chance
from hubwarp.tasks.decoders import Decoder, new_decoder
from hubwarp.tasks.diagnostics import Diagnostics
from hubwarp.tasks.metrics import check_finite
from hubwarp.tasks.ranking import LEFT_OUT, Ranking, Standings
from hubwarp.tasks.scorers import ModelScorer, Scorer, ScoringRoom
from hubwarp.tasks.task import Metric, Output, Task
from hubwarp.tasks.training_links import TrainingLinks

_NEGATIVES_FOR_MRR = 100
_RANKS_SHOWN = 100
_SOURCES_DIAGNOSED = 5000


class Links(Task):
    """The outputs of this `Task` are embeddings, and its decoder scores a pair of them.

    A link's loss takes the mean over its negatives, so their number does not tip the balance.
    """

    def __init__(
        self, settings: Settings, store: GraphStore, device: torch.device, detailed: bool
    ) -> None:
        super().__init__(settings, store, device, detailed)
        self.examples = LinkExamples(store)
        self._room = ScoringRoom.plan(4 * store.meta.nodes * self.width, settings.train, device)
        self._ends = cache(self._find_ends)
        self._chance = Chance(store.meta.name, self.examples, settings.evaluate.negatives or 1)

    @staticmethod
    def output_for(settings: Settings, meta: StoreRecord) -> Output:
        decoder = new_decoder(settings.model, meta)

        def scores(outputs: Tensor, pairs: Tensor) -> Tensor:
            return decoder(outputs[pairs[0]], outputs[pairs[1]])

        return Output("scores", scores, decoder)

    @property
    def _decoder(self) -> Decoder:
        assert isinstance(self.output.decoder, Decoder)
        return self.output.decoder

    @cached_property
    def metric(self) -> Metric:
        """The chosen metric. `auto` is the store's default, if that tells models apart."""
        metric = super().metric
        if self._settings.train.metric == "auto" and self._record.counts.valid:
            return self._chance.as_default(metric)
        return metric

    @property
    def scoring_bytes(self) -> int:
        return self._room.total_bytes

    @property
    def ranks_all(self) -> bool:
        """Says whether the metric ranks all candidates of a source, and so needs no negatives."""
        return self.metric.kind in ("recall", "ndcg")

    def training_examples(self) -> TrainingLinks:
        if not self._record.counts.valid:
            raise HubwarpError(
                f"{self._store.meta.name} has no held-out links; import it with `task: links`"
            )
        if self.metric.kind == "hits":
            for split in HELD_OUT:
                self._negatives(split)  # Without any negatives, no cut-off would help.
        self._chance.check(self.metric)
        return TrainingLinks(self._store, self.examples.candidates, self._settings)

    def loss(self, outputs: Tensor, fields: Mapping[str, Tensor]) -> Tensor:
        if len(outputs) == 0:  # This rank's links have run out.
            return outputs.sum()
        ends = fields["ends"]
        rows = take_rows(outputs, ends.flatten()).unflatten(0, ends.shape)
        scores = self._decoder(*rows.split([1, len(ends) - 1]))
        links, negatives = scores.split([1, len(ends) - 2])
        if self._settings.train.loss == "bpr":
            losses = softplus(negatives - links)
        else:
            losses = softplus(-links) + softplus(negatives)
        return (losses * fields["live"]).sum() / len(negatives)

    def predicted_nodes(self) -> np.ndarray:
        return np.union1d(*map(self._ends, HELD_OUT))

    def scored_nodes(self, split: str) -> np.ndarray:
        return self._ends(split)

    def score(self, split: str, reduced_outputs: np.ndarray) -> float:
        check_finite(reduced_outputs)
        return self.score_by(split, self.scorer(self._ends(split), reduced_outputs))

    def scorer(self, nodes: np.ndarray, reduced_outputs: np.ndarray) -> Scorer:
        return ModelScorer(self._decoder, nodes, reduced_outputs, self._room)

    def ranking(self, scorer: Scorer, without: Sequence[str]) -> Ranking:
        """Returns a ranking of candidates that leaves out the links of the splits in `without`."""
        known = [self.examples.by_source(split) for split in without]
        return Ranking(scorer, self.examples.candidates, known)

    def score_by(self, split: str, scorer: Scorer) -> float:
        if self.ranks_all:
            sources = self.examples.sources_in(split)
            standings = self._standings(split, scorer, sources, self.metric.cut_off)
            return float(self.source_scores(standings).mean())
        return self.score_pairs(split, scorer.pairs)

    def score_pairs(self, split: str, scores_of: Callable[[np.ndarray], np.ndarray]) -> float:
        """Computes a metric that compares the links with negatives, from the scores of pairs."""
        return self._against(*self._scores(split, scores_of))

    def source_scores(self, standings: Standings) -> np.ndarray:
        """Computes each source's value of a metric that ranks all candidates."""
        return standings.scores(self.metric.cut_off, discounted=self.metric.kind == "ndcg")

    def diagnose(self, reduced_outputs: np.ndarray) -> Diagnostics:
        """Builds the diagnostic tables. A degree is a source's out-degree in the training graph."""
        scorer = self.scorer(self._ends("test"), reduced_outputs)
        degree = self._store.csr.out_degree()
        if self.ranks_all:
            sources = self.examples.sources_in("test")
            sources = sources[diagnostics.some_rows(len(sources), _SOURCES_DIAGNOSED)]
            deepest = max(self.metric.cut_off, _RANKS_SHOWN)
            standings = self._standings("test", scorer, sources, deepest)
            each = self.source_scores(standings)
            ranks = np.arange(1, _RANKS_SHOWN + 1)
            recall = [standings.scores(rank).mean() for rank in ranks.tolist()]
            return {
                "ranking": diagnostics.table(k=ranks, recall=recall),
                "by_degree": diagnostics.by_degree(degree[sources], lambda at: each[at].mean()),
            }
        links, negatives = self._scores("test", scorer.pairs)
        rows = diagnostics.some_rows(len(links))
        links = links[rows]
        if negatives.ndim == 2:
            negatives = negatives[rows]

        def of_some(at: np.ndarray) -> float:
            return self._against(links[at], negatives[at] if negatives.ndim == 2 else negatives)

        found = {
            "by_degree": diagnostics.by_degree(
                degree[self.examples.pairs["test"][rows, 0]], of_some
            )
        }
        beaten = link_metrics.beaten_by(links, negatives)
        ranks = np.arange(1, min(_RANKS_SHOWN, negatives.shape[-1] + 1) + 1)
        found["ranking"] = diagnostics.table(k=ranks, recall=[np.mean(beaten < k) for k in ranks])
        if negatives.ndim == 1:
            both = np.append(links, negatives[diagnostics.some_rows(len(negatives))])
            found |= diagnostics.threshold_curve(np.arange(len(both)) < len(links), both)
        return found

    def _standings(
        self, split: str, scorer: Scorer, sources: np.ndarray, cut_off: int
    ) -> Standings:
        ranking = self.ranking(scorer, without=LEFT_OUT[split])
        return ranking.standings(self.examples.by_source(split), sources, cut_off)

    def _scores(
        self, split: str, scores_of: Callable[[np.ndarray], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the scores of the split's links and of its negatives.

        The negatives have a row for each link, if the metric ranks a link among its own negatives.
        """
        pairs = self.examples.pairs[split]
        others = self._negatives(split)
        links = scores_of(pairs)
        negatives = scores_of(others)
        real = np.not_equal(*others.T)
        if self.metric.kind == "mrr":
            per_link = negatives_of_each(pairs, others)
            if per_link:
                return links, np.where(real, negatives, -np.inf).reshape(-1, per_link)
        return links, negatives[real]

    def _against(self, links: np.ndarray, negatives: np.ndarray) -> float:
        if self.metric.kind == "hits":
            return link_metrics.hits(links, negatives, self.metric.cut_off)
        if self.metric.kind == "mrr":
            return link_metrics.mrr(links, negatives)
        return link_metrics.roc_auc(links, negatives)

    def predictions(self, nodes: np.ndarray, reduced_outputs: np.ndarray) -> Iterator[pa.Table]:
        """Yields the held-out links, and their negatives too if the metric pools negatives."""
        scorer = self.scorer(nodes, reduced_outputs)
        pools = self.metric.kind in ("roc_auc", "hits")
        for split in HELD_OUT:
            negatives = {0: self._negatives(split)} if pools else {}
            for label, every in {1: self.examples.pairs[split], **negatives}.items():
                for block in row_blocks(len(every), 256):
                    pairs = every[block][np.not_equal(*every[block].T)]
                    table = scored_pairs(self._store, pairs, scorer)
                    table = table.append_column("split", pa.repeat(split, len(pairs)))
                    yield table.append_column("label", pa.repeat(label, len(pairs)))

    def hidden_problems(self, reduced_outputs: np.ndarray) -> list[str]:
        meta = self._store.meta
        if not hides_most(self._settings, meta, links_per_step(self._settings, meta)):
            return []
        return [
            f"a step hides over half of the {self._record.counts.train:,} training links, so it "
            "trains on a far thinner graph than it is tested on; lower the batch size"
        ]

    def _negatives(self, split: str) -> np.ndarray:
        usual = _NEGATIVES_FOR_MRR if self.metric.kind == "mrr" else 1
        pairs = self.examples.negatives(split, self._settings.evaluate.negatives or usual)
        if np.equal(*pairs.T).all():
            raise HubwarpError(
                f"the {split} split has no negatives, since all pairs that were tried are links; "
                f"name some that are not in `links.{split}_negatives`"
            )
        return pairs

    def _find_ends(self, split: str) -> np.ndarray:
        needed = np.full(self._store.meta.nodes, self.ranks_all)
        if not self.ranks_all:
            needed[self.examples.pairs[split]] = needed[self._negatives(split)] = True
        return np.flatnonzero(needed).astype(np.int32)


def scored_pairs(store: GraphStore, pairs: np.ndarray, scorer: Scorer) -> pa.Table:
    """Returns a table of the pairs, in the user's ids, with their scores."""
    source, target = (pa.array(store.ids[ends]) for ends in pairs.T)
    return pa.table({"source": source, "target": target, "score": scorer.pairs(pairs)})
