"""The server imports the stages once, and gives each client a worker.

The server never computes, since neither CUDA nor OpenMP works in a fork of a process that has used
them.
"""

import gc
import os
import select
import signal
import socket
import sys
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module

from hubwarp.errors import killed_by
from hubwarp.installed import installed_code
from hubwarp.runtime.processes import spare_the_collector
from hubwarp.runtime.warm import start
from hubwarp.runtime.warm.client import GROUP_BYTES, end_with_parent, is_own_user
from hubwarp.runtime.warm.worker import work

# An idle worker soon ends, since a large job may be waiting for its CUDA context to go.
_SECONDS_IDLE = 2.0
_MILLISECONDS_BETWEEN_POLLS = 20


@dataclass
class Worker:
    """The server's record of one of its forks."""

    pid: int
    group: str
    """The group of jobs that the worker takes, or ALONE if it takes no further job."""
    channel: socket.socket
    """The socket that passes clients to the worker, and a byte back for each job it outlives."""
    client: socket.socket | None = None
    idle_since: float = 0

    def answer(self, status: int) -> None:
        """Tells the client how its job has ended."""
        if self.client:
            with self.client, suppress(OSError):
                self.client.sendall(f"{status} {killed_by(-status) if status < 0 else ''}".encode())
        self.client = None
        self.idle_since = time.monotonic()


class Server:
    """The listening socket and the workers."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._workers: list[Worker] = []

    def serve(self, to_import: list[str]) -> tuple[socket.socket, str]:
        """Serves clients, and returns only in a new worker, with its channel and its group."""
        while True:
            events = self._poll()
            for worker in list(self._workers):
                self._tend(worker, events)
            if self._listener.fileno() in events:
                if forked := self._accept():
                    return forked
            elif to_import and not events:
                _import_for_good(to_import.pop(0))

    def _poll(self) -> dict[int, int]:
        poll = select.poll()
        poll.register(self._listener, select.POLLIN)
        for worker in self._workers:
            if worker.client:
                poll.register(worker.client, select.POLLRDHUP)
                if worker.group != start.ALONE:
                    poll.register(worker.channel, select.POLLIN)
        return dict(poll.poll(_MILLISECONDS_BETWEEN_POLLS))

    def _tend(self, worker: Worker, events: dict[int, int]) -> None:
        ended, status = os.waitpid(worker.pid, os.WNOHANG)
        if ended:
            worker.answer(os.waitstatus_to_exitcode(status))
            worker.channel.close()
            self._workers.remove(worker)
        elif worker.client is None:
            if time.monotonic() - worker.idle_since > _SECONDS_IDLE:
                self._kill(worker)
        elif worker.client.fileno() in events:  # The client was killed.
            self._kill(worker)
        elif worker.channel.fileno() in events:
            with suppress(ConnectionError):
                if worker.channel.recv(1):
                    worker.answer(0)
                    return
            worker.group = start.ALONE  # The worker is exiting.

    def _kill(self, worker: Worker) -> None:
        os.kill(worker.pid, signal.SIGKILL)
        worker.answer(-signal.SIGKILL)
        worker.group = start.ALONE

    def _accept(self) -> tuple[socket.socket, str] | None:
        """Gives a new client a worker. Returns the channel and group in a new fork, else None."""
        client, _ = self._listener.accept()
        group = client.recv(GROUP_BYTES).decode().strip() if is_own_user(client) else ""
        if not group:
            client.close()
            return None
        idle = [each for each in self._workers if each.group == group and each.client is None]
        if idle and group != start.ALONE:
            worker = max(idle, key=lambda each: each.idle_since)
        else:
            ours, theirs = socket.socketpair()
            pid = _fork()
            if pid == 0:
                inherited = [link for each in self._workers for link in (each.channel, each.client)]
                for link in filter(None, [self._listener, client, ours, *inherited]):
                    link.close()
                return theirs, group
            theirs.close()
            worker = Worker(pid=pid, group=group, channel=ours)
            self._workers.append(worker)
        worker.client = client
        with suppress(OSError):  # If the worker has just died, the client runs the job by itself.
            socket.send_fds(worker.channel, [b" "], [client.fileno()])
        return None


def _import_for_good(module: str) -> None:
    """Imports a module without any garbage collection, which would find almost nothing to free."""
    gc.disable()
    import_module(module)
    gc.freeze()
    gc.enable()


def _fork() -> int:
    parent = os.getpid()
    gc.freeze()  # A collection in the worker would copy every page.
    # Python warns of Arrow's thread, which is safe to fork.
    with warnings.catch_warnings(action="ignore"):
        pid = os.fork()
    if pid == 0:
        end_with_parent(parent)
    return pid


def _main(address: str, listener: str, parent: str, modules: str, later: str) -> None:
    end_with_parent(int(parent))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    spare_the_collector()
    start.address = address
    for module in modules.split():
        _import_for_good(module)
    installed_code()  # Every job records this hash, so the server caches it.
    work(*Server(socket.socket(fileno=int(listener))).serve(later.split()))


if __name__ == "__main__":
    _main(*sys.argv[1:])
