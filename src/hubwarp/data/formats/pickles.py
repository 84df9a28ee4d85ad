"""This module reads pickles of arrays, CSR matrices, lists and dicts without running their code.

A pickle could otherwise run any code, and even NumPy's own hooks trust their input. So each name on
the allow-list stands for an inert record, which is checked before its value is built.
"""

import io
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from hubwarp.errors import HubwarpError

_DICT_DEPTH = 2  # OGB's split of links is a dict of dicts.
# torch's older files first pickle a magic number, a version and the machine's sizes.
_PICKLES_BEFORE = 3


class _Record:
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Dtype(_Record):
    def built(self) -> np.dtype:
        name = self.arguments[0]
        _, order, *fields = self.state
        if not re.fullmatch("[<>|=][biuf][1248]", order + name) or fields[:3] != [None] * 3:
            raise ValueError("an array is not of numbers")
        return np.dtype(order + name)


class _Array(_Record):
    def built(self) -> np.ndarray:
        if self.state is None:  # Protocol 5 passes everything as arguments.
            content, dtype, shape, order = self.arguments
        else:
            _, shape, dtype, by_column, content = self.state
            order = "F" if by_column else "C"
        content = content.encode("latin1") if isinstance(content, str) else content
        return np.frombuffer(content, _Dtype.built(dtype)).reshape(shape, order=order)


class _Matrix(_Record):
    def built(self) -> scipy.sparse.csr_array:
        data, *places = (_Array.built(self.state[key]) for key in ("data", "indices", "indptr"))
        indices, offsets = (each.astype(np.int64, casting="same_kind") for each in places)
        if (np.diff(offsets) < 0).any() or offsets[-1] != len(indices):
            raise ValueError("a matrix's offsets are wrong")
        parts = (data.astype(np.float64), indices, offsets)
        matrix = scipy.sparse.csr_array(parts, tuple(self.state["_shape"]))
        matrix.check_format(full_check=True)
        return matrix


class _Unpickler(pickle._Unpickler):  # noqa: SLF001
    """This extends the Python unpickler, as the C one allocates gigabytes for a damaged index."""

    def find_class(self, module: str, name: str) -> Any:
        """Returns an inert stand-in for a name in a pickle, and refuses a name that is not allowed.

        Each stand-in is made anew, since a pickle can set attributes on the objects that it names.
        """
        match module.partition(".")[0], name:
            case "numpy", "_reconstruct" | "_frombuffer":
                return type(name, (_Array,), {})
            case "numpy", "dtype":
                return type(name, (_Dtype,), {})
            case "scipy", "csr_matrix":
                return type(name, (_Matrix,), {})
            case ("numpy", "ndarray") | ("__builtin__", "object"):
                return type(name, (_Record,), {})
            case "collections", "defaultdict":
                return lambda *_: {}
            case "__builtin__" | "builtins", "list":
                return lambda: []
            case "__builtin__" | "builtins", "bytes":  # This is the content of an empty array.
                return lambda: b""
            case "copy_reg", "_reconstructor":
                return lambda kind, *_: kind()
            case "_codecs", "encode":
                return lambda text, _: text.encode("latin1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


def load_pickle(content: bytes, skipped: int = 0) -> Any:
    """Returns the pickle that follows `skipped` others. A damaged pickle can raise anything."""
    stream = io.BytesIO(content)
    for _ in range(skipped + 1):
        value = _Unpickler(stream, encoding="latin1").load()
    return _built(value, _DICT_DEPTH)


def _built(value: Any, depth: int) -> Any:
    """Builds the value, and the values of dicts that are nested up to `depth` deep."""
    if isinstance(value, dict) and depth:
        return {key: _built(each, depth - 1) for key, each in value.items()}
    return value.built() if isinstance(value, _Array | _Matrix) else value


def load_torch_dict(path: Path, name: str) -> dict[Any, Any]:
    """Loads a dict of NumPy arrays, or a dict of such dicts, that `torch.save` wrote."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                (member,) = (each for each in archive.namelist() if each.endswith("/data.pkl"))
                content = load_pickle(archive.read(member))
        else:
            content = load_pickle(path.read_bytes(), skipped=_PICKLES_BEFORE)
        return dict(content.items())
    except Exception as error:  # A damaged pickle can raise anything.
        why = error if isinstance(error, pickle.UnpicklingError) else "it is damaged"
        raise HubwarpError(
            f"{name} is not read, as {why}; save a dict of NumPy arrays with torch.save"
        ) from None
