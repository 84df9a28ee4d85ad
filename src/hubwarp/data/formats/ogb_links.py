"""This module reads the splits of the Open Graph Benchmark's link layouts, such as ogbl-collab."""

from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from hubwarp.data.formats.ogb_splits import saved_splits, split_folder
from hubwarp.data.formats.pickles import load_torch_dict
from hubwarp.data.raw import checked_nodes
from hubwarp.errors import HubwarpError
from hubwarp.store.record import HELD_OUT


def is_link_layout(files: Iterable[str]) -> bool:
    """Tells whether the files are an OGB layout of links.

    A split_dict.pt may hold nodes or links, so beside that file the absence of labels decides.
    """
    names = {PurePosixPath(name).name for name in files}
    if "split_dict.pt" in names:
        return not names & {"node-label.npz", "node-label.csv.gz"}
    return any(name.endswith(".pt") for name in names)


def read_link_splits(files: Mapping[str, Path], nodes: int) -> dict[str, np.ndarray]:
    """Returns the held-out links and their negatives, under the names that a store uses."""
    folder = split_folder(files)
    saved = saved_splits(files, folder)
    held = {}
    for split in HELD_OUT:
        if saved is not None:
            name = f"'{split}' in {folder}/split_dict.pt"
            content = saved[split]
        else:
            name = f"{folder}/{split}.pt"
            if name not in files:
                raise HubwarpError(f"{name} is missing; give OGB's layout for one graph's links")
            content = load_torch_dict(files[name], name)
        for ending, pairs in _pairs(content, name).items():
            held[split + ending] = checked_nodes(pairs, nodes, f"the pairs of {name}").copy()
    return held


def _pairs(content: Any, name: str) -> dict[str, np.ndarray]:
    entries = content.items() if isinstance(content, dict) else [("edge", content)]
    arrays = {key: each for key, each in entries if isinstance(each, np.ndarray)}
    links, negatives = arrays.get("edge"), arrays.get("edge_neg")
    sources, targets = arrays.get("source_node"), arrays.get("target_node")
    if sources is not None and targets is not None and sources.shape == targets.shape:
        links = np.stack([sources, targets], axis=-1)
        negatives = arrays.get("target_node_neg")
        if negatives is not None:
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
