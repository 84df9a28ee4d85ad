"""Workers sample and load in processes beside the trainer's, as in PaGraph's pipeline."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import torch

from hubwarp.errors import HubwarpError, killed_by
from hubwarp.graph.host_memory import as_tensor, in_place
from hubwarp.loading import worker
from hubwarp.loading.shared_buffer import SharedBuffer
from hubwarp.runtime.host import new_descriptor
from hubwarp.sampling.requests import Prepared, Requests

# Of a worker's buffers, one is being sampled into, one is being loaded, and the trainer has one.
_BUFFERS = 3
_SECONDS_TO_END = 5


class _Worker:
    def __init__(self, pin_for: torch.device | None) -> None:
        self._pin_for = pin_for
        self._buffers: list[SharedBuffer] = []
        self._pinned: dict[int, tuple[object, object]] = {}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._request_reader, self._request_writer = Pipe(duplex=False)
        self._answer_reader, self._answer_writer = Pipe(duplex=False)

    def start(self, config: worker.WorkerConfig) -> None:
        self._buffers.extend(SharedBuffer(new_descriptor()) for _ in range(_BUFFERS))
        draw_reader, draw_writer = Pipe(duplex=False)
        self._processes["sampling"] = self._start(
            "sampling", self._request_reader, draw_writer, config.threads
        )
        self._processes["loading"] = self._start(
            "loading", draw_reader, self._answer_writer, config.threads
        )

    def _start(
        self, role: str, source: Connection, sink: Connection, threads: int
    ) -> subprocess.Popen[bytes]:
        files = [source.fileno(), sink.fileno(), *(each.descriptor for each in self._buffers)]
        command = [sys.executable, "-P", "-m", worker.__name__, role, *map(str, files)]
        environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        with source, sink:  # With no other copy open, a process's death closes its pipes.
            return subprocess.Popen(command, pass_fds=files, env=environment)

    def send(self, message: Any) -> None:
        with suppress(BrokenPipeError):  # `receive` finds the cause.
            self._request_writer.send(message)

    def receive(self) -> Prepared:
        try:
            answer = self._answer_reader.recv()
        except (EOFError, OSError):
            answer = self._cause_of_death()
        if isinstance(answer, str):
            raise HubwarpError(f"{answer}; set sampler.workers to 0 to do without workers")
        index, (pickled, spans) = answer
        buffer = self._buffers[index]
        missed = buffer.view(spans.pop())  # The last is viewed first, so all views share a mapping.
        prepared = Prepared(buffer.unpack(pickled, spans), missed)
        if self._pin_for and self._pinned.get(index, (None,))[0] is not buffer.memory:
            self._pinned[index] = (
                buffer.memory,
                in_place(as_tensor(buffer.memory), self._pin_for, read_only=False),
            )
        return prepared

    def _cause_of_death(self) -> str:
        for role, status in self.close().items():
            if status < 0:
                return f"a {role} worker was {killed_by(-status)}"
            if status > 0:
                return f"a {role} worker exited with status {status}"
        return "a worker ended early"

    def close(self) -> dict[str, int]:
        """Ends the processes, and returns the exit status of each that was not killed here."""
        self._request_writer.close()
        self._answer_reader.close()
        statuses = {}
        for role, process in self._processes.items():
            try:
                statuses[role] = process.wait(_SECONDS_TO_END)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        while self._buffers:
            os.close(self._buffers.pop().descriptor)
        self._pinned.clear()
        return statuses


class Workers:
    """This `Sampler` has several workers, which take the batches in turn whatever their speed."""

    def __init__(self, config: worker.WorkerConfig, count: int, device: torch.device) -> None:
        """Starts the workers. A GPU copies straight from their memory, if the host allows that."""
        self._workers: list[_Worker] = []
        try:
            for _ in range(count):
                self._workers.append(_Worker(device if device.type == "cuda" else None))
                self._workers[-1].start(config)
        except OSError as error:
            self.close()
            raise HubwarpError(
                f"{count} workers cannot be started: {error.strerror}; lower sampler.workers"
            ) from None
        for each in self._workers:
            each.send(config)

    def prepare(self, requests: Requests) -> Iterator[Prepared]:
        """Yields the batches in order. The caller must take all of them before calling again."""
        count = len(self._workers)
        asked = 0
        for index in range(len(requests)):
            while asked < min(index + _BUFFERS * count, len(requests)):
                buffer = asked // count % _BUFFERS
                request = requests[asked]
                self._workers[asked % count].send((buffer, request._replace(fields={})))
                asked += 1
            yield self._workers[index % count].receive()

    def close(self) -> None:
        for each in self._workers:
            each.close()
