from __future__ import annotations
import torch
import typing

__all__: list[str] = ["vote"]

def vote(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    indptr: torch.Tensor | int | None,
    indices: torch.Tensor | int | None,
    num_nodes: int,
    labels: torch.Tensor | int | None,
    next_labels: torch.Tensor | int | None,
    round: int,
) -> None: ...
