"""This module describes the data sets that hubwarp knows by name."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from hubwarp.config.dataset import Dataset
from hubwarp.errors import HubwarpError, suggest

_FROM_OGB: tuple[str, ...] = ("ogbn-arxiv", "ogbn-products", "ogbn-papers100M", "ogbn-proteins")
_FROM_OGB += ("ogbn-mag", "ogbl-collab", "ogbl-ppa", "ogbl-citation2")
_OGB_METRICS = {"acc": "accuracy", "rocauc": "roc_auc"}
# OGB publishes no hashes. Unrelated public projects agree on these.
_OGB_SHA256 = {
    "arxiv.zip": "49f85c801589ecdcc52cfaca99693aaea7b8af16a9ac3f41dd85a5f3193fe276",
    "collab.zip": "c5563198e041c338f0a78e11322bb2eb2de76b68f0e9ae3e3b6d6af2d8ca64cc",
}


@dataclass(frozen=True)
class RemoteFile:
    """This is a data set's file at its public address."""

    url: str
    sha256: str | None = None
    """A file without a hash is a zip, which must come over HTTPS and pass its own checksums."""


def names() -> list[str]:
    return [*_listed(), *_FROM_OGB]


def remote_files(name: str) -> dict[str, RemoteFile]:
    return {file: RemoteFile(**at) for file, at in _entry(name).get("files", {}).items()}


def fold_count(name: str) -> int:
    """Returns how many splits a data set's files hold, without downloading them."""
    return _entry(name).get("folds", 1)


def describe(name: str, folder: Path) -> Dataset:
    """Returns a data set of the catalog, given the folder that holds its downloaded files."""
    entry = {key: value for key, value in _entry(name).items() if key not in ("files", "folds")}
    if "path" in entry["source"]:
        entry["source"] = entry["source"] | {"path": str(folder / entry["source"]["path"])}
    hashes = {file: at.sha256 for file, at in remote_files(name).items() if at.sha256}
    if name in _FROM_OGB:  # A hash here would rename these sets' stores and runs.
        hashes = {}
    return Dataset.parse({"name": name, "hashes": hashes, **entry})


def _entry(name: str) -> dict[str, Any]:
    if name not in names():
        raise HubwarpError(f"the catalog has no '{name}'; {suggest(name, names())}")
    return _ogb_entry(name) if name in _FROM_OGB else _listed()[name]


@cache
def _listed() -> dict[str, dict[str, Any]]:
    return yaml.safe_load(Path(__file__).with_name("catalog.yaml").read_bytes())


def _ogb_entry(name: str) -> dict[str, Any]:
    # Importing ogb takes seconds and starts an online version check, so its CSV table is read.
    package = find_spec("ogb")
    if package is None or package.origin is None:
        raise HubwarpError(f"{name} needs the ogb package; run `pip install ogb`")
    of_links = name.startswith("ogbl")
    table = Path(package.origin).parent / ("linkproppred" if of_links else "nodeproppred")
    with (table / "master.csv").open(newline="") as file:
        facts = {row[""]: row[name] for row in csv.DictReader(file)}
    archive = facts["url"].rsplit("/", 1)[1]
    url = facts["url"].replace("http://", "https://", 1)
    entry = {
        "source": {"format": "ogb", "path": archive},
        "files": {archive: {"url": url, "sha256": _OGB_SHA256.get(archive)}},
    }
    if of_links:
        return entry | {"metric": facts["eval metric"]}
    return entry | {
        "metric": _OGB_METRICS[facts["eval metric"]],
        # With several tasks, the labels have a column for each, so no count is needed.
        "classes": int(facts["num classes"]) if facts["num tasks"] == "1" else None,
        "ogb_name": name,
    }
