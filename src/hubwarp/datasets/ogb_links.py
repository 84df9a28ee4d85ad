"""The splits of the Open Graph Benchmark's link layouts, such as ogbl-collab's."""

import pickle
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hubwarp.datasets.pickles import load_pickle
from hubwarp.datasets.raw import checked_nodes
from hubwarp.errors import HubwarpError
from hubwarp.graph.store import HELD_OUT

_PICKLES_BEFORE = 3  # In torch's older files: a magic number, a version and the machine's sizes.


def is_link_layout(files: Iterable[str]) -> bool:
    return any(name.endswith(".pt") for name in files)


def read_link_splits(files: Mapping[str, Path], nodes: int) -> dict[str, np.ndarray]:
    """The held-out links and their negatives, under the names that a store gives them."""
    kinds = sorted({name.split("/")[1] for name in files if name.endswith(".pt")})
    if len(kinds) > 1:
        raise HubwarpError(f"there are several splits ({', '.join(kinds)}); keep one under split/")
    held = {}
    for split in HELD_OUT:
        if (name := f"split/{kinds[0]}/{split}.pt") not in files:
            raise HubwarpError(f"{name} is missing; give OGB's layout for one graph's links")
        for ending, pairs in _pairs(_load(files[name], name), name).items():
            held[split + ending] = checked_nodes(pairs, nodes, f"the pairs of {name}").copy()
    return held


def _load(path: Path, name: str) -> dict[Any, np.ndarray]:
    """What `torch.save` has made of a dict of NumPy arrays."""
    try:
        if not zipfile.is_zipfile(path):
            content = load_pickle(path.read_bytes(), skipped=_PICKLES_BEFORE)
        else:
            with zipfile.ZipFile(path) as archive:
                (member,) = (each for each in archive.namelist() if each.endswith("/data.pkl"))
                content = load_pickle(archive.read(member))
        return {key: each for key, each in content.items() if isinstance(each, np.ndarray)}
    except Exception as error:  # A damaged pickle can raise anything.
        why = error if isinstance(error, pickle.UnpicklingError) else "it is damaged"
        raise HubwarpError(
            f"{name} is not read, as {why}; save a dict of NumPy arrays with torch.save"
        ) from None


def _pairs(arrays: Mapping[Any, np.ndarray], name: str) -> dict[str, np.ndarray]:
    links, negatives = arrays.get("edge"), arrays.get("edge_neg")
    sources, targets = arrays.get("source_node"), arrays.get("target_node")
    if sources is not None and targets is not None and sources.shape == targets.shape:
        links = np.stack([sources, targets], axis=-1)
        if (negatives := arrays.get("target_node_neg")) is not None:
            if negatives.ndim != 2 or negatives.shape[:1] != sources.shape:
                raise HubwarpError(f"{name}: target_node_neg needs a row for each source_node")
            negatives = np.stack([sources.repeat(negatives.shape[1]), negatives.ravel()], axis=1)
    found = {"": links, "_negatives": negatives}
    pairs = {ending: each for ending, each in found.items() if each is not None}
    if links is None or any(each.shape[1:] != (2,) for each in pairs.values()):
        raise HubwarpError(
            f"{name} holds no pairs; give `edge` and `edge_neg` of shape [pairs, 2], or "
            "`source_node`, `target_node` and `target_node_neg`"
        )
    return pairs
