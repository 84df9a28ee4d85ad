"""This module chooses between a GPU and the CPU, and says why a GPU cannot be used."""

import os
import warnings
from typing import NamedTuple

import torch

from hubwarp._native import convolve, gather, peers
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.runtime.driver import find_driver, has_gpu_on_bus

_OLDEST_GPU = (7, 5)
_LEAST_DRIVER = {12: 525, 13: 580}  # Each major version of CUDA needs at least this driver.
_SLURM_GRANTS = ("SLURM_GPUS_ON_NODE", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS")
_REBUILD = "build hubwarp again (`make rebuild`, or pip install)"
# CUDA's errors contain these words if the kernels were built for other GPUs, or for a newer driver.
_NO_KERNEL = ("no kernel image", "invalid device function", "device kernel image is invalid")
_TOO_NEW = ("unsupported toolchain", "driver version is insufficient")


class Obstacle(NamedTuple):
    """The reason why no GPU can be used, and its remedy."""

    cause: str
    remedy: str
    is_fault: bool = True
    """This is False if no GPU is to be expected: there is none, or the user has hidden all."""


def find_obstacle() -> Obstacle | None:
    """Returns what keeps this process from every GPU, if anything. No CUDA context is made."""
    # torch warns of an old driver, which is reported below.
    with warnings.catch_warnings(action="ignore"):
        torch_finds_one = torch.cuda.is_available()
    if torch_finds_one and peers.count_gpus():
        return None
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return Obstacle("CUDA_VISIBLE_DEVICES hides every GPU", "unset it", is_fault=False)
    driver = find_driver()
    if driver is None and has_gpu_on_bus():
        remedy = "install it; give a container docker's --gpus all or apptainer's --nv"
        return Obstacle("there is a GPU, but NVIDIA's driver is not found", remedy)
    if driver and driver.fault:
        remedy = "see whether nvidia-smi works, and reboot if the driver has just been updated"
        return Obstacle(f"NVIDIA's driver does not start ({driver.fault})", remedy)
    if not (driver and driver.gpus):
        remedy = "if this machine has one, check nvidia-smi and CUDA_VISIBLE_DEVICES"
        return Obstacle("no GPU is found", remedy, is_fault=_slurm_granted_gpus())
    major, minor = driver.cuda
    if not torch_finds_one:
        return _torch_build_obstacle(major, minor)
    if not convolve.with_cuda:
        remedy = f"put an nvcc of {major}.{minor} or older on the PATH and {_REBUILD}"
        return Obstacle("there is a GPU, but hubwarp was built without CUDA", remedy)
    return _too_new()


def try_gpu(device: torch.device) -> Obstacle | None:
    """Launches a kernel of torch's and one of hubwarp's, which makes the GPU's CUDA context."""
    try:
        rows = torch.zeros(2, dtype=torch.int32, device=device)
    except RuntimeError as error:
        if "busy or unavailable" in str(error):
            raise HubwarpError(
                f"GPU {device.index} is busy or unavailable, as in exclusive mode beside another "
                "process; see nvidia-smi, and run one job at a time with Snakemake's --jobs 1"
            ) from None
        if not any(words in str(error) for words in _NO_KERNEL):
            raise
        cause = f"torch {torch.__version__} has no kernels for {_describe(device)}"
        return _too_old(device) or Obstacle(cause, "install a build of torch for a newer CUDA")
    try:
        _launch_own_kernel(rows)
    except RuntimeError as error:
        if obstacle := obstacle_behind(error, device):
            return obstacle
        raise
    return None


def obstacle_behind(error: RuntimeError, device: torch.device) -> Obstacle | None:
    """Explains a failed launch of a hubwarp kernel, if the build does not suit the machine."""
    if any(words in str(error) for words in _TOO_NEW):
        return _too_new()
    if not any(words in str(error) for words in _NO_KERNEL):
        return None
    major, minor = torch.cuda.get_device_capability(device)
    cause = f"this build of hubwarp has no kernels for {_describe(device)}"
    return _too_old(device) or Obstacle(cause, f"set CUDAARCHS={major}{minor} and {_REBUILD}")


def count_gpus(wanted: str, key: str) -> int:
    """Counts the GPUs to use if the config's `key` is `wanted`. No CUDA context is made."""
    if wanted == "cpu":
        return 0
    if obstacle := find_obstacle():
        _settle_for_cpu(obstacle, wanted, key)
        return 0
    return torch.cuda.device_count()


def choose_device(wanted: str, key: str, local_rank: int) -> torch.device:
    """Returns a rank's device. A GPU is tried first, and becomes CUDA's current device."""
    if gpus := count_gpus(wanted, key):
        device = torch.device("cuda", local_rank % gpus)
        obstacle = try_gpu(device)
        if obstacle is None:
            torch.cuda.set_device(device)
            return device
        _settle_for_cpu(obstacle, wanted, key)
    return torch.device("cpu")


def _settle_for_cpu(obstacle: Obstacle, wanted: str, key: str) -> None:
    """Logs why the CPU is used, or raises an error if the job has to have a GPU."""
    cause, remedy, is_fault = obstacle
    if wanted == "cuda":
        raise HubwarpError(f"{key} is cuda, but {cause}; {remedy}; or set {key} to cpu")
    if is_fault and _slurm_granted_gpus():
        raise HubwarpError(f"Slurm gave this job GPUs, but {cause}; {remedy}; or set {key} to cpu")
    if is_fault:
        log.warning("running on the CPU: %s; %s; or set %s to cpu", cause, remedy, key)
    else:
        log.info("%s auto chose the CPU: %s", key, cause)


def _launch_own_kernel(rows: torch.Tensor) -> None:
    with torch.cuda.device(rows.device):
        queue = (True, 0, torch.cuda.current_stream().cuda_stream)
        gather.copy_rows(queue, blocks=1, table=rows, row_bytes=4, rows=rows, count=1, out=rows[1:])


def _torch_build_obstacle(major: int, minor: int) -> Obstacle:
    """Explains why torch finds no GPU, given the newest CUDA version that the driver supports."""
    torch_is = f"there is a GPU, but torch {torch.__version__} is built"
    remedy = f"install a build of torch for CUDA {major}"
    if torch.version.cuda is None:
        return Obstacle(f"{torch_is} without CUDA", remedy)
    cause = f"{torch_is} for CUDA {torch.version.cuda} and cannot use it"
    needed = int(torch.version.cuda.partition(".")[0])
    if needed <= major:
        return Obstacle(cause, "see what `python -c 'import torch; torch.cuda.init()'` says")
    least = f" to {_LEAST_DRIVER[needed]} or later" if needed in _LEAST_DRIVER else ""
    return Obstacle(
        f"{cause}, since the driver supports CUDA {major}.{minor} at most",
        f"update the driver{least}, or {remedy}",
    )


def _too_new() -> Obstacle:
    driver = find_driver()
    cuda = "{}.{}".format(*driver.cuda) if driver else "the driver's CUDA"
    return Obstacle(
        "there is a GPU, but hubwarp was built for a newer CUDA than the driver supports",
        f"update the driver, or put an nvcc of {cuda} or older on the PATH and {_REBUILD}",
    )


def _too_old(device: torch.device) -> Obstacle | None:
    if torch.cuda.get_device_capability(device) >= _OLDEST_GPU:
        return None
    remedy = "choose a newer GPU with CUDA_VISIBLE_DEVICES or, on a cluster, with gpu_type"
    return Obstacle(f"{_describe(device)} is older than sm_75", remedy)


def _describe(device: torch.device) -> str:
    major, minor = torch.cuda.get_device_capability(device)
    return f"GPU {device.index} ({torch.cuda.get_device_name(device)}, sm_{major}{minor})"


def _slurm_granted_gpus() -> bool:
    return any(os.environ.get(name) for name in _SLURM_GRANTS)
