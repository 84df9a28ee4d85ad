"""A run's processes find each other here, and its hosts learn of each other's failures.

The processes meet at torch's `FileStore`, in a file that only their user can open. On one host the
file lies in RAM. Several hosts keep the file beside the run's folder, on their shared disk.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple, TypeVar

import psutil
from torch.distributed import FileStore, PrefixStore, ProcessGroupGloo

from hubwarp.errors import HubwarpError, unpacked, within
from hubwarp.hashing import digest
from hubwarp.runtime.cluster import HostAddress
from hubwarp.runtime.group import HostGroup
from hubwarp.runtime.host import private_file
from hubwarp.runtime.job import Job
from hubwarp.runtime.roll_call import Arrival, roll_call

T = TypeVar("T")

STORE_VARIABLE = "HUBWARP_STORE_FILE"
"""This variable tells a rank the path of the `FileStore`."""

_LONGEST_SILENCE = timedelta(seconds=30)
_LOOPBACK = "127.0.0.1"
_LOST = "another host was killed or cut off; run again to resume"


class Hosts(NamedTuple):
    """A run's hosts, as one of them sees the others."""

    environment: dict[str, str]
    """The variables by which this host's ranks find all other ranks."""
    launchers: HostGroup = HostGroup()

    def all_finished(self, *, finished: bool, report: str) -> bool:
        """Returns whether all hosts have finished, and raises the error of any host's failure.

        `finished` and the `packed` error in `report` tell the other hosts about this host's ranks.
        All hosts call this again and again, since ranks inside NCCL would not notice a dead peer.
        """
        try:
            states = self.launchers.gather((finished, report))
        except RuntimeError:
            raise unpacked(report) if report else HubwarpError(_LOST) from None
        if report:
            raise unpacked(report)
        for host, (_, other_report) in enumerate(states):
            if other_report:
                with within(f"on host {host}"):
                    raise unpacked(other_report)
        return all(has_finished for has_finished, _ in states)

    def of_all_ranks(self, values: list[T]) -> list[T]:
        """Returns a value for each rank of the run, given those of this host's ranks."""
        try:
            return [value for each in self.launchers.gather(values) for value in each]
        except RuntimeError:
            raise HubwarpError(_LOST) from None


@contextmanager
def meet(stage: str, job: Job, address: HostAddress | None) -> Iterator[Hosts]:
    """Waits for all of the job's hosts. A lone host has no address."""
    if address is None:
        with private_file() as path:
            yield Hosts({STORE_VARIABLE: str(path), **_interfaces_towards(_LOOPBACK)})
        return
    count = job.settings.train.hosts
    if count < 2 or not 0 <= address.host < count:
        raise HubwarpError(
            f"--host is {address.host}, but train.hosts is {count}; set that to the number of "
            "machines, 2 or more, and count them from 0"
        )
    command = digest([stage, job.settings.changed(), job.seed])
    own = Arrival(address.host, command, _resolve(address.address))
    with roll_call(job.out, own, count) as (arrivals, path):
        # Debian resolves a machine's own name to 127.0.1.1, so host 0 uses the address that host 1
        # found for it.
        for name, interface in _interfaces_towards(arrivals[own.host or 1].ip_of_host_0).items():
            os.environ.setdefault(name, interface)
        try:
            store = PrefixStore("launchers", FileStore(str(path), -1))
            group = ProcessGroupGloo(store, own.host, count, _LONGEST_SILENCE)
        except RuntimeError:
            raise HubwarpError(
                "the hosts met on the disk, but could not connect; check that all still run and "
                f"reach {address.address}, or name their network interface in GLOO_SOCKET_IFNAME"
            ) from None
        launchers = HostGroup(own.host, count, group)  # type: ignore[arg-type]
        yield Hosts({STORE_VARIABLE: str(path)}, launchers)


def _resolve(address: str) -> str:
    try:
        return socket.gethostbyname(address)
    except (OSError, UnicodeError) as error:
        raise HubwarpError(
            f"host 0 cannot be reached at {address} ({error}); give its name or IPv4 address"
        ) from None


def _interfaces_towards(ip: str) -> dict[str, str]:
    """Returns variables that bind gloo to the interface that reaches `ip`.

    NCCL is bound too if that interface is the loopback.
    """
    if ip.startswith("127."):
        own_ip = _LOOPBACK
        variables = ["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"]
    else:
        with socket.socket(type=socket.SOCK_DGRAM) as link:
            link.connect((ip, 1))  # Connecting a UDP socket only looks up the route.
            own_ip = link.getsockname()[0]
            variables = ["GLOO_SOCKET_IFNAME"]
    for name, addresses in psutil.net_if_addrs().items():
        if own_ip in (each.address for each in addresses):
            return dict.fromkeys(variables, name)
    return {}
