"""A scorer scores pairs of nodes, in blocks of bounded size."""

import copy
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from hubwarp.config.settings import TrainSettings
from hubwarp.config.sizes import parse_bytes
from hubwarp.tasks.decoders import Decoder

_CPU_BLOCK = 32 * 2**20
_LARGEST_BLOCK = 2**31
_BLOCKS_HELD = 4


class Scorer(Protocol):
    """Says how likely links are, by a model or by a baseline's rule. Node ids are the store's."""

    block_bytes: int
    """One matrix of scores should take at most this many bytes."""

    def pairs(self, pairs: np.ndarray) -> np.ndarray:
        """Returns a score for each row of a source and a target."""

    def against(self, targets: np.ndarray) -> Callable[[np.ndarray], Tensor]:
        """Returns a function that maps sources to a new matrix [sources, targets] of scores."""


class ScoringRoom(NamedTuple):
    """Says where a model's outputs are scored. The choice rests on sizes, never on free memory."""

    device: torch.device
    block_bytes: int
    total_bytes: int
    """Scoring takes at most this many bytes of the device that trains."""

    @classmethod
    def plan(cls, vector_bytes: int, train: TrainSettings, device: torch.device) -> "ScoringRoom":
        """Chooses where to score, and the size of a block.

        A GPU scores if the outputs and the candidates' copy take at most half of a rank's share of
        its memory.
        """
        held = 2 * vector_bytes
        if device.type == "cpu":
            return cls(device, _CPU_BLOCK, held + _BLOCKS_HELD * _CPU_BLOCK)
        memory = torch.cuda.get_device_properties(device).total_memory
        memory = min(memory, parse_bytes(train.memory_limit)) if train.memory_limit else memory
        share = memory // -(-train.ranks // train.hosts // torch.cuda.device_count())
        if held > share // 2:
            return cls(torch.device("cpu"), _CPU_BLOCK, 0)
        block = min(_LARGEST_BLOCK, share // 32, max(_CPU_BLOCK, 8 * vector_bytes))
        return cls(device, block, held + _BLOCKS_HELD * block)


class ModelScorer:
    """This `Scorer` applies a decoder to `reduced_outputs`, which has a row for each of `nodes`.

    With `sources`, only that many first rows serve for sources, and the others for targets.
    """

    def __init__(
        self,
        decoder: Decoder,
        nodes: np.ndarray,
        reduced_outputs: np.ndarray,
        room: ScoringRoom,
        *,
        sources: int = 0,
    ) -> None:
        self.block_bytes = room.block_bytes
        self._decoder = copy.deepcopy(decoder).to(room.device).requires_grad_(False)
        self._vectors = torch.from_numpy(reduced_outputs).to(room.device)
        self._target_places = _places(nodes[sources:], first=sources)
        self._source_places = _places(nodes[:sources], first=0) if sources else self._target_places

    def pairs(self, pairs: np.ndarray) -> np.ndarray:
        scores = np.empty(len(pairs), np.float32)
        step = max(1, self.block_bytes // (2 * self._vectors[0].nbytes))
        for first in range(0, len(pairs), step):
            sources = self._rows(self._source_places[pairs[first : first + step, 0]])
            targets = self._rows(self._target_places[pairs[first : first + step, 1]])
            scores[first : first + step] = self._decoder(sources, targets).cpu().numpy()
        return scores

    def against(self, targets: np.ndarray) -> Callable[[np.ndarray], Tensor]:
        rows = self._rows(self._target_places[targets])
        return lambda sources: self._decoder.all_pairs(
            self._rows(self._source_places[sources]), rows
        )

    def _rows(self, places: np.ndarray) -> Tensor:
        return self._vectors.index_select(0, torch.from_numpy(places).to(self._vectors.device))


def _places(nodes: np.ndarray, first: int) -> np.ndarray:
    """Returns a table that gives each of the sorted nodes its row, counting from `first`."""
    places = np.zeros(nodes[-1] + 1, np.int32)
    places[nodes] = first + np.arange(len(nodes))
    return places
