"""This module saves arrays, a PyG `Data` object or a networkx graph as a config's data set."""

import os
import warnings
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from hubwarp.config.splits import Split
from hubwarp.data.formats.archives import NpzArchive
from hubwarp.data.formats.npz import read_npz
from hubwarp.data.networks import network_frames
from hubwarp.data.raw import checked_features, checked_nodes, checked_user_ids, checked_weights
from hubwarp.data.splits.labels import encode_classes, strata_of
from hubwarp.data.splits.measures import checked_measures, holds_fractions
from hubwarp.data.splits.splitting import split_nodes
from hubwarp.errors import HubwarpError, suggest, within
from hubwarp.files import check_output, new_file, user_path
from hubwarp.ledger import DATASET

_MASKS = ("train_mask", "val_mask", "test_mask")
_OF_NODES = ("x", "y", *_MASKS)
_ARRAYS = (*_OF_NODES, "edge_index", "edge_weight", "ids")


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

    Each array is a tensor, a NumPy array, a list or a pandas object. An array that is not given is
    taken from the attribute of `data` with the same name. Only `edge_index` is required, and it
    may name its ends by text ids. If `data` is a networkx graph, `x`, `y` and `edge_weight` may
    name its attributes.
    """
    out = user_path(os.fspath(path))
    given = {"x": x, "y": y, "edge_index": edge_index, "edge_weight": edge_weight, "ids": ids}
    given |= dict(zip(_MASKS, (train_mask, val_mask, test_mask), strict=True))
    if out.is_dir():
        raise HubwarpError(f"{out} is not saved: it is a folder; name the .npz file to write")
    check_output(out, DATASET)
    with within(f"{out} is not saved"):
        write_dataset(out, data, given)
    return out


def write_dataset(out: Path, data: Any, given: Mapping[str, Any]) -> None:
    """Writes the `given` arrays, and those of `data` that they lack, if they pass the checks."""
    arrays = _arrays_of(data, dict.fromkeys(_ARRAYS) | dict(given))
    with new_file(out, DATASET) as draft:
        with draft.open("wb") as file:
            np.savez(file, **arrays)
        _check(draft, arrays.get("ids"))


def _arrays_of(data: Any, given: dict[str, Any]) -> dict[str, Any]:
    if hasattr(data, "is_multigraph"):  # This recognizes a graph without importing networkx.
        given = _of_network(data, given)
        data = None

    def attribute(name: str) -> Any:
        return data.get(name) if isinstance(data, Mapping) else getattr(data, name, None)

    if hasattr(data, "to_homogeneous"):
        raise HubwarpError("the graph has types of nodes; pass data.to_homogeneous()")
    if hasattr(data, "__getitem__") and not hasattr(data, "keys"):
        raise HubwarpError(f"data is a {type(data).__name__}; pass one graph, such as dataset[0]")
    values = {name: attribute(name) if value is None else value for name, value in given.items()}
    indexed = [each for name in _OF_NODES if _has_text_index(each := values[name])]
    if indexed and values["ids"] is None:
        values["ids"] = indexed[0].index
    if any(not each.index.equals(indexed[0].index) for each in indexed):
        raise HubwarpError("x, y and the masks have different indexes; give all the same rows")
    if isinstance(values["x"], pd.DataFrame):
        values["x"] = _as_numbers(values["x"])
    if isinstance(values["edge_index"], pd.DataFrame) and values["edge_index"].shape[1] == 2:
        values["edge_index"] = values["edge_index"].T
    arrays = {}
    matrix = _as_sparse(values["x"])
    if matrix is not None:
        parts = ("data", "indices", "indptr", "shape")
        arrays = {f"attr_{part}": np.asarray(getattr(matrix, part)) for part in parts}
        del values["x"]
    arrays |= {name: _as_array(name, value) for name, value in values.items() if value is not None}
    if "val_mask" not in arrays and "train_mask" in arrays:
        raise HubwarpError(
            "there is a train_mask but no val_mask, whose nodes choose the best epoch; move some "
            "training nodes into one, or leave all masks out"
        )
    if "edge_index" not in arrays:
        raise HubwarpError("there is no edge_index; pass one of shape [2, edges]")
    if arrays["edge_index"].dtype.kind == "U":
        arrays |= _numbered(arrays)
    if "edge_weight" not in arrays and attribute("edge_attr") is not None:
        warnings.warn(
            "edge_attr is not saved; if it holds weights, pass it as edge_weight", None, 4
        )
    if not arrays.keys() & {"x", "attr_data", "y", "ids"}:
        pairs = arrays["edge_index"]
        largest = int(pairs.max(initial=0)) if pairs.dtype.kind in "iu" else 0
        arrays["num_nodes"] = np.array(attribute("num_nodes") or largest + 1)
    return arrays


def _of_network(graph: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Completes the arrays from a networkx graph, whose attributes have the arrays' own names."""
    edges, nodes = network_frames(graph)
    ids = pd.Index(nodes.pop(nodes.columns[0]))
    ends = [ids.get_indexer(edges.pop(name)) for name in edges.columns[:2]]
    found = {"ids": ids, "edge_index": np.stack(ends)}
    found |= {name: value for name, value in given.items() if value is not None}
    unused = set(nodes.columns)
    for name in (*_OF_NODES, "edge_weight"):
        table, usual = (edges, "weight") if name == "edge_weight" else (nodes, name)
        asked = found.get(name, usual if usual in table else None)
        if isinstance(asked, str):
            asked = [asked]
        elif not (name == "x" and isinstance(asked, list) and {*map(type, asked)} == {str}):
            continue
        for column in (each for each in asked if each not in table):
            raise HubwarpError(f"the graph has no attribute '{column}'; {suggest(column, table)}")
        found[name] = table[asked] if name == "x" else table[asked[0]].tolist()
        unused -= set(asked)
    if unused and "x" not in found:
        listed = ", ".join(sorted(unused))
        warnings.warn(f"these attributes are not saved: {listed}; name them as x or y", None, 5)
    return given | found


