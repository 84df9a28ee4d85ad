"""The graph store: a folder of mapped arrays and a record. docs/formats.md describes it."""

from pathlib import Path

import numpy as np

from hubwarp.files import Record
from hubwarp.graph.arrays import map_array, map_csr

STORE = Record("hubwarp-graph", 1, "meta.json")
SPLITS = ("none", "train", "valid", "test")
"""The names of the codes in `split.npy`."""


class GraphStore:
    def __init__(self, folder: Path) -> None:
        self.folder, self.meta = folder, STORE.read(folder)
        self.id: str = self.meta["id"]
        """Equal for stores of equal content. What is made from a store records it."""
        nodes = self.meta["nodes"]
        self.csr = map_csr(folder, nodes, self.meta["edges"], weighted=self.meta["weighted"])
        self.features = map_array(folder / "features.npy", np.float32, (nodes, self.meta["width"]))
        self.labels = map_array(folder / "labels.npy", np.int32, (nodes,))
        """Positions in `classes`, and -1 for a node without a label."""
        self.split = map_array(folder / "split.npy", np.int8, (nodes,))
        self.ids = map_array(folder / "ids.npy", None, (nodes,))
        """The user's own id of each vertex."""
        self.classes: list[str] = self.meta["classes"]

    def nodes_in(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.split == SPLITS.index(split)).astype(np.int32)


def write_node_arrays(folder: Path, labels: np.ndarray, split: np.ndarray, ids: np.ndarray) -> None:
    np.save(folder / "labels.npy", labels.astype(np.int32))
    np.save(folder / "split.npy", split.astype(np.int8))
    np.save(folder / "ids.npy", ids, allow_pickle=False)
