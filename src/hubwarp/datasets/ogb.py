"""The Open Graph Benchmark's node layouts, CSV and binary, as a folder or a zip.

ogb's own loader holds all in memory, prompts on the terminal, and fails on its second use under
torch 2.6 and later, so the files are read here.
"""

import itertools
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hubwarp.datasets.archives import Archive, NpzArchive
from hubwarp.datasets.npz import edge_blocks
from hubwarp.datasets.raw import RawGraph
from hubwarp.errors import HubwarpError
from hubwarp.graph.arrays import BLOCK_BYTES

_WANTED = re.compile(
    r"(?:[^/]+/)?(raw/(?:(?:edge|node-feat|node-label)\.csv\.gz|(?:data|node-label)\.npz)"
    r"|split/[^/]+/(?:train|valid|test)\.csv\.gz)"
)


def unpack(archive_path: Path, scratch: Path) -> dict[str, Path]:
    """Extracts the members that are read, under names of our own, so none can leave `scratch`."""
    files = {}
    with Archive(archive_path) as archive:
        for number, member in enumerate(archive.namelist()):
            if match := _WANTED.fullmatch(member):
                files[match[1]] = scratch / f"{number}{Path(member).suffix}"
                with archive.open(member) as packed, files[match[1]].open("wb") as out:
                    shutil.copyfileobj(packed, out, BLOCK_BYTES)
    return files


def read_ogb(files: Mapping[str, Path], stack: ExitStack, *, with_splits: bool) -> RawGraph:
    splits = _read_splits(files) if with_splits else None
    if "raw/data.npz" in files:
        data = stack.enter_context(NpzArchive(files["raw/data.npz"]))
        with NpzArchive(_require(files, "raw/node-label.npz")) as archive:
            labels = archive.require("node_label").read()
        features = data.require("node_feat", ndim=2)
        edges = edge_blocks(data.require("edge_index", ndim=2))
        return RawGraph(edges, features.blocks(0), features.shape[1], labels, splits)

    labels = np.concatenate(list(_csv_blocks(files, "raw/node-label.csv.gz")))
    rows = _csv_blocks(files, "raw/node-feat.csv.gz")
    first = next(rows)
    edges = (block.T for block in _csv_blocks(files, "raw/edge.csv.gz", columns=2))
    return RawGraph(edges, itertools.chain([first], rows), first.shape[1], labels, splits)


def _require(files: Mapping[str, Path], name: str) -> Path:
    if name not in files:
        raise HubwarpError(f"{name} is missing; OGB's layout for node labels needs it")
    return files[name]


def _read_splits(files: Mapping[str, Path]) -> dict[str, np.ndarray] | None:
    kinds = sorted({name.split("/")[1] for name in files if name.startswith("split/")})
    if not kinds:
        return None
    if len(kinds) > 1:
        raise HubwarpError(f"there are several splits ({', '.join(kinds)}); keep one under split/")
    return {
        split: np.concatenate(list(_csv_blocks(files, f"split/{kinds[0]}/{split}.csv.gz", 1)))[:, 0]
        for split in ("train", "valid", "test")
    }


def _csv_blocks(
    files: Mapping[str, Path], name: str, columns: int | None = None
) -> Iterator[np.ndarray]:
    """A table of numbers without a header, in blocks of rows. Only a label may be missing."""
    path = _require(files, name)
    reading = pyarrow.csv.ReadOptions(autogenerate_column_names=True, block_size=BLOCK_BYTES // 4)
    # pandas writes a missing label as an empty line, which must keep its place.
    parsing = pyarrow.csv.ParseOptions(ignore_empty_lines="label" not in name)
    rows = 0
    try:
        names = pyarrow.csv.open_csv(path, reading, parsing).schema.names
        if columns is not None and len(names) != columns:
            raise HubwarpError(
                f"{name} must have {columns} columns, separated by commas, but has {len(names)}"
            )
        types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64()))
        for batch in pyarrow.csv.open_csv(path, reading, parsing, types):
            block = np.stack(
                [each.to_numpy(zero_copy_only=False) for each in batch.columns], axis=1
            )
            if "label" not in name and len(gaps := np.argwhere(np.isnan(block))):
                raise HubwarpError(
                    f"{name} lacks a number in row {rows + gaps[0, 0] + 1}; fill it in"
                )
            rows += len(block)
            yield block
    except (pa.ArrowException, OSError) as error:
        raise HubwarpError(
            f"{name} is not a gzipped table of numbers, with commas and no header ({error})"
        ) from None
