"""How the launchers of a run's hosts find each other, and learn of each other's failures.

Each keeps a connection to the first. Ranks that wait inside NCCL would not notice a dead peer.
"""

import json
import os
import select
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple, Self

import psutil

from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.runtime.host import thread_budget

_SECONDS_TO_MEET, _SECONDS_TO_SPEAK = 300, 5
# A machine that falls silent is given up after about half a minute.
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}
_LONGEST_MESSAGE = 2**16


class HostAddress(NamedTuple):
    """Which of a run's hosts this one is, and where the first one listens."""

    host: int
    address: str
    port: int

    @classmethod
    def parse(cls, host: int | None, rendezvous: str | None) -> Self | None:
        if host is None and rendezvous is None:
            return None
        address, _, port = (rendezvous or "").rpartition(":")
        if host is None or not (address and port.isdecimal() and 0 < int(port) < 2**16):
            raise HubwarpError("give both --host and --rendezvous, as in 0 and node1:29400")
        return cls(host, address, int(port))


def srun_command(hosts: int) -> list[str]:
    if "SLURM_JOB_ID" not in os.environ:
        raise HubwarpError(
            f"train.hosts is {hosts}, but this is no Slurm job; use the Slurm profile, or start "
            "this stage's command on each machine with --host and --rendezvous"
        )
    tasks = [f"--nodes={hosts}", f"--ntasks={hosts}", "--ntasks-per-node=1"]
    threads = os.environ.get("OMP_NUM_THREADS") or thread_budget()
    # The launchers end each other, once they have passed the cause on; srun ends those that do not.
    return ["srun", *tasks, f"--cpus-per-task={threads}", "--kill-on-bad-exit=0", "--wait=50"]


def slurm_seat(port: int) -> HostAddress:
    def first_word(*command: str) -> str:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode or not done.stdout.split():
            raise HubwarpError(f"{command[0]} cannot name the job's first node: {done.stderr}")
        return done.stdout.split()[0]

    first = first_word("scontrol", "show", "hostnames", os.environ["SLURM_STEP_NODELIST"])
    address = first_word("sinfo", "--all", "--noheader", f"--nodes={first}", "--format=%o")
    return HostAddress(int(os.environ["SLURM_NODEID"]), address, port)


