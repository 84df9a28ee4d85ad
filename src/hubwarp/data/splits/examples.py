"""Examples keep the user's own ids, so that another version of the data can recognize them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from hubwarp.data.pairs import NodesById
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.events import EventExamples
from hubwarp.store.examples import NodeExamples
from hubwarp.store.links import LinkExamples
from hubwarp.store.record import HELD_OUT, SPLITS, TRAIN, UNUSED
from hubwarp.store.store import GraphStore


class ExamplesById(NamedTuple):
    """Nodes or links of a graph, each with its split."""

    ids: np.ndarray
    """The user's id of each of the graph's nodes."""
    ends: np.ndarray
    """[examples, 2]: positions in `ids`. A node is both ends of its example."""
    sides: np.ndarray
    """[examples, 2]: each end's type, or in a plain graph 0 or 1."""
    splits: np.ndarray
    """Each example's code in `SPLITS`."""
    times: np.ndarray | None = None
    """Each example's time, if the same ends at another time are another example."""
    ordered: bool = False
    """Whether a pair and its reverse are two examples, as they are among directed, timed events."""
    trained_until: float = -np.inf
    """The time of the last training example, if the examples have times."""

    @classmethod
    def of_store(cls, store: GraphStore) -> Self:
        record = store.meta.examples
        if store.meta.events:
            examples = EventExamples.of(store)
            examples = examples.take(np.flatnonzero(examples.split != UNUSED))
            ends = examples.ends[:, [0, -1]]
            recurs = record.timed and (record.repeats or not record.are_pairs)
            times = examples.times if recurs else None
            return cls(
                store.ids,
                ends,
                store.node_types[ends],
                examples.split,
                times,
                ordered=record.timed and store.meta.events.directions > 1,
                trained_until=examples.last_time("train") if record.timed else -np.inf,
            )
        if record.are_pairs:
            pairs = LinkExamples(store).pairs
            links = [_training_links(store), *(pairs[split] for split in HELD_OUT)]
            ends = np.concatenate(links)
            codes = np.arange(TRAIN, len(SPLITS), dtype=np.int8)
            splits = codes.repeat([len(each) for each in links])
            sides = np.broadcast_to(np.arange(2, dtype=np.int8), ends.shape)
            return cls(store.ids, ends, sides, splits)
        split = NodeExamples.of(store).split
        nodes = np.flatnonzero(split != UNUSED)
        ends = as_ends(nodes)
        return cls(store.ids, ends, store.node_types[ends], split[nodes])

    def ends_in(self, graph: Sequence[NodesById]) -> np.ndarray:
        """Returns the ends as nodes of another graph, with -1 for a node that the graph lacks."""
        found = np.full(self.ends.shape, -1, np.int32)
        for side, finder in enumerate(graph):
            is_here = self.sides == side
            is_wanted = np.zeros(len(self.ids), bool)
            is_wanted[self.ends[is_here]] = True
            if is_wanted.any():
                nodes = np.full(len(self.ids), -1, np.int32)
                nodes[is_wanted] = finder.find_respelt(pa.array(self.ids[is_wanted]))
                found[is_here] = nodes[self.ends[is_here]]
        return found


def as_ends(nodes: np.ndarray) -> np.ndarray:
    return np.column_stack([nodes, nodes])


def namesakes(store: GraphStore, earlier: GraphStore) -> np.ndarray:
    """Returns, for each node of `store`, the node of `earlier` with its id and type, or -1."""
    everyone = np.arange(store.meta.nodes)[:, None]
    as_examples = ExamplesById(store.ids, everyone, store.node_types[everyone], np.empty(0))
    return as_examples.ends_in(NodesById.of_ends(earlier.names))[:, 0]


class KnownSplits:
    """Looks up the split that some `ExamplesById` give to the nodes or links of a graph.

    An example that is in several splits counts as being in the first of them, so one that was ever
    trained on stays a training example. Times tell two examples apart only if both have one, and
    the order of the ends only if both are `ordered`.
    """

    def __init__(self, known: Sequence[ExamplesById], graph: Sequence[NodesById]) -> None:
        self._known = [(each, each.ends_in(graph)) for each in known]
        self.trained_until = max(each.trained_until for each in known)

    def of(
        self, ends: np.ndarray, times: np.ndarray | None = None, *, ordered: bool = False
    ) -> np.ndarray:
        """Returns the split of each pair of ends, or `UNUSED` if the pair is no known example."""
        found = np.full(len(ends), len(SPLITS), np.int8)
        for known, known_ends in self._known:
            count = len(known_ends)
            keys = _keys(np.concatenate([known_ends, ends]), ordered=ordered and known.ordered)
            usable = keys[:count] >= 0
            if times is not None and known.times is not None:
                moments, distinct = pd.factorize(np.concatenate([known.times, times]))
                keys = pd.factorize(keys)[0] * len(distinct) + moments
            examples, distinct = pd.factorize(keys)
            first = np.full(len(distinct), len(SPLITS), np.int8)
            np.minimum.at(first, examples[:count][usable], known.splits[usable])
            found = np.minimum(found, first[examples[count:]])
        return np.where(found < len(SPLITS), found, np.int8(UNUSED))


def after_earlier_runs(splits: np.ndarray, earlier: np.ndarray, *, is_drawn: bool) -> np.ndarray:
    """Returns the examples' splits for a warm start, from their own and their `earlier` splits.

    A split that was drawn at random gives way to the earlier one, so the test keeps its size. Any
    other split is the user's choice, and only loses the held-out examples that were trained on.
    """
    if is_drawn:
        known = earlier != UNUSED
        log.info("%s examples keep their split from the earlier run", f"{known.sum():,}")
        return np.where(known, earlier, splits)
    learnt = (earlier == TRAIN) & (splits > TRAIN)
    if learnt.any():
        log.warning(
            "%s held-out examples are not scored, since an earlier run trained on them or later",
            f"{learnt.sum():,}",
        )
    return np.where(learnt, UNUSED, splits)


def overtaken(times: np.ndarray, splits: np.ndarray, trained_until: float) -> np.ndarray:
    """Marks the examples whose time an earlier run's training had already passed.

    These come after the last training example in `splits`, and no later than `trained_until`.
    """
    own_end = times.max(where=splits == TRAIN, initial=-np.inf)
    return (times > own_end) & (times <= trained_until)


def all_learnt(split: str) -> HubwarpError:
    """Returns the error for a held-out split whose examples an earlier run has all trained on."""
    return HubwarpError(
        f"the run that training starts from has learnt every example of the {split} split; hold "
        "out some new ones, or remove train.init_from"
    )


def _keys(ends: np.ndarray, *, ordered: bool) -> np.ndarray:
    """Returns a key for each pair, which is negative if either node is -1."""
    first, second = (ends if ordered else np.sort(ends, axis=1)).T
    return first.astype(np.int64) << 32 | second


def _training_links(store: GraphStore) -> np.ndarray:
    """Returns the training links as [links, 2]. Each ends in the relation's target type."""
    targets = store.csr.targets()
    links = np.column_stack([store.csr.indices, targets])
    return links[store.node_types[targets] == store.meta.relation.target]
