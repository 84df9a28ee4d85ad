"""This module reads a data set with the reader that `FORMATS` names for its format."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from hubwarp.config.dataset import Dataset
from hubwarp.data.formats.layout import FORMATS
from hubwarp.data.raw import RawGraph
from hubwarp.store.record import StoreRecord


class ReadRequest(NamedTuple):
    """A request holds all that a reader is told besides its source."""

    files: Mapping[str, Path]
    """The files that the format lists for the source, by name."""
    task: str
    own_split: bool
    """Whether the files' own split is wanted, if they have one."""
    events: bool
    """Whether the edges are read as events, with their values and any weights below 0."""
    trained: StoreRecord | None
    """For a graph to predict on, the record of the store that the model was trained on."""
    scratch: Path
    """An empty folder, which lasts until the graph's streams have been read."""
    stack: ExitStack
    """What a reader enters here stays open until the graph's streams have been read."""


@contextmanager
def opened(dataset: Dataset, folder: Path, trained: StoreRecord | None) -> Iterator[RawGraph]:
    """Yields the data set's graph while its files are open. Scratch files go under `folder`."""
    source = dataset.source
    layout = FORMATS[source.format]
    read = resolve_name(f"hubwarp.data.formats.{layout.reader}")
    own_split = source.split is None and trained is None
    events = trained.events is not None if trained else dataset.has_events
    with tempfile.TemporaryDirectory(dir=folder) as scratch, ExitStack() as stack:
        files = layout.files(source)
        request = ReadRequest(files, dataset.task, own_split, events, trained, Path(scratch), stack)
        yield read(source, request)
