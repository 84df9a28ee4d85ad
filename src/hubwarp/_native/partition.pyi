from __future__ import annotations
import numpy
import typing

__all__: list[str] = ["PaGraph", "Stream"]

class PaGraph:
    def __init__(
        self,
        indptr: numpy.ndarray,
        indices: numpy.ndarray,
        visits: numpy.ndarray,
        parts: int,
        hops: int,
        threads: int,
    ) -> None: ...
    def advance(self, owners: numpy.ndarray) -> int: ...

class Stream:
    def __init__(
        self,
        indptr: numpy.ndarray,
        indices: numpy.ndarray,
        train: numpy.ndarray,
        parts: int,
        hops: int,
        budget: int,
        threads: int,
    ) -> None: ...
    def run(self, order: numpy.ndarray, owners: numpy.ndarray, price: float) -> None: ...
