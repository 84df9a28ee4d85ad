from __future__ import annotations
import hubwarp._native.dense
import torch
import typing

__all__: list[str] = [
    "ACTIVATED_COLUMNS",
    "Attention",
    "BIAS_COLUMNS",
    "BlockSum",
    "Launch",
    "Rows",
    "STATE_PER_COLUMN",
    "Sum",
    "activated_grad",
    "activated_sum",
    "attention",
    "attention_by_source",
    "attention_by_target",
    "block_sum",
    "edge_dot",
    "max",
    "max_grad",
    "sum",
    "with_cuda",
]

class Rows:
    def __init__(
        self,
        *,
        indptr: torch.Tensor | int | None,
        indices: torch.Tensor | int | None,
        tasks: torch.Tensor | int | None,
        hubs: torch.Tensor | int | None,
        partials: torch.Tensor | int | None,
        size: int,
        num_tasks: int,
        num_hubs: int,
        skip_loops: bool,
    ) -> None: ...

class Launch:
    def __init__(
        self,
        *,
        bf16: bool,
        vector: int,
        threads: int,
        lanes: int,
        ways: int,
        pool_chunk: int,
        pool_counter: torch.Tensor | int | None,
        stream: torch.Tensor | int | None,
    ) -> None: ...

class Sum:
    def __init__(
        self,
        *,
        x: torch.Tensor | int | None,
        out: torch.Tensor | int | None,
        width: int,
        edge_weight: torch.Tensor | int | None,
        source_scale: torch.Tensor | int | None,
        target_scale: torch.Tensor | int | None,
        self_scale: torch.Tensor | int | None,
        self_rows: int,
    ) -> None: ...

class BlockSum:
    def __init__(
        self,
        *,
        sum: Sum,
        element: hubwarp._native.dense.Element,
        addresses: torch.Tensor | int | None,
        x_stride: int,
        out_stride: int,
        self_column: int,
        beside: bool,
        out_bf16: bool,
        ones: bool,
    ) -> None: ...

class Attention:
    def __init__(
        self,
        *,
        x: torch.Tensor | int | None,
        out: torch.Tensor | int | None,
        width: int,
        heads: int,
        source_score: torch.Tensor | int | None,
        target_score: torch.Tensor | int | None,
        softmax: torch.Tensor | int | None,
        slope: float,
        dropout: float,
        seed: torch.Tensor | int | None,
        self_rows: int,
    ) -> None: ...

def activated_grad(
    on_gpu: bool,
    rows: Rows,
    launch: Launch,
    *,
    sum: BlockSum,
    epilogue: hubwarp._native.dense.Epilogue,
) -> None: ...
def activated_sum(
    on_gpu: bool,
    rows: Rows,
    launch: Launch,
    *,
    sum: BlockSum,
    epilogue: hubwarp._native.dense.Epilogue,
) -> None: ...
def attention(on_gpu: bool, rows: Rows, launch: Launch, *, attention: Attention) -> None: ...
def attention_by_source(
    on_gpu: bool,
    rows: Rows,
    launch: Launch,
    *,
    attention: Attention,
    grad_out: torch.Tensor | int | None,
    notes: torch.Tensor | int | None,
    grad_score: torch.Tensor | int | None,
    edge_ids: torch.Tensor | int | None,
    wide_edge_ids: bool,
    grad_x: torch.Tensor | int | None,
) -> None: ...
def attention_by_target(
    on_gpu: bool,
    rows: Rows,
    launch: Launch,
    *,
    attention: Attention,
    grad_out: torch.Tensor | int | None,
    notes: torch.Tensor | int | None,
    grad_score: torch.Tensor | int | None,
) -> None: ...
def block_sum(on_gpu: bool, rows: Rows, launch: Launch, *, sum: BlockSum) -> None: ...
def edge_dot(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    sources: torch.Tensor | int | None,
    targets: torch.Tensor | int | None,
    edges: int,
    at_source: torch.Tensor | int | None,
    at_target: torch.Tensor | int | None,
    width: int,
    out: torch.Tensor | int | None,
) -> None: ...
def max(
    on_gpu: bool,
    rows: Rows,
    launch: Launch,
    *,
    x: torch.Tensor | int | None,
    out: torch.Tensor | int | None,
    width: int,
    ties: torch.Tensor | int | None,
) -> None: ...
def max_grad(
    on_gpu: bool,
    rows: Rows,
    launch: Launch,
    *,
    x: torch.Tensor | int | None,
    out: torch.Tensor | int | None,
    width: int,
    share: torch.Tensor | int | None,
    grad_x: torch.Tensor | int | None,
) -> None: ...
def sum(on_gpu: bool, rows: Rows, launch: Launch, *, sum: Sum) -> None: ...

ACTIVATED_COLUMNS: int = 8
BIAS_COLUMNS: int = 8
STATE_PER_COLUMN: dict = {
    "sum": 1,
    "block_sum": 1,
    "activated_sum": 1,
    "activated_grad": 1,
    "max": 2,
    "max_grad": 1,
    "attention": 3,
    "attention_by_target": 1,
    "attention_by_source": 2,
}
with_cuda: bool = True
