"""This module finds the entities that a forecast's labels would ask about at a given time."""

import numpy as np

from hubwarp.data.times import REST_OF_DAY, known_from, readable_times
from hubwarp.errors import HubwarpError
from hubwarp.prediction.patch import entries_of
from hubwarp.progress import log
from hubwarp.store.record import ForecastRecord
from hubwarp.store.store import GraphStore

_ENTITIES_AT_ONCE = 2**16


def asked_at(time: float, store: GraphStore, forecast: ForecastRecord) -> np.ndarray:
    """Returns the sorted entities that are known at a time, and active if the forecast says so."""
    meta = store.meta
    assert meta.typed is not None and meta.events is not None
    table = meta.node_types[meta.typed.entity].name
    entities = store.entities()
    blocks = np.split(entities, range(_ENTITIES_AT_ONCE, len(entities), _ENTITIES_AT_ONCE))
    latest = np.concatenate([_latest_events(each, time, store, forecast) for each in blocks])
    # Any event up to the time makes an entity known, so the latest can stand for the first.
    since = np.where(np.isfinite(latest), latest, np.inf)
    if meta.typed.tables[table].get("time"):
        delay = REST_OF_DAY if table in meta.typed.whole_days else 0
        since = known_from(since, store.node_times[entities], delay)
    is_asked = since <= time
    lack = "are not yet known at"
    if forecast.active:
        is_asked &= latest > time - forecast.active
        lack = f"have no row of {forecast.events} within `labels.forecast.active` before"
    (when,) = readable_times(np.array([time]), meta.events.dates)
    if not is_asked.any():
        raise HubwarpError(f"all {table} {lack} {when}", "ask for another time with --at")
    if left_out := np.count_nonzero(~is_asked):
        counted = f"{left_out:,} of the {len(entities):,} {table}"
        log.info("%s %s %s, and are not listed", counted, lack, when)
    return entities[is_asked]


def _latest_events(
    entities: np.ndarray, time: float, store: GraphStore, forecast: ForecastRecord
) -> np.ndarray:
    """Returns the time of each entity's latest event up to `time`, or else minus infinity."""
    owners = np.arange(len(entities))
    nodes = entities
    for code in forecast.way:
        rows, places = entries_of(store.csr, nodes)
        follows = store.edge_arrays["relations"][places] == code
        owners = owners[rows[follows]]
        places = places[follows]
        nodes = store.csr.indices[places]
    are_nodes = any(each.name == forecast.events for each in store.meta.node_types)
    times = store.node_times[nodes] if are_nodes else store.edge_arrays["times"][places]
    latest = np.full(len(entities), -np.inf)
    np.maximum.at(latest, owners[times <= time], times[times <= time])
    return latest
