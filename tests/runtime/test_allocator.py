"""The allocator's settings, and OpenMP's, each in a process of its own."""

import os
import platform
import subprocess
import sys

import pytest

from hubwarp.runtime.processes import wait_passively

FAULTS = """
import resource
from hubwarp.runtime.allocator import return_freed_memory, reusing_freed_memory
def faults():
    b"x" * 2**26
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    b"x" * 2**26
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
with reusing_freed_memory():
    print(faults())
return_freed_memory()
print(faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
@pytest.mark.parametrize("own", [{}, {"MALLOC_MMAP_THRESHOLD_": "1000000"}])
def test_a_large_buffer_is_reused_inside_the_block_unless_the_user_has_tuned_malloc(own):
    printed = subprocess.check_output([sys.executable, "-c", FAULTS], env=os.environ | own)
    inside, after = map(int, printed.split())
    huge_pages = 32  # Even with those, a new buffer has so many faults.
    assert (inside >= huge_pages) == bool(own) and after >= huge_pages


@pytest.mark.parametrize(
    ("own", "policy"),
    [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE"), ({"GOMP_SPINCOUNT": "9"}, None)],
)
def test_threads_wait_passively_unless_the_user_says_otherwise(monkeypatch, own, policy):
    monkeypatch.setattr(os, "environ", dict(own))
    wait_passively()
    assert os.environ.get("OMP_WAIT_POLICY") == policy
    assert not own or os.environ == own
