"""The evaluate stage: the best model's prediction for every node, and its test score."""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.cache.storage import stored_features
from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.files import new_file
from hubwarp.fingerprint import fingerprint
from hubwarp.graph.arrays import row_blocks
from hubwarp.graph.store import SPLITS, GraphStore
from hubwarp.progress import log
from hubwarp.training.inference import Inference
from hubwarp.training.job import RUN, SCORES
from hubwarp.training.memory import chunk_bytes
from hubwarp.training.metrics import log_probabilities, metric_of, score
from hubwarp.training.model import Network
from hubwarp.training.world import join


def evaluate(store_dir: Path, run_dir: Path) -> None:
    began = time.perf_counter()
    store, run = GraphStore(store_dir), RUN.read(run_dir)
    if run["store"] != store.id:
        raise HubwarpError(
            f"{run_dir} was trained on another store than {store_dir}; name that one"
        )
    settings = _parse_stored(run["settings"])
    num_nodes = store.csr.num_nodes
    predicted, probability = np.empty(num_nodes, np.int32), np.empty(num_nodes, np.float32)
    test_logits = []
    with join(settings, distributed=False) as world:
        model = _load_model(run_dir, settings, store)
        everything = np.arange(num_nodes, dtype=np.int32)
        inference = Inference(store, model.to(world.device), everything, chunk_bytes(world))
        table = stored_features(store, settings.train.storage)
        host = HostFeatures(table, world.device, pin=True)
        for nodes, logits in inference.logits(FeatureStore(host), run_dir):
            predicted[nodes] = logits.argmax(axis=1)
            probability[nodes] = np.exp(log_probabilities(logits).max(axis=1))
            test_logits.append(logits[store.split[nodes] == SPLITS.index("test")])

    metric, test = metric_of(settings, store), store.nodes_in("test")
    if store.meta["ogb_name"] and metric == store.meta["metric"] == "accuracy":
        test_score = _ogb_accuracy(store.meta["ogb_name"], store.labels[test], predicted[test])
    else:
        test_score = score(metric, store.labels[test], np.concatenate(test_logits))
    _write_predictions(run_dir / "predictions.csv", store, predicted, probability)
    seconds = time.perf_counter() - began
    SCORES.write(
        run_dir, {"test_score": test_score, "seconds": seconds, "code": fingerprint(__name__)}
    )
    log.info("test %s %.4f; predicted %s nodes", metric, test_score, f"{num_nodes:,}")


def _parse_stored(stored: dict[str, Any]) -> Settings:
    if stored["sampler"]["global_batch_size"] is not None:
        del stored["sampler"]["batch_size"]
    return Settings.parse(stored)


def _load_model(run_dir: Path, settings: Settings, store: GraphStore) -> Network:
    model = Network(settings, store.features.shape[1], len(store.classes))
    try:
        model.load_state_dict(torch.load(run_dir / "model.pt", weights_only=True))
    except Exception:  # torch.load raises many kinds.
        raise HubwarpError(
            f"{run_dir / 'model.pt'} is missing, damaged or made for other data; train again"
        ) from None
    return model


def _ogb_accuracy(name: str, labels: np.ndarray, predicted: np.ndarray) -> float:
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]  # No online version check.
    from ogb.nodeproppred import Evaluator

    columns = {"y_true": labels[:, None], "y_pred": predicted[:, None]}
    return float(Evaluator(name).eval(columns)["acc"])


def _write_predictions(
    path: Path, store: GraphStore, predicted: np.ndarray, probability: np.ndarray
) -> None:
    order = np.argsort(store.ids)
    classes, splits = np.array(store.classes, object), np.array(SPLITS, object)
    with new_file(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        for block in row_blocks(len(order), 256):
            nodes = order[block]
            columns = {
                "node": store.ids[nodes],
                "prediction": classes[predicted[nodes]],
                "probability": probability[nodes],
                "split": splits[store.split[nodes]],
            }
            pd.DataFrame(columns).to_csv(file, header=block.start == 0, index=False)
