from __future__ import annotations
import torch
import typing

__all__: list[str] = ["Gat", "coefficients", "fused_gat", "ladder"]

class Gat:
    def __init__(
        self,
        *,
        indptr: torch.Tensor | int | None,
        indices: torch.Tensor | int | None,
        num_nodes: int,
        source_score: torch.Tensor | int | None,
        target_score: torch.Tensor | int | None,
        heads: int,
        slope: float,
    ) -> None: ...

def coefficients(
    queue: tuple[bool, int, torch.Tensor | int | None],
    gat: Gat,
    targets: torch.Tensor | int | None,
    edges: int,
    out: torch.Tensor | int | None,
) -> None: ...
def fused_gat(
    queue: tuple[bool, int, torch.Tensor | int | None],
    gat: Gat,
    x: torch.Tensor | int | None,
    width: int,
    out: torch.Tensor | int | None,
) -> None: ...
def ladder(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    model: int,
    rung: int,
    indptr: torch.Tensor | int | None,
    indices: torch.Tensor | int | None,
    owners: torch.Tensor | int | None,
    items: int,
    num_nodes: int,
    counter: torch.Tensor | int | None,
    pool_chunk: int,
    x: torch.Tensor | int | None,
    out: torch.Tensor | int | None,
    width: int,
    source_scale: torch.Tensor | int | None,
    target_scale: torch.Tensor | int | None,
    self_scale: torch.Tensor | int | None,
    coefficients: torch.Tensor | int | None,
    heads: int,
) -> None: ...
