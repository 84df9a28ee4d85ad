"""This module describes each column of an exported model's `x`, so that others can prepare `x`."""

from collections.abc import Iterator
from typing import Any

from hubwarp.data.columns.encoders import NUMBER_KINDS, category_encoder
from hubwarp.data.columns.text import text_encoder
from hubwarp.store.encoding import Encoding
from hubwarp.store.record import StoreRecord
from hubwarp.versioned import Fields


class Feature(Fields):
    """One column of `x`. docs/predictions.md says how each kind is computed."""

    kind: str
    name: str | None = None
    """The name of the table's column, or its number from 1 if the file has no names."""
    side: str | None = None
    element: int | None = None
    category: str | None = None
    fill: float | None = None
    mean: float | None = None
    deviation: float | None = None
    idf: list[float] | None = None
    model: str | None = None


def features_of(meta: StoreRecord) -> list[Feature]:
    """Describes each of the store's feature columns, in order."""
    features = []
    encodings = meta.encodings()
    for node_type, encoding in zip(meta.node_types, encodings, strict=False):
        shared: dict[str, Any] = {"side": node_type.name} if len(encodings) > 1 else {}
        if meta.structural:
            shared["kind"] = "structural"
        if encoding:
            features += [Feature(**each | shared) for each in _described(encoding)]
    features += [Feature(kind=f"is_{node_type.name}") for node_type in meta.node_types[1:]]
    if meta.reading.unknown_nodes == "add":
        features.append(Feature(kind="is_added"))
    return features + [Feature(kind="zero", element=at) for at in range(meta.width - len(features))]


def edge_features_of(meta: StoreRecord) -> list[Feature]:
    """Describes each column of the events' `edge_features`, in order."""
    events = meta.events
    if events is None:
        return []
    encodings = filter(None, (events.features, events.outcomes, events.weight))
    features = [Feature(**each) for encoding in encodings for each in _described(encoding)]
    if meta.examples.of_edges:
        features += [Feature(kind="label", category=name) for name in meta.examples.classes]
    return features + [Feature(kind="missing", name="label")] * (events.width - len(features))


def _described(encoding: Encoding) -> Iterator[dict[str, Any]]:
    reading = encoding.reading
    gaps = encoding.gaps
    scaling = encoding.scaling
    numbers = []
    for name in encoding.columns or map(str, range(1, encoding.number_count + 1)):
        if name not in encoding.categories and name not in encoding.texts:
            kind = reading.kinds.get(name, "number")
            described = NUMBER_KINDS[kind](reading.vectors.get(name)).describe()
            numbers += [{"kind": kind, "name": name, **each} for each in described]
    for at, number in enumerate(numbers):
        if gaps:
            number["fill"] = gaps.fills[at]
        if scaling:
            number["mean"] = scaling.mean[at] + (scaling.offset[at] if scaling.offset else 0)
            number["deviation"] = scaling.deviation[at]
        yield number
    for name, categories in encoding.categories.items():
        for each in category_encoder(reading, name, categories).describe():
            yield {"kind": reading.kinds.get(name, "categorical"), "name": name, **each}
    for name, record in encoding.texts.items():
        for each in text_encoder(reading.text_model, "features", record).describe():
            yield {"kind": "text", "name": name, **each}
    for name in gaps.marked if gaps else ():
        yield {"kind": "missing", "name": name}
