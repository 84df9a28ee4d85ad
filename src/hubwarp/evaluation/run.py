"""A finished run's folder, as evaluation and prediction read it."""

import copy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.preaggregate import preaggregated
from hubwarp.cache.storage import feature_store, host_features
from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.evaluation.evaluator import Evaluator
from hubwarp.evaluation.inference import Inferred, Readout
from hubwarp.evaluation.records import OWN_MODEL, RUN
from hubwarp.graph.store import GraphStore
from hubwarp.models.network import new_model
from hubwarp.ops import assignment
from hubwarp.plugins import Plugin
from hubwarp.runtime.world import World
from hubwarp.tasks.task import Task

_CHUNKS_CACHED = 4


class FinishedRun:
    """A trained run: its record, its settings and its best model."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.record = folder, RUN.read(folder)
        self.thresholds = self.record.results.thresholds

    def check_store(self, store: GraphStore) -> None:
        if self.record.store != store.id:
            raise HubwarpError(
                f"{self.folder} was trained on another store than {store.folder}; name that one"
            )

    def settings(self, **train: Any) -> Settings:
        """With these keys of `train` changed, and the run's own copy of a user's model."""
        stored = copy.deepcopy(self.record.settings)
        if "device" in train:
            stored["sampler"]["device"] = "auto"
        if own := Plugin.named(stored["model"]["name"]):
            stored["model"]["name"] = f"{self.folder / OWN_MODEL / own.path.name}:{own.name}"
        return Settings.from_dump(stored | {"train": stored["train"] | train})

    def infer(
        self,
        settings: Settings,
        store: GraphStore,
        task: Task,
        world: World,
        scratch: Path,
        *,
        nodes: np.ndarray | None = None,
        embed: bool = False,
    ) -> tuple[np.ndarray, Inferred]:
        """The nodes, by default those of `evaluate.nodes`, and their rows, condensed."""
        model = new_model(
            settings, store.meta.width, task.width, nodes=store.meta.nodes, decoder=task.decoder
        )
        try:
            model.load_state_dict(torch.load(self.folder / "model.pt", weights_only=True))
        except Exception:  # torch.load raises many kinds.
            raise HubwarpError(
                f"{self.folder / 'model.pt'} is missing, damaged or made for other data; train "
                "again"
            ) from None
        store = preaggregated(store, settings.model.first_sum)
        evaluator = Evaluator(settings, store, model.to(world.device), world)
        nodes = evaluator.predicted_nodes(task) if nodes is None else nodes
        with ThreadPoolExecutor(1) as beside, assignment(settings.kernel.assignment):
            features = beside.submit(_load_features, settings, store, evaluator, world.device)
            inference = evaluator.inference(nodes, Readout(model, task.condense, embed))
            found = inference.run(features.result(), scratch)
        if not np.isfinite([found.outputs.min(), found.outputs.max()]).all():
            raise HubwarpError(
                "the model's output is not finite; look for features far outside those that it was "
                "trained on, or set `normalize`"
            )
        return nodes, found


def _load_features(
    settings: Settings, store: GraphStore, evaluator: Evaluator, device: torch.device
) -> FeatureStore:
    """Caches the lowest ids, which are the most read."""
    if device.type == "cpu":
        return feature_store(host_features(store, settings.train.storage, device))
    with torch.cuda.device(device):  # A new thread begins on the first GPU.
        # A resident graph's rows are read once, which takes less time than pinning them.
        host = host_features(store, settings.train.storage, device, pin=not evaluator.resident)
        fitting = _CHUNKS_CACHED * evaluator.chunk_bytes // host.row_bytes
        nodes = store.meta.nodes
        return feature_store(host, np.arange(nodes if evaluator.resident else min(nodes, fitting)))
