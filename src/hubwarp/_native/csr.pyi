from __future__ import annotations
import numpy
import typing

__all__: list[str] = [
    "copy_rows",
    "count_ids",
    "depths",
    "scatter_edges",
    "search_rows",
    "sort_rows",
]

def copy_rows(
    indices: numpy.ndarray,
    starts: numpy.ndarray,
    relabel: numpy.ndarray | None,
    out_indptr: numpy.ndarray,
    out_indices: numpy.ndarray,
    threads: int,
) -> None: ...
def count_ids(ids: numpy.ndarray, counts: numpy.ndarray, threads: int) -> None: ...
def depths(
    indptr: numpy.ndarray,
    indices: numpy.ndarray,
    seeds: numpy.ndarray,
    hops: int,
    depth: numpy.ndarray,
    threads: int,
) -> None: ...
def scatter_edges(
    sources: numpy.ndarray,
    targets: numpy.ndarray,
    weights: numpy.ndarray | None,
    cursor: numpy.ndarray,
    out_indices: numpy.ndarray,
    out_weights: numpy.ndarray | None,
    threads: int,
) -> None: ...
def search_rows(
    indptr: numpy.ndarray,
    indices: numpy.ndarray,
    rows: numpy.ndarray,
    ids: numpy.ndarray,
    places: numpy.ndarray,
    threads: int,
) -> None: ...
def sort_rows(
    indptr: numpy.ndarray,
    indices: numpy.ndarray,
    weights: numpy.ndarray | None,
    distinct: numpy.ndarray,
    threads: int,
) -> None: ...
