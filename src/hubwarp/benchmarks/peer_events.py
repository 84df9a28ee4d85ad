"""On a graph of events, an epoch's baselines read each example's latest events, as hubwarp does."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hubwarp.benchmarks.peer_static import StaticTraining
from hubwarp.benchmarks.peer_training import Blocks, PygTraining
from hubwarp.config.settings import Settings
from hubwarp.store.events import EventExamples
from hubwarp.store.store import GraphStore


def has_event_baselines(store: GraphStore, settings: Settings) -> bool:
    """Returns whether the baselines know the case: labelled nodes, one relation, latest events."""
    events = store.meta.events
    assert events is not None
    examples = store.meta.examples
    is_latest = events.timed and settings.sampler.strategy != "uniform"
    on_nodes = not examples.have_two_ends
    return is_latest and on_nodes and events.directions == 1 and settings.model.name != "gcn"


class LatestEvents:
    """Finds nodes' latest events in plain torch, with one search of all events' sorted keys.

    A key holds a node above the rank of a time, and a cutoff is such a rank.
    """

    def __init__(self, store: GraphStore, device: torch.device) -> None:
        csr = store.history("train")
        assert csr.events is not None
        examples = EventExamples.of(store)
        self._offsets, self._sources, self.nodes = (
            torch.tensor(each, device=device).long()
            for each in (csr.indptr, csr.indices, examples.ends[:, 0])
        )
        times, ranks = torch.tensor(csr.events.times, device=device).unique(return_inverse=True)
        self._keys = torch.repeat_interleave(self._offsets.diff()) << 32 | ranks
        asked_at = torch.tensor(examples.times, device=device)
        self.cutoffs = torch.searchsorted(times, asked_at, right=True)

    def draw(self, nodes: Tensor, cutoffs: Tensor, fanout: int) -> tuple[Tensor, Tensor]:
        """Returns the sources [nodes, fanout], the earliest first, and a mask of the real ones."""
        ends = torch.searchsorted(self._keys, nodes << 32 | cutoffs)
        edges = ends[:, None] + torch.arange(-fanout, 0, device=nodes.device)
        return self._sources[edges.clamp(min=0)], edges >= self._offsets[nodes, None]


class PygEventTraining(PygTraining):
    """Trains PyG's layers on a tree for each example."""

    def __init__(
        self, store: GraphStore, settings: Settings, device: torch.device, cache_rows: int
    ) -> None:
        super().__init__(store, settings, device, cache_rows)
        self._events = LatestEvents(store, device)

    def _sample(self, targets: Tensor) -> tuple[Tensor, Blocks]:
        nodes = self._events.nodes[targets]
        cutoffs = self._events.cutoffs[targets]
        blocks: Blocks = []
        for fanout in self._settings.fanouts:
            sources, is_real = self._events.draw(nodes, cutoffs, fanout)
            rows, slots = is_real.nonzero().unbind(1)
            places = torch.arange(len(nodes), len(nodes) + len(rows), device=nodes.device)
            blocks.insert(0, (torch.stack([places, rows]), len(nodes), fanout))
            nodes = torch.cat([nodes, sources[rows, slots]])
            cutoffs = torch.cat([cutoffs, cutoffs[rows]])
        return nodes, blocks


class StaticEventTraining(StaticTraining):
    """Trains on trees of one shape, in which a mask leaves out the events that a node lacks."""

    def __init__(self, store: GraphStore, settings: Settings, device: torch.device) -> None:
        self._events = LatestEvents(store, device)
        super().__init__(store, settings, device)

    def _loss(self, targets: Tensor) -> Tensor:
        tree = self._events.nodes[targets]
        cutoffs = self._events.cutoffs[targets]
        masks = []
        for fanout in self._settings.fanouts:
            sources, is_real = self._events.draw(tree, cutoffs, fanout)
            masks.append(is_real[:, :, None])
            tree = torch.cat([tree, sources.ravel()])
            cutoffs = torch.cat([cutoffs, cutoffs.repeat_interleave(fanout)])
        x = self._x[tree]
        with self._autocast():
            for layer, mask in enumerate(reversed(masks)):
                parents = len(mask)
                total = (x[parents:].unflatten(0, mask.shape[:2]) * mask).sum(dim=1)
                x = torch.cat([x[:parents], total / mask.sum(dim=1).clamp(min=1)], dim=1)
                x = self._activate(layer, self._layers[layer](x))
            return cross_entropy(self._head(x), self._labels[targets])
