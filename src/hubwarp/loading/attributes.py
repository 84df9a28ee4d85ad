"""This module selects a batch's rows from the attributes of PyG's `Data` or `HeteroData`."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hubwarp.loading.pyg_arguments import edge_stores, is_typed, node_stores

# Copying so much to a GPU takes about as long as the host needs to select a few large batches.
_LARGEST_COPIED = 64 * 2**20


class Unchanged:
    """Tells whether a tensor is still the same one, and torch has counted no change to it."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        self._version = _version_of(tensor)

    def __call__(self, value: object) -> bool:
        return value is self._tensor and _version_of(self._tensor) == self._version


def _version_of(tensor: Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version  # noqa: SLF001


def is_plain(value: object) -> bool:
    """Returns whether a value is a dense tensor on the host that takes no gradient."""
    if not isinstance(value, Tensor):
        return False
    return value.layout == torch.strided and value.is_cpu and not value.requires_grad


class DeviceCopies:
    """Copies of the host's small attributes, from which a GPU selects without the host's help."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._copies: dict[Hashable, tuple[Unchanged, Tensor]] = {}

    def of(self, name: Hashable, value: Any) -> Any:
        """Returns a current copy of the attribute on the device, or else the attribute itself."""
        if not is_plain(value) or value.nbytes > _LARGEST_COPIED or value.is_inference():
            return value
        if name not in self._copies or not self._copies[name][0](value):
            self._copies[name] = (Unchanged(value), value.to(self._device))
        return self._copies[name][1]


class Selection:
    """The ids of a batch's nodes or edges, which move to each other device at most once."""

    def __init__(self, ids: Tensor) -> None:
        self._ids = ids
        self._moved = {ids.device: ids}

    def __len__(self) -> int:
        return len(self._ids)

    def on(self, device: torch.device) -> Tensor:
        if device not in self._moved:
            self._moved[device] = self._ids.to(device)
        return self._moved[device]

    def take(self, value: Any, dim: int) -> Any:
        """Selects from a tensor, a NumPy array or a list, where that lies."""
        if isinstance(value, Tensor):
            if value.layout == torch.strided:
                return value.index_select(dim, self.on(value.device))
            return value.to_sparse_coo().index_select(0, self.on(value.device))
        ids = self.on(torch.device("cpu"))
        if isinstance(value, np.ndarray):
            taken = value.take(ids.numpy(), dim)
            return torch.from_numpy(taken) if taken.dtype.kind in "biufc" else taken
        return [value[place] for place in ids.tolist()]


def select_attributes(
    data: Any,
    batch: Any,
    nodes: Mapping[Any, Selection],
    edges: Mapping[Any, Selection],
    device: torch.device,
    copies: DeviceCopies | None,
    *,
    loaded: Mapping[str, Tensor] | None = None,
) -> None:
    """Cuts a copy of `data` down to each type's nodes and edges, whose ids it gets on `device`.

    `loaded` holds the attributes whose rows have been selected already. No `edge_index` is changed.
    """
    loaded = loaded or {}

    def select(name: Hashable, whole: Any, part: Any, key: str, selection: Selection) -> None:
        if key in loaded:
            part[key] = loaded[key]
            return
        value = whole[key]
        dim = (
            data.__cat_dim__(key, value, whole) if is_typed(data) else data.__cat_dim__(key, value)
        )
        part[key] = selection.take(copies.of((name, key), value) if copies else value, dim)

    for name, whole in node_stores(data).items():
        part = node_stores(batch)[name]
        for key in filter(whole.is_node_attr, set(whole.keys()) - {"edge_index"}):
            select(name, whole, part, key, nodes[name])
        if "n_id" not in whole:
            part.n_id = nodes[name].on(device)
        if "num_nodes" in whole or not is_typed(data):
            part.num_nodes = len(nodes[name])
    for edge_type, whole in edge_stores(data).items():
        part = edge_stores(batch)[edge_type]
        for key in set(whole.keys()) - {"edge_index"}:
            if not whole.is_node_attr(key) and whole.is_edge_attr(key):
                select(edge_type, whole, part, key, edges[edge_type])
        if "e_id" not in whole:
            part.e_id = edges[edge_type].on(device)
