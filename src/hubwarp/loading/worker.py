"""A worker has two processes: one samples, and the other reads the rows that the cache lacks.

Each process takes messages from one pipe, passes its results down another, and ends when a pipe
closes. A string in place of a message gives the cause of a failure. This module imports no torch.
"""

import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hubwarp._native import gather
from hubwarp.loading.shared_buffer import Packed, SharedBuffer
from hubwarp.partition.parts import open_part
from hubwarp.sampling.draws import CpuSampler
from hubwarp.sampling.requests import Request
from hubwarp.store.store import GraphStore


class WorkerConfig(NamedTuple):
    """The first message to a worker says what to read and how to sample."""

    store: Path
    partition: Path
    part: int
    features: Path
    fanouts: list[int]
    threads: int
    uncached: np.ndarray
    """This mask, bool [nodes], is true for the nodes whose rows the cache lacks."""


def _sampler(config: WorkerConfig) -> Callable[[SharedBuffer, Any], Packed]:
    store = GraphStore(config.store)
    sampler = CpuSampler(
        open_part(config.partition, config.part, store).csr, store.csr, config.threads
    )

    def sample(buffer: SharedBuffer, request: Request) -> Packed:
        return buffer.pack(request.drawn_by(sampler, config.fanouts))

    return sample


def _loader(config: WorkerConfig) -> Callable[[SharedBuffer, Any], Packed]:
    table = np.load(config.features, mmap_mode="r")
    row_bytes = table[0].nbytes

    def load(buffer: SharedBuffer, draw: Packed) -> Packed:
        """Appends the missed rows to the draw, as one more span."""
        pickled, spans = draw
        drawn = buffer.unpack(pickled, spans)
        missed = drawn.nodes[config.uncached[drawn.nodes]]
        if drawn.events:  # Trees repeat their nodes, and a missed row is fetched once.
            missed = missed[np.sort(np.unique(missed, return_index=True)[1])]
        out = buffer.append(spans, len(missed) * row_bytes)
        gather.copy_rows(
            (False, config.threads, 0),
            blocks=0,
            table=table.ctypes.data,
            row_bytes=row_bytes,
            rows=missed.ctypes.data,
            count=len(missed),
            out=out.ctypes.data,
        )
        return pickled, spans

    return load


def _serve(role: str, source: Connection, sink: Connection, buffers: list[SharedBuffer]) -> None:
    config = source.recv()
    if role == "sampling":
        sink.send(config)
    try:
        handle = _sampler(config) if role == "sampling" else _loader(config)
        message = source.recv()
        while not isinstance(message, str):
            index, content = message
            sink.send((index, handle(buffers[index], content)))
            message = source.recv()
    except (EOFError, BrokenPipeError):
        raise
    except Exception as error:
        message = f"a {role} worker failed: {type(error).__name__}: {error}"
    sink.send(message)


def main(role: str, source: str, sink: str, *buffers: str) -> None:
    # The trainer gets the interrupt too, and then closes the pipes.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    ends = Connection(int(source), writable=False), Connection(int(sink), readable=False)
    with suppress(EOFError, BrokenPipeError):
        _serve(role, *ends, [SharedBuffer(int(each)) for each in buffers])


if __name__ == "__main__":
    from hubwarp.loading import worker  # The import makes pickle name this module, not `__main__`.

    worker.main(*sys.argv[1:])
