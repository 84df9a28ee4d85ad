from __future__ import annotations
import torch
import typing

__all__: list[str] = ["copy_rows", "locate", "map_host", "unmap_host"]

def copy_rows(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    blocks: int,
    table: torch.Tensor | int | None,
    row_bytes: int,
    rows: torch.Tensor | int | None,
    count: int,
    out: torch.Tensor | int | None,
) -> None: ...
def locate(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    scratch: tuple[torch.Tensor | int | None, int],
    nodes: torch.Tensor | int | None,
    capacity: int,
    size: torch.Tensor | int | None,
    slot: torch.Tensor | int | None,
    all_cached: bool,
    row_bytes: int,
    shards: torch.Tensor | int | None,
    shard_rows: int,
    misses: int,
    zeros: int,
    packed: bool,
    addresses: torch.Tensor | int | None,
    missed: torch.Tensor | int | None,
    num_missed: torch.Tensor | int | None,
    first_place: torch.Tensor | int | None,
) -> None: ...
def map_host(address: torch.Tensor | int | None, bytes: int, read_only: bool) -> int: ...
def unmap_host(address: torch.Tensor | int | None) -> None: ...
