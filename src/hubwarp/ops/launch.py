"""Handing a graph and tensors to the native traversal, and registering ops that do so."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hubwarp.graph.adjacency import Adjacency
from hubwarp.graph.native_call import addresses, current_stream, on_card
from hubwarp.ops import tuning


class Rows(NamedTuple):
    """An adjacency, flat, since a registered op takes only tensors and scalars."""

    indptr: Tensor
    indices: Tensor
    tasks: Tensor | None
    hubs: Tensor | None
    slots: int
    skip_loops: bool

    @property
    def size(self) -> int:
        return self.indptr.shape[0] - 1


def rows_of(edges: Adjacency, skip_loops: bool = False) -> Rows:
    return Rows(edges.indptr, edges.indices, *edges.schedule, skip_loops)


def rows_schema(prefix: str = "") -> str:
    kinds = ("Tensor", "Tensor", "Tensor?", "Tensor?", "SymInt", "bool")
    return ", ".join(
        f"{kind} {prefix}{name}" for kind, name in zip(kinds, Rows._fields, strict=True)
    )


def register(
    name: str, arguments: str, returns: str, run: Callable[..., Any], fake: Callable[..., Any]
) -> Any:
    """Defines `torch.ops.hubwarp.<name>`, which takes the fields of `Rows` and then `arguments`.

    `run` and `fake` get a `Rows` and the arguments; for `run`, every tensor is contiguous. This is
    the plain interface of torch.library, since `custom_op` adds Python layers to every call.
    """
    fields = len(Rows._fields)

    def on_device(*given: Any) -> Any:
        device = given[0].device
        rest = [_readable(v, device) if isinstance(v, Tensor) else v for v in given[fields:]]
        return run(Rows._make(given[:fields]), *rest)

    def on_fake(*given: Any) -> Any:
        return fake(Rows(*given[:fields]), *given[fields:])

    torch.library.define(f"hubwarp::{name}", f"({rows_schema()}, {arguments}) -> {returns}")
    torch.library.impl(f"hubwarp::{name}", ("cpu", "cuda"), on_device)
    torch.library.register_fake(f"hubwarp::{name}", on_fake)
    return getattr(torch.ops.hubwarp, name).default


def _readable(value: Tensor, device: torch.device) -> Tensor:
    if value.device != device:
        raise ValueError(f"a tensor is on {value.device} and the graph on {device}; move one")
    return value.contiguous()


def aligned(x: Tensor) -> Tensor:
    """`x`, or a copy if it is a view whose address does not suit 16-byte loads.

    Narrower loads would do, but would change the order of the sums, and so the last bits.
    """
    return x.clone() if x.is_cuda and x.data_ptr() % 16 else x


def vector_length(x: Tensor, unit: int) -> int:
    """The most columns to a load that divide `unit`."""
    widest = 16 // x.element_size() if x.is_cuda else 8
    return widest if unit % widest == 0 else 2 if unit % 2 == 0 else 1


def long_vector(rows: Rows, x: Tensor, unit: int) -> int | None:
    """The columns in 32 bytes, if they divide `unit` and the rows are short: half the threads."""
    length = 32 // x.element_size()
    short = tuning.has_short_rows(rows.size, rows.indices.shape[0])
    return length if x.is_cuda and short and unit % length == 0 else None


def traverse(
    kernel: Callable[..., None],
    rows: Rows,
    like: Tensor,
    vector: int,
    state_per_column: int,
    *arguments: Any,
    width: int | None = None,
    tiled: bool = True,
) -> None:
    """Runs a kernel of `_native.convolve` for features of the type, width and device of `like`.

    `state_per_column` is its functor's kStatePerColumn. Unless `tiled`, a short row gets a whole
    warp across its columns.
    """
    width, bf16 = like.shape[1] if width is None else width, like.dtype == torch.bfloat16
    size = rows.size
    num_tasks = size if rows.tasks is None else rows.tasks.shape[0]
    if num_tasks == 0 or width == 0:
        return
    partials, num_hubs = None, 0
    if rows.slots and rows.hubs is not None:
        partials = like.new_empty((rows.slots, width, state_per_column), dtype=torch.float32)
        num_hubs = rows.hubs.shape[0]
    native_rows = (*addresses(*rows[:4], partials), size, num_tasks, num_hubs, rows.skip_loops)

    if not like.is_cuda:
        launch = (False, bf16, vector, torch.get_num_threads(), 0, 0, 0, 0, 0)
        kernel(native_rows, launch, *addresses(*arguments))
        return
    layout = tuning.layout(size, rows.indices.shape[0], width // vector, tiled)
    counter = like.new_empty(1, dtype=torch.int64) if layout.pool_chunk else None
    device, pool = like.device, 0 if counter is None else counter.data_ptr()
    launch = (True, bf16, vector, *layout, pool, current_stream(device))
    on_card(device, kernel, native_rows, launch, *addresses(*arguments))
