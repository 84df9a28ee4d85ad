"""Resident, chunked and sampled inference have these types in common."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.graph.block import Block
from hubwarp.models.model import Model
from hubwarp.ops.scattered import Matrix


class Inferred(NamedTuple):
    """Holds the results of an inference, with a row for each requested node."""

    outputs: np.ndarray
    embeddings: np.ndarray | None = None

    @classmethod
    def of(cls, tables: Sequence[Tensor]) -> Self:
        return cls(*(each.cpu().numpy() for each in tables))


class Readout(NamedTuple):
    """Computes what is kept of each node: its reduced outputs, and with `embed` its embedding."""

    model: Model
    reduce_outputs: Callable[[Tensor], Tensor] = lambda outputs: outputs
    embed: bool = False

    def __call__(self, layers: Sequence[Tensor]) -> list[Tensor]:
        """Computes the results for some nodes, from their rows of the last layers' outputs."""
        outputs = self.reduce_outputs(self.model.head(layers))
        return [outputs, self.model.embed(layers).float()] if self.embed else [outputs]

    def layers(self, rows: Matrix, blocks: Sequence[Block], vectors: Tensor | None) -> list[Tensor]:
        """Runs the model on a block for each layer, and returns the outputs that a call reads."""
        return self.model.last_outputs(rows, blocks, None, vectors, embed=self.embed)

    @torch.no_grad()
    def widths(self, device: torch.device) -> list[int]:
        layers = [torch.zeros(1, width, device=device) for width in self.model.widths[1:]]
        return [each.shape[1] for each in self(layers)]


class Inference(Protocol):
    """Runs a model for some sorted nodes, or for queries. All ranks make the same calls."""

    def run(self, features: FeatureStore, scratch: Path) -> Inferred:
        """Returns the whole result on every rank. Large tables spill to the disk of `scratch`."""

    def rehearse(self, features: FeatureStore, scratch: Path) -> None:
        """Takes as much of the device's memory as `run` does, but perhaps less time."""
