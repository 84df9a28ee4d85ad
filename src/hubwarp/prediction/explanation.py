"""An `Explanation` says which columns and which neighbours moved one prediction."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from hubwarp.data.times import shown_time
from hubwarp.errors import HubwarpError
from hubwarp.prediction.finished_run import check_finite
from hubwarp.prediction.neighbourhoods import Neighbourhood
from hubwarp.prediction.occlusion import Occluder, Occlusion, Quantity, log_odds
from hubwarp.progress import log
from hubwarp.store.events import Queries
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore
from hubwarp.tasks.labelled import LabelledTask

_MOST_COLUMNS = 48
_MOST_EDGES = 512
# These many multiplications are allowed for all occlusions together, and for the one pass that
# finds the prediction. One core does about 10 billion in a second.
_BUDGET = 3 * 10**9
_BUDGET_OF_PREDICTION = 5 * 10**8


class Explanation(NamedTuple):
    """The effects on one prediction. A positive one supports the prediction."""

    table: pa.Table
    """The columns are `kind`, `name` and `importance`, and the largest importance comes first."""
    subject: str
    """What is explained, such as "c17 is yes, with a probability of 0.91"."""
    unit: str
    """What the importance measures, such as "log odds of yes"."""


class _Asked(NamedTuple):
    quantity: Quantity
    statement: str
    unit: str


@torch.inference_mode(False)
def explain_query(
    occluder: Occluder, queries: Queries, time: float, label: str | None
) -> Explanation:
    """Explains the class or the number that is named `label`, or else the prediction.

    `queries` holds one node or one pair, and `time` is the time as of which that is asked.
    """
    store = occluder.store
    (ends,) = queries.ends
    largest, explained = _choose_neighbourhoods(occluder, queries)
    occlusion = Occlusion(occluder, queries, explained)
    deciding = occlusion if largest is explained else Occlusion(occluder, queries, largest)
    check_finite(deciding.outputs.numpy())
    asked = _asked(occluder, ends, deciding.outputs, label)

    effects = occlusion.of_columns(asked.quantity, _MOST_COLUMNS)
    rows = [("feature", name, float(effect)) for name, effect in effects.items()]
    for edge, name in _own_edges(occluder, ends, explained).items():
        rows.append(("neighbour", name, float(occlusion.of_edge(asked.quantity, edge))))
    rows.sort(key=lambda row: -row[2])
    schema = pa.schema({"kind": pa.string(), "name": pa.string(), "importance": pa.float32()})
    table = pa.table([[row[at] for row in rows] for at in range(3)], schema=schema)

    subject = f"{_example_name(store, ends)} {asked.statement}"
    if store.meta.events and store.meta.events.timed:
        subject += f", as of {shown_time(time, store.meta.events.dates)}"
    if not largest.is_whole:
        subject += " (estimated from a sample of its neighbourhood)"
    elif not explained.is_whole:
        subject += " (explained on a sample of its neighbourhood)"
    log.info("%s", subject)
    return Explanation(table, subject, asked.unit)


def _choose_neighbourhoods(
    occluder: Occluder, queries: Queries
) -> tuple[Neighbourhood, Neighbourhood]:
    """Returns the largest neighbourhood that one pass can afford, and that all passes can."""
    columns = min(_MOST_COLUMNS, len(occluder.columns.names))
    largest = None
    for neighbourhood in occluder.neighbourhoods(queries):
        cost = occluder.cost(neighbourhood)
        edges = sum(len(neighbourhood.edges_into(end)) for end in range(queries.ends.size))
        if largest is None and cost <= _BUDGET_OF_PREDICTION:
            largest = neighbourhood
        if edges <= _MOST_EDGES and (1 + columns + edges) * cost <= _BUDGET:
            break
    return largest or neighbourhood, neighbourhood


def _asked(occluder: Occluder, ends: np.ndarray, outputs: Tensor, label: str | None) -> _Asked:
    task = occluder.task
    if not isinstance(task, LabelledTask):
        if label is not None:
            raise HubwarpError("a link has a score, and no label", "leave --label out")
        return _Asked(torch.clone, f"has a score of {float(outputs):.3f}", "the link's score")
    record = occluder.store.meta.examples
    if label is not None and label not in record.classes:
        some = ", ".join(f"'{name}'" for name in record.classes[:5])
        raise HubwarpError(f"the model predicts no '{label}'; name one such as {some}")
    if label is None and record.measures:
        label = record.classes[0]
    elif label is None and record.multilabel:
        label = record.classes[int(outputs.argmax())]
    elif label is None:  # The task decides, since a rare class has a threshold of its own.
        names = occluder.store.names.take(ends[:1])
        unknown = NodeExamples.unlabelled(1, record)
        (predicted,) = task.node_predictions(names, unknown, outputs.numpy())
        label = predicted["prediction"][0].as_py()
    at = record.classes.index(label)
    value = float(task.output.predict(outputs)[0, at])

    if record.measures:
        sign = 1 if outputs[0, at] >= 0 else -1
        side, way = ("above", "rise") if sign > 0 else ("below", "fall")
        # Under `transform: log`, an output of 0 is the labels' geometric mean, and not their mean.
        typical = float(task.output.predict(torch.zeros_like(outputs))[0, at])
        return _Asked(
            lambda found: sign * task.output.predict(found)[:, [at]],
            f"has a predicted {label} of {value:,.6g}, {side} the typical {typical:,.6g}",
            f"the {way} in {label}",
        )
    statement = f"is '{label}' with a probability of {value:.3f}"
    unit = f"log odds of '{label}'"
    if record.multilabel:
        return _Asked(lambda found: found[:, [at]], statement, unit)
    return _Asked(partial(log_odds, classes=torch.tensor([at])), statement, unit)


def _example_name(store: GraphStore, ends: np.ndarray) -> str:
    ids = store.names.take(ends).ids
    if len(ids) == 1:
        return str(ids[0])
    return f"the {'link' if store.meta.examples.are_pairs else 'edge'} from {ids[0]} to {ids[1]}"


def _own_edges(
    occluder: Occluder, ends: np.ndarray, neighbourhood: Neighbourhood
) -> dict[int, str]:
    """Names the edges that an example's ends read, by their places in the graph.

    An edge between a pair's two ends is listed once, as the source's.
    """

    def of_end(end: int) -> dict[int, str]:
        edges = neighbourhood.edges_into(end)
        return dict(zip(edges.tolist(), _edge_names(occluder.store, edges), strict=True))

    if len(ends) == 1:
        return of_end(0)
    named = {edge: f"source: {name}" for edge, name in of_end(0).items()}
    if occluder.settings.model.targets_read_links:
        for edge, name in of_end(1).items():
            if neighbourhood.mirror(edge) not in named:
                named.setdefault(edge, f"target: {name}")
    return named


def _edge_names(store: GraphStore, edges: np.ndarray) -> list[str]:
    """Names each edge by its other end, and an event also by its direction and its time."""
    meta = store.meta
    others = store.names.take(store.csr.indices[edges])
    names = [str(each) for each in others.ids.tolist()]
    events = store.csr.events
    if events is None or meta.events is None:
        return names
    if meta.typed:
        tables = [others.type_names[code] for code in others.types]
        names = [f"{table} {name}" for table, name in zip(tables, names, strict=True)]
    elif events.relations is not None and not meta.is_bipartite:
        ways = np.where(events.relations[edges] == 1, "to", "from")
        names = [f"{way} {name}" for way, name in zip(ways, names, strict=True)]
    if not meta.events.timed:
        return names
    return [
        f"{name} at {shown_time(time, meta.events.dates)}" if np.isfinite(time) else name
        for name, time in zip(names, events.times[edges].tolist(), strict=True)
    ]
