"""This module tells a file's format by its content, or by its name where the content does not."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hubwarp.data.formats.tables.text import content_of
from hubwarp.errors import HubwarpError

GRAPHS = ("GraphML", "GEXF", "GML", "Pajek", "an adjacency list", "a NetworkX edge list")
MATRICES = ("npy", "Matrix Market", "JSON")
"""Features in these formats have no columns."""

_BY_MEDIA_TYPE = {
    "parquet": "Parquet",
    "arrow": "Arrow",
    "sqlite": "SQLite",
    "spreadsheet": "a workbook",
    "application/zip": "a zip file without a single table",
}
_BINARY_BY_SUFFIX = {
    "Arrow": ".arrow .arrows .feather .ipc",
    "a workbook": ".xls .xlsb .xlsm .xlsx .ods",
    "a pickle": ".pkl .pickle .gpickle .joblib",
    "a PyTorch file": ".pt .pth",
    "HDF5": ".h5 .hdf5 .hdf .h5ad",
    "a MATLAB file": ".mat",
    "an R file": ".rds .rda .rdata",
    "a Stata file": ".dta",
    "an SPSS file": ".sav",
    "a SAS file": ".sas7bdat .xpt",
    "an Access database": ".mdb .accdb",
    "a DuckDB database": ".duckdb .ddb",
    "Avro": ".avro",
    "ORC": ".orc",
}
_TEXT_BY_SUFFIX = {".jsonl": "JSON Lines", ".ndjson": "JSON Lines", ".adjlist": "an adjacency list"}
_TEXT_BY_START = {
    "Matrix Market": r".{0,9}%matrixmarket",
    "GraphML": r"\s*<(?s:.*)(?<=<)graphml\b",
    "GEXF": r"\s*<(?s:.*)(?<=<)gexf\b",
    "a web page or XML": r"\s*<(!doctype|html|\?xml)",
    "GML": r"\s*+((#|creator |version ).*+\s*+)*graph\s*\[",
    "Pajek": r"\s*+(%.*+\s*+)*\*(network|vertices)\b",
    "JSON Lines": r'\s*(\{ *".*\}\s*\n\s*\{|\[ *[-\d"].*,.*\]\s*\n\s*\[)',
    "JSON": r'\s*(\{\s*["}]|\[\s*[\[\]{])',
    "a NetworkX edge list": r"\s*+(#.*+\s*+)*[^\s,;|]+ [^\s,;|]+ \{('.*)?\}\s*\n",
}
_START_BYTES = 2**16


def kind_of(paths: Sequence[Path]) -> str:
    """Returns the name of the first file's format. Delimited text is called `text`."""
    path = paths[0]
    start, media_type, encoding = content_of(path)
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        kind = "npy"
    else:
        text = start[:_START_BYTES].decode(encoding, "replace").lower()
        kind = _binary_kind(path, media_type, text) or _text_kind(path, text)
    if len(paths) > 1 and kind in MATRICES + GRAPHS:
        raise HubwarpError(f"{path} is {kind}, which is not read in parts; name one file")
    return kind


def _binary_kind(path: Path, media_type: str, text: str) -> str | None:
    is_unknown = media_type == "application/octet-stream"
    # chardet takes a few control characters for binary, but Hive's text has them as delimiters.
    if media_type.startswith("text/") or (is_unknown and "\0" not in text):
        return None
    suffix = path.suffix.lower()
    by_type = [kind for part, kind in _BY_MEDIA_TYPE.items() if part in media_type]
    by_suffix = [kind for kind, suffixes in _BINARY_BY_SUFFIX.items() if suffix in suffixes.split()]
    other = "not a text file, but binary" if is_unknown else f"of the type {media_type}"
    is_vague = is_unknown or media_type == "application/zip"
    return [*(by_suffix if is_vague else ()), *by_type, other][0]


def _text_kind(path: Path, text: str) -> str:
    by_suffix = [_TEXT_BY_SUFFIX.get(suffix.lower()) for suffix in path.suffixes[-2:]]
    by_start = [kind for kind, pattern in _TEXT_BY_START.items() if re.match(pattern, text)]
    return next(filter(None, [*by_suffix, *by_start]), "text")
