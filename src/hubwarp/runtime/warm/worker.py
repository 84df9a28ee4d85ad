"""A worker is a fork of the server. It runs one job, or several of one group in turn."""

import gc
import marshal
import os
import socket
import sys
import tempfile
from importlib import import_module

from hubwarp.runtime.gpus import gpus_are_awaited
from hubwarp.runtime.warm.client import STARTED
from hubwarp.runtime.warm.start import ALONE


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
