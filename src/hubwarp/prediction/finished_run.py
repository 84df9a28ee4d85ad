"""Evaluation and prediction read a finished run's folder through this module."""

import copy
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.preaggregate import input_features
from hubwarp.cache.storage import FeatureTable, feature_store, host_features, read_quantizer
from hubwarp.config.settings import Settings
from hubwarp.data.splits.examples import namesakes
from hubwarp.errors import HubwarpError
from hubwarp.inference.evaluator import Evaluator
from hubwarp.inference.inference import Inferred
from hubwarp.models.build import model_for
from hubwarp.models.model import Model
from hubwarp.ops import assignment
from hubwarp.ops.quantizer import Quantizer
from hubwarp.plugins import Plugin
from hubwarp.runs.records import REFIT, RUN, SCALES, TRAINED_ON, find_store, is_refitted
from hubwarp.runs.trust import model_to_execute
from hubwarp.runtime.world import World
from hubwarp.store.events import EventExamples, Queries
from hubwarp.store.record import STORE, StoreRecord
from hubwarp.store.store import GraphStore
from hubwarp.tasks import TASKS, new_task
from hubwarp.tasks.task import Output, Task

_CHUNKS_CACHED = 4


class FinishedRun:
    """Gives a trained run's record, settings and best model."""

    def __init__(
        self,
        folder: Path,
        store_dir: Path | None = None,
        *,
        trust_code: bool = False,
        scored: bool = False,
    ) -> None:
        """`store_dir` is the folder of the run's store, if the store has moved.

        With `trust_code`, the run's copy of a user's model is executed, whoever wrote the copy.
        A run's refit stands for the run, unless `scored` asks for the model that has the scores.
        """
        if not (folder / RUN.file_name).exists():
            raise HubwarpError(
                f"{folder} holds no finished run; name a run_dir of an experiment's summary.csv, "
                "or train first"
            )
        self._home = folder
        self.folder = folder / REFIT if not scored and is_refitted(folder) else folder
        self.record = RUN.read(self.folder)
        self._store_dir = store_dir
        self._trust_code = trust_code
        self.has_warned_of_age = False
        """Whether the caller has been told that the model is old for the time asked about."""

    @cached_property
    def store(self) -> GraphStore:
        if self._store_dir:
            store = GraphStore(self._store_dir)
            self.check_store(store)
            return store
        if place := find_store(self.folder):
            return GraphStore(place)
        recorded = self.folder / self.record.store_dir
        if recorded.is_dir():
            STORE.read(recorded)  # Reading raises a more exact error if the record is damaged.
        raise HubwarpError(
            f"the graph store that {self.folder} was trained on is gone",
            "name its folder with --store, or if the model has no embeddings of nodes, give the "
            "graph's files with --edges and --features",
        )

    def trained_on(self) -> StoreRecord:
        """Returns the record of the run's store, of which all but the earliest runs keep a copy."""
        recorded = (self.folder / TRAINED_ON.file_name).exists()
        return TRAINED_ON.read(self.folder) if recorded else self.store.meta

    @cached_property
    def last_trained(self) -> float | None:
        """The time of the last training example on a graph of events, unless the store is gone."""
        with suppress(HubwarpError):  # A new graph does not need the run's store.
            return EventExamples.of(self.store).last_time("train")
        return None

    @cached_property
    def quantizer(self) -> Quantizer | None:
        """The quantizer by which the run read its features, and so reads those of any graph."""
        if self.record.settings["train"].get("storage") != "int8":
            return None
        meta = self.trained_on()
        return read_quantizer(self.folder / SCALES, meta.width) if meta.nonzeros is None else None

    def check_store(self, store: GraphStore) -> None:
        if self.record.store != store.id:
            raise HubwarpError(
                f"{self.folder} was trained on another store than {store.folder}; name that one"
            )

    def settings(self, **train: Any) -> Settings:
        """Returns the run's settings, with the given keys of `train` changed.

        If the model is a user's, the settings name the run's own copy of it.
        """
        stored = copy.deepcopy(self.record.settings)
        if "device" in train:
            stored["sampler"]["device"] = "auto"
        stored["model"]["name"] = self._model_name
        return Settings.from_dump(stored | {"train": stored["train"] | train})

    @cached_property
    def _model_name(self) -> str:
        name = str(self.record.settings["model"]["name"])
        recorded = Plugin.named(name)
        if not recorded:
            return name
        known_hash = self.record.own_code.get("model.name")
        return str(model_to_execute(self._home, recorded, known_hash, trust_code=self._trust_code))

    def portable_settings(self) -> Settings:
        """Returns settings for the same model on plain features, in float32 on the CPU."""
        settings = self.settings(ranks=1, hosts=1, device="cpu", precision="fp32")
        model = settings.model
        evaluate = settings.evaluate
        fanouts = settings.evaluation_fanouts
        if model.preaggregate and fanouts:
            evaluate = evaluate.model_copy(update={"fanouts": [*fanouts[:-1], -1]})
        model = model.model_copy(update={"preaggregate": False})
        return settings.model_copy(update={"model": model, "evaluate": evaluate})

    def task(
        self, settings: Settings, store: GraphStore, device: torch.device, *, detailed: bool = False
    ) -> Task:
        """Returns the run's task on a store, with the thresholds that training fitted."""
        task = new_task(settings, store, device, detailed=detailed)
        task.thresholds = self.record.results.thresholds
        return task

    def model(self, settings: Settings, meta: StoreRecord, output: Output | None = None) -> Model:
        """Loads the best model on the CPU, with the decoder of `output` or else with a new one."""
        with torch.random.fork_rng(devices=[]):  # A caller's generator stays as it was.
            output = output or TASKS[settings.task].output_for(settings, meta)
            model = model_for(settings, meta, output.decoder)
        try:
            model.load_state_dict(torch.load(self.folder / "model.pt", weights_only=True))
        except Exception:  # torch.load raises many kinds of error.
            raise HubwarpError(
                f"{self.folder / 'model.pt'} is missing, damaged or made for other data; train "
                "again"
            ) from None
        model.quantizer = copy.deepcopy(self.quantizer)
        return model

    def model_on(self, settings: Settings, store: GraphStore, output: Output) -> Model:
        """Loads the best model for any store.

        On a new graph, a node gets the embedding of the run's node with its id, or else zeros.
        """
        if store.id == self.record.store or not settings.model.embedding_width:
            return self.model(settings, store.meta, output)
        model = self.model(settings, self.store.meta, output)
        assert model.node_vectors is not None
        origins = torch.from_numpy(namesakes(store, self.store))
        model.node_vectors.data = model.node_vectors[origins] * (origins >= 0)[:, None]
        return model

    def infer(
        self,
        settings: Settings,
        store: GraphStore,
        task: Task,
        world: World,
        scratch: Path,
        asked: np.ndarray | Queries,
        *,
        embed: bool = False,
    ) -> Inferred:
        """Returns the reduced outputs of some sorted rows of the task, or of any queries."""
        model = self.model_on(settings, store, task.output)
        table = input_features(store, settings.model.first_sum, self.quantizer)
        evaluator = Evaluator(settings, store, table, model.to(world.device), world)
        with ThreadPoolExecutor(1) as background, assignment(settings.kernel.assignment):
            repeats = store.meta.events is not None
            features = background.submit(
                _load_features, settings, table, evaluator, world.device, repeats=repeats
            )
            inference = evaluator.of_task(task, asked, embed=embed)
            found = inference.run(features.result(), scratch)
        check_finite(found.outputs)
        return found


def check_finite(outputs: np.ndarray) -> None:
    if not np.isfinite([outputs.min(), outputs.max()]).all():
        raise HubwarpError(
            "the model's output is not finite; look for features far outside those that it was "
            "trained on, or set `normalize`"
        )


def _load_features(
    settings: Settings,
    table: FeatureTable,
    evaluator: Evaluator,
    device: torch.device,
    *,
    repeats: bool,
) -> FeatureStore:
    """Opens the features. A GPU caches the rows of the lowest ids, which are read most often."""
    if device.type == "cpu":
        return feature_store(host_features(table, settings.train.storage, device))
    with torch.cuda.device(device):  # A new thread begins on the first GPU.
        # A resident graph's rows are read once, which takes less time than pinning them.
        host = host_features(table, settings.train.storage, device, pin=not evaluator.resident)
        fitting = _CHUNKS_CACHED * evaluator.chunk_bytes // host.row_bytes
        nodes = len(table.rows)
        cached = np.arange(nodes if evaluator.resident else min(nodes, fitting))
        return feature_store(host, cached, repeats=repeats)
