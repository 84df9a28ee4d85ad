"""On a typed graph, an epoch's baseline is PyG's `SAGEConv` for each relation, as in `HeteroConv`.

Its sampler is plain torch, draws with replacement, and lists each node once. A layer computes only
its targets, and only the relations that they have. A type without features costs it no row.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from hubwarp.benchmarks.peer_base import CachedRows, EagerPeer
from hubwarp.benchmarks.peers import pyg_layers
from hubwarp.config.settings import Settings
from hubwarp.graph.csr import offsets
from hubwarp.store.events import EventExamples
from hubwarp.store.store import GraphStore


def has_typed_baseline(store: GraphStore, settings: Settings) -> bool:
    meta = store.meta
    model = settings.model
    is_plain = model.changed().keys() <= {"name", "layers", "hidden", "dropout", "norm", "head"}
    is_static = bool(meta.typed and meta.events and not meta.events.timed)
    return is_static and is_plain and model.name == "relational" and meta.nonzeros is None


class _Relation(NamedTuple):
    """One direction of a relation, between nodes that are numbered within their types."""

    reader: int
    read: int
    offsets: Tensor
    sources: Tensor


class _Hop(NamedTuple):
    """The number of targets of each type, and the drawn edges of each relation that has any."""

    targets: list[int]
    edges: dict[int, Tensor]


class PygTypedTraining(EagerPeer):
    """Trains on a typed graph. Its cache has as many bytes as hubwarp's."""

    def __init__(
        self, store: GraphStore, settings: Settings, device: torch.device, cache_rows: int
    ) -> None:
        super().__init__(store, settings, device)
        meta = store.meta
        events = store.csr.events
        assert meta.typed and events and events.relations is not None
        self._entity = meta.typed.entity
        members = [np.flatnonzero(store.node_types == code) for code in range(len(meta.node_types))]
        within_type = np.empty(meta.nodes, np.int64)
        for nodes in members:
            within_type[nodes] = np.arange(len(nodes))
        self._nodes = torch.tensor(within_type[EventExamples.of(store).ends[:, 0]], device=device)
        self._places = [torch.full((len(nodes),), -1, device=device) for nodes in members]
        self._relations = []
        for code, (reader, read) in enumerate(meta.directed_relations()):
            own = events.relations == code
            indptr = offsets(store.csr.in_degree_among(own)[members[reader]])
            arrays = (indptr, within_type[store.csr.indices[own]])
            self._relations.append(
                _Relation(reader, read, *(torch.tensor(each, device=device) for each in arrays))
            )

        widths = [each.features.width if each.features else 0 for each in meta.node_types]
        values = sum(len(nodes) * width for nodes, width in zip(members, widths, strict=True))
        cached_share = min(1, cache_rows * meta.width / values)
        self._rows = {}
        for code, (nodes, node_type) in enumerate(zip(members, meta.node_types, strict=True)):
            if widths[code]:
                columns = slice(node_type.first_column, node_type.first_column + widths[code])
                rows = np.asarray(store.features)[nodes][:, columns]
                self._rows[code] = CachedRows(rows, int(cached_share * len(nodes)), device)
        self.convs = nn.ModuleList(
            nn.ModuleList(
                pyg_layers().SAGEConv(
                    (widths[each.read] or 1, widths[each.reader] or 1) if layer == 0 else width_in,
                    width_out,
                )
                for each in self._relations
            )
            for layer, (width_in, width_out) in enumerate(self._shapes)
        )
        self._optimizer = self._adam(self.convs)

    def _loss(self, examples: Tensor) -> Tensor:
        nodes, hops = self._sample(self._nodes[examples])
        x = {
            code: self._rows[code].fetch(ids)
            if code in self._rows
            else torch.ones(len(ids), 1, device=self._device)
            for code, ids in enumerate(nodes)
        }
        for layer, hop in enumerate(reversed(hops)):
            sums: dict[int, Tensor] = {}
            for code, edges in hop.edges.items():
                reader, read, *_ = self._relations[code]
                conv = self.convs[layer][code]  # type: ignore[index]
                term = conv((x[read], x[reader][: hop.targets[reader]]), edges)
                sums[reader] = sums[reader] + term if reader in sums else term
            x = {code: self._activate(layer, total) for code, total in sums.items()}
        return cross_entropy(self._head(x[self._entity]), self._labels[examples])

    def _sample(self, targets: Tensor) -> tuple[list[Tensor], list[_Hop]]:
        """Returns each type's input nodes, and the hops from the targets outward."""
        nodes = [
            targets if code == self._entity else targets[:0] for code in range(len(self._places))
        ]
        self._places[self._entity][targets] = torch.arange(len(targets), device=self._device)
        hops = []
        for fanout in self._settings.fanouts:
            hop = _Hop(list(map(len, nodes)), {})
            slots = torch.arange(fanout, device=self._device)
            for code, (reader, read, indptr, indices) in enumerate(self._relations):
                if hop.targets[reader] == 0:
                    continue
                readers = nodes[reader][: hop.targets[reader]]
                first = indptr[readers]
                degree = indptr[readers + 1] - first
                rows, slot = (slots < degree[:, None]).nonzero().unbind(1)
                if len(rows) == 0:
                    continue
                degree = degree[rows]
                chosen = torch.randint_like(rows, 2**62) % degree
                sources = indices[first[rows] + slot.where(degree <= fanout, chosen)]
                places = self._places[read]
                new = sources[places[sources] < 0].unique()
                known = len(nodes[read])
                places[new] = torch.arange(known, known + len(new), device=self._device)
                nodes[read] = torch.cat([nodes[read], new])
                hop.edges[code] = torch.stack([places[sources], rows])
            hops.append(hop)
        for places, listed in zip(self._places, nodes, strict=True):
            places.index_fill_(0, listed, -1)
        return nodes, hops
