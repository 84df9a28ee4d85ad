"""Tables of pairs of nodes: held-out links, their negatives, and pairs to score."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from hubwarp.config.tables import EdgeFile, PairFile
from hubwarp.datasets.tables.ends import edge_columns
from hubwarp.datasets.tables.header import Clues
from hubwarp.datasets.tables.ids import TEXT, joined, read_ids
from hubwarp.datasets.tables.nodes import Nodes
from hubwarp.datasets.tables.opening import open_table
from hubwarp.errors import HubwarpError
from hubwarp.graph.store import SIDES, Reading


class NodesById:
    """Finds the nodes that one end of a pair may name: all of a graph's, or those of one side."""

    def __init__(self, ids: np.ndarray, nodes: np.ndarray, kind: str) -> None:
        own = pa.array(ids[nodes], pa.int64() if ids.dtype.kind in "iu" else TEXT)
        self.kind, self._sorted = kind, Nodes(own, "")
        self._nodes = np.full(len(self._sorted) + 1, -1, np.int32)  # The last is for no node.
        self._nodes[self._sorted.find(own)] = nodes

    @classmethod
    def of_ends(cls, ids: np.ndarray, sides: np.ndarray | None) -> list["NodesById"]:
        """For the sources, and for the targets."""
        if sides is None:
            return [cls(ids, np.arange(len(ids)), "node")] * 2
        return [cls(ids, np.flatnonzero(sides == at), side) for at, side in enumerate(SIDES)]

    def find(self, ids: pa.Array) -> np.ndarray:
        return self._nodes[self._sorted.find(ids)]

    def has(self, cell: str) -> bool:
        return self._sorted.has(cell)


class PairTable:
    """A file's pairs, as the user's ids. Its columns are found as the graph's `edges` were."""

    def __init__(
        self, paths: Sequence[Path], spec: PairFile, edges: Reading, ends: Sequence[NodesById] = ()
    ) -> None:
        as_edges = EdgeFile.parse(spec.changed() | {"weight": False})
        clues = Clues((), lambda cell: any(each.has(cell) for each in ends)) if ends else Clues()
        self._table = table = open_table(paths, as_edges, clues)
        columns = edge_columns(table, as_edges, edges)
        places, parts = [columns[end] for end in SIDES], list[list[pa.Array]]()
        for first, cells in table.batches(places):
            pairs = zip(places, cells, strict=True)
            parts.append([read_ids(table, at, first, each) for at, each in pairs])
        self.ids = [joined([part[end] for part in parts]) for end in range(2)]
        """The sources, and the targets."""
        if len(self.ids[0]) == 0:
            raise HubwarpError(f"{table.path} has no pairs; add some")

    def nodes(self, ends: Sequence[NodesById], fix: str | None) -> np.ndarray:
        """int32 [pairs, 2]. An unknown id is refused with this `fix`, or without one is -1."""
        pairs = np.stack([each.find(ids) for each, ids in zip(ends, self.ids, strict=True)], axis=1)
        if fix and pairs.min() < 0:
            row, end = divmod(int((pairs < 0).argmax()), 2)
            told = f"the graph has no {ends[end].kind} '{self.ids[end][row]}'; {fix}"
            raise self._table.fault(row, told)
        return pairs
