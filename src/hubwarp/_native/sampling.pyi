from __future__ import annotations
import collections.abc
import numpy
import numpy.typing
import typing

__all__: list[str] = ["Sampler", "key", "link_batch"]

class Sampler:
    def __init__(
        self, indptr: numpy.ndarray, indices: numpy.ndarray, weights: numpy.ndarray | None
    ) -> None: ...
    def cut(
        self, targets: numpy.ndarray, max_sources: int, max_edges: int
    ) -> numpy.typing.NDArray[numpy.int64]: ...
    def draw(
        self,
        targets: numpy.ndarray,
        fanout: int,
        labor: bool,
        key: int,
        hidden: numpy.ndarray,
        with_edge_ids: bool,
        threads: int,
    ) -> tuple[
        numpy.typing.NDArray[numpy.int64],
        numpy.typing.NDArray[numpy.int32],
        numpy.typing.NDArray[numpy.float32],
        numpy.typing.NDArray[numpy.int64],
        numpy.typing.NDArray[numpy.int32],
    ]: ...

def key(counters: collections.abc.Sequence[int]) -> int: ...
def link_batch(
    *,
    starts: numpy.ndarray,
    indptr: numpy.ndarray,
    indices: numpy.ndarray,
    directed: bool,
    sides: numpy.ndarray | None,
    candidates: numpy.ndarray,
    numbers: numpy.ndarray,
    negatives: int,
    key: int,
    hides: bool,
) -> tuple[
    numpy.typing.NDArray[numpy.int32],
    numpy.typing.NDArray[numpy.int32],
    numpy.typing.NDArray[numpy.int64],
    numpy.typing.NDArray[numpy.int32],
]: ...
