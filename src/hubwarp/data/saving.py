"""This module saves arrays, or a PyG `Data` object, as a data set that a config can name."""

import os
import warnings
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from hubwarp.config.sources import Split
from hubwarp.data.formats.archives import NpzArchive
from hubwarp.data.formats.npz import read_npz
from hubwarp.data.raw import checked_features, checked_nodes, checked_user_ids, checked_weights
from hubwarp.data.splits.labels import encode_classes, strata_of
from hubwarp.data.splits.splitting import split_nodes
from hubwarp.errors import HubwarpError, within
from hubwarp.files import check_output, new_file, user_path
from hubwarp.ledger import DATASET

_MASKS = ("train_mask", "val_mask", "test_mask")


def save_dataset(
    path: str | os.PathLike[str],
    data: Any = None,
    *,
    x: Any = None,
    y: Any = None,
    edge_index: Any = None,
    edge_weight: Any = None,
    train_mask: Any = None,
    val_mask: Any = None,
    test_mask: Any = None,
    ids: Any = None,
) -> Path:
    """Writes a file for `format: npz` if it passes import's checks, and returns its path.

    Each array is a tensor, a NumPy array or a list. An array that is not given is taken from the
    attribute of `data` with the same name. Only `edge_index` is required.
    """
    out = user_path(os.fspath(path))
    given = {"x": x, "y": y, "edge_index": edge_index, "edge_weight": edge_weight, "ids": ids}
    given |= dict(zip(_MASKS, (train_mask, val_mask, test_mask), strict=True))
    if out.is_dir():
        raise HubwarpError(f"{out} is not saved: it is a folder; name the .npz file to write")
    check_output(out, DATASET)
    with within(f"{out} is not saved"):
        arrays = _arrays_of(data, given)
        with new_file(out, DATASET) as draft:
            with draft.open("wb") as file:
                np.savez(file, **arrays)
            _check(draft, arrays.get("ids"))
    return out


def _arrays_of(data: Any, given: dict[str, Any]) -> dict[str, Any]:
    def attribute(name: str) -> Any:
        return data.get(name) if isinstance(data, Mapping) else getattr(data, name, None)

    if hasattr(data, "to_homogeneous"):
        raise HubwarpError("the graph has types of nodes; pass data.to_homogeneous()")
    if hasattr(data, "__getitem__") and not hasattr(data, "keys"):
        raise HubwarpError(f"data is a {type(data).__name__}; pass one graph, such as dataset[0]")
    values = {name: attribute(name) if value is None else value for name, value in given.items()}
    arrays = {}
    matrix = _as_sparse(values["x"])
    if matrix is not None:
        parts = ("data", "indices", "indptr", "shape")
        arrays = {f"attr_{part}": np.asarray(getattr(matrix, part)) for part in parts}
        del values["x"]
    arrays |= {name: _as_array(name, value) for name, value in values.items() if value is not None}
    if "edge_index" not in arrays:
        raise HubwarpError("there is no edge_index; pass one of shape [2, edges]")
    if "edge_weight" not in arrays and attribute("edge_attr") is not None:
        warnings.warn(
            "edge_attr is not saved; if it holds weights, pass it as edge_weight", None, 3
        )
    if not arrays.keys() & {"x", "attr_data", "y", "ids"}:
        pairs = arrays["edge_index"]
        largest = int(pairs.max(initial=0)) if pairs.dtype.kind in "iu" else 0
        arrays["num_nodes"] = np.array(attribute("num_nodes") or largest + 1)
    return arrays


def _as_sparse(value: Any) -> scipy.sparse.csr_array | None:
    """Converts a sparse SciPy or torch matrix to CSR, and returns None for anything else."""
    if scipy.sparse.issparse(value) and value.ndim == 2:
        return scipy.sparse.csr_array(value)
    if "sparse" in str(getattr(value, "layout", "")) and value.ndim == 2 and not value.dense_dim():
        entries = value.detach().cpu().to_sparse_coo().coalesce()
        at = tuple(entries.indices().numpy())
        return scipy.sparse.csr_array((_as_array("x", entries.values()), at), tuple(value.shape))
    return None


def _as_array(name: str, value: Any) -> np.ndarray:
    if hasattr(value, "detach"):  # This recognizes a tensor without importing torch.
        value = value.detach().cpu().to_dense()
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    elif hasattr(value, "toarray"):
        value = value.toarray()
    try:
        array = np.asarray(value)
        if array.dtype.kind in "OT":  # Text and gaps arrive from pandas in these types.
            cells = array.ravel().tolist()
            gap = "" if any(isinstance(cell, str) for cell in cells) else np.nan
            array = np.array([gap if _is_gap(cell) else cell for cell in cells]).reshape(
                array.shape
            )
    except ValueError:
        array = None
    if array is None or array.dtype.kind not in "biufSU":
        raise HubwarpError(f"{name} is not an array of numbers or text with rows of one length")
    return array


def _is_gap(cell: Any) -> bool:
    return not isinstance(cell, str) and str(cell) in ("None", "nan", "<NA>")


def _check(path: Path, ids: np.ndarray | None) -> None:
    """Reads the saved file back, and runs import's checks on its arrays."""
    with NpzArchive(path) as archive:
        raw = read_npz(archive, 0, with_splits=True)
        # Import would ignore these ids, so they are checked here.
        if ids is not None and raw.ids is None:
            checked_user_ids(replace(raw, ids=ids))
        if raw.ids is not None and raw.ids.dtype.kind == "U" and (raw.ids == "").any():
            raise HubwarpError(f"node {(raw.ids == '').argmax()} has no id; give each node one")
        for given in filter(None, raw.feature_sets()):
            deque(checked_features(given), 0)
        for block in raw.edges:
            checked_nodes(block, raw.num_nodes, "the edges")
        if raw.weights is not None:
            checked_weights(raw.weights)
        if raw.labels is not None or raw.splits is not None:
            # Without masks the config decides the split. Thirds fit wherever any shares do.
            thirds = Split(train=1 / 3, valid=1 / 3, test=1 / 3)
            labels, _ = encode_classes(raw, None)
            split_nodes(raw, strata_of(labels), None if raw.splits else thirds)
