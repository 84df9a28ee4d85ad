"""The Planetoid layout (Yang et al. 2016): Python 2 pickles, with a fixed split."""

import codecs
import collections
import copyreg
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from hubwarp.datasets.layout import PLANETOID_PARTS
from hubwarp.datasets.raw import RawGraph, checked_nodes, in_blocks
from hubwarp.errors import HubwarpError

_VALID_NODES = 500

# All that these files hold, by top package and name. A pickle could otherwise run any code.
_ALLOWED = {
    ("numpy", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("scipy", "csr_matrix"): scipy.sparse.csr_matrix,
    ("collections", "defaultdict"): collections.defaultdict,
    ("__builtin__", "list"): list,
    ("builtins", "list"): list,
    ("__builtin__", "object"): object,
    ("copy_reg", "_reconstructor"): vars(copyreg)["_reconstructor"],
    ("_codecs", "encode"): codecs.encode,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = (module.split(".")[0], name)
        if key not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return _ALLOWED[key]


def _load(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            value = _Unpickler(file, encoding="latin1").load()
        if scipy.sparse.issparse(value):
            value.check_format(full_check=True)
            return value.toarray()
    except Exception as error:  # A damaged pickle can raise anything.
        raise HubwarpError(
            f"{path.name} is not a Planetoid file ({error}); fetch it again"
        ) from None
    wanted = dict if path.suffix == ".graph" else np.ndarray
    if not isinstance(value, wanted) or getattr(value, "ndim", 2) != 2:
        raise HubwarpError(f"{path.name} does not hold what Planetoid keeps there; fetch it again")
    return value


def _read_index(path: Path) -> np.ndarray:
    words = path.read_text(encoding="utf-8-sig", errors="replace").split()
    for word in words:
        if not (word.isascii() and word.isdigit() and len(word) < 11):
            raise HubwarpError(f"{path.name} holds {word[:20]!r}; list one node number a line")
    return np.array(words, np.int64)


def read_planetoid(files: Mapping[str, Path]) -> RawGraph:
    paths = dict(zip(PLANETOID_PARTS, files.values(), strict=True))
    graph, allx, ally, tx, ty, y = (
        _load(paths[part]) for part in ("graph", "allx", "ally", "tx", "ty", "y")
    )
    # Citeseer's test ids have gaps: nodes with edges, but without features or a label.
    num_nodes = max(len(graph), len(allx) + len(tx))
    test = checked_nodes(_read_index(paths["test.index"]), num_nodes, "the lines of test.index")
    if not (len(np.unique(test)) == len(test) == len(tx) == len(ty)):
        raise HubwarpError(f"test.index must list {len(tx)} distinct nodes, one for each row of tx")
    if len(allx) != len(ally) or allx.shape[1] != tx.shape[1]:
        raise HubwarpError("allx, ally and tx differ in shape; take all files from one data set")

    features = np.zeros((num_nodes, allx.shape[1]), np.float32)
    labels = np.full(num_nodes, -1)
    for nodes, rows, one_hot in ((slice(len(allx)), allx, ally), (test, tx, ty)):
        features[nodes] = rows
        labels[nodes] = np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), -1)
    pairs = [(source, target) for source, targets in graph.items() for target in targets]
    splits = {
        "train": np.arange(len(y)),
        "valid": np.arange(len(y), min(len(y) + _VALID_NODES, len(allx))),
        "test": test,
    }
    edges = np.array(pairs).reshape(-1, 2).T
    return RawGraph([edges], in_blocks(features), features.shape[1], labels, splits)
