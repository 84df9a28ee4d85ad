"""For a model of nodes' labels, `hubwarp predict` lists each node's prediction."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from hubwarp.prediction.graphs import AskedGraph
from hubwarp.store.events import EventExamples
from hubwarp.store.examples import NodeExamples
from hubwarp.tasks.labelled import LabelledTask


def node_tables(
    graph: AskedGraph, nodes: np.ndarray, time: np.ndarray | float, outputs: np.ndarray
) -> Iterator[pa.Table]:
    """Returns the predictions for some sorted nodes as of their times, ordered by id."""
    task = graph.task
    assert isinstance(task, LabelledTask)
    names = graph.names_of(nodes)
    times = np.full(len(nodes), time)
    known = _known_of(graph, task, nodes, times)
    if not graph.meta.examples.timed:
        return task.node_predictions(names, known, outputs)
    order = names.order()
    listed = known.take(order)
    no_features = np.empty((len(nodes), 0), np.float32)
    examples = EventExamples(order[:, None], times[order], listed.labels, listed.split, no_features)
    return task.event_predictions(names, examples, outputs[order])


def _known_of(
    graph: AskedGraph, task: LabelledTask, nodes: np.ndarray, times: np.ndarray
) -> NodeExamples:
    """Returns the nodes' labels and splits. A label with a time counts only at that time."""
    stored = task.examples
    if isinstance(stored, NodeExamples):
        places = np.flatnonzero(nodes < graph.meta.nodes)
        rows = nodes[places]
    else:
        rows = np.arange(len(stored.times))
        if graph.meta.examples.timed:
            first = stored.times.searchsorted(times.min())
            end = stored.times.searchsorted(times.max(), "right")
            rows = rows[first:end]
        rows = rows[np.isin(stored.ends[rows, 0], nodes)]
        places = nodes.searchsorted(stored.ends[rows, 0])
    labels, split = map(np.array, NodeExamples.unlabelled(len(nodes), graph.meta.examples))
    labels[places] = stored.labels[rows]
    split[places] = stored.split[rows]
    return NodeExamples(labels, split)
