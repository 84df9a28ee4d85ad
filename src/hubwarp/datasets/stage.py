"""The import stage: a data set's files in, a checked graph store out."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from hubwarp.config.sources import Dataset, FileSource, Split, SyntheticSource
from hubwarp.datasets.archives import Archive, NpzArchive
from hubwarp.datasets.layout import source_files
from hubwarp.datasets.musae import read_musae
from hubwarp.datasets.npz import read_npz
from hubwarp.datasets.ogb import read_ogb, unpack
from hubwarp.datasets.planetoid import read_planetoid
from hubwarp.datasets.prepare import normalize_rows, standardize, stratified_split
from hubwarp.datasets.raw import (
    RawGraph,
    checked_features,
    checked_nodes,
    checked_weights,
    encode_labels,
    encode_splits,
)
from hubwarp.datasets.synthetic import generate
from hubwarp.errors import HubwarpError
from hubwarp.files import digest, new_folder, sha256, user_path
from hubwarp.fingerprint import fingerprint
from hubwarp.graph.arrays import write_rows
from hubwarp.graph.builder import build_csr
from hubwarp.graph.csr import MAX_NODES
from hubwarp.graph.store import SPLITS, STORE, write_node_arrays
from hubwarp.progress import log, progress


def import_dataset(dataset: Dataset, out: Path) -> None:
    source = dataset.source
    files = {} if isinstance(source, SyntheticSource) else source_files(source)
    hashes = _checked_hashes(files, dataset.hashes)
    where = dataset.name if isinstance(source, SyntheticSource) else source.path
    with new_folder(out, STORE) as folder:
        try:
            with ExitStack() as stack:
                if isinstance(source, SyntheticSource):
                    raw = generate(source)
                else:
                    raw = _read(source, files, folder, stack)
                facts = _store(raw, dataset, folder)
        except HubwarpError as error:
            raise HubwarpError(f"{where}: {error}") from None
        except Archive.DAMAGE as error:
            raise HubwarpError(
                f"{where} is not an intact {source.format} archive ({error}); save it again"
            ) from None
        meta = {
            "name": dataset.name,
            "synthetic": isinstance(source, SyntheticSource),
            "directed": source.directed,
            "normalize": source.normalize,
            "order": "given",
            "metric": dataset.metric or ("roc_auc" if len(facts["classes"]) == 2 else "accuracy"),
            "ogb_name": dataset.ogb_name,
            **facts,
            "hashes": hashes,
            "code": fingerprint(__name__),
        }
        recipe = source.model_dump(mode="json", exclude={"path"})
        STORE.write(folder, meta | {"id": digest([recipe, meta])})
    counts = ", ".join(f"{name.replace('_', ' ')} {n:,}" for name, n in facts["counts"].items())
    log.info(
        "imported %s%s: %s nodes, %s directed edges, %s features, %s classes; %s",
        dataset.name,
        " (synthetic)" if meta["synthetic"] else "",
        *(f"{facts[key]:,}" for key in ("nodes", "edges", "width")),
        len(facts["classes"]),
        counts,
    )


def _checked_hashes(files: Mapping[str, Path], expected: Mapping[str, str]) -> dict[str, str]:
    hashes = {name: sha256(path) for name, path in files.items()}
    for name, path in files.items():
        if expected.get(name, hashes[name]) != hashes[name]:
            raise HubwarpError(
                f"{path} does not have the expected SHA-256. If it is a download, delete it; if "
                "you have just changed it, run again"
            )
    return hashes


def _read(source: FileSource, files: dict[str, Path], folder: Path, stack: ExitStack) -> RawGraph:
    path, with_splits = user_path(source.path), source.split is None
    if source.format == "npz":
        return read_npz(stack.enter_context(NpzArchive(path)), source.fold, with_splits=with_splits)
    if source.format == "ogb":
        if path.is_file():
            files = unpack(path, Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder))))
        return read_ogb(files, stack, with_splits=with_splits)
    return read_planetoid(files) if source.format == "planetoid" else read_musae(files)


def _store(raw: RawGraph, dataset: Dataset, folder: Path) -> dict[str, Any]:
    """Writes the arrays, and returns what the store's record says of them."""
    source, num_nodes = dataset.source, len(raw.labels)
    if num_nodes >= MAX_NODES:
        raise HubwarpError(f"{num_nodes:,} nodes are too many; the limit is {MAX_NODES - 1:,}")

    def scaled_rows() -> Iterator[np.ndarray]:
        with progress("read features", num_nodes, "rows") as advance:
            for block in checked_features(raw):
                yield normalize_rows(block) if source.normalize == "rows" else block
                advance(len(block))

    write_rows(folder / "features.npy", (num_nodes, raw.width), scaled_rows())

    labels, classes = encode_labels(raw.labels, dataset.classes)
    splits = raw.splits
    if source.split is not None or splits is None:
        splits = stratified_split(labels, source.split or Split())
    split = encode_splits(splits, labels)
    write_node_arrays(folder, labels, split, np.arange(num_nodes))

    scaling = None
    if source.normalize == "standard":
        features = np.load(folder / "features.npy", mmap_mode="r+")
        mean, deviation = standardize(features, np.flatnonzero(split == SPLITS.index("train")))
        scaling = {"mean": mean.tolist(), "deviation": deviation.tolist()}

    edges = (checked_nodes(block, num_nodes, "the edges") for block in raw.edges)
    weights = None if raw.weights is None else checked_weights(raw.weights)
    csr, removed = build_csr(folder, num_nodes, edges, weights, directed=source.directed)
    sizes = np.bincount(split, minlength=len(SPLITS)).tolist()
    isolated = int(np.count_nonzero(csr.in_degree() + csr.out_degree() == 0))
    return {
        "nodes": num_nodes,
        "edges": csr.num_edges,
        "weighted": weights is not None,
        "width": raw.width,
        "classes": classes,
        "counts": dict(zip(SPLITS[1:], sizes[1:], strict=True)) | removed | {"isolated": isolated},
        "scaling": scaling,
    }
