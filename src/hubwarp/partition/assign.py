"""This module decides which part trains each training node."""

import numpy as np

from hubwarp._native import partition as native
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import Csr, as_ids
from hubwarp.partition.metis import by_metis
from hubwarp.partition.stream import by_stream
from hubwarp.plugins import Plugin
from hubwarp.progress import progress
from hubwarp.runtime.host import thread_budget

METHODS = ("auto", "pagraph", "stream", "metis", "hash")

# At this product of training nodes and edges, PaGraph's rule takes some seconds. Its time grows
# with both.
_MOST_FOR_PAGRAPH = 5e11


def resolve(method: str, csr: Csr, num_train: int, parts: int, hops: int) -> str:
    """Returns the method to use. `auto` is decided by the sizes alone, never by a timing."""
    if method != "auto":
        return method
    quick = parts == 1 or hops == 1 or num_train * csr.num_edges <= _MOST_FOR_PAGRAPH
    return "pagraph" if quick else "stream"


def assign(csr: Csr, train: np.ndarray, parts: int, hops: int, method: str) -> list[np.ndarray]:
    """Returns each part's sorted training nodes. `train` must hold distinct ids of the graph."""
    train = np.sort(as_ids(train))
    method = resolve(method, csr, len(train), parts, hops)
    if parts == 1 or len(train) == 0:
        return [train] * parts
    if own := Plugin.named(method):
        owners = _by_plugin(own, csr, train, parts, hops)
    elif method == "pagraph":
        owners = _by_pagraph(csr, train, parts, hops)
    elif method == "hash" or len(train) <= parts:
        owners = _by_hash(train, parts)
    elif method == "metis":
        owners = by_metis(csr, train, parts)
    else:
        owners = by_stream(csr, train, parts, hops)
    return [train[owners == part] for part in range(parts)]


def _by_pagraph(csr: Csr, train: np.ndarray, parts: int, hops: int) -> np.ndarray:
    order = np.argsort(-csr.out_degree()[train], kind="stable")
    visits = train[order]
    chosen = np.empty(len(train), np.int32)
    greedy = native.PaGraph(csr.indptr, csr.indices, visits, parts, hops, thread_budget())
    with progress("partition", len(train), "nodes") as advance:
        while assigned := greedy.advance(chosen):
            advance(assigned)
    owners = np.empty_like(chosen)
    owners[order] = chosen
    return owners


def _by_plugin(method: Plugin, csr: Csr, train: np.ndarray, parts: int, hops: int) -> np.ndarray:
    function = method.load()
    with method.blamed():
        owners = np.asarray(function(csr.adjacency(), train.copy(), parts, hops))
    if owners.shape != train.shape or not np.isin(owners, np.arange(parts)).all():
        raise HubwarpError(
            f"{method} gives the shape {owners.shape}, or a part that does not exist; return a "
            f"part from 0 to {parts - 1} for each of the {len(train)} training nodes"
        )
    return owners


def _by_hash(train: np.ndarray, parts: int) -> np.ndarray:
    """Deals the nodes out evenly in the order of a multiplicative hash, ignoring the edges."""
    owners = np.empty(len(train), np.int32)
    order = np.argsort(train.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15))
    owners[order] = np.arange(len(train)) % parts
    return owners
