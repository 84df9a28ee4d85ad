"""This module starts NCCL with a time limit, since NCCL hangs on a badly set up machine."""

import os
import threading
from concurrent.futures import Future
from datetime import timedelta

import torch
import torch.distributed as dist

from hubwarp.errors import HubwarpError, is_out_of_memory

SECONDS_TO_START = 300
REMEDIES = (
    "try NCCL_P2P_DISABLE=1, which ACS or an IOMMU calls for; across machines, name their network "
    "interface in NCCL_SOCKET_IFNAME, or try NCCL_IB_DISABLE=1; NCCL_DEBUG=INFO tells more"
)


def start(device: torch.device, patience: timedelta) -> dist.ProcessGroup:
    """Returns the NCCL group of all ranks, once a trial sum has gone through it.

    `patience` is the timeout of the group's later calls. After an error a thread may be stuck in
    NCCL, so the process has to end with `os._exit`.
    """
    # NCCL would register a captured call's buffers, which expandable segments may unmap.
    os.environ.setdefault("NCCL_GRAPH_REGISTER", "0")
    group = dist.new_group(backend="nccl", timeout=patience)
    outcome = Future[None]()

    def greet() -> None:
        try:
            _exchange(device, group)
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    threading.Thread(target=greet, daemon=True).start()
    try:
        outcome.result(SECONDS_TO_START)
    except TimeoutError:
        cause = f"NCCL did not connect the GPUs in {SECONDS_TO_START} seconds"
        raise HubwarpError(cause, REMEDIES) from None
    except dist.DistError as error:
        if is_out_of_memory(error):
            raise
        cause = f"NCCL could not connect the GPUs ({' '.join(str(error).split())})"
        raise HubwarpError(cause, REMEDIES) from None
    return group


def _exchange(device: torch.device, group: dist.ProcessGroup) -> None:
    torch.cuda.set_device(device)  # Each thread has its own current device.
    greeting = torch.zeros(1, device=device)
    dist.all_reduce(greeting, group=group)
    dist.broadcast(greeting, 0, group)
    torch.cuda.synchronize(device)
