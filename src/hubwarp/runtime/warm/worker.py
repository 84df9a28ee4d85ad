"""A worker is a fork of the server. It runs one job, or several of one group in turn."""

import gc
import marshal
import os
import socket
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from hubwarp.runtime.allocator import return_freed_memory
from hubwarp.runtime.gpus import gpus_are_awaited
from hubwarp.runtime.warm.client import STARTED
from hubwarp.runtime.warm.start import ALONE

# A job leaves only cuBLAS's workspaces on a GPU. Anything more, the next job would lack.
_MOST_LEFT_ON_A_GPU = 512 * 2**20
_RESET_PEAK = "5"


def work(server: socket.socket, group: str) -> None:
    """Runs the jobs whose clients the server passes on. A job that fails ends the process."""
    while clients := socket.recv_fds(server, 1, 1)[1]:
        with socket.socket(fileno=clients[0]) as client:
            module = _take_over(client)
        try:
            import_module(module).main()
        except SystemExit as end:
            if end.code:
                raise
        if group == ALONE or gpus_are_awaited():
            return
        gc.collect()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
            if torch.cuda.memory_reserved() > _MOST_LEFT_ON_A_GPU:
                return
        return_freed_memory()
        with suppress(OSError):  # The next job logs its own peak memory.
            Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
        server.sendall(b" ")


def _take_over(client: socket.socket) -> str:
    """Takes the client's streams, arguments, environment and folder, and returns its module."""
    for number, stream in enumerate(socket.recv_fds(client, 1, 3)[1]):
        os.dup2(stream, number)
        os.close(stream)
    with client.makefile("rb") as request:
        sys.argv, environment, folder = marshal.load(request)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    os.chdir(folder)
    client.sendall(STARTED)
    return sys.argv[0]
