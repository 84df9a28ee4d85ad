"""Before version 4, a store's record was flat. This module translates from and to that layout."""

from typing import Any

from hubwarp.store.encoding import Encoding

_OF_EXAMPLES = {
    *("metric", "classes", "multilabel", "measures", "positive"),
    *("labelled", "class_counts", "fold", "ogb_name"),
}
_EDGE_FLAGS = {"weights": "weighted", "times": "timed"}


def upgraded(flat: dict[str, Any]) -> dict[str, Any]:
    """Returns the content of a record of version 1, 2 or 3 as version 4 holds it."""
    shared = {key: flat[key] for key in flat.keys() & Encoding.model_fields}
    sides = flat.get("sides")
    types = [{"name": "node", "nodes": flat["nodes"], "features": shared}]
    if sides:
        types = [
            {"name": name, **side} for name, side in zip(("source", "target"), sides, strict=True)
        ]
        if flat["structural"]:
            types = [each | {"features": shared} for each in types]
        elif sides[0]["features"]:
            types[1]["first_column"] = sides[0]["features"]["width"]
    # The width also counted the columns that mark the targets and the added nodes.
    adds_nodes = flat.get("reading", {}).get("unknown_nodes") == "add"
    shared["width"] -= [bool(sides), adds_nodes].count(True)

    examples = {key: flat[key] for key in flat.keys() & _OF_EXAMPLES}
    examples["counts"] = flat.get("links") or flat["counts"]
    examples["task"] = "regression" if flat.get("measures") else "classification"
    if flat.get("links"):
        examples["task"] = "links"
    flags = {"timed": False} | flat
    return flat | {
        "node_types": types,
        "relations": [{"name": "edge", "source": 0, "target": len(types) - 1}],
        "edge_arrays": [name for name, flag in _EDGE_FLAGS.items() if flags[flag]],
        "examples": examples,
    }


def flattened(content: dict[str, Any]) -> dict[str, Any]:
    """Returns a record's content, given without its defaults, under the keys of version 3."""
    flat = dict(content)
    types = flat.pop("node_types")
    examples = flat.pop("examples")
    edge_arrays = flat.pop("edge_arrays")
    del flat["relations"]

    flat |= {"ogb_name": None} | {key: examples[key] for key in examples.keys() & _OF_EXAMPLES}
    if examples["task"] == "links":
        flat["links"] = examples["counts"]
    flat |= {"weighted": False} | {_EDGE_FLAGS.get(name, name): True for name in edge_arrays}
    shares_features = len(types) == 1 or flat.get("structural")
    if len(types) > 1:
        flat["sides"] = [
            {"nodes": each["nodes"], "features": None if shares_features else each["features"]}
            for each in types
        ]
    return (types[0]["features"] if shares_features else {"scaling": None}) | flat
