"""GPUs that are there and cannot be used. Stand-ins give CUDA's and the driver's own answers."""

import ctypes
import re
import subprocess
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

import hubwarp
from hubwarp._native import convolve, peers
from hubwarp.config.settings import Settings
from hubwarp.doctor import machine
from hubwarp.errors import HubwarpError
from hubwarp.graph import native_call
from hubwarp.progress import log_to
from hubwarp.runtime import devices, driver
from hubwarp.runtime.driver import Driver
from hubwarp.runtime.world import join

NO_IMAGE = "no kernel image is available for execution on the device"
NEW_PTX = "the provided PTX was compiled with an unsupported toolchain."
MACHINES = {
    "old driver": (
        {"torch_finds": False, "found": Driver((12, 4), 1)},
        "for CUDA 13.0 .* CUDA 12.4 at most.*to 580 or later, or .* torch for CUDA 12",
    ),
    "torch for the CPU": (
        {"torch_finds": False, "torch_cuda": None},
        "torch .* without CUDA.*torch for CUDA 13",
    ),
    "built without CUDA": (
        {"built": False, "own_count": 0},
        "hubwarp was built without CUDA.*nvcc of 13.0 or older",
    ),
    "built for the next CUDA": (
        {"own_count": 0, "found": Driver((12, 8), 1)},
        "newer CUDA than the driver.*nvcc of 12.8 or older",
    ),
    "newer PTX": ({"own_error": NEW_PTX}, "newer CUDA than the driver.*nvcc of 13.0 or older"),
    "old card": ({"card": (7, 0), "own_error": NO_IMAGE}, "sm_70. is older.*CUDA_VISIBLE_DEV"),
    "old for torch": ({"card": (6, 1), "torch_error": NO_IMAGE}, "sm_61. is older.*newer GPU"),
    "new for torch": ({"card": (12, 0), "torch_error": NO_IMAGE}, "torch .*sm_120.*newer CUDA"),
    "built for another": ({"card": (8, 6), "own_error": NO_IMAGE}, "no kernels.*CUDAARCHS=86"),
    "no driver": (
        {"torch_finds": False, "found": None, "on_bus": True},
        "driver is not found.*--gpus all",
    ),
    "updated driver": (
        {"torch_finds": False, "found": Driver((13, 0), 0, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH")},
        "DRIVER_MISMATCH.*reboot",
    ),
}
SOUND = Driver((13, 0), 1)


@pytest.fixture
def pretend(monkeypatch, tmp_path):
    """Makes this a machine with one GPU, on which a job logs to a file."""

    def apply(
        *,
        torch_finds=True,
        torch_cuda="13.0",
        built=True,
        own_count=1,
        found=SOUND,
        on_bus=False,
        card=(9, 0),
        torch_error=None,
        own_error=None,
    ):
        def launch(error):
            if error:
                raise RuntimeError(f"CUDA error: {error}")

        def zeros(*size, device=None, real=torch.zeros, **options):
            launch(str(device).startswith("cuda") and torch_error)
            return real(*size, **options)

        properties = SimpleNamespace(name="stand-in", major=card[0], minor=card[1])
        monkeypatch.setattr(torch, "zeros", zeros)
        monkeypatch.setattr(torch.version, "cuda", torch_cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: torch_finds)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: int(torch_finds))
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
        monkeypatch.setattr(convolve, "with_cuda", built)
        monkeypatch.setattr(peers, "count_gpus", lambda: own_count)
        monkeypatch.setattr(devices, "find_driver", lambda: found)
        monkeypatch.setattr(devices, "has_gpu_on_bus", lambda: on_bus)
        monkeypatch.setattr(devices, "_launch_own_kernel", lambda _: launch(own_error))
        log_to(tmp_path / "log")

    for name in ("CUDA_VISIBLE_DEVICES", *devices._SLURM_GRANTS):
        monkeypatch.delenv(name, raising=False)
    yield apply
    log_to(None)


def device_for(wanted):
    settings = Settings.parse({"train": {"device": wanted}})
    with join(settings, distributed=False, threads=torch.get_num_threads()) as world:
        return world.device.type


@pytest.mark.parametrize("name", MACHINES)
def test_an_unusable_gpu_is_named_with_its_remedy(pretend, monkeypatch, capsys, name):
    state, words = MACHINES[name]
    pretend(**state)
    assert device_for("auto") == "cpu"
    assert re.fullmatch(f"hubwarp: warning: .*{words}.*\n", capsys.readouterr().out)
    with pytest.raises(HubwarpError, match=f"train.device is cuda, but .*{words}"):
        device_for("cuda")
    (problem,) = (each for each in machine.check_machine() if each.level == "problem")
    assert re.search(words, f"{problem.found}; {problem.remedy}")

    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "1")
    with pytest.raises(HubwarpError, match=f"Slurm gave this job GPUs, but .*{words}"):
        device_for("auto")
    assert device_for("cpu") == "cpu"
    assert not capsys.readouterr().out


