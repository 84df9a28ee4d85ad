"""DGL, and PyG with pyg-lib, need other versions of torch, so each runs in a process of its own.

A benchmark times a call to that process, which adds some tens of microseconds.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hubwarp.benchmarks.measure import Method
from hubwarp.benchmarks.peers import edge_index_of
from hubwarp.config.benchmark import PEER_NAMES, PeerKey
from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore

_SCRIPT = Path(__file__).with_name("outside_script.py")


class OutsidePeer(ExitStack):
    """A running outside_script.py, which ends when this context is left."""

    def __init__(self, key: PeerKey, python: str) -> None:
        super().__init__()
        self._key = key
        self._python = python
        with ExitStack() as held:
            self._folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
            messages = held.enter_context((self._folder / "messages").open("w"))
            process = subprocess.Popen(
                [Path(python).absolute(), "-I", _SCRIPT, key, self._folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=messages,
                bufsize=0,
                env=os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())},
            )
            self._process = held.enter_context(process)
            held.callback(process.kill)
            self.version: str = self._answer()
            self.enter_context(held.pop_all())

    def open_graph(self, edge_index: Tensor, nodes: int) -> None:
        self._save(edge_index=edge_index)
        self._call("open_graph", nodes=nodes)

    def mean(self, x: Tensor, grad: Tensor | None) -> Method:
        """Returns a method that aggregates `x`, and backward too if `grad` is given.

        Its results are always those of the first call, so that no timed call writes a file.
        """
        self._save(x=x.detach(), **({} if grad is None else {"grad": grad}))
        self._call("open_features", backward=grad is not None)
        self._call("aggregate", save=True)
        results = list(torch.from_numpy(np.load(self._folder / "results.npy")))

        def method() -> list[Tensor]:
            self._call("aggregate", save=False)
            return results

        return method

    def training(self, store: GraphStore, settings: Settings) -> Callable[[], float]:
        """Returns a function that trains an epoch of a plain GraphSAGE, and returns its loss."""
        examples = NodeExamples.of(store)
        model, train = settings.model, settings.train
        self.open_graph(edge_index_of(store, "cpu"), store.meta.nodes)
        self._save(
            x=np.asarray(store.features, np.float32),
            y=examples.labels.astype(np.int64),
            train=examples.nodes_in("train").astype(np.int64),
        )
        hidden = [model.hidden] * (len(settings.fanouts) - 1)
        self._call(
            "open_training",
            widths=[store.meta.width, *hidden, len(store.meta.examples.classes)],
            fanouts=settings.fanouts,
            batch_size=settings.sampler.batch_size,
            rate=model.dropout,
            adam={"lr": train.lr, "weight_decay": train.weight_decay},
        )
        return lambda: self._call("run_epoch")

    def _save(self, **arrays: Tensor | np.ndarray) -> None:
        for name, array in arrays.items():
            np.save(self._folder / f"{name}.npy", array)

    def _call(self, method: str, **keywords: object) -> Any:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # The missing answer is reported.
            self._process.stdin.write(f"{json.dumps([method, keywords])}\n".encode())
        return self._answer()

    def _answer(self) -> Any:
        assert self._process.stdout is not None
        if line := self._process.stdout.readline():
            return json.loads(line)
        messages = (self._folder / "messages").read_text(errors="replace").splitlines()
        cause = messages[-1] if messages else f"it ended with status {self._process.wait()}"
        raise HubwarpError(
            f"{PEER_NAMES[self._key]} failed in {self._python} ({cause}); make its environment as "
            f"docs/benchmarks.md says, or remove peers.{self._key}"
        )


@contextmanager
def outside_peers(pythons: Mapping[PeerKey, str]) -> Iterator[dict[str, OutsidePeer]]:
    """Starts the peers whose environments exist, and yields them by their methods' names."""
    with ExitStack() as running:
        started = {}
        for key, python in pythons.items():
            if Path(python).is_file():
                started[PEER_NAMES[key]] = running.enter_context(OutsidePeer(key, python))
            else:
                log.warning(
                    "%s is left out, since there is no %s; docs/benchmarks.md says how to make it",
                    PEER_NAMES[key],
                    python,
                )
        yield started
