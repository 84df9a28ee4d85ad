"""This module asks NVIDIA's driver about the GPUs, whatever torch and hubwarp were built for."""

import ctypes
import os
from pathlib import Path
from threading import Thread
from typing import NamedTuple

from hubwarp._native import convolve

_LIBRARY = "libcuda.so.1"
_NO_DEVICE = 100
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"


class Driver(NamedTuple):
    """The state of the driver's CUDA library."""

    cuda: tuple[int, int]
    """The newest CUDA version that the driver supports."""
    gpus: int
    """The number of GPUs that this process may see."""
    fault: str = ""
    """The name of the error, if the driver does not start."""


def find_driver() -> Driver | None:
    """Returns the driver's state, or None if libcuda is missing. No CUDA context is made."""
    try:
        library = ctypes.CDLL(_LIBRARY)
    except OSError:
        return None
    version = ctypes.c_int()
    count = ctypes.c_int()
    name = ctypes.c_char_p()
    library.cuDriverGetVersion(ctypes.byref(version))
    cuda = (version.value // 1000, version.value % 1000 // 10)
    status = library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count))
    if status in (0, _NO_DEVICE):
        return Driver(cuda, count.value)
    library.cuGetErrorName(status, ctypes.byref(name))
    return Driver(cuda, 0, name.value.decode() if name.value else f"error {status}")


def start_context() -> Thread:
    """Returns a thread that makes the first GPU's CUDA context, while the caller imports modules.

    torch then finds the context made. A failure is left for torch to meet again, and to report.
    """

    def make() -> None:
        driver = find_driver() if convolve.with_cuda else None
        if driver and driver.gpus:
            library = ctypes.CDLL(_LIBRARY)
            device = ctypes.c_int()
            if library.cuDeviceGet(ctypes.byref(device), 0) == 0:
                library.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), device)

    os.environ.setdefault("CUDA_MODULE_LOADING", "LAZY")  # torch would set this too late.
    thread = Thread(target=make)
    thread.start()
    return thread


def has_gpu_on_bus() -> bool:
    """Returns whether Linux sees an NVIDIA GPU, with or without a driver."""
    return any(
        vendor.read_text().strip() == _NVIDIA
        and vendor.with_name("class").read_text().startswith(_DISPLAY_CLASS)
        for vendor in _PCI_DEVICES.glob("*/vendor")
    )
