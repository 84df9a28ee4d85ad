from __future__ import annotations
import hubwarp._native.dense
import torch
import typing

__all__: list[str] = [
    "ACTIVATED_COLUMNS",
    "Attention",
    "BIAS_COLUMNS",
    "BlockSum",
    "EdgeDropout",
    "EdgeScore",
    "ForwardEdges",
    "HeadAttention",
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
    "head_attention",
    "head_attention_by_source",
    "head_attention_by_target",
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
        scales: torch.Tensor | int | None,
        x_stride: int,
        out_stride: int,
        self_column: int,
        beside: bool,
        out_bf16: bool,
        ones: bool,
    ) -> None: ...

class EdgeDropout:
    def __init__(self, *, rate: float, seed: torch.Tensor | int | None) -> None: ...

class ForwardEdges:
    def __init__(self, *, ids: torch.Tensor | int | None, wide: bool) -> None: ...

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
        dropout: EdgeDropout,
        self_rows: int,
    ) -> None: ...

class EdgeScore:
    """
    Members:

      dot

      gatv2

      gat
    """

    __members__: typing.ClassVar[dict[str, EdgeScore]]
    dot: typing.ClassVar[EdgeScore]
    gat: typing.ClassVar[EdgeScore]
    gatv2: typing.ClassVar[EdgeScore]
    @typing.overload
    def __eq__(self, other: EdgeScore) -> bool: ...
    @typing.overload
    def __eq__(self, other: typing.Any) -> bool: ...
    def __getstate__(self) -> int: ...
    def __hash__(self) -> int: ...
    def __index__(self) -> int: ...
    def __init__(self, value: int) -> None: ...
    def __int__(self) -> int: ...
    @typing.overload
    def __ne__(self, other: EdgeScore) -> bool: ...
    @typing.overload
    def __ne__(self, other: typing.Any) -> bool: ...
    def __repr__(self) -> str: ...
    def __setstate__(self, state: int) -> None: ...
    def __str__(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def value(self) -> int: ...

class HeadAttention:
    def __init__(
        self,
        *,
        score: EdgeScore,
        value: torch.Tensor | int | None,
        key: torch.Tensor | int | None,
        query: torch.Tensor | int | None,
        vector: torch.Tensor | int | None,
        out: torch.Tensor | int | None,
        softmax: torch.Tensor | int | None,
        heads: int,
        head_width: int,
        span_bits: int,
        width: int,
        slope: float,
        scale: float,
        dropout: EdgeDropout,
        self_rows: int,
    ) -> None: ...

def activated_grad(
    on_gpu: bool,
    rows: Rows,
    launch: Launch,
    *,
    sum: BlockSum,
    epilogue: hubwarp._native.dense.Epilogue,
    passed: torch.Tensor | int | None,
) -> None: ...
def activated_sum(
    on_gpu: bool,
    rows: Rows,
    launch: Launch,
    *,
    sum: BlockSum,
    epilogue: hubwarp._native.dense.Epilogue,
    passed: torch.Tensor | int | None,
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
    forward_edges: ForwardEdges,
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
def head_attention(
    on_gpu: bool, rows: Rows, launch: Launch, *, attention: HeadAttention
) -> None: ...
def head_attention_by_source(
    on_gpu: bool,
    rows: Rows,
    launch: Launch,
    *,
    attention: HeadAttention,
    grad_out: torch.Tensor | int | None,
    notes: torch.Tensor | int | None,
    forward_edges: ForwardEdges,
    grad_value: torch.Tensor | int | None,
    grad_key: torch.Tensor | int | None,
) -> None: ...
def head_attention_by_target(
    on_gpu: bool,
    rows: Rows,
    launch: Launch,
    *,
    attention: HeadAttention,
    grad_out: torch.Tensor | int | None,
    notes: torch.Tensor | int | None,
    grad_query: torch.Tensor | int | None,
    grad_vector: torch.Tensor | int | None,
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
    "head_attention": 2,
    "head_attention_by_target": 2,
    "head_attention_by_source": 2,
}
with_cuda: bool = True
