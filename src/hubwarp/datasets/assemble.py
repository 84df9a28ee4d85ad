"""From what a reader returns to the arrays of a store."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hubwarp.datasets.features import WrittenFeatures
from hubwarp.datasets.raw import RawGraph, checked_ids, checked_nodes, checked_weights
from hubwarp.datasets.structural import STRUCTURAL, structural_features
from hubwarp.datasets.targets import Targets
from hubwarp.errors import HubwarpError
from hubwarp.graph.builder import WeightClash, build_csr
from hubwarp.graph.csr import MAX_NODES, Csr
from hubwarp.graph.store import write_node_arrays


class Assembled(NamedTuple):
    """What was written for a store."""

    csr: Csr
    removed: dict[str, int]
    """The numbers of loops and of repeated edges."""
    features: WrittenFeatures


def check_size(nodes: int) -> None:
    if nodes >= MAX_NODES:
        raise HubwarpError(f"{nodes:,} nodes are too many; the limit is {MAX_NODES - 1:,}")
    if nodes < 1:
        raise HubwarpError("the graph has no nodes; check that its files are not empty")


def assemble(
    raw: RawGraph,
    targets: Targets,
    folder: Path,
    write_features: Callable[[RawGraph, Path], WrittenFeatures],
    *,
    directed: bool,
) -> Assembled:
    """Writes the arrays."""
    write_node_arrays(folder, targets.labels, targets.split, checked_ids(raw))
    if raw.features is None:
        csr, removed = _write_edges(raw, folder, directed)
        rows = structural_features(csr)
        fitted = write_features(
            replace(raw, features=rows, width=len(STRUCTURAL), columns=STRUCTURAL), folder
        )
    else:
        fitted = write_features(raw, folder)
        csr, removed = _write_edges(raw, folder, directed)
    return Assembled(csr, removed, fitted)


def _write_edges(raw: RawGraph, folder: Path, directed: bool) -> tuple[Csr, dict[str, int]]:
    edges = (checked_nodes(block, raw.num_nodes, "the edges") for block in raw.edges)
    weights = None if raw.weights is None else checked_weights(raw.weights)
    try:
        return build_csr(folder, raw.num_nodes, edges, weights, directed=directed)
    except WeightClash as clash:
        where = f"{raw.find_edge(*clash.ends)}: " if raw.find_edge else ""
        names = clash.ends if raw.ids is None else raw.ids[list(clash.ends)]
        raise HubwarpError(where + clash.told_with(*names)) from None
