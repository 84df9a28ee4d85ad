"""Link prediction finds which pairs of nodes are joined, beyond the edges that the graph shows."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import softplus

from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.ops.sparse_rows import take_rows
from hubwarp.sampling.steps import TrainingExamples
from hubwarp.store.arrays import row_blocks
from hubwarp.store.events import Queries
from hubwarp.store.links import LinkExamples, hides_most, links_per_step, negatives_of_each
from hubwarp.store.record import HELD_OUT, StoreRecord
from hubwarp.store.store import GraphStore
from hubwarp.tasks import diagnostics, link_metrics
from hubwarp.tasks.chance import Chance
from hubwarp.tasks.decoders import Decoder, new_decoder
from hubwarp.tasks.diagnostics import Diagnostics
from hubwarp.tasks.metrics import check_finite
from hubwarp.tasks.ranking import Ranking, Standings
from hubwarp.tasks.resampling import ResampledScore, deviations
from hubwarp.tasks.scorers import ModelScorer, Scorer, ScoringRoom
from hubwarp.tasks.shared_negatives import softmax_losses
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

    def training_examples(self) -> TrainingExamples:
        if not self._record.counts.valid:  # A refit is not scored.
            return self._training_links()
        if self.metric.kind == "hits":
            for split in HELD_OUT:
                self.negatives(split)  # Without any negatives, no cut-off would help.
        self._chance.check(self.metric)
        return self._training_links()

    def _training_links(self) -> TrainingExamples:
        return TrainingLinks(self._store, self.examples.candidates, self._settings)

    def loss(self, outputs: Tensor, fields: Mapping[str, Tensor]) -> Tensor:
        if len(outputs) == 0:  # This rank's links have run out.
            return outputs.sum()
        if self._settings.loss == "softmax":
            return (softmax_losses(self._decoder, outputs, fields) * fields["live"]).sum()
        ends = fields["ends"]
        rows = take_rows(outputs, ends.flatten()).unflatten(0, ends.shape)
        scores = self._decoder(*rows.split([1, len(ends) - 1]))
        links, negatives = scores.split([1, len(ends) - 2])
        if self._settings.train.loss == "bpr":
            losses = softplus(negatives - links)
        else:
            losses = softplus(-links) + softplus(negatives)
        return (losses * fields["live"]).sum() / len(negatives)

    def answers(self, outputs: Tensor, features: Tensor) -> Tensor:
        """Returns a lone node's embedding, or else the source's score with each of its targets."""
        if outputs.shape[1] == 1:
            return outputs[:, 0]
        return self._decoder(outputs[:, :1], outputs[:, 1:])

    def some_test_examples(self, most: int) -> Queries:
        links = self.links_in("test")
        return links.take(diagnostics.some_rows(len(links.ends), most))

    def links_in(self, split: str) -> Queries:
        """Returns what each of the split's links may read, in the order of `examples.pairs`."""
        return Queries.as_of(self.examples.pairs[split], np.inf)

    def predicted_rows(self) -> np.ndarray:
        return np.union1d(*map(self.scored_rows, HELD_OUT))

    def scored_rows(self, split: str) -> np.ndarray:
        return self._ends(split)

    def score(self, split: str, reduced_outputs: np.ndarray) -> float:
        check_finite(reduced_outputs)
        if self.ranks_all:
            return self.score_by(split, self._split_scorer(split, reduced_outputs))
        return self.score_pairs(split, *self._pair_scores(split, reduced_outputs))

    def _scored_links(self, split: str) -> np.ndarray:
        """Returns the split's links, without those of any sources that its ranking leaves out."""
        links = self.examples.pairs[split]
        if not self.ranks_all:
            return links
        return links[np.isin(links[:, 0], self.examples.sources_in(split), kind="table")]

    def _split_scorer(self, split: str, reduced_outputs: np.ndarray) -> Scorer:
        return self.scorer(self._ends(split), reduced_outputs)

    def _pair_scores(
        self, split: str, reduced_outputs: np.ndarray, *, negatives: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the scores of the split's links, and if asked, those of its negatives."""
        scorer = self._split_scorer(split, reduced_outputs)
        links = self._scored_links(split)
        return scorer.pairs(links), scorer.pairs(self.negatives(split) if negatives else links[:0])

    def scorer(self, nodes: np.ndarray, reduced_outputs: np.ndarray, *, sources: int = 0) -> Scorer:
        return ModelScorer(self._decoder, nodes, reduced_outputs, self._room, sources=sources)

    def score_by(self, split: str, scorer: Scorer) -> float:
        if self.ranks_all:
            sources = self.examples.sources_in(split)
            standings = self._standings(split, scorer, sources, self.metric.cut_off)
            return float(self.source_scores(standings).mean())
        pairs = (self.examples.pairs[split], self.negatives(split))
        return self.score_pairs(split, *map(scorer.pairs, pairs))

    def score_pairs(self, split: str, links: np.ndarray, negatives: np.ndarray) -> float:
        """Computes a metric from the scores of the split's links and of its `negatives`."""
        return self._against(links, self._as_compared(split, negatives))

    def source_scores(self, standings: Standings) -> np.ndarray:
        """Computes each source's value of a metric that ranks all candidates."""
        return standings.scores(self.metric.cut_off, discounted=self.metric.kind == "ndcg")

    def test(self, reduced_outputs: np.ndarray) -> ResampledScore:
        check_finite(reduced_outputs)
        if self.ranks_all:
            return self.test_by(self._split_scorer("test", reduced_outputs))
        return self.test_pairs(*self._pair_scores("test", reduced_outputs))

    def test_by(self, scorer: Scorer) -> ResampledScore:
        if self.ranks_all:
            sources = self.examples.sources_in("test")
            return self.test_ranking(self._standings("test", scorer, sources, self.metric.cut_off))
        pairs = (self.examples.pairs["test"], self.negatives("test"))
        return self.test_pairs(*map(scorer.pairs, pairs))

    def test_ranking(self, standings: Standings) -> ResampledScore:
        return _resampled_mean(self.source_scores(standings), self.examples.sources_in("test"))

    def test_pairs(self, links: np.ndarray, negatives: np.ndarray) -> ResampledScore:
        """Scores the test as `score_pairs` does. A source is drawn with its links and negatives."""
        sources = self.examples.pairs["test"][:, 0]
        negatives = self._as_compared("test", negatives)
        if negatives.ndim == 2:
            return _resampled_mean(link_metrics.reciprocal_ranks(links, negatives), sources)
        pairs = self.negatives("test")
        sources = np.append(sources, pairs[np.not_equal(*pairs.T), 0])

        def score_of(rows: np.ndarray) -> float:
            are_links = rows < len(links)
            if are_links.all() or not are_links.any():
                return np.nan
            return self._against(links[rows[are_links]], negatives[rows[~are_links] - len(links)])

        counts_negatives = self.metric.kind != "roc_auc"  # A rank grows with their number.
        return ResampledScore(
            self._against(links, negatives),
            deviations(sources, score_of, full_size=counts_negatives),
        )

    def diagnose(self, reduced_outputs: np.ndarray) -> Diagnostics:
        """Builds the diagnostic tables. A degree is a source's out-degree in the training graph."""
        degree = self.examples.trained.out_degree()
        if self.ranks_all:
            scorer = self._split_scorer("test", reduced_outputs)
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
        links, negatives = self._pair_scores("test", reduced_outputs)
        negatives = self._as_compared("test", negatives)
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
        known = [self.examples.by_source(each) for each in self.examples.known_before(split)]
        ranking = Ranking(scorer, self.examples.candidates_in(split), known)
        return ranking.standings(self.examples.by_source(split), sources, cut_off)

    def _as_compared(self, split: str, scores: np.ndarray) -> np.ndarray:
        """Returns the scores of the split's negatives, without the loops that stand for gaps.

        There is a row for each link, if the metric ranks a link among its own negatives.
        """
        negatives = self.negatives(split)
        real = np.not_equal(*negatives.T)
        if self.metric.kind == "mrr":
            per_link = negatives_of_each(self.examples.pairs[split], negatives)
            if per_link:
                return np.where(real, scores, -np.inf).reshape(-1, per_link)
        return scores[real]

    def _against(self, links: np.ndarray, negatives: np.ndarray) -> float:
        if self.metric.kind == "hits":
            return link_metrics.hits(links, negatives, self.metric.cut_off)
        if self.metric.kind == "mrr":
            return link_metrics.mrr(links, negatives)
        return link_metrics.roc_auc(links, negatives)

    def predictions(self, rows: np.ndarray, reduced_outputs: np.ndarray) -> Iterator[pa.Table]:
        """Yields the held-out links, and their negatives too if the metric pools negatives."""
        pools = self.metric.kind in ("roc_auc", "hits")
        for split in HELD_OUT:
            own = reduced_outputs[np.isin(rows, self.scored_rows(split), kind="table")]
            of_links, of_negatives = self._pair_scores(split, own, negatives=pools)
            yield from self._tables(split, self._scored_links(split), of_links, label=1)
            if pools:
                yield from self._tables(split, self.negatives(split), of_negatives, label=0)

    def _tables(
        self, split: str, pairs: np.ndarray, scores: np.ndarray, label: int
    ) -> Iterator[pa.Table]:
        for block in row_blocks(len(pairs), 256):
            rows = block.start + np.flatnonzero(np.not_equal(*pairs[block].T))
            sources, targets = (pa.array(self._store.ids[ends]) for ends in pairs[rows].T)
            yield pa.table(
                {
                    "source": sources,
                    "target": targets,
                    "score": scores[rows],
                    "split": pa.repeat(split, len(rows)),
                    "label": pa.repeat(label, len(rows)),
                }
            )

    def hidden_problems(self, reduced_outputs: np.ndarray) -> list[str]:
        meta = self._store.meta
        if not hides_most(self._settings, meta, links_per_step(self._settings, meta)):
            return []
        return [
            f"a step hides over half of the {self._record.counts.train:,} training links, so it "
            "trains on a far thinner graph than it is tested on; lower the batch size"
        ]

    def negatives(self, split: str) -> np.ndarray:
        """Returns the pairs with which the metric compares the split's links."""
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
            needed[self.examples.pairs[split]] = needed[self.negatives(split)] = True
        return np.flatnonzero(needed).astype(np.int32)


def _resampled_mean(values: np.ndarray, sources: np.ndarray) -> ResampledScore:
    return ResampledScore(float(values.mean()), deviations(sources, lambda at: values[at].mean()))
