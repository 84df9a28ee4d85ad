from __future__ import annotations
import torch
import typing

__all__: list[str] = [
    "AGE",
    "Cached",
    "Events",
    "FIRST_FEATURE",
    "Hidden",
    "Hop",
    "RECENCY",
    "RELATION",
    "Runs",
    "Trees",
    "UNSEEN",
    "count_runs",
    "count_visible",
    "draw",
    "forget",
    "grow",
    "reverse",
    "schedule",
    "scratch_bytes",
    "transpose",
]

class Hop:
    def __init__(
        self,
        *,
        targets: int,
        edges: int,
        sources: int,
        sizes: torch.Tensor | int | None,
        indptr: torch.Tensor | int | None,
        indices: torch.Tensor | int | None,
        inverse_degree: torch.Tensor | int | None,
    ) -> None: ...

class Cached:
    def __init__(
        self, *, all: torch.Tensor | int | None, first: torch.Tensor | int | None, count: int
    ) -> None: ...

class Hidden:
    def __init__(self, *, edges: torch.Tensor | int | None, count: int) -> None: ...

class Events:
    def __init__(
        self,
        *,
        indptr: Cached,
        indices: Cached,
        times: Cached,
        relations: Cached,
        features: Cached,
        width: int,
    ) -> None: ...

class Trees:
    def __init__(
        self,
        *,
        graph: Events,
        relations: int,
        nodes: torch.Tensor | int | None,
        cutoffs: torch.Tensor | int | None,
    ) -> None: ...

class Runs:
    def __init__(
        self,
        *,
        trees: Trees,
        fanout: int,
        indptr: torch.Tensor | int | None,
        first: torch.Tensor | int | None,
        degree: torch.Tensor | int | None,
    ) -> None: ...

def count_runs(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    scratch: tuple[torch.Tensor | int | None, int],
    hop: Hop,
    runs: Runs,
) -> None: ...
def count_visible(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    trees: Trees,
    capacity: int,
    size: torch.Tensor | int | None,
    degree: torch.Tensor | int | None,
) -> None: ...
def draw(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    scratch: tuple[torch.Tensor | int | None, int],
    hop: Hop,
    graph_indptr: Cached,
    graph_indices: Cached,
    graph_weights: Cached,
    hidden: Hidden,
    position: torch.Tensor | int | None,
    claims: int,
    fanout: int,
    labor: bool,
    key: torch.Tensor | int | None,
    nodes: torch.Tensor | int | None,
    degree: torch.Tensor | int | None,
    weights: torch.Tensor | int | None,
    edge_ids: torch.Tensor | int | None,
) -> None: ...
def forget(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    nodes: torch.Tensor | int | None,
    capacity: int,
    size: torch.Tensor | int | None,
    position: torch.Tensor | int | None,
    by_id: torch.Tensor | int | None,
    by_node: torch.Tensor | int | None,
) -> None: ...
def grow(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    scratch: tuple[torch.Tensor | int | None, int],
    hop: Hop,
    runs: Runs,
    latest: bool,
    key: torch.Tensor | int | None,
    degree: torch.Tensor | int | None,
    reached: torch.Tensor | int | None,
    edge_ids: torch.Tensor | int | None,
) -> None: ...
def reverse(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    scratch: tuple[torch.Tensor | int | None, int],
    hop: Hop,
    indptr: torch.Tensor | int | None,
    indices: torch.Tensor | int | None,
    edge_ids: torch.Tensor | int | None,
) -> None: ...
def schedule(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    scratch: tuple[torch.Tensor | int | None, int],
    indptr: torch.Tensor | int | None,
    rows: int,
    edges: int,
    piece: int,
    tasks: torch.Tensor | int | None,
    hubs: torch.Tensor | int | None,
    slots: int,
) -> None: ...
def scratch_bytes(count: int, sorts: bool) -> int: ...
def transpose(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    scratch: tuple[torch.Tensor | int | None, int],
    hop: Hop,
    indptr: torch.Tensor | int | None,
    indices: torch.Tensor | int | None,
    edge_ids: torch.Tensor | int | None,
    spare: torch.Tensor | int | None,
) -> None: ...

AGE: int = 0
FIRST_FEATURE: int = 3
RECENCY: int = 1
RELATION: int = 2
UNSEEN: int = 2147483647
