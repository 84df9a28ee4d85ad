"""The evaluator chooses among resident, chunked and sampled inference."""

from pathlib import Path

import numpy as np

from hubwarp.cache.storage import FeatureTable
from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.files import check_room
from hubwarp.inference.chunked import ChunkedInference, spilled_bytes
from hubwarp.inference.inference import Inference, Readout
from hubwarp.inference.queried import InParts, QueryInference
from hubwarp.inference.resident import ResidentInference, resident_bytes
from hubwarp.inference.sampled import SampledInference
from hubwarp.models.model import Model
from hubwarp.plugins import Plugin
from hubwarp.runtime.memory import allowance, chunk_bytes
from hubwarp.runtime.world import World
from hubwarp.store.events import Queries
from hubwarp.store.record import SPLITS
from hubwarp.store.store import GraphStore
from hubwarp.tasks.task import Task

_CHUNKS_A_RANK = 16


class Evaluator:
    """Makes a model's inferences.

    All ranks must create an evaluator before they fill their memory.
    """

    def __init__(
        self, settings: Settings, store: GraphStore, table: FeatureTable, model: Model, world: World
    ) -> None:
        self._settings = settings
        self._store = store
        self._model = model
        self._world = world
        self.chunk_bytes = chunk_bytes(world)
        self._input_bytes = model.input_bytes(table.rows)
        self.resident_bytes = resident_bytes(store.csr, model, self._input_bytes)
        # Resident and chunked passes round differently, so the memory that happens to be free
        # decides between them only on a crowded device.
        room = min(_CHUNKS_A_RANK * self.chunk_bytes // 3, world.min(allowance(world))[0] // 2)
        shares_cores = world.device.type == "cpu" and world.size > 1
        self.samples = bool(settings.evaluation_fanouts or store.meta.events)
        self.resident = self.resident_bytes <= room and not (shares_cores or self.samples)
        """This is true if inference may hold the whole graph on the device."""

    def of_task(self, task: Task, asked: np.ndarray | Queries, *, embed: bool = False) -> Inference:
        """Returns the inference of some sorted rows of the task, or of any queries."""
        readout = Readout(self._model, task.reduce_outputs, embed)
        if isinstance(asked, np.ndarray) and not self._store.meta.events:
            return self.inference(asked, readout)
        queries = asked if isinstance(asked, Queries) else task.queries(asked)

        def reading(history: int, rows: np.ndarray) -> Inference:
            return QueryInference(
                self._store.history(SPLITS[history]),
                readout,
                task,
                queries.take(rows),
                self._world,
                self._settings.event_fanouts,
                _CHUNKS_A_RANK * self.chunk_bytes,
            )

        return InParts.by(queries.histories, reading)

    def inference(self, nodes: np.ndarray, readout: Readout) -> Inference:
        csr = self._store.csr
        world = self._world
        if fanouts := self._settings.evaluation_fanouts:
            return SampledInference(
                csr, readout, nodes, world, fanouts, _CHUNKS_A_RANK * self.chunk_bytes
            )
        # The CPU is faster in chunks, which skip the nodes that the requested nodes do not read.
        if self.resident and (world.device.type == "cuda" or len(nodes) == csr.num_nodes):
            # A small graph's pass is bound by Python, and a replay of it keeps negligible memory.
            small = self.resident_bytes <= self.chunk_bytes // _CHUNKS_A_RANK
            built_in = not Plugin.named(self._settings.model.name)
            replays = small and built_in and self._settings.train.capture
            return ResidentInference(csr, readout, nodes, world.device, replays=replays)
        return ChunkedInference(csr, readout, nodes, world, self.chunk_bytes, self._input_bytes)

    def check_disk(self, task: Task, folder: Path) -> None:
        """Refuses, before training, a run whose evaluation will not fit on the disk."""
        nodes = task.predicted_rows()
        needed = len(nodes) * task.prediction_bytes
        if not (self.resident or self.samples):
            needed += spilled_bytes(self._store.csr, self._model, nodes)
        existing = next(each for each in (folder, *folder.parents) if each.exists())
        try:
            check_room(existing, needed, "evaluation")
        except HubwarpError as error:
            error.fix += ", or need less with evaluate.fanouts and `evaluate.nodes: labelled`"
            raise
