from __future__ import annotations
import numpy
import typing
__all__: list[str] = ['PaGraph', 'Stream']
class PaGraph:
    def __init__(self, indptr: numpy.ndarray, indices: numpy.ndarray, visits: numpy.ndarray, parts: typing.SupportsInt | typing.SupportsIndex, hops: typing.SupportsInt | typing.SupportsIndex, threads: typing.SupportsInt | typing.SupportsIndex) -> None:
        ...
    def advance(self, owners: numpy.ndarray) -> int:
        ...
class Stream:
    def __init__(self, indptr: numpy.ndarray, indices: numpy.ndarray, train: numpy.ndarray, parts: typing.SupportsInt | typing.SupportsIndex, hops: typing.SupportsInt | typing.SupportsIndex, budget: typing.SupportsInt | typing.SupportsIndex, threads: typing.SupportsInt | typing.SupportsIndex) -> None:
        ...
    def run(self, order: numpy.ndarray, owners: numpy.ndarray, price: typing.SupportsFloat | typing.SupportsIndex) -> None:
        ...
