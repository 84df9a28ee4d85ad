"""This module settles what a pair of nodes may read, if no table gives the pair a time."""

import numpy as np

from hubwarp.errors import HubwarpError
from hubwarp.prediction.graphs import AskedGraph
from hubwarp.prediction.moments import Moment
from hubwarp.store.events import EventExamples, Queries


def pairs_as_of(graph: AskedGraph, pairs: np.ndarray, moment: Moment) -> Queries:
    """Returns queries without features, which read the events strictly before a given time.

    By default a pair comes after all the data, and so reads the last events too.
    """
    cutoffs = np.full(len(pairs), moment.time if moment.is_given else moment.cutoff)
    if graph.meta.events and not graph.meta.events.timed:
        cutoffs = np.minimum(cutoffs, _first_answers(graph, pairs))
    return Queries.as_of(pairs, cutoffs)


def stored_edge(graph: AskedGraph, pair: np.ndarray, moment: Moment) -> tuple[Queries, Moment]:
    """Returns the query of a pair's latest edge up to the moment, and that edge's own moment.

    A pair without such an edge is asked as a new edge, unless the model needs the edge's features.
    """
    meta = graph.meta
    assert meta.events is not None
    examples = EventExamples.of(graph.store)
    joins = (examples.ends == pair).all(axis=1)
    if not meta.directed:
        joins |= (examples.ends == pair[::-1]).all(axis=1)
    latest = examples.take(np.flatnonzero(joins & (examples.times <= moment.time))[-1:])
    if len(latest.times):
        if meta.events.timed:
            moment = Moment(float(latest.times[0]), is_given=True)
        return pairs_as_of(graph, pair[None], moment)._replace(features=latest.features), moment
    if meta.events.own_width:
        source, target = graph.names_of(pair).ids
        raise HubwarpError(
            f"the graph has no edge from '{source}' to '{target}'"
            + (" by that time" if moment.is_given else "")
            + ", and the model reads an edge's own features",
            "name the ends of an edge that the graph has",
        )
    return pairs_as_of(graph, pair[None], moment), moment


def _first_answers(graph: AskedGraph, pairs: np.ndarray) -> np.ndarray:
    """Returns the time of the first event that holds each pair's answer, or infinity without any.

    Without times, nothing tells a new edge from the graph's own edge between the same ends. That
    edge's drawn time is then the cutoff, as in training, so that no link reads itself and no edge
    its own label. An edge without a label gives nothing away, so its pair reads every event.
    """
    sources, rows = np.unique(pairs[:, 0], return_inverse=True)
    history = graph.history_of(sources)
    is_answer = history.leads_out
    if graph.meta.examples.of_edges:
        is_answer = is_answer & history.has_label
    asked = rows << 32 | pairs[:, 1]
    answered = history.rows[is_answer] << 32 | history.others[is_answer]
    keys, places = np.unique(np.concatenate([asked, answered]), return_inverse=True)
    first = np.full(len(keys), np.inf)
    np.minimum.at(first, places[len(pairs) :], history.times[is_answer])
    return first[places[: len(pairs)]]
