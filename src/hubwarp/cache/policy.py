"""A cache policy chooses the nodes whose feature rows a rank keeps in its cache.

No policy depends on the run's random seed, so runs that differ only in seed cache the same rows.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from hubwarp.errors import HubwarpError
from hubwarp.partition.parts import StoredPart
from hubwarp.plugins import Plugin
from hubwarp.runtime.host import thread_budget
from hubwarp.sampling.draws import CpuSampler
from hubwarp.sampling.requests import Request
from hubwarp.sampling.steps import TRIAL_SEED, shuffled

_TRIAL_EPOCHS = 2
_FEWEST_TRIAL_BATCHES = 16
_MOST_TRIAL_BATCHES = 256
_EDGES_AT_ONCE = 2**24


class Workload(NamedTuple):
    """Describes what a rank will sample: its part of the graph, the fan-outs and the batch size."""

    part: StoredPart
    fanouts: Sequence[int]
    batch_size: int
    trial_batch: Callable[[int], Request] | None = None
    """Unless a batch is only nodes that draw uniformly, this returns a numbered trial batch."""

    @property
    def batches_an_epoch(self) -> int:
        return -(-len(self.part.train) // self.batch_size)

    def trace(self, seed: int, part_index: int = 0) -> Iterator[np.ndarray]:
        """Yields the input nodes of one sampled batch after another, without end.

        The trace begins at epoch 0, whereas training begins at epoch 1. With `trial_batch`, it
        follows the trial batches instead of epochs. Otherwise it is empty if the part has no
        training nodes.
        """
        csr = self.part.csr
        train = self.part.train
        size = self.batch_size
        sampler = CpuSampler(csr, csr, thread_budget())
        if self.trial_batch:
            for trial in count():
                request = self.trial_batch(trial)._replace(counters=(seed, trial))
                yield request.drawn_by(sampler, self.fanouts).nodes
        for epoch in count() if len(train) else ():
            order = shuffled(train, seed, epoch, part_index)
            for step, targets in enumerate(np.split(order, range(size, len(order), size))):
                yield sampler.draw(targets, self.fanouts, (seed, epoch, step)).nodes


def _by_degree(workload: Workload) -> np.ndarray:
    """Scores each node by its out-degree inside the part, as PaGraph does."""
    return workload.part.out_degree()


def _by_presampling(workload: Workload) -> np.ndarray:
    """Scores each node by the number of trial batches that read it, as GNNLab does.

    Trial batches are sampled only to be measured. The out-degree, scaled to below 1, breaks ties.
    """
    wanted = _TRIAL_EPOCHS * workload.batches_an_epoch
    batches = min(max(wanted, _FEWEST_TRIAL_BATCHES), _MOST_TRIAL_BATCHES)
    degree = _by_degree(workload)
    reads = degree / (degree.max() + 1)
    for inputs in islice(workload.trace(TRIAL_SEED), batches):
        reads[inputs] += 1
    return reads


def _by_inclusion(workload: Workload) -> np.ndarray:
    """Scores each node by the chance that a batch reads it, as SALIENT++ does.

    This chance is the vertex inclusion probability, or VIP. Draws are taken to be independent.
    """
    csr, train = workload.part.csr, workload.part.train
    degree = csr.in_degree()
    chance = np.zeros(csr.num_nodes)
    chance[train] = min(1, workload.batch_size / max(len(train), 1))
    starts = np.searchsorted(csr.indptr, np.arange(0, csr.num_edges, _EDGES_AT_ONCE))
    for fanout in workload.fanouts:
        drawn = 1 if fanout < 0 else np.minimum(1, fanout / degree.clip(min=1))
        # This is the log of the chance that, in this hop, a node does not draw a given in-edge.
        log_not_drawn = np.log1p(-np.minimum(chance * drawn, 1 - 1e-12))
        log_unread = np.zeros(csr.num_nodes)
        for first, last in zip(starts, [*starts[1:], csr.num_nodes], strict=False):
            sources = csr.indices[csr.indptr[first] : csr.indptr[last]]
            terms = np.repeat(log_not_drawn[first:last], degree[first:last])
            log_unread += np.bincount(sources, terms, csr.num_nodes)
        chance += (1 - chance) * -np.expm1(log_unread)
    return chance


def _at_random(workload: Workload) -> np.ndarray:
    """Gives the part's nodes random scores, and all other nodes 0."""
    scores = np.zeros(workload.part.csr.num_nodes)
    scores[workload.part.nodes] = np.random.default_rng(0).random(len(workload.part.nodes))
    return scores


def _by_plugin(policy: Plugin, workload: Workload) -> np.ndarray:
    """Scores each node with a policy that the user wrote, and checks the scores."""
    csr = workload.part.pruned()
    train = workload.part.train
    function = policy.load()
    with policy.blamed():
        given = function(csr.adjacency(), train.copy(), list(workload.fanouts), workload.batch_size)
        scores = np.asarray(given, np.float64)
    if scores.shape != (csr.num_nodes,) or np.isnan(scores).any():
        raise HubwarpError(
            f"{policy} gives the shape {scores.shape}, or a NaN; return a number for each of the "
            f"{csr.num_nodes} nodes"
        )
    return scores


POLICIES: dict[str, Callable[[Workload], np.ndarray]] = {
    "degree": _by_degree,
    "presample": _by_presampling,
    "vip": _by_inclusion,
    "random": _at_random,
}


def ranking(policy: str, workload: Workload) -> np.ndarray:
    """Returns all nodes, with the most worth caching first.

    Ties go to nodes that the part holds, and then to the lower id, which in a reordered store is
    the node of higher out-degree in the whole graph.
    """
    return np.lexsort(_keys(policy, workload))


def choose_rows(policy: str, workload: Workload, rows: int) -> np.ndarray:
    """Returns the first `rows` nodes of the `ranking`, by ascending id, without a full sort."""
    if rows in (0, workload.part.csr.num_nodes):
        return np.arange(rows)
    outside, cost = _keys(policy, workload)
    last = np.partition(cost, rows - 1)[rows - 1]
    chosen, tied = cost < last, cost == last
    ties = np.concatenate([np.flatnonzero(tied & ~outside), np.flatnonzero(tied & outside)])
    chosen[ties[: rows - np.count_nonzero(chosen)]] = True
    return np.flatnonzero(chosen)


def _keys(policy: str, workload: Workload) -> tuple[np.ndarray, np.ndarray]:
    """Returns two sort keys for each node: whether the part lacks it, and its negated score."""
    outside = np.ones(workload.part.csr.num_nodes, bool)
    outside[workload.part.nodes] = False
    own = Plugin.named(policy)
    return outside, -(_by_plugin(own, workload) if own else POLICIES[policy](workload))
