"""This module gives the plan a config's data sets: their contents' hashes, identities and folds."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal
from zipfile import BadZipFile, ZipFile

from hubwarp.config.dataset import Dataset
from hubwarp.config.sources import NpzSource, Source, SyntheticSource
from hubwarp.data.formats.layout import is_typed_ogb, source_files, without_paths
from hubwarp.errors import HubwarpError, under
from hubwarp.files import user_path, write_text
from hubwarp.hashing import digest, sha256
from hubwarp.pins import pinned
from hubwarp.planning.places import RESULTS

_HASH_MEMORY = RESULTS / ".hashes.json"
_REMEMBER_ABOVE_BYTES = 64 * 2**20


def dataset_identity(dataset: Dataset) -> dict[str, Any]:
    identity = dataset.changed()
    identity.pop("synthetic", None)  # This flag describes the files, and changes no data.
    identity["source"] = without_paths(identity["source"])
    if dataset.named_as:
        identity["source"] = {"format": identity.pop("named_as")}
    # A table may serve as features, labels or split, so each table's hash keeps its key.
    has_roles = identity["source"]["format"] in ("tables", "database")
    identity["hashes"] = dataset.hashes if has_roles else list(dataset.hashes.values())
    return identity


def file_hashes(name: str, source: Source) -> dict[str, str]:
    """Returns the hash of each file of the data set `name`, and pins the hashes."""
    if isinstance(source, SyntheticSource):
        return {}
    try:
        files = source_files(source)
        hashes = {key: content_hash(path, _HASH_MEMORY) for key, path in files.items()}
    except (HubwarpError, OSError) as error:
        told = error if isinstance(error, HubwarpError) else HubwarpError(str(error))
        # An error about one of several tables already begins with that table's key.
        if not told.places and source.format not in ("tables", "database"):
            told.places = ["path"]
        with under(f"datasets.{name}"):
            raise told from None
    # A job on a cluster builds the plan again, and a changed file would change the job's name.
    pinned(f"a file of datasets.{name}", digest(hashes))
    return hashes


def content_hash(path: Path, memory: Path) -> str:
    """Returns a file's SHA-256.

    The hash of a large file is cached in the JSON file `memory`, and is computed again when the
    large file's size or timestamps change.
    """
    status = path.stat()
    if status.st_size <= _REMEMBER_ABOVE_BYTES:
        return sha256(path)
    state = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    known: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        known = json.loads(memory.read_bytes())
    key = os.path.realpath(path)
    if known.get(key, {}).get("state") != state:
        known[key] = {"state": state, "sha256": sha256(path)}
        with suppress(OSError):
            write_text(memory, json.dumps(known))
    return known[key]["sha256"]


def folds_in_files(dataset: Dataset) -> int:
    """Returns the number of splits in a user's data set. Only an npz file can hold several."""
    source = dataset.source
    if not isinstance(source, NpzSource):
        return 1
    from hubwarp.data.splits.folds import count_folds  # Only npz folds need this reader.

    try:
        return count_folds(user_path(source.path))
    except (HubwarpError, OSError) as error:
        raise HubwarpError(f"cannot count the folds of {source.path}: {error}") from None


def choose_folds(wanted: Literal["all"] | list[int], dataset: Dataset, count: int) -> Sequence[int]:
    """Returns the wanted folds, after checking them against the `count` splits in the files."""
    name = dataset.name
    source = dataset.source
    folds = list(range(count)) if wanted == "all" else wanted
    if source.split is not None and count > 1:
        raise HubwarpError(
            f"datasets.{name}.split draws one split in place of the file's {count}; remove it to "
            "run the file's, or remove folds to run the drawn one"
        )
    if max(folds) >= count:
        has = "one split, which is fold 0" if count == 1 else f"folds 0 to {count - 1}"
        raise HubwarpError(
            f"there is no fold {max(folds)}, since {name} has {has}; list only those that it has, "
            "or write all"
        )
    if isinstance(source, NpzSource) and source.fold > 0 and folds != [source.fold]:
        raise HubwarpError(
            f"datasets.{name}.fold already chooses fold {source.fold}; remove either it or folds"
        )
    return folds


def at_fold(dataset: Dataset, fold: int | None) -> Dataset:
    """Returns the data set as if its config entry named `fold`.

    An experiment's fold then shares its stages with an entry that does name the same fold.
    """
    if fold is None or not isinstance(dataset.source, NpzSource):
        return dataset
    return dataset.model_copy(update={"source": dataset.source.model_copy(update={"fold": fold})})


def is_typed(dataset: Dataset) -> bool:
    """Tells whether the data set will be stored as a typed graph."""
    source = dataset.source
    if source.format != "ogb":
        return source.format == "database" or getattr(source, "typed", False)
    if dataset.ogb_name:
        return dataset.ogb_name == "ogbn-mag"
    with suppress(OSError, BadZipFile), ZipFile(user_path(source.path)) as archive:
        return is_typed_ogb(archive.namelist())
    return is_typed_ogb(dataset.hashes)
