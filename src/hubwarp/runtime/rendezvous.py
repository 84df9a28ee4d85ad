"""How the launchers of a run's hosts find each other, and learn of each other's failures."""

import os
import socket
import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import NoReturn

import psutil
import torch
from torch.distributed import PrefixStore, ProcessGroupGloo, TCPStore

from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.runtime.cluster import HostAddress

_SECONDS_TO_ARRIVE, _SECONDS_TO_ANSWER, _SECONDS_BETWEEN_TRIES = 300, 20, 0.2
_LONGEST_SILENCE = timedelta(seconds=30)
_LOOPBACK = "127.0.0.1"
_LOST = "another host was killed or cut off; run again to resume"


class Rendezvous:
    """A run's hosts, checked in at a TCPStore that host 0 serves and that the ranks use too."""

    def __init__(self, address: HostAddress | None, hosts: int, fingerprint: str) -> None:
        """Waits for all hosts, whose jobs must have one fingerprint. A lone host has no address."""
        if address is None:
            address = HostAddress(host=0, address=_LOOPBACK, port=0)
        elif hosts > 1 and 0 <= address.host < hosts:
            log.info("waiting for all %d hosts at %s", hosts, address.where)
        else:
            raise HubwarpError(
                f"--host is {address.host}, but train.hosts is {hosts}; set that to the number of "
                "machines, 2 or more, and count them from 0"
            )
        self.host, self._hosts = address.host, hosts
        self._store, own_ip = _connect(address) if self.host else (_serve(address, fingerprint), "")
        try:
            self._check_in(address, fingerprint)
            _choose_interface(own_ip or self._store.get("ip of host 0").decode())
            store = PrefixStore("launchers", self._store)
            self._launchers = ProcessGroupGloo(store, self.host, hosts, _LONGEST_SILENCE)
        except torch.distributed.DistError:
            raise HubwarpError(_LOST) from None
        self.environment = {
            "GROUP_RANK": str(self.host),
            "MASTER_ADDR": self._store.host,
            "MASTER_PORT": str(self._store.port),
            "TORCHELASTIC_USE_AGENT_STORE": "True",  # Or rank 0 would serve a store of its own.
        }

    def _check_in(self, address: HostAddress, fingerprint: str) -> None:
        store, deadline = self._store, time.monotonic() + _SECONDS_TO_ARRIVE
        twice = store.add(f"host {self.host}", 1) > 1
        if twice or store.get("fingerprint").decode() != fingerprint:
            fault = "came twice" if twice else "has another command, settings or seed than host 0"
            advice = "the commands must differ in --host alone"
            self._fail("refusal", f"host {self.host} {fault}; {advice}")
        store.add("arrived", 1)
        while (arrived := store.add("arrived", 0)) < self._hosts:
            if store.check(["refusal"]) or time.monotonic() > deadline:
                came = f"only {arrived} of {self._hosts} hosts came to {address.where}"
                self._fail("refusal", f"{came}; start the command on each of them")
            time.sleep(_SECONDS_BETWEEN_TRIES)

    def all_finished(self, *, finished: bool, cause: str) -> bool:
        """Tells every host how this one's ranks stand, and raises the first cause of a failure.

        `cause` counts only if no rank has reported one. All hosts call this again and again,
        since ranks inside NCCL would not notice a dead peer.
        """
        counts = torch.tensor([finished, bool(cause)], dtype=torch.int32)
        try:
            if cause:
                self._store.compare_set("failure", "", _on_host(self.host, cause))
            self._launchers.allreduce([counts]).wait()  # type: ignore[attr-defined]
            if counts[1]:
                self._fail("failure", _LOST)
        except RuntimeError:
            raise HubwarpError(_LOST) from None
        return int(counts[0]) == self._hosts

    def _fail(self, key: str, cause: str) -> NoReturn:
        """Raises the cause that any host first put under the key."""
        cause = self._store.compare_set(key, "", cause).decode()
        if self.host == 0 and self._hosts > 1:
            time.sleep(5 * _SECONDS_BETWEEN_TRIES)  # The store must last until all have read it.
        raise HubwarpError(cause.removeprefix(_on_host(self.host, "")))


def report_failure(cause: str) -> None:
    """From a rank. The store keeps the first cause of all hosts, and needs no disk."""
    store = TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    store.compare_set("failure", "", _on_host(os.environ["GROUP_RANK"], cause))


def _on_host(host: int | str, cause: str) -> str:
    return f"on host {host}: {cause}".encode(errors="backslashreplace").decode()


def _serve(address: HostAddress, fingerprint: str) -> TCPStore:
    # Debian gives a machine's own name the address 127.0.1.1, which no other can reach.
    local = address.address == "localhost" or address.address.startswith("127.")
    try:  # Left to itself, a TCPStore listens on every interface.
        server = socket.create_server((address.address if local else "", address.port))
    except OSError as error:
        raise HubwarpError(
            f"host 0 cannot listen on port {address.port} ({error.strerror}); choose another"
        ) from None
    ip, port = address.address if local else _LOOPBACK, server.getsockname()[1]
    store = TCPStore(ip, port, is_master=True, master_listen_fd=server.detach())
    store.set("ip of host 0", _LOOPBACK)
    store.set("fingerprint", fingerprint)  # Last, since the other hosts wait for it.
    return store


def _connect(address: HostAddress) -> tuple[TCPStore, str]:
    """Host 0's store, once it listens, and this host's IP address on the way there."""
    endpoint, deadline = (address.address, address.port), time.monotonic() + _SECONDS_TO_ARRIVE
    while True:
        try:
            with socket.create_connection(endpoint, _SECONDS_TO_ANSWER) as link:
                own_ip, their_ip = link.getsockname()[0], link.getpeername()[0]
            break
        except (OSError, UnicodeError) as error:
            if isinstance(error, socket.gaierror | UnicodeError) or time.monotonic() > deadline:
                raise HubwarpError(
                    f"host 0 cannot be reached at {address.where} ({error}); check the address, "
                    "and start the command there"
                ) from None
            time.sleep(_SECONDS_BETWEEN_TRIES)
    stores: list[TCPStore] = []

    def greet() -> None:  # In a thread, since it waits for ever for a server that says nothing.
        with suppress(RuntimeError):
            store = TCPStore(their_ip, address.port, timeout=_LONGEST_SILENCE)
            store.wait(["fingerprint"])
            store.set("ip of host 0", their_ip)  # Host 0 cannot tell which of its own is reached.
            stores.append(store)

    (thread := threading.Thread(target=greet, daemon=True)).start()
    thread.join(_SECONDS_TO_ANSWER)
    if not stores:
        raise HubwarpError(f"what answers at {address.where} is not host 0; choose another port")
    return stores[0], own_ip


def _choose_interface(own_ip: str) -> None:
    """Keeps gloo to the interface that has this address, and NCCL too if that is loopback."""
    loopback = own_ip.startswith("127.")
    for name, addresses in psutil.net_if_addrs().items():
        if (_LOOPBACK if loopback else own_ip) in (each.address for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
            if loopback:
                os.environ.setdefault("NCCL_SOCKET_IFNAME", name)
