"""This module reads the Planetoid layout (Yang et al. 2016): Python 2 pickles, a fixed split."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from hubwarp.config.sources import PlanetoidSource
from hubwarp.data.formats.layout import PLANETOID_PARTS
from hubwarp.data.formats.pickles import load_pickle
from hubwarp.data.formats.reading import ReadRequest
from hubwarp.data.raw import RawGraph, checked_nodes
from hubwarp.errors import HubwarpError

_VALID_NODES = 500


def _load(path: Path) -> Any:
    """Returns the dict of neighbours that the graph's file holds, or another file's matrix."""
    content = path.read_bytes()
    try:
        value = load_pickle(content)
        if path.suffix == ".graph":
            nodes = (node for source, others in value.items() for node in (source, *others))
            if all(isinstance(node, int | float) for node in nodes):
                return value
        elif value.ndim == 2 and 0 < min(value.shape) <= max(value.shape) < 2**31:
            return scipy.sparse.csr_array(value.astype(np.float64))
        cause = "it holds something else"
    except Exception as error:  # A damaged pickle can raise anything.
        cause = str(error)[:200]
    raise HubwarpError(f"{path.name} is not a Planetoid file ({cause}); fetch it again")


def _read_index(path: Path) -> np.ndarray:
    try:
        return np.array(path.read_text("utf-8-sig").split(), np.int64)
    except (ValueError, OverflowError) as error:
        raise HubwarpError(
            f"{path.name} holds more than node numbers ({str(error)[:80]}); list one a line"
        ) from None


def read(_source: PlanetoidSource, request: ReadRequest) -> RawGraph:
    paths = dict(zip(PLANETOID_PARTS, request.files.values(), strict=True))
    graph, allx, ally, tx, ty, y = (
        _load(paths[part]) for part in ("graph", "allx", "ally", "tx", "ty", "y")
    )
    known, width = allx.shape
    tested = tx.shape[0]
    trained = y.shape[0]
    # Citeseer's test ids have gaps: nodes with edges, but without features or a label.
    num_nodes = max(len(graph), known + tested)
    test = checked_nodes(_read_index(paths["test.index"]), num_nodes, "the lines of test.index")
    if not (len(np.unique(test)) == len(test) == tested) or test.min() < known:
        raise HubwarpError(
            f"test.index must list {tested} distinct nodes from {known} on, one for each row of tx"
        )
    if (ally.shape, ty.shape[0], tx.shape[1]) != ((known, ty.shape[1]), tested, width):
        raise HubwarpError("allx, ally, tx and ty differ in shape; take all from one data set")

    row_of = np.full(num_nodes, known + tested)  # Nodes in the gaps point to one extra, empty row.
    row_of[np.concatenate([np.arange(known), test])] = np.arange(known + tested)
    marks = scipy.sparse.vstack([ally, ty, scipy.sparse.csr_array((1, ty.shape[1]))], "csr")
    labels = _labels(marks)[row_of]
    pairs = [(source, target) for source, targets in graph.items() for target in targets]
    splits = {
        "train": np.arange(trained),
        "valid": np.arange(trained, min(trained + _VALID_NODES, known)),
        "test": test,
    }
    rows = scipy.sparse.vstack([allx, tx, scipy.sparse.csr_array((1, width))], "csr")[row_of]
    rows.sum_duplicates()
    return RawGraph([np.array(pairs).reshape(-1, 2).T], [rows], width, labels, splits)


def _labels(marks: scipy.sparse.csr_array) -> np.ndarray:
    """Returns each node's class, or a column for each label if any node has several labels."""
    if not np.isfinite(marks.data).all():
        raise HubwarpError("a label in ally or ty is not finite; mark each node's class with a 1")
    labelled = np.ravel((marks != 0).sum(axis=1)) > 0
    if (marks == 1).sum(axis=1).max() > 1:
        return np.where(labelled[:, None], marks.toarray(), np.nan)
    return np.where(labelled, np.ravel(marks.argmax(axis=1)), -1)
