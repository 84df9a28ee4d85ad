"""The client stands in for `python -m MODULE ARGUMENTS`. A worker calls the module's `main`.

    python -IS client.py ADDRESS PARENT GROUP MODULE ARGUMENTS

It is run as a script and imports nothing of hubwarp, so that it starts in milliseconds.
"""

import ctypes
import marshal
import os
import signal
import socket
import struct
import sys

GROUP_BYTES = 16
STARTED = b"+"

_PR_SET_PDEATHSIG = 1


def end_with_parent(parent: int) -> None:
    """Has Linux kill this process when its parent dies, which it may have done already."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os.kill(os.getpid(), signal.SIGKILL)


def is_own_user(link: socket.socket) -> bool:
    """Returns whether the peer runs as this user. An abstract socket has no permissions."""
    credentials = link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    _, user, _ = struct.unpack("iII", credentials)
    return user == os.geteuid()


def _hand_over(link: socket.socket, address: str, group: str, command: list[str]) -> bool:
    """Sends the job to the server, and returns whether a worker has taken it."""
    try:
        link.connect(f"\0{address}")
        if not is_own_user(link):
            return False
        link.sendall(group.encode().ljust(GROUP_BYTES))
        socket.send_fds(link, [b" "], [0, 1, 2])
        link.sendall(marshal.dumps((command, dict(os.environ), os.getcwd())))  # noqa: PTH109
        return link.recv(1) == STARTED
    except OSError:
        return False


def _main(address: str, parent: str, group: str, *command: str) -> None:
    end_with_parent(int(parent))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    link = socket.socket(socket.AF_UNIX)
    if not _hand_over(link, address, group, list(command)):
        os.execv(sys.executable, [sys.executable, "-uP", "-m", *command])
    answer = link.makefile().read()
    if not answer:
        sys.exit("hubwarp: error: the process that starts the jobs was killed; run again to resume")
    status, _, cause = answer.partition(" ")
    if int(status) < 0:
        if command[0] == "hubwarp.__main__":
            sys.exit(f"hubwarp: error: the job was {cause}; run again to resume")
        # A rank's client dies of its worker's signal, which the launcher then reports.
        if signal.getsignal(-int(status)) == signal.SIG_IGN:
            signal.signal(-int(status), signal.SIG_DFL)
        os.kill(os.getpid(), -int(status))
    sys.exit(int(status))


if __name__ == "__main__":
    _main(*sys.argv[1:])
