from __future__ import annotations
import collections.abc
import torch
import typing

__all__: list[str] = [
    "Activation",
    "Element",
    "Epilogue",
    "MOST_FLATTENED",
    "Norm",
    "StridedMatrix",
    "Sweep",
    "WIDEST_IN_ONE_PASS",
    "add_stripes",
    "collect",
    "column_grad_sums",
    "column_moments",
    "column_sums",
    "column_total",
    "epilogue",
    "epilogue_grad",
    "flatten",
    "head_sum",
    "relu_grad",
    "row_moments",
    "score",
    "score_grad",
]

class StridedMatrix:
    def __init__(
        self,
        *,
        at: torch.Tensor | int | None,
        columns: int,
        row_stride: int,
        column_stride: int,
        first: int,
    ) -> None: ...

class Element:
    """
    Members:

      float32

      bfloat16

      float16

      int8
    """

    __members__: typing.ClassVar[dict[str, Element]]
    bfloat16: typing.ClassVar[Element]
    float16: typing.ClassVar[Element]
    float32: typing.ClassVar[Element]
    int8: typing.ClassVar[Element]
    @typing.overload
    def __eq__(self, other: Element) -> bool: ...
    @typing.overload
    def __eq__(self, other: typing.Any) -> bool: ...
    def __getstate__(self) -> int: ...
    def __hash__(self) -> int: ...
    def __index__(self) -> int: ...
    def __init__(self, value: int) -> None: ...
    def __int__(self) -> int: ...
    @typing.overload
    def __ne__(self, other: Element) -> bool: ...
    @typing.overload
    def __ne__(self, other: typing.Any) -> bool: ...
    def __repr__(self) -> str: ...
    def __setstate__(self, state: int) -> None: ...
    def __str__(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def value(self) -> int: ...

class Norm:
    """
    Members:

      none

      layer

      batch
    """

    __members__: typing.ClassVar[dict[str, Norm]]
    batch: typing.ClassVar[Norm]
    layer: typing.ClassVar[Norm]
    none: typing.ClassVar[Norm]
    @typing.overload
    def __eq__(self, other: Norm) -> bool: ...
    @typing.overload
    def __eq__(self, other: typing.Any) -> bool: ...
    def __getstate__(self) -> int: ...
    def __hash__(self) -> int: ...
    def __index__(self) -> int: ...
    def __init__(self, value: int) -> None: ...
    def __int__(self) -> int: ...
    @typing.overload
    def __ne__(self, other: Norm) -> bool: ...
    @typing.overload
    def __ne__(self, other: typing.Any) -> bool: ...
    def __repr__(self) -> str: ...
    def __setstate__(self, state: int) -> None: ...
    def __str__(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def value(self) -> int: ...

class Activation:
    """
    Members:

      identity

      relu

      gelu

      elu

      leaky_relu
    """

    __members__: typing.ClassVar[dict[str, Activation]]
    elu: typing.ClassVar[Activation]
    gelu: typing.ClassVar[Activation]
    identity: typing.ClassVar[Activation]
    leaky_relu: typing.ClassVar[Activation]
    relu: typing.ClassVar[Activation]
    @typing.overload
    def __eq__(self, other: Activation) -> bool: ...
    @typing.overload
    def __eq__(self, other: typing.Any) -> bool: ...
    def __getstate__(self) -> int: ...
    def __hash__(self) -> int: ...
    def __index__(self) -> int: ...
    def __init__(self, value: int) -> None: ...
    def __int__(self) -> int: ...
    @typing.overload
    def __ne__(self, other: Activation) -> bool: ...
    @typing.overload
    def __ne__(self, other: typing.Any) -> bool: ...
    def __repr__(self) -> str: ...
    def __setstate__(self, state: int) -> None: ...
    def __str__(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def value(self) -> int: ...

class Sweep:
    def __init__(
        self,
        *,
        rows: int,
        width: int,
        heads: int,
        element: Element,
        vector: int,
        stripes: int,
        sums: torch.Tensor | int | None,
    ) -> None: ...

class Epilogue:
    def __init__(
        self,
        *,
        sweep: Sweep,
        x: torch.Tensor | int | None,
        shift: torch.Tensor | int | None,
        norm: Norm,
        weight: torch.Tensor | int | None,
        bias: torch.Tensor | int | None,
        eps: float,
        moments: torch.Tensor | int | None,
        live: torch.Tensor | int | None,
        activation: Activation,
        key: torch.Tensor | int | None,
        dropped: int,
        out: torch.Tensor | int | None,
    ) -> None: ...

def add_stripes(
    queue: tuple[bool, int, torch.Tensor | int | None],
    sums: torch.Tensor | int | None,
    stripes: int,
    count: int,
    out: torch.Tensor | int | None,
) -> None: ...
def collect(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    sweep: Sweep,
    addresses: torch.Tensor | int | None,
    scales: torch.Tensor | int | None,
    out: torch.Tensor | int | None,
    out_bf16: bool,
) -> None: ...
def column_grad_sums(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    epilogue: Epilogue,
    grad_out: torch.Tensor | int | None,
    grad_moments: torch.Tensor | int | None,
) -> None: ...
def column_moments(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    epilogue: Epilogue,
    all_rows: int,
    totals: torch.Tensor | int | None,
    running_mean: torch.Tensor | int | None,
    running_var: torch.Tensor | int | None,
    batches: torch.Tensor | int | None,
    momentum: float,
) -> None: ...
def column_sums(
    queue: tuple[bool, int, torch.Tensor | int | None], *, epilogue: Epilogue
) -> None: ...
def column_total(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    sweep: Sweep,
    x: torch.Tensor | int | None,
) -> None: ...
def epilogue(queue: tuple[bool, int, torch.Tensor | int | None], *, epilogue: Epilogue) -> None: ...
def epilogue_grad(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    epilogue: Epilogue,
    grad_out: torch.Tensor | int | None,
    grad_moments: torch.Tensor | int | None,
) -> None: ...
def flatten(
    queue: tuple[bool, int, torch.Tensor | int | None],
    matrices: collections.abc.Sequence[StridedMatrix],
    values: int,
    out: torch.Tensor | int | None,
) -> None: ...
def head_sum(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    sweep: Sweep,
    x: torch.Tensor | int | None,
    out: torch.Tensor | int | None,
) -> None: ...
def relu_grad(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    epilogue: Epilogue,
    grad_out: torch.Tensor | int | None,
    grad_moments: torch.Tensor | int | None,
) -> None: ...
def row_moments(
    queue: tuple[bool, int, torch.Tensor | int | None], *, epilogue: Epilogue
) -> None: ...
def score(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    sweep: Sweep,
    x: torch.Tensor | int | None,
    targets: int,
    source_vector: torch.Tensor | int | None,
    target_vector: torch.Tensor | int | None,
    scores: torch.Tensor | int | None,
) -> None: ...
def score_grad(
    queue: tuple[bool, int, torch.Tensor | int | None],
    *,
    sweep: Sweep,
    x: torch.Tensor | int | None,
    targets: int,
    source_vector: torch.Tensor | int | None,
    target_vector: torch.Tensor | int | None,
    scores: torch.Tensor | int | None,
    grad_x: torch.Tensor | int | None,
) -> None: ...

MOST_FLATTENED: int = 64
WIDEST_IN_ONE_PASS: int = 512
