"""This module describes each column of an exported model's `x`, so that others can prepare `x`."""

from collections.abc import Iterator
from typing import Any, Literal

from hubwarp.files import Fields
from hubwarp.store.encoding import Encoding
from hubwarp.store.record import SIDES, StoreRecord


class Feature(Fields):
    """One column of `x`. docs/predictions.md says how each kind is computed."""

    kind: Literal[
        "number",
        "dates",
        "vectors",
        "categorical",
        "multi_hot",
        "missing",
        "structural",
        "is_target",
        "is_added",
    ]
    name: str | None = None
    """The name of the table's column, or its number from 1 if the file has no names."""
    side: str | None = None
    element: int | None = None
    category: str | None = None
    fill: float | None = None
    mean: float | None = None
    deviation: float | None = None


def features_of(meta: StoreRecord) -> list[Feature]:
    """Describes each of the store's feature columns, in order."""
    features = []
    encodings = meta.encodings()
    for side, encoding in zip(SIDES, encodings, strict=False):
        shared: dict[str, Any] = {"side": side} if len(encodings) > 1 else {}
        shared |= {"kind": "structural"} if meta.structural else {}
        features += [Feature(**each | shared) for each in (_encoded(encoding) if encoding else ())]
    if len(meta.node_types) > 1:
        features.append(Feature(kind="is_target"))
    if meta.reading.unknown_nodes == "add":
        features.append(Feature(kind="is_added"))
    return features


def _encoded(encoding: Encoding) -> Iterator[dict[str, Any]]:
    gaps = encoding.gaps
    scaling = encoding.scaling
    kinds = encoding.reading.kinds
    for at, number in enumerate(_numbers(encoding)):
        if gaps:
            number["fill"] = gaps.fills[at]
        if scaling:
            number["mean"] = scaling.mean[at] + (scaling.offset[at] if scaling.offset else 0)
            number["deviation"] = scaling.deviation[at]
        yield number
    for name, categories in encoding.categories.items():
        for category in categories:
            yield {"kind": kinds.get(name, "categorical"), "name": name, "category": category}
    for name in gaps.marked if gaps else ():
        yield {"kind": "missing", "name": name}


def _numbers(encoding: Encoding) -> Iterator[dict[str, Any]]:
    reading = encoding.reading
    for name in encoding.columns or map(str, range(1, encoding.number_count + 1)):
        if name in reading.vectors:
            for element in range(reading.vectors[name]):
                yield {"kind": "vectors", "name": name, "element": element}
        elif name not in encoding.categories:
            yield {"kind": reading.kinds.get(name, "number"), "name": name}
