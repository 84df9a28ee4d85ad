"""The import stage: a data set's files in, a checked graph store out."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hubwarp.config.sources import (
    Dataset,
    FileSource,
    NpzSource,
    OgbSource,
    PlanetoidSource,
    SyntheticSource,
    TablesSource,
)
from hubwarp.datasets.archives import Archive, NpzArchive
from hubwarp.datasets.assemble import assemble, check_size
from hubwarp.datasets.features import write_fitted, write_like
from hubwarp.datasets.layout import source_files, without_paths
from hubwarp.datasets.musae import musae_tables
from hubwarp.datasets.npz import read_npz
from hubwarp.datasets.ogb import read_ogb, unpack
from hubwarp.datasets.planetoid import read_planetoid
from hubwarp.datasets.raw import RawGraph
from hubwarp.datasets.report import log_import, suited_metric
from hubwarp.datasets.synthetic import generate
from hubwarp.datasets.tables.reader import read_tables
from hubwarp.datasets.targets import no_targets, targets_of
from hubwarp.errors import HubwarpError
from hubwarp.files import digest, new_folder, sha256, user_path
from hubwarp.fingerprint import fingerprint
from hubwarp.graph.store import SPLITS, STORE
from hubwarp.progress import log


def import_dataset(dataset: Dataset, out: Path) -> None:
    source = dataset.source
    files = {} if isinstance(source, SyntheticSource) else source_files(source)
    hashes = _checked_hashes(files, dataset.hashes)
    with new_folder(out, STORE) as folder:
        with _opened(dataset, files, folder) as raw:
            shares = None if getattr(source.split, "path", None) else source.split
            targets = targets_of(raw, dataset.classes, shares)
            train = np.flatnonzero(targets.split == SPLITS.index("train"))
            fit = partial(write_fitted, normalize=source.normalize, train=train)
            facts = assemble(raw, targets, folder, fit, directed=source.directed)
        meta = _record(dataset, facts, hashes, folder)
    log_import(meta, targets)


def import_like(source: FileSource, trained_meta: Mapping[str, Any], out: Path) -> None:
    """Stores a graph for a trained model to predict on, given the record of the model's store.

    Its features are chosen and scaled as they were there, and its edges directed likewise.
    Labels and splits are not stored.
    """
    trained = trained_meta
    like = {"directed": trained["directed"], "normalize": trained["normalize"], "split": None}
    source = source.model_copy(update=like)
    files = source_files(source)
    name = files.get("edges", Path(source.path or "")).name
    dataset = Dataset(name=name, source=source, metric=trained["metric"])
    hashes = _checked_hashes(files, {})
    with new_folder(out, STORE) as folder:
        with _opened(dataset, files, folder, trained) as raw:
            targets = no_targets(raw.num_nodes, trained)
            reuse = partial(write_like, trained=trained)
            raw = _with_inputs_of(trained, raw)
            facts = assemble(raw, targets, folder, reuse, directed=source.directed)
        meta = _record(dataset, facts, hashes, folder)
    log_import(meta, targets)


def _with_inputs_of(trained: Mapping[str, Any], raw: RawGraph) -> RawGraph:
    """Leaves out the features and weights that the model had none of, and asks for the rest."""
    if trained.get("structural") and raw.features is not None:
        log.info("the features are not used: the model was trained on structural ones")
        raw = replace(raw, features=None, categorical={})
    if not trained.get("structural") and raw.features is None:
        raise HubwarpError("the model was trained on features, and none are given; add them")
    if trained["weighted"] and raw.weights is None:
        raise HubwarpError(
            "the model was trained on weighted edges, and these have no weights; add them (in a "
            "table, as a column named weight)"
        )
    if not trained["weighted"] and raw.weights is not None:
        log.info("the edge weights are not used: the model was trained without")
        raw = replace(raw, weights=None)
    return raw


@contextmanager
def _opened(
    dataset: Dataset, files: dict[str, Path], folder: Path, trained: Mapping[str, Any] | None = None
) -> Iterator[RawGraph]:
    """The graph, for as long as its streams are read. A fault meanwhile names the data set."""
    source = dataset.source
    where = dataset.name if isinstance(source, SyntheticSource | TablesSource) else source.path
    try:
        with ExitStack() as stack:
            if isinstance(source, SyntheticSource):
                raw = generate(source)
            elif source.format == "tables":
                raw = read_tables(source, _scratch(folder, stack), trained)
            elif source.format == "musae":
                raw = read_tables(musae_tables(source), _scratch(folder, stack), trained)
            else:
                raw = _read(source, files, folder, stack, predicting=trained is not None)
            check_size(raw.num_nodes)
            yield raw
    except HubwarpError as error:
        raise HubwarpError(f"{where}: {error}") from None
    except Archive.DAMAGE as error:
        raise HubwarpError(
            f"{where} is not an intact {source.format} archive ({error}); save it again"
        ) from None


def _record(
    dataset: Dataset, facts: Mapping[str, Any], hashes: Mapping[str, str], folder: Path
) -> dict[str, Any]:
    """Writes the store's record, and returns it."""
    source = dataset.source
    meta = {
        "name": dataset.name,
        "synthetic": dataset.synthetic or isinstance(source, SyntheticSource),
        "directed": source.directed,
        "normalize": source.normalize,
        "order": "given",
        "metric": dataset.metric or suited_metric(facts),
        "ogb_name": dataset.ogb_name,
        "positive": getattr(getattr(source, "labels", None), "positive", None) is not None,
        **facts,
        "hashes": hashes,
        "code": fingerprint(__name__),
    }
    recipe = without_paths(source.model_dump(mode="json"))
    STORE.write(folder, meta | {"id": digest([recipe, meta])})
    return meta


def _checked_hashes(files: Mapping[str, Path], expected: Mapping[str, str]) -> dict[str, str]:
    hashes = {name: sha256(path) for name, path in files.items()}
    for name, path in files.items():
        # A config's tables go by their roles, and the catalog's by their file names.
        if expected.get(name, expected.get(path.name, hashes[name])) != hashes[name]:
            raise HubwarpError(
                f"{path} does not have the expected SHA-256. If it is a download, delete it; if "
                "you have just changed it, run again"
            )
    return hashes


def _read(
    source: NpzSource | OgbSource | PlanetoidSource,
    files: dict[str, Path],
    folder: Path,
    stack: ExitStack,
    *,
    predicting: bool,
) -> RawGraph:
    path, with_splits = user_path(source.path), source.split is None and not predicting
    if source.format == "npz":
        fold = 0 if predicting else source.fold
        return read_npz(stack.enter_context(NpzArchive(path)), fold, with_splits=with_splits)
    if source.format == "ogb":
        if path.is_file():
            files = unpack(path, _scratch(folder, stack))
        return read_ogb(files, stack, with_splits=with_splits)
    return read_planetoid(files)


def _scratch(folder: Path, stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder)))
