"""This module lists a data set's files. It imports no reader, as building the DAG calls it."""

import glob
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hubwarp.config.sources import (
    FileSource,
    MusaeSource,
    NpzSource,
    OgbSource,
    PlanetoidSource,
    TablesSource,
)
from hubwarp.config.tables import Dialect
from hubwarp.errors import HubwarpError, within
from hubwarp.files import user_path

PLANETOID_PARTS = ("x", "y", "tx", "ty", "allx", "ally", "graph", "test.index")
_OGB_SPLIT = re.compile(r"split/[^/]+/([^/]+\.gz|(valid|test|split_dict)\.pt)")


def source_files(source: FileSource) -> dict[str, Path]:
    """Returns the files that the source's reader may open, by relative name or by role."""
    tables = table_files(source) if isinstance(source, TablesSource) else {}
    tables |= {f"links.{name}": parts for name, parts in link_files(source).items()}
    files = {
        name: part
        for role, parts in tables.items()
        for name, part in zip(_part_names(role, parts), parts, strict=True)
    }
    return files if isinstance(source, TablesSource) else _whole_set_files(source) | files


def _part_names(role: str, parts: Sequence[Path]) -> list[str]:
    """Returns a name for each part of a table.

    The name includes the part's partition, so that moving a part to another partition changes the
    data set.
    """
    if len(parts) == 1:
        return [role]
    folders = [partition_folders(part) for part in parts]
    shared = set(folders[0]).intersection(*folders)
    return [
        "/".join([role, str(number), *(name for name in own if name not in shared)])
        for number, own in enumerate(folders)
    ]


def partition_folders(part: Path) -> list[str]:
    """Returns the names of the folders above a file that have Hive's form, key=value."""
    return [name for name in part.absolute().parent.parts if "=" in name[1:]]


def _whole_set_files(
    source: NpzSource | PlanetoidSource | OgbSource | MusaeSource,
) -> dict[str, Path]:
    path = existing(user_path(source.path))
    if source.format == "npz" or (source.format == "ogb" and path.is_file()):
        if not path.is_file():
            raise HubwarpError(f"{path} is a folder; name the .npz file in it")
        return {path.name: path}
    if not path.is_dir():
        raise HubwarpError(f"{path} is a file; name the folder that holds the data set")

    if source.format == "planetoid":
        graphs = sorted(path.glob("ind.*.graph"))
        if len(graphs) != 1:
            raise HubwarpError(f"{path} must hold one ind.<name>.graph, but has {len(graphs)}")
        files = [graphs[0].with_suffix(f".{part}") for part in PLANETOID_PARTS]
    elif source.format == "ogb":
        if not (path / "raw").is_dir():
            raise HubwarpError(f"{path} has no raw folder; name the one that holds raw and split")
        names = [file.relative_to(path).as_posix() for file in path.glob("split/**/*")]
        splits = ogb_split_files(name for name in names if (path / name).is_file())
        files = [*path.glob("raw/*.gz"), *path.glob("raw/*.npz")]
        files = sorted([*files, *(path / name for name in splits)])
    else:
        files = [path / f"facebook{end}" for end in ("_edges.csv", ".json", "_target.csv")]
    for file in files:
        if not file.is_file():
            raise HubwarpError(f"{file} is missing; a {source.format} data set needs it")
    return {file.relative_to(path).as_posix(): file for file in files}


def ogb_split_files(names: Iterable[str]) -> list[str]:
    """Returns the names of the files that hold an OGB layout's split.

    If none has a name that is read, all under split/ are returned, so that the reader refuses
    them and does not draw a split in their place.
    """
    found = [name for name in names if name.startswith("split/") and "/." not in name]
    return [name for name in found if _OGB_SPLIT.fullmatch(name)] or found


def musae_tables(source: MusaeSource) -> TablesSource:
    """Returns the three tables of the facebook graph (Rozemberczki et al. 2019) as a source."""
    return TablesSource.parse(
        source.changed()
        | {
            "format": "tables",
            "edges": "facebook_edges.csv",
            "features": "facebook.json",
            "labels": {"path": "facebook_target.csv", "id": "id", "column": "page_type"},
        }
    )


def without_paths(source: dict[str, Any]) -> dict[str, Any]:
    """Returns a dumped source without its `path` keys, at any depth."""
    return {
        key: without_paths(value) if isinstance(value, dict) else value
        for key, value in source.items()
        if key != "path"
    }


def existing(path: Path) -> Path:
    if not path.exists():
        raise HubwarpError(f"{path} does not exist (looked from {Path.cwd()}); correct the path")
    return path


def table_files(source: TablesSource) -> dict[str, list[Path]]:
    """Returns the files of each table, by the table's key."""
    start = user_path(source.path or ".")
    return {role: _files_of(role, table, start) for role, table in source.tables().items()}


def link_files(source: FileSource) -> dict[str, list[Path]]:
    """Returns the files of each table under `links`, by the table's key."""
    start = user_path(source.path or ".") if isinstance(source, TablesSource) else Path()
    tables = source.links or ()
    return {name: _files_of(f"links.{name}", table, start) for name, table in tables if table}


def _files_of(key: str, table: Dialect, start: Path) -> list[Path]:
    with within(key):
        return table_parts(table.model_dump()["path"], start)


def table_parts(given: str | list[str], start: Path = Path()) -> list[Path]:
    """Returns the files of a table's `path`: a file, a folder, a pattern or a list of these."""
    listed = [given] if isinstance(given, str) else given
    parts = [part for each in listed for part in _parts(start, user_path(each))]
    if len({part.resolve() for part in parts}) < len(parts):
        raise HubwarpError(f"{given} names a file twice; name each once")
    return parts


def _parts(start: Path, given: Path) -> list[Path]:
    """Returns the files that one path or pattern names.

    Folders and patterns skip what Spark and Hive leave behind: empty parts, and notes whose names
    begin with a dot or an underscore.
    """
    path = start / given
    if path.is_file():
        return [path]
    if path.is_dir():
        start = path
        pattern = "**"
    else:
        pattern = str(given)
        if not re.search(r"[*?[]", pattern):
            raise HubwarpError(f"{existing(path)} is not a file; name a table")
    found = [Path(each) for each in glob.glob(pattern, root_dir=start, recursive=True)]  # noqa: PTH207
    if path.is_dir():
        found = [each for each in found if not any(step[0] == "_" for step in each.parts)]
    files = [start / each for each in found if not each.name.startswith("_")]
    files = [each for each in files if each.is_file() and each.stat().st_size]
    if not files:
        raise HubwarpError(f"no file is at {path} (looked from {Path.cwd()}); correct the path")
    return sorted(files, key=_in_counting_order)


def _in_counting_order(path: Path) -> str:
    """Returns a sort key that puts part-2 before part-10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))
