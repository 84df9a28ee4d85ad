"""This module gives a store's dimensions in the terms from which its jobs' needs follow."""

from pathlib import Path
from typing import NamedTuple

from hubwarp.config.settings import Settings
from hubwarp.store.record import STORE

TIME_BYTES = 10
"""An event's time takes 8 bytes, and its relation and its split one each."""
_VALUE_BYTES = {"fp32": 4, "fp16": 2, "bf16": 2, "int8": 1}
_ENTRY_BYTES = 8
"""A sparse feature takes this many bytes, with its column."""


class Size(NamedTuple):
    """The dimensions of a store."""

    nodes: int = 0
    edges: int = 0
    width: int = 0
    train: int = 0
    event_bytes: int = 0
    """On a graph of events, the bytes of each stored edge's time and values."""
    held_out: int = 0
    """The examples of validation and of the test."""
    value_bytes: int = 4
    """The bytes of one dense feature."""
    nonzeros: int | None = None
    """The number of nonzero features, if the features are stored sparse."""
    weighted: bool = False
    copies: frozenset[str] = frozenset()
    """The paths, within the store, of the features that earlier jobs have narrowed."""

    @property
    def feature_bytes(self) -> int:
        if self.nonzeros is None:
            return self.value_bytes * self.nodes * self.width
        return _ENTRY_BYTES * (self.nonzeros + self.nodes)

    @property
    def values_a_row(self) -> float:
        """The features that a node has: all columns, or on average so many nonzeros."""
        return self.width if self.nonzeros is None else self.nonzeros / max(self.nodes, 1)

    @property
    def values_a_sum(self) -> float:
        """The most features that the sum of an average node's neighbourhood has."""
        return min(self.width, self.values_a_row * (1 + self.edges / max(self.nodes, 1)))

    @property
    def store_bytes(self) -> int:
        return self.feature_bytes + self.edge_bytes + 64 * self.nodes + self.example_bytes

    @property
    def example_bytes(self) -> int:
        return (self.train + self.held_out) * (24 + self.event_bytes) if self.event_bytes else 0

    @property
    def edge_bytes(self) -> int:
        return ((8 if self.weighted else 4) + self.event_bytes) * self.edges

    def as_read(self, settings: Settings) -> "Size":
        """Returns the dimensions of the features that a run with these settings reads."""
        size = self._before_narrowing(settings)
        return size._replace(
            value_bytes=min(size.value_bytes, _VALUE_BYTES[settings.train.storage])
        )

    def bytes_to_narrow(self, settings: Settings) -> int:
        """Returns the bytes that a job reads to make the copy for `train.storage`, if it must."""
        size = self._before_narrowing(settings)
        storage = settings.train.storage
        folder = f"sums-{settings.model.first_sum}/" if settings.model.preaggregate else ""
        is_made = any(each.startswith(f"{folder}features-{storage}") for each in self.copies)
        is_narrowed = storage == "bf16" or _VALUE_BYTES[storage] < size.value_bytes
        return size.feature_bytes if is_narrowed and self.nonzeros is None and not is_made else 0

    def _before_narrowing(self, settings: Settings) -> "Size":
        if not settings.model.preaggregate:
            return self
        # A row holds a node's sum, and then its own features.
        nonzeros = self.nonzeros and self.nonzeros + int(self.nodes * self.values_a_sum)
        return self._replace(width=2 * self.width, value_bytes=4, nonzeros=nonzeros)


def size_of(store: Path) -> Size:
    """Returns the store's dimensions, or zeros if the store is not yet made, as in a dry run."""
    if not (store / STORE.file_name).exists():
        return Size()
    meta = STORE.read(store)
    counts = meta.examples.counts
    copies = (each for each in store.glob("**/features-*.npy") if "scales" not in each.name)
    return Size(
        nodes=meta.nodes,
        edges=meta.edges,
        width=meta.width,
        train=counts.train,
        event_bytes=TIME_BYTES + 4 * meta.events.width if meta.events else 0,
        held_out=counts.valid + counts.test,
        value_bytes=_VALUE_BYTES[meta.dtype],
        nonzeros=meta.nonzeros,
        weighted=meta.weighted,
        copies=frozenset(each.relative_to(store).as_posix() for each in copies),
    )