@pytest.mark.parametrize("found", [None, Driver((13, 0), 0)])
def test_having_no_gpu_is_a_fault_only_where_slurm_granted_one(pretend, monkeypatch, capsys, found):
    pretend(torch_finds=False, found=found)
    assert device_for("auto") == "cpu"
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    with pytest.raises(HubwarpError, match="Slurm gave this job GPUs, but no GPU is found"):
        device_for("auto")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert device_for("auto") == "cpu"
    assert not capsys.readouterr().out


def test_a_full_or_busy_card_is_no_reason_to_take_the_cpu(pretend):
    pretend(own_error="out of memory")
    with pytest.raises(RuntimeError, match="out of memory"):
        device_for("auto")
    pretend(torch_error="CUDA-capable device(s) is/are busy or unavailable")
    with pytest.raises(HubwarpError, match="exclusive mode"):
        device_for("auto")


def test_the_python_api_names_the_remedy_too(pretend, monkeypatch):
    def kernel(queue):
        raise RuntimeError(f"a CUDA kernel failed: {NO_IMAGE}")

    graph = hubwarp.Graph.from_edge_index(torch.tensor([[0], [1]]), 2)
    pretend(torch_finds=False, found=Driver((12, 4), 1), card=(8, 6))
    with pytest.warns(UserWarning, match="on the CPU: .*580"):
        hubwarp.BlockLoader(graph, torch.ones(2, 4), [0, 1])
    monkeypatch.setattr(native_call, "made_current", lambda _: nullcontext())
    monkeypatch.setattr(native_call, "current_stream", lambda _: 0)
    with pytest.raises(RuntimeError, match="CUDAARCHS=86") as raised:
        native_call.call_on(torch.device("cuda", 0), kernel)
    assert isinstance(raised.value, HubwarpError)


LIBRARY = """
int cuDriverGetVersion(int* version) { *version = 12040; return 0; }
int cuInit(unsigned flags) { return STATUS; }
int cuDeviceGetCount(int* count) { *count = 2; return 0; }
int cuGetErrorName(int status, const char** name) { *name = "MISMATCH"; return 0; }
"""


@pytest.mark.parametrize(("status", "told"), [(0, (2, "")), (100, (0, "")), (803, (0, "MISMATCH"))])
def test_the_drivers_answers_are_read(tmp_path, monkeypatch, status, told):
    command = ["cc", "-shared", "-fPIC", f"-DSTATUS={status}", "-xc", "-", "-o", tmp_path / "a.so"]
    subprocess.run(command, input=LIBRARY, text=True, check=True)
    library = ctypes.CDLL(tmp_path / "a.so")
    monkeypatch.setattr(ctypes, "CDLL", lambda _: library)
    assert driver.find_driver() == Driver((12, 4), *told)


@pytest.mark.parametrize(
    ("vendor", "kind", "is_card"),
    [("0x10de", "0x030200", True), ("0x10de", "0x040300", False), ("0x1a03", "0x030000", False)],
)
def test_only_nvidias_gpus_count_on_the_bus(tmp_path, monkeypatch, vendor, kind, is_card):
    (slot := tmp_path / "0000:01:00.0").mkdir()
    (slot / "vendor").write_text(f"{vendor}\n")
    (slot / "class").write_text(f"{kind}\n")
    monkeypatch.setattr(driver, "_PCI_DEVICES", tmp_path)
    assert driver.has_gpu_on_bus() == is_card


@pytest.mark.gpu
def test_a_real_card_is_usable_and_the_driver_agrees_with_torch(monkeypatch):
    assert devices.find_obstacle() is None
    assert devices.try_gpu(torch.device("cuda", 0)) is None
    torch.cuda.synchronize()
    found = driver.find_driver()
    assert (found.gpus, found.fault) == (torch.cuda.device_count(), "")
    assert found.cuda[0] >= int(torch.version.cuda.partition(".")[0])
    monkeypatch.setattr(peers, "count_gpus", lambda: 0)
    assert "nvcc of {}.{} or older".format(*found.cuda) in devices.find_obstacle().remedy
