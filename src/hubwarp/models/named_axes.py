"""This module moves a model's weights to other positions of its features and its outputs.

No model has to say where its weights meet the features or the outputs. An axis of a weight meets
the features if it grows when the model is built with one more feature, and likewise for the
outputs. For each place by which it grows, such as one for each attention head, the axis holds a run
of all the features or outputs. Anything else, such as the embedding, follows the runs. A trial
confirms this layout for the model at hand.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import Csr, Events
from hubwarp.models.build import new_model
from hubwarp.models.model import Model
from hubwarp.models.relational import TreeTypes
from hubwarp.models.sampled_sums import trial_block
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.draws import CpuSampler, Draw
from hubwarp.sampling.trees import Past
from hubwarp.store.record import EventsRecord, StoreRecord

_TRIAL_NODES = 3


class Matching(NamedTuple):
    """Where a model's features, or its outputs, lay in an earlier model."""

    origins: Tensor
    """The earlier position of each feature or output, or -1 for a new one."""
    earlier_count: int

    @property
    def moves_nothing(self) -> bool:
        return torch.equal(self.origins, torch.arange(self.earlier_count))

    def along(self, runs: int, size: int) -> "Matching":
        """Returns the matching of an axis that begins with `runs` runs of these positions."""
        starts = torch.arange(runs)[:, None] * self.earlier_count
        in_runs = torch.where(self.origins < 0, -1, starts + self.origins).flatten()
        rest = runs * self.earlier_count + torch.arange(size - len(in_runs))
        return Matching(torch.cat([in_runs, rest]), runs * self.earlier_count + len(rest))


class NamedAxes:
    """Copies an earlier model's weights into those of the model that `settings` describe."""

    def __init__(
        self, settings: Settings, meta: StoreRecord, features: Matching, outputs: Matching
    ) -> None:
        self._settings = settings
        self._weighted = meta.weighted
        self._events = meta.events
        self._types = TreeTypes.of(meta)
        self._matchings = (features, outputs)
        self._runs: dict[tuple[str, int], tuple[int, int]] = {}
        """Maps a weight's name and axis to the index of its matching and its number of runs."""
        if not (features.moves_nothing and outputs.moves_nothing):
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                self._check_layout(self._find_runs())

    def earlier_shape(self, name: str, weight: Tensor) -> list[int]:
        return [axis.earlier_count for axis in self._axes(name, weight, self._matchings)]

    def copy(self, name: str, earlier: Tensor, weight: Tensor) -> None:
        """Fills those elements of `weight` that have an origin in `earlier`."""
        _copy(self._axes(name, weight, self._matchings), earlier, weight)

    def _axes(self, name: str, weight: Tensor, matchings: tuple[Matching, ...]) -> list[Matching]:
        axes = []
        for axis, size in enumerate(weight.shape):
            kind, runs = self._runs.get((name, axis), (0, 0))
            axes.append(matchings[kind].along(runs, size))
        return axes

    def _model(self, features: int, outputs: int) -> Model:
        return new_model(
            self._settings,
            features,
            outputs,
            nodes=_TRIAL_NODES,
            weighted=self._weighted,
            events=self._events,
            types=self._types,
        )

    def _find_runs(self) -> Model:
        """Fills `_runs`, and returns a trial model of the present sizes."""
        features, outputs = (len(matching.origins) for matching in self._matchings)
        model = self._model(features, outputs)
        shapes = {name: weight.shape for name, weight in model.state_dict().items()}
        for kind, sizes in enumerate([(features + 1, outputs), (features, outputs + 1)]):
            if self._matchings[kind].moves_nothing:
                continue
            for name, larger in self._model(*sizes).state_dict().items():
                for axis, size in enumerate(shapes.get(name, ())):
                    if larger.shape[axis] > size:
                        self._runs[name, axis] = (kind, larger.shape[axis] - size)
        return model

    def _check_layout(self, model: Model) -> None:
        """Checks that the model with rotated weights maps rotated features to rotated outputs."""
        rotations = tuple(map(_rotation, self._matchings))
        features, outputs = (rotation.origins for rotation in rotations)
        x = torch.randn(_TRIAL_NODES, len(features))
        expected = self._trial(model, x)[:, outputs]
        for name, weight in model.state_dict().items():
            _copy(self._axes(name, weight, rotations), weight.clone(), weight)
        if (self._trial(model, x[:, features]) - expected).norm() > 0.05 * expected.norm():
            raise HubwarpError(
                "train.init_from: the features or the classes differ from the earlier run's, and "
                "this model's weights cannot be matched to them by name; give the same features "
                "and classes in the same order, or remove train.init_from"
            )

    def _trial(self, model: Model, x: Tensor) -> Tensor:
        nodes = torch.arange(_TRIAL_NODES)
        blocks = [trial_block(-1, weighted=self._weighted, targets=_TRIAL_NODES)] * model.num_layers
        if self._events:
            draw = _trial_trees(self._events, model.num_layers)
            nodes = torch.from_numpy(draw.nodes)
            blocks = blocks_of(draw, x.device)
        return model.eval()(x[nodes], blocks, vectors=model.vectors_of(nodes))


def _trial_trees(events: EventsRecord, hops: int) -> Draw:
    """Draws the trees of a ring of nodes, each of which has one event like those of `events`."""
    nodes = np.arange(_TRIAL_NODES, dtype=np.int32)
    features = np.ones((_TRIAL_NODES, events.width), np.float32)
    carried = Events(np.zeros(_TRIAL_NODES), np.zeros(_TRIAL_NODES, np.int8), features)
    ring = Csr(np.arange(_TRIAL_NODES + 1), np.roll(nodes, 1), events=carried)
    past = Past(np.ones(_TRIAL_NODES), events.directions, latest=True)
    return CpuSampler(ring, ring, threads=1).draw(nodes, [-1] * hops, past=past)


def _rotation(matching: Matching) -> Matching:
    """Returns a matching that moves each position by one, unless `matching` moves nothing."""
    positions = torch.arange(len(matching.origins))
    return Matching(positions if matching.moves_nothing else positions.roll(1), len(positions))


def _copy(axes: list[Matching], earlier: Tensor, weight: Tensor) -> None:
    if all(axis.moves_nothing for axis in axes):
        weight.copy_(earlier)
        return
    places = [(axis.origins >= 0).nonzero()[:, 0] for axis in axes]
    origins = [axis.origins[known] for axis, known in zip(axes, places, strict=True)]
    weight[torch.meshgrid(places, indexing="ij")] = earlier[torch.meshgrid(origins, indexing="ij")]
