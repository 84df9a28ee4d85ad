"""Which part trains each training vertex."""

import numpy as np

from hubwarp._native import partition as native
from hubwarp.graph.csr import Csr, as_ids
from hubwarp.progress import progress

METHODS = ("auto", "pagraph", "hash")

_VERTICES_AT_ONCE = 256


def resolve(method: str) -> str:
    return "pagraph" if method == "auto" else method


def assign(csr: Csr, train: np.ndarray, parts: int, hops: int, method: str) -> list[np.ndarray]:
    """Each part's training vertices, ascending. `train` must be distinct ids of the graph."""
    train = np.sort(as_ids(train))
    if parts == 1:
        return [train]
    owners = _by_hash(train, parts) if method == "hash" else _by_pagraph(csr, train, parts, hops)
    return [train[owners == part] for part in range(parts)]


def _by_pagraph(csr: Csr, train: np.ndarray, parts: int, hops: int) -> np.ndarray:
    order = np.argsort(-csr.out_degree()[train], kind="stable")
    visits, chosen = train[order], np.empty(len(train), np.int32)
    greedy = native.PaGraph(csr.indptr, csr.indices, len(train), parts, hops)
    with progress("partition", len(train), "vertices") as advance:
        for first in range(0, len(train), _VERTICES_AT_ONCE):
            piece = slice(first, first + _VERTICES_AT_ONCE)
            greedy.assign(visits[piece], chosen[piece])
            advance(len(visits[piece]))
    owners = np.empty_like(chosen)
    owners[order] = chosen
    return owners


def _by_hash(train: np.ndarray, parts: int) -> np.ndarray:
    """Deals the vertices out in the order of a multiplicative hash: even, and blind to edges."""
    owners = np.empty(len(train), np.int32)
    order = np.argsort(train.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15))
    owners[order] = np.arange(len(train)) % parts
    return owners
