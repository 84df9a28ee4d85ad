"""Which files make up a data set. Building the DAG asks this, so it imports no reader."""

from pathlib import Path
from typing import Any

from hubwarp.config.sources import FileSource, MusaeSource, TablesSource
from hubwarp.errors import HubwarpError
from hubwarp.files import user_path

PLANETOID_PARTS = ("x", "y", "tx", "ty", "allx", "ally", "graph", "test.index")
TABLE_ROLES = ("edges", "features", "labels", "split")


def source_files(source: FileSource) -> dict[str, Path]:
    """The files that the source's reader may open, by their names inside it or their roles."""
    if isinstance(source, TablesSource):
        return _table_files(source)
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
        files = sorted(
            [*path.glob("raw/*.gz"), *path.glob("raw/*.npz"), *path.glob("split/*/*.gz")]
        )
    else:
        files = [path / f"facebook{end}" for end in ("_edges.csv", ".json", "_target.csv")]
    for file in files:
        if not file.is_file():
            raise HubwarpError(f"{file} is missing; a {source.format} data set needs it")
    return {file.relative_to(path).as_posix(): file for file in files}


def musae_tables(source: MusaeSource) -> TablesSource:
    """The three tables of the facebook graph (Rozemberczki et al. 2019)."""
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
    """A dumped source, less where its files lie."""
    return {
        key: without_paths(value) if isinstance(value, dict) else value
        for key, value in source.items()
        if key != "path"
    }


def existing(path: Path) -> Path:
    if not path.exists():
        raise HubwarpError(f"{path} does not exist (looked from {Path.cwd()}); correct the path")
    return path


def table_file(path: Path) -> Path:
    if not existing(path).is_file():
        raise HubwarpError(f"{path} is not a file; name a single table")
    return path


def _table_files(source: TablesSource) -> dict[str, Path]:
    files = {}
    for role in TABLE_ROLES:
        if (table := getattr(source, role)) is None or table.path is None:
            continue
        try:
            files[role] = table_file(user_path(source.path or ".") / user_path(table.path))
        except HubwarpError as error:
            raise HubwarpError(f"{role}: {error}") from None
    return files
