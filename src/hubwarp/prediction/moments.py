"""This module settles the time as of which a question is answered."""

from typing import NamedTuple

import numpy as np

from hubwarp.data.times import parse_time, readable_times, shown_time
from hubwarp.errors import HubwarpError
from hubwarp.prediction.graphs import AskedGraph
from hubwarp.progress import log
from hubwarp.store.events import just_after
from hubwarp.store.record import EventsRecord

_MANY_HORIZONS = 50


class Moment(NamedTuple):
    """The time of a question, which is the end of the data unless the caller has given one."""

    time: float
    is_given: bool

    @classmethod
    def of(cls, at: str | None, graph: AskedGraph) -> "Moment":
        if at is None:
            return cls(graph.last_time, is_given=False)
        assert graph.meta.events is not None
        dates = graph.meta.events.dates
        time = parse_time(at, dates, "the time asked for")
        if time < graph.last_time and time < graph.first_time:
            raise HubwarpError(
                f"nothing is known yet at {at}; ask for a time from the first event's, "
                f"{shown_time(graph.first_time, dates)}, onward"
            )
        warn_if_trained_past(time, graph)
        return cls(time, is_given=True)

    def times_for(self, nodes: np.ndarray, graph: AskedGraph) -> np.ndarray | float:
        """Returns the time, or each node's own if the model was trained on labels as of those."""
        if self.is_given or not (graph.meta.typed and graph.meta.typed.asked_at_own_times):
            return self.time
        own = graph.times_of(nodes)
        return np.where(np.isfinite(own), own, self.time)

    @property
    def cutoff(self) -> float:
        """The cutoff under which a node reads the events up to and including the time."""
        return float(just_after(self.time))


def time_column_name(events: EventsRecord) -> str:
    """Returns the name under which a new table's times are found."""
    return events.reading.time if isinstance(events.reading.time, str) else "time"


def warn_if_trained_past(time: float, graph: AskedGraph) -> None:
    """Says so if the model has learnt from examples after a time for which it is asked."""
    assert graph.meta.events is not None
    trained = graph.served.run.last_trained
    if trained is not None and time < trained:
        log.warning(
            "%s is within the training period, which ends at %s: no later event is read, but "
            "the model has learnt from later labels, so these predictions are no fair test",
            *(shown_time(each, graph.meta.events.dates) for each in (time, trained)),
        )


def warn_if_trained_long_before(time: float, graph: AskedGraph) -> None:
    """Says once if the model is asked about a time long after its last training example."""
    run = graph.served.run
    if run.has_warned_of_age or not graph.meta.events or run.last_trained is None:
        return
    meta = run.store.meta
    assert meta.events is not None
    is_refitted = meta.examples.counts.test == 0
    if is_refitted or not meta.examples.timed:
        return
    forecast = meta.typed.forecast if meta.typed else None
    horizon = forecast.horizon if forecast else None
    if is_long_after(time - run.last_trained, meta.events.span, horizon):
        run.has_warned_of_age = True
        log.warning(
            "the model's training examples end at %s, long before %s, and it knows nothing of what "
            "has changed since; train with `train.refit: true`, or set `split.valid` and "
            "`split.test` to later times",
            *readable_times(np.array([run.last_trained, time]), meta.events.dates),
        )


def is_long_after(gap: float, span: float, horizon: float | None) -> bool:
    """Tells whether a `gap` after the last training example is long, for training of this `span`.

    A split of a steady log into 60, 20 and 20% leaves a gap of two thirds of the span, so a gap
    is long only if it exceeds the span. A forecast's horizon also shows how quickly things change.
    """
    if horizon is None:
        return gap > span
    # The last training labels reach one horizon further.
    gap -= horizon
    span += horizon
    return gap > min(span, max(span / 4, _MANY_HORIZONS * horizon))