class Rendezvous(ExitStack):
    """Leaving it tells the other hosts how this one ended. Without a seat there are none."""

    def __init__(self, seat: HostAddress | None, hosts: int, job: str) -> None:
        """`job` is a hash on which all must agree."""
        super().__init__()
        if seat and not (hosts > 1 and 0 <= seat.host < hosts):
            raise HubwarpError(
                f"--host is {seat.host}, but train.hosts is {hosts}; set that to the number of "
                "machines, 2 or more, and count them from 0"
            )
        self._seat, self._hosts, self._job = seat, hosts, job
        self._others: dict[socket.socket, int] = {}
        self._own_address, self._port, self._failure = "127.0.0.1", 0, ""

    def __enter__(self) -> Self:
        self.push(self._say_farewell)
        if self._seat is None:
            return self
        log.info("waiting for all %d hosts to meet at %s:%d", self._hosts, *self._seat[1:])
        try:
            (self._receive_guests if self._seat.host == 0 else self._visit)(self._seat)
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self

    @staticmethod
    def free_port() -> int:
        with socket.create_server(("", 0)) as server:
            return server.getsockname()[1]

    def torchrun_options(self) -> list[str]:
        if self._seat is None:
            return ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        where = [f"--master-addr={self._seat.address}", f"--master-port={self._port}"]
        return [f"--nnodes={self._hosts}", f"--node-rank={self._seat.host}", *where]

    def network(self) -> dict[str, str]:
        """Variables that keep gloo to the interface that reaches the other hosts."""
        loopback = self._own_address.startswith("127.")
        wanted = "127.0.0.1" if loopback else self._own_address
        variables = ["GLOO_SOCKET_IFNAME", *["NCCL_SOCKET_IFNAME"] * loopback]
        for name, addresses in psutil.net_if_addrs().items():
            if wanted in (each.address for each in addresses):
                return dict.fromkeys(variables, name)
        return {}

    def check(self, *, patient: bool = False) -> None:
        """Raises another host's failure. If `patient`, it waits a little for word of one."""
        if not self._others:
            return
        for other in select.select(list(self._others), [], [], _SECONDS_TO_SPEAK * patient)[0]:
            self._hear(other)
            del self._others[other]
            other.close()

    def _receive_guests(self, seat: HostAddress) -> None:
        try:
            # Debian gives a machine's own name the address 127.0.1.1, which no other can reach.
            local = seat.address == "localhost" or seat.address.startswith("127.")
            server = socket.create_server((seat.address if local else "", seat.port))
        except OSError as error:
            raise HubwarpError(
                f"host 0 cannot listen on port {seat.port} ({error.strerror}); choose another"
            ) from None
        deadline = time.monotonic() + _SECONDS_TO_MEET
        with server:
            while len(self._others) < self._hosts - 1:
                if not select.select([server], [], [], max(0, deadline - time.monotonic()))[0]:
                    raise HubwarpError(
                        f"only {len(self._others) + 1} of {self._hosts} hosts came to "
                        f"{seat.address}:{seat.port}; start the command on each of them"
                    )
                self._greet(server.accept()[0])
        self._port = self.free_port()
        for other in self._others:
            _send(other, port=self._port)

    def _greet(self, guest: socket.socket) -> None:
        greeting = _read(guest)
        if not isinstance(host := greeting.get("host"), int):  # No launcher of ours.
            guest.close()
            return
        twice = host in self._others.values()
        self._add(guest, host)
        if twice or greeting.get("job") != self._job:
            fault = "came twice" if twice else "has another command, settings or seed than host 0"
            raise HubwarpError(f"host {host} {fault}; the commands must differ in --host alone")

    def _visit(self, seat: HostAddress) -> None:
        deadline = time.monotonic() + _SECONDS_TO_MEET
        while not self._others:
            try:
                self._add(socket.create_connection(seat[1:], _SECONDS_TO_SPEAK), 0)
            except (OSError, UnicodeError) as error:
                if isinstance(error, socket.gaierror | UnicodeError) or time.monotonic() > deadline:
                    raise HubwarpError(
                        f"host 0 cannot be reached at {seat.address}:{seat.port} ({error}); check "
                        "the address, and start the command there"
                    ) from None
                time.sleep(0.2)
        (first,) = self._others
        _send(first, host=seat.host, job=self._job)
        select.select([first], [], [], _SECONDS_TO_MEET)
        if not (port := self._hear(first).get("port")):
            raise HubwarpError(
                f"what answers at {seat.address}:{seat.port} is not host 0; choose another port"
            )
        self._port = port

    def _add(self, other: socket.socket, host: int) -> None:
        other.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                other.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        self._others[other], self._own_address = host, other.getsockname()[0]

    def _hear(self, other: socket.socket) -> dict[str, Any]:
        lost = f"host {self._others[other]} was killed or cut off; run again to resume"
        message = _read(other) or {"failure": lost}
        if message.get("failure"):
            self._failure = str(message["failure"])
            raise HubwarpError(self._failure)
        return message

    def _say_farewell(self, kind: object, error: BaseException | None, trace: object) -> None:
        failure = self._failure
        if self._seat and error is not None and not failure:
            cause = error if isinstance(error, HubwarpError) else "its launcher was stopped"
            failure = f"on host {self._seat.host}: {cause}"
        for other in self._others:
            with other:
                _send(other, failure=failure)


def _send(other: socket.socket, **fields: object) -> None:
    with suppress(OSError):  # Its end is noticed when it is read.
        other.sendall(json.dumps(fields).encode() + b"\n")


def _read(other: socket.socket) -> dict[str, Any]:
    """One message, or an empty one. It reads no further, so `select` sees the next."""
    other.settimeout(_SECONDS_TO_SPEAK)
    try:
        with other.makefile("rb", buffering=0) as file:
            message = json.loads(file.readline(_LONGEST_MESSAGE))
    except (OSError, ValueError):
        return {}
    return message if isinstance(message, dict) else {}