def _has_text_index(value: Any) -> bool:
    return isinstance(value, pd.DataFrame | pd.Series) and value.index.inferred_type == "string"


def _as_numbers(features: pd.DataFrame) -> np.ndarray:
    """Spreads each column of lists, and makes a column of 0 and 1 of each category or text."""
    blocks = [np.empty((len(features), 0))]
    for name, column in features.items():
        if isinstance(next(iter(column), None), list | np.ndarray):
            blocks.append(_as_array(f"x[{name!r}]", column.tolist()))
        elif pd.api.types.is_numeric_dtype(column := column.infer_objects()):
            blocks.append(column.to_numpy(float, na_value=np.nan))
        else:
            blocks.append(pd.get_dummies(column).to_numpy(float))
    return np.column_stack(blocks)


def _numbered(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns the ids, and the edges with row numbers in place of their ends' text ids."""
    ends = arrays["edge_index"]
    if "ids" not in arrays and arrays.keys() & {*_OF_NODES, "attr_data"}:
        raise HubwarpError("the edges name nodes by text; pass ids, with the id of each row")
    ids = arrays["ids"] if "ids" in arrays else np.unique(ends)
    names = pd.Index(ids.ravel().astype(str))
    if not names.is_unique:
        raise HubwarpError(f"the id '{names[names.duplicated()][0]}' is given twice; keep one")
    rows = names.get_indexer(ends.ravel()).reshape(ends.shape)
    if (rows < 0).any():
        raise HubwarpError(
            f"an edge names '{ends[rows < 0][0]}', which is not among the ids; add it"
        )
    return {"ids": ids, "edge_index": rows}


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
            if _are_measures(raw.labels):
                labels = checked_measures(raw.labels, None)
            else:
                labels = encode_classes(raw, None)[0]
            split_nodes(raw, strata_of(labels), None if raw.splits else thirds)


def _are_measures(labels: np.ndarray | None) -> bool:
    """Returns whether the labels are for a regression. Among classes, -1 means no label."""
    if labels is None or labels.dtype.kind not in "if":
        return False
    return holds_fractions(labels) or bool((labels < -1).any())
