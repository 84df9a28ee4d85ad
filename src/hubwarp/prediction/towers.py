"""This module splits two_tower for export: a program for the sources, and the targets' vectors."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from hubwarp.cache.storage import FeatureTable, feature_store, host_features
from hubwarp.graph.edge_list import EdgeList
from hubwarp.models.model import Model
from hubwarp.ops.scattered import as_dense
from hubwarp.prediction.writing import write_tables
from hubwarp.store.arrays import row_blocks
from hubwarp.store.store import GraphStore

TARGET_FILES = ("targets.csv", "targets.npy")
_CPU = torch.device("cpu")


class SourceTower(nn.Module):
    """Computes the vectors of a batch of sources, from a padded row of links for each."""

    of_targets: Tensor

    @torch.no_grad()
    def __init__(self, model: Model, store: GraphStore) -> None:
        super().__init__()
        nodes = np.flatnonzero(store.node_types == store.meta.relation.target)
        nodes = nodes[np.argsort(store.ids[nodes])]
        self._ids = store.ids[nodes]
        self._events = store.meta.events
        table = FeatureTable(store.features, quantizer=model.quantizer)
        features = feature_store(host_features(table, "fp32", _CPU))
        inputs = []
        for block in row_blocks(len(nodes), 4 * store.meta.width):
            vectors = model.vectors_of(torch.from_numpy(nodes[block]))
            inputs.append(as_dense(model.first_input(features.read(nodes[block]).rows, vectors)))
        self.register_buffer("of_targets", torch.cat(inputs))
        model.node_vectors = None  # The program needs no embedding beyond `of_targets`.
        self.model = model

    def forward(
        self,
        targets: Tensor,
        recency: Tensor | None = None,
        age: Tensor | None = None,
        relation: Tensor | None = None,
        link_features: Tensor | None = None,
        degree: Tensor | None = None,
    ) -> Tensor:
        given = {
            "recency": recency,
            "age": age,
            "relation": relation,
            "link_features": link_features,
        }
        own = self.of_targets.new_zeros(targets.shape[0], self.of_targets.shape[1])
        return self._outputs(own, targets, given, degree).chunk(2, dim=1)[0]

    def example(self, sources: int = 3, links: int = 5) -> dict[str, Tensor]:
        """Returns inputs without any link, under all the names that the model might read."""
        inputs = {"targets": torch.full((sources, links), -1)}
        if self._events:
            inputs |= {name: torch.zeros(sources, links) for name in ("recency", "age", "relation")}
            inputs["link_features"] = torch.zeros(sources, links, self._events.width)
        return inputs | {"degree": torch.zeros(sources)}

    @torch.no_grad()
    def write_targets(self, folder: Path) -> None:
        """Writes the targets' ids and vectors, in the order in which the program numbers them."""
        given = self.example(len(self.of_targets), links=0)
        outputs = self._outputs(self.of_targets, given["targets"], dict(given), given["degree"])
        ids, vectors = (folder / name for name in TARGET_FILES)
        write_tables(ids, iter([pa.table({"target": pa.array(self._ids)})]))
        np.save(vectors, outputs.chunk(2, dim=1)[1].contiguous().numpy())

    def _outputs(
        self, own: Tensor, targets: Tensor, given: dict[str, Tensor | None], degree: Tensor | None
    ) -> Tensor:
        # One more row collects the padding.
        x = torch.cat([own, own[:1], self.of_targets[targets.flatten().clamp(min=0)]])
        block: Any = _Links(targets, degree, _LinkValues(given) if self._events else None)
        return as_dense(self.model.layer(0, x, block))[:-1]


class _LinkValues:
    """Stands in for `BlockEvents`. An input that the model does not read stays out of the trace."""

    def __init__(self, given: dict[str, Tensor | None]) -> None:
        self._given = given

    def __getattr__(self, name: str) -> Tensor:
        values = self._given.get("link_features" if name == "features" else name)
        if values is None:
            raise AttributeError(name)
        of_sources = values.new_zeros(values.shape[0] + 1, *values.shape[2:])
        return torch.cat([of_sources, values.flatten(0, 1)])


class _Links(EdgeList):
    """Stands in for a `Block` of trees, with an edge for each place of the padded `targets`."""

    def __init__(self, targets: Tensor, degree: Tensor | None, events: _LinkValues | None) -> None:
        count = targets.shape[0]
        owners = torch.where(targets < 0, count, torch.arange(count)[:, None]).flatten()
        reached = count + 1 + torch.arange(owners.shape[0])
        super().__init__(torch.stack([reached, owners]), count + 1 + owners.shape[0], count + 1)
        self.events = events
        self._degree = degree

    @property
    def whole_degree(self) -> Tensor:
        assert self._degree is not None
        return nn.functional.pad(self._degree, (0, 1))
