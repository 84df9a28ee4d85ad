"""This module finds the split of an Open Graph Benchmark layout, of nodes or of links."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hubwarp.data.formats.pickles import load_torch_dict
from hubwarp.errors import HubwarpError

SPLIT_NAMES = ("train", "valid", "test")


def split_folder(files: Iterable[str]) -> str:
    """Returns the folder of the layout's one split, such as split/time."""
    names = [name for name in files if name.startswith("split/")]
    if stray := [name for name in names if name.count("/") != 2]:
        raise HubwarpError(
            f"{stray[0]} is not where a split is read; move the split's files to split/<name>/, "
            "or set `split` to shares"
        )
    kinds = sorted({name.split("/")[1] for name in names})
    if len(kinds) > 1:
        raise HubwarpError(f"there are several splits ({', '.join(kinds)}); keep one under split/")
    return f"split/{kinds[0]}"


def saved_splits(files: Mapping[str, Path], folder: str) -> dict[str, Any] | None:
    """Loads any split_dict.pt, which ogb's DatasetSaver writes and ogb's loader prefers."""
    name = f"{folder}/split_dict.pt"
    if name not in files:
        return None
    splits = load_torch_dict(files[name], name)
    for split in SPLIT_NAMES:
        if split not in splits:
            raise HubwarpError(f"{name} has no '{split}'; give it train, valid and test")
    return splits
