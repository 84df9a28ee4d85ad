"""This module identifies a data set by its settings and contents, wherever its files lie."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from hubwarp.config.sources import Dataset
from hubwarp.data.formats.layout import without_paths
from hubwarp.files import new_file, sha256

_REMEMBER_ABOVE_BYTES = 64 * 2**20


def dataset_identity(dataset: Dataset) -> dict[str, Any]:
    identity = dataset.changed()
    identity.pop("synthetic", None)  # This flag describes the files, and changes no data.
    identity["source"] = without_paths(identity["source"])
    identity["hashes"] = list(dataset.hashes.values())
    # A table may serve as features, labels or split, so each table's hash keeps its key.
    if dataset.source.format == "tables":
        identity["hashes"] = dataset.hashes
    return identity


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
        with suppress(OSError), new_file(memory) as draft:
            draft.write_text(json.dumps(known))
    return known[key]["sha256"]
