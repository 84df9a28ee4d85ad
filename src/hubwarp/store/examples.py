"""`NodeExamples` are a store's labels and its split of the nodes, apart from its graph."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hubwarp.store.arrays import map_array
from hubwarp.store.record import SPLITS, ExamplesRecord
from hubwarp.store.store import GraphStore


class NodeExamples(NamedTuple):
    """Holds a label and a split for each node.

    In a store for links no node has a label, and all nodes train, as the owners of their links.
    """

    labels: np.ndarray
    """int32 [nodes] of positions in `classes`, or for several labels int8 [nodes, labels] of 0 and
    1, with -1 where missing. Numbers are float64 [nodes, labels], with NaN where missing."""
    split: np.ndarray
    """int8 [nodes] of positions in `SPLITS`."""

    @classmethod
    def of(cls, store: GraphStore) -> "NodeExamples":
        nodes = store.meta.nodes
        like = cls.unlabelled(nodes, store.meta.examples).labels
        labels = map_array(store.folder / "labels.npy", like.dtype, like.shape)
        return cls(labels, map_array(store.folder / "split.npy", np.int8, (nodes,)))

    @classmethod
    def unlabelled(cls, nodes: int, record: ExamplesRecord) -> "NodeExamples":
        """Returns examples in no split, whose missing labels have the form that `record` says."""
        shape = (nodes, len(record.classes))
        labels: np.ndarray = np.broadcast_to(np.int32(-1), nodes)
        if record.measures:
            labels = np.broadcast_to(np.nan, shape)
        elif record.multilabel:
            labels = np.broadcast_to(np.int8(-1), shape)
        return cls(labels, np.broadcast_to(np.int8(0), nodes))

    def take(self, nodes: np.ndarray) -> "NodeExamples":
        return NodeExamples(self.labels[nodes], self.split[nodes])

    def nodes_in(self, split: str) -> np.ndarray:
        return members_of(split, self.split)

    def write(self, folder: Path) -> None:
        for name, values in self._asdict().items():
            np.save(folder / f"{name}.npy", np.ascontiguousarray(values))


def members_of(split: str, codes: np.ndarray) -> np.ndarray:
    """Returns the int32 positions at which `codes` holds the code of the named split."""
    return np.flatnonzero(codes == SPLITS.index(split)).astype(np.int32)


def has_label(labels: np.ndarray) -> np.ndarray:
    """Marks the nodes that have a label, as bool [nodes], given labels as a store holds them."""
    known = ~np.isnan(labels) if labels.dtype.kind == "f" else labels >= 0
    return np.any(known.reshape(len(labels), -1), axis=1)
