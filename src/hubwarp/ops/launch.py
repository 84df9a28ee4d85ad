"""This module hands a graph and tensors to the native traversal, and registers ops that do so."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, Concatenate, NamedTuple, get_args, get_type_hints

import torch
from torch import Tensor

from hubwarp._native import convolve
from hubwarp.graph.adjacency import Adjacency
from hubwarp.graph.native_call import P, current_stream, explained, made_current
from hubwarp.ops import tuning

_SCHEMA_TYPES = {
    Tensor: "Tensor",
    Tensor | None: "Tensor?",
    int: "SymInt",
    float: "float",
    bool: "bool",
    str: "str",
}


class Rows(NamedTuple):
    """An adjacency as flat fields, since a registered op takes only tensors and scalars."""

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


def registered(op: Callable[..., Iterator[Any]]) -> Any:
    """Turns a function into `torch.ops.hubwarp.<name>`, with a schema from its annotations.

    The function allocates its outputs, yields them, and then launches the kernels that fill them.
    The compiler needs only the outputs' shapes, and so stops at the yield.

    The first parameter is a `Rows`. Callers unpack every named tuple into its fields, and the
    function receives the tuple, with contiguous tensors. This is the plain interface of
    torch.library, since `custom_op` adds Python layers to every call.
    """
    parameters = get_type_hints(op)
    (yielded,) = get_args(parameters.pop("return"))
    schema: list[str] = []
    places: list[tuple[Any, int | slice]] = []
    for parameter, kind in parameters.items():
        first = len(schema)
        if kind in _SCHEMA_TYPES:
            schema.append(f"{_SCHEMA_TYPES[kind]} {parameter}")
            places.append((None, first))
        else:
            fields = get_type_hints(kind).items()
            schema += [f"{_SCHEMA_TYPES[each]} {parameter}_{field}" for field, each in fields]
            places.append((kind, slice(first, len(schema))))
    num_row_fields = len(Rows._fields)

    def begun(given: tuple[Any, ...]) -> Iterator[Any]:
        return op(*[kind._make(given[at]) if kind else given[at] for kind, at in places])

    def run(*given: Any) -> Any:
        device = given[0].device
        rest = [
            _readable(v, device) if isinstance(v, Tensor) else v for v in given[num_row_fields:]
        ]
        (outputs,) = begun((*given[:num_row_fields], *rest))
        return outputs

    name = op.__name__.lstrip("_")
    returns = ", ".join("Tensor" for _ in get_args(yielded) or [yielded])
    torch.library.define(f"hubwarp::{name}", f"({', '.join(schema)}) -> ({returns})")
    torch.library.impl(f"hubwarp::{name}", ("cpu", "cuda"), run)
    torch.library.register_fake(f"hubwarp::{name}", lambda *given: next(begun(given)))
    return getattr(torch.ops.hubwarp, name).default


def _readable(value: Tensor, device: torch.device) -> Tensor:
    if value.device != device:
        raise ValueError(f"a tensor is on {value.device} and the graph on {device}; move one")
    return value.contiguous()


def aligned(x: Tensor) -> Tensor:
    """Returns `x`, or a copy if `x` is a view whose address does not suit 16-byte loads.

    Narrower loads would do, but would change the order of the sums, and so the last bits.
    """
    return x.clone() if x.is_cuda and x.data_ptr() % 16 else x


def vector_length(x: Tensor, unit: int) -> int:
    """Returns how many columns one load reads: the largest supported count that divides `unit`."""
    widest = 16 // x.element_size() if x.is_cuda else 8
    if unit % widest == 0:
        return widest
    return 2 if unit % 2 == 0 else 1


def long_vector(rows: Rows, x: Tensor, unit: int) -> int | None:
    """Returns the number of columns in 32 bytes, or None where such long loads do not suit.

    They suit short rows on a GPU, if the number divides `unit`, and need half the threads.
    """
    length = 32 // x.element_size()
    short = tuning.has_short_rows(rows.size, rows.indices.shape[0])
    return length if x.is_cuda and short and unit % length == 0 else None


class Traversal(NamedTuple):
    """A pass of a kernel of `_native.convolve` over some rows."""

    rows: Rows
    like: Tensor
    """Any tensor of the features' type and device."""
    width: int
    vector: int
    """The number of columns that one load reads."""
    tiled: bool = True
    """Whether short rows are cut into column tiles. If not, each gets a whole warp's width."""
    least_lanes: int = 1
    """The number of threads across the columns that must lie in one warp."""

    def run(
        self,
        kernel: Callable[Concatenate[bool, convolve.Rows, convolve.Launch, P], None],
        /,
        *arguments: P.args,
        **keywords: P.kwargs,
    ) -> None:
        rows = self.rows
        like = self.like
        width = self.width
        num_tasks = rows.size if rows.tasks is None else rows.tasks.shape[0]
        if num_tasks == 0 or width == 0:
            return
        partials = None
        num_hubs = 0
        if rows.slots and rows.hubs is not None:
            state = convolve.STATE_PER_COLUMN[kernel.__name__]
            partials = like.new_empty((rows.slots, width, state), dtype=torch.float32)
            num_hubs = rows.hubs.shape[0]
        native_rows = convolve.Rows(
            indptr=rows.indptr,
            indices=rows.indices,
            tasks=rows.tasks,
            hubs=rows.hubs,
            partials=partials,
            size=rows.size,
            num_tasks=num_tasks,
            num_hubs=num_hubs,
            skip_loops=rows.skip_loops,
        )
        on_gpu = like.is_cuda
        if on_gpu:
            loads = width // self.vector
            edges = rows.indices.shape[0]
            layout = tuning.layout(rows.size, edges, loads, self.tiled, self.least_lanes)
        else:
            layout = tuning.ThreadLayout(torch.get_num_threads(), lanes=0, ways=0, pool_chunk=0)
        counter = like.new_empty(1, dtype=torch.int64) if layout.pool_chunk else None
        launch = convolve.Launch(
            bf16=like.dtype == torch.bfloat16,
            vector=self.vector,
            threads=layout.threads,
            lanes=layout.lanes,
            ways=layout.ways,
            pool_chunk=layout.pool_chunk,
            pool_counter=counter,
            stream=current_stream(like.device) if on_gpu else None,
        )
        with made_current(like.device) if on_gpu else nullcontext():
            try:
                kernel(on_gpu, native_rows, launch, *arguments, **keywords)
            except RuntimeError as error:
                raise explained(error, like.device) from None


def plain_traversal(rows: Rows, x: Tensor) -> Traversal:
    """Returns a traversal of whole rows of `x`, with the longest loads that the rows allow."""
    return Traversal(rows, x, x.shape[1], vector_length(x, x.shape[1]))
