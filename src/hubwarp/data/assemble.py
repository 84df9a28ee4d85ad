"""This module turns what a reader returns into the arrays and the record of a store."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hubwarp.config.dataset import Dataset
from hubwarp.config.sources import SyntheticSource
from hubwarp.data.columns.features import WrittenFeatures
from hubwarp.data.columns.structural import STRUCTURAL, structural_features
from hubwarp.data.raw import FeatureSet, RawGraph, checked_nodes, checked_weights
from hubwarp.data.report import describe
from hubwarp.data.splits.targets import Targets
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import Csr
from hubwarp.progress import log
from hubwarp.result_versions import made_by
from hubwarp.store.builder import WeightClash, build_csr
from hubwarp.store.encoding import CONSTANT, Encoding, Reading
from hubwarp.store.identity import seal
from hubwarp.store.record import EventsRecord, NodeType, Relation, StoreRecord
from hubwarp.store.store import NODE_TIMES_FILE


class WrittenEdges(NamedTuple):
    """A store's edges, and what its record says of them."""

    csr: Csr
    removed: dict[str, int]
    """The numbers of loops and of repeated edges that were removed."""
    arrays: list[str]
    """The names of the `EDGE_ARRAYS` that were written."""
    events: EventsRecord | None = None


class Assembled(NamedTuple):
    """The edges and features that `assemble` wrote for a store."""

    edges: WrittenEdges
    features: WrittenFeatures


def assemble(
    raw: RawGraph,
    targets: Targets,
    folder: Path,
    write_features: Callable[[RawGraph, Path], WrittenFeatures],
    write_edges: Callable[[], WrittenEdges],
    *,
    featureless: bool,
) -> Assembled:
    """Writes a store's labels, split, ids, features and edges into `folder`.

    A graph without features gets structural ones, or one constant column if `featureless` is set.
    """
    raw.names().write(folder)
    targets.write(folder)
    if raw.typing and raw.typing.node_times is not None:
        np.save(folder / NODE_TIMES_FILE, raw.typing.node_times)
    if not any(raw.feature_sets()):
        edges = write_edges()
        everyone = np.arange(raw.num_nodes)
        if featureless:
            made = FeatureSet([np.ones((raw.num_nodes, 1), np.float32)], 1, everyone, [CONSTANT])
        else:
            made = FeatureSet(structural_features(edges.csr), len(STRUCTURAL), everyone, STRUCTURAL)
        fitted = write_features(replace(raw, tables=[made]), folder)
    else:
        fitted = write_features(raw, folder)
        edges = write_edges()
    return Assembled(edges, fitted)


def write_static(raw: RawGraph, folder: Path, directed: bool) -> WrittenEdges:
    """Stores the edges of a static graph, without loops and repeats."""
    repeats = raw.reading.get("repeats")
    drops = raw.reading.get("unknown_nodes") == "drop"
    weights = None if raw.weights is None else checked_weights(raw.weights)
    if weights is None and repeats not in (None, "count"):
        raise HubwarpError(
            f"`edges.repeats: {repeats}` needs weights", "set `edges.weight`, or use count"
        )
    dropped = 0
    times = None if raw.typing else raw.times  # Only a task on links reads a static graph's times.

    def edges() -> Iterator[np.ndarray]:
        """Yields checked blocks of edges, in which an edge to drop has become a loop.

        The loop keeps the edges aligned with their weights and times, and `build_csr` removes it.
        """
        nonlocal dropped
        for block in raw.edges:
            if drops:
                unknown = block.min(axis=0) < 0
                dropped += int(np.count_nonzero(unknown))
                block = np.where(unknown, 0, block)
            yield checked_nodes(block, raw.num_nodes, "the edges")

    try:
        csr, removed = build_csr(
            folder,
            raw.num_nodes,
            edges(),
            weights,
            directed=directed,
            repeats=repeats,
            times=times,
        )
    except WeightClash as clash:
        if raw.find_edge is None or raw.ids is None:
            names = clash.ends if raw.ids is None else raw.ids[list(clash.ends)]
            raise HubwarpError(clash.told_with(*names)) from None
        directions = [clash.ends] if directed else [clash.ends, clash.ends[::-1]]
        where, (source, target) = raw.find_edge(directions)
        fix = "set `edges.repeats` to sum, mean or max"
        message = f"{where}: {clash.told_with(raw.ids[source], raw.ids[target], fix)}"
        raise HubwarpError(message, key="edges.repeats", value="sum") from None
    if drops:
        log.info("%s edges have an end that the features lack, and are dropped", f"{dropped:,}")
    arrays = {"weights": csr.weights, "times": times}
    removed["loops_removed"] -= dropped
    return WrittenEdges(csr, removed, [name for name, each in arrays.items() if each is not None])


def write_record(
    dataset: Dataset,
    raw: RawGraph,
    targets: Targets,
    written: Assembled,
    hashes: dict[str, str],
    folder: Path,
) -> StoreRecord:
    """Writes the store's record, and returns it."""
    source = dataset.source
    (csr, removed, edge_arrays, events), features = written
    counts, degree = describe(csr, removed)
    types = _node_types(raw, features.encodings)
    relations = [Relation(name="edge", source=0, target=len(types) - 1)]
    distinct = csr.num_edges if source.directed else csr.num_edges // 2
    meta = StoreRecord(
        id="",
        name=dataset.name,
        synthetic=dataset.synthetic or isinstance(source, SyntheticSource),
        nodes=csr.num_nodes,
        edges=csr.num_edges,
        node_types=types,
        relations=list(raw.typing.relations) if raw.typing else relations,
        typed=raw.typing.schema if raw.typing else None,
        directed=source.directed,
        edge_arrays=edge_arrays,
        width=features.width,
        nonzeros=features.nonzeros,
        dtype=source.dtype if features.nonzeros is None else "fp32",
        normalize=source.normalize,
        structural=not any(raw.feature_sets()),
        order="given",
        counts=counts,
        degree=degree,
        reading=Reading.model_validate(raw.reading),
        examples=targets.record if events else targets.with_edges(distinct),
        hashes=hashes,
        **made_by("import"),
    )
    return seal(folder, meta.model_copy(update={"events": events}) if events else meta)


def _node_types(raw: RawGraph, encodings: Sequence[Encoding | None]) -> list[NodeType]:
    """Describes the types. Their columns lie side by side, unless all types share one encoding."""
    types = []
    column = 0
    for (name, nodes), encoding in zip(raw.node_types.items(), cycle(encodings)):
        types.append(NodeType(name=name, nodes=nodes, features=encoding, first_column=column))
        if encoding and len(encodings) > 1:
            column += encoding.width
    return types
