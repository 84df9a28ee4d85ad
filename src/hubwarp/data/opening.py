"""This module checks a data set's files against their hashes, and opens them as a graph."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

from hubwarp.config.dataset import Dataset
from hubwarp.config.sources import DatabaseSource, SyntheticSource, TablesSource
from hubwarp.data.formats.reading import opened
from hubwarp.data.raw import RawGraph
from hubwarp.errors import HubwarpError, within
from hubwarp.graph.csr import MAX_NODES
from hubwarp.hashing import sha256
from hubwarp.store.record import StoreRecord


@contextmanager
def opened_graph(
    dataset: Dataset, folder: Path, trained: StoreRecord | None = None
) -> Iterator[RawGraph]:
    """Yields the graph while its files are open. An error meanwhile gets the data set's name."""
    source = dataset.source
    has_tables = isinstance(source, TablesSource | DatabaseSource)
    where = dataset.name if has_tables or isinstance(source, SyntheticSource) else source.path
    # An error in a new graph's tables names the file, and the data set has no name of the user's.
    naming = nullcontext() if trained and has_tables else within(where)
    with naming, opened(dataset, folder, trained) as raw:
        _check_size(raw.num_nodes)
        yield raw


def checked_hashes(files: Mapping[str, Path], expected: Mapping[str, str]) -> dict[str, str]:
    hashes = {name: sha256(path) for name, path in files.items()}
    for name, path in files.items():
        # A config's tables are keyed by their roles, and the catalog's by their file names.
        if expected.get(name, expected.get(path.name, hashes[name])) != hashes[name]:
            raise HubwarpError(
                f"{path} does not have the expected SHA-256. If it is a download, delete it; if "
                "you have just changed it, run again"
            )
    return hashes


def _check_size(nodes: int) -> None:
    if nodes >= MAX_NODES:
        raise HubwarpError(f"{nodes:,} nodes are too many; the limit is {MAX_NODES - 1:,}")
    if nodes < 1:
        raise HubwarpError("the graph has no nodes; check that its files are not empty")
