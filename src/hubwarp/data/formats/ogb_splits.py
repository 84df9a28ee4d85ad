"""This module reads the split of an Open Graph Benchmark layout, of nodes or of links."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from hubwarp.data.formats.ogb_arrays import CsvArray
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


def required(files: Mapping[str, Path], name: str) -> Path:
    if name not in files:
        raise HubwarpError(f"{name} is missing; give OGB's layout for one graph")
    return files[name]


def node_splits(files: Mapping[str, Path], of_type: str = "") -> dict[str, np.ndarray] | None:
    """Returns each split's nodes. A graph with several types names the type that is split."""
    if not any(name.startswith("split/") for name in files):
        return None
    parts = _parts(files, ("train", "valid", "test"), ".csv.gz", of_type)
    return {
        split: _nodes(content.get(of_type) if isinstance(content, dict) else content, name)
        for split, content, name in parts
    }


def link_splits(files: Mapping[str, Path], nodes: int) -> dict[str, np.ndarray]:
    """Returns the held-out links and their negatives, under the names that a store uses."""
    return {
        split + ending: checked_nodes(pairs, nodes, f"the pairs of {name}").copy()
        for split, content, name in _parts(files, HELD_OUT, ".pt")
        for ending, pairs in _pairs(content, name).items()
    }


def _parts(
    files: Mapping[str, Path], splits: Sequence[str], suffix: str, of_type: str = ""
) -> Iterator[tuple[str, Any, str]]:
    """Yields each split's name, its content, and its place for messages.

    As in ogb's loader, a split_dict.pt goes before the files that have `suffix`.
    """
    folder = _split_folder(files, typed=bool(of_type))
    whole = f"{folder}/split_dict.pt"
    saved = load_torch_dict(files[whole], whole) if whole in files else None
    for split in splits:
        name = "/".join(filter(None, (folder, of_type, split + suffix)))
        if saved is not None:
            if split not in saved:
                raise HubwarpError(f"{whole} has no '{split}'; give it train, valid and test")
            yield split, saved[split], f"'{split}' in {whole}"
        elif suffix == ".pt":
            yield split, load_torch_dict(required(files, name), name), name
        else:
            yield split, CsvArray(name, required(files, name), 1).read(), name


def _split_folder(files: Iterable[str], *, typed: bool) -> str:
    """Returns the folder of the layout's one split, such as split/time."""
    names = [name for name in files if name.startswith("split/")]
    depths = (2, 3) if typed else (2,)
    if stray := [name for name in names if name.count("/") not in depths]:
        raise HubwarpError(
            f"{stray[0]} is not where a split is read",
            "move the split's files to split/<name>/, or set `split` to shares",
        )
    kinds = sorted({name.split("/")[1] for name in names})
    if len(kinds) > 1:
        raise HubwarpError(f"there are several splits ({', '.join(kinds)}); keep one under split/")
    return f"split/{kinds[0]}"


def _nodes(content: Any, name: str) -> np.ndarray:
    if isinstance(content, list) and all(isinstance(node, int) for node in content):
        content = np.array(content)
    if not isinstance(content, np.ndarray) or content.shape[1:] not in ((), (1,)):
        raise HubwarpError(f"{name} is not a list of nodes; give a NumPy array of their numbers")
    return np.flatnonzero(content) if content.dtype == bool else content.ravel()


def _pairs(content: Any, name: str) -> dict[str, np.ndarray]:
    """Returns a split's links and any negatives, by the endings of their names in a store."""
    entries = content.items() if isinstance(content, dict) else [("edge", content)]
    arrays = {key: each for key, each in entries if isinstance(each, np.ndarray)}
    links = arrays.get("edge")
    negatives = arrays.get("edge_neg")
    sources = arrays.get("source_node")
    targets = arrays.get("target_node")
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
