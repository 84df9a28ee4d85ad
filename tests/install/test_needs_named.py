"""What a build needs is checked first, and named with its remedy."""

import os
import runpy
import shutil
import subprocess
import sys

import pytest

from support import ROOT


@pytest.mark.parametrize(
    ("target", "value", "words"),
    [
        ("sys.version_info", (3, 15, 0), "3.11 to 3.14, not 3.15"),
        ("sys.version_info", (3, 10, 9), "PYTHON=python3.12"),
        ("sys.platform", "darwin", "needs Linux"),
        ("platform.libc_ver", lambda: ("glibc", "2.17"), "glibc 2.28, and this system has 2.17"),
        ("platform.libc_ver", lambda: ("", ""), "has none"),
        ("importlib.util.find_spec", lambda _: None, "-venv"),
        ("sysconfig.get_path", lambda _: "/absent", "-dev"),
        ("shutil.which", lambda _: None, "install g++"),
    ],
)
def test_make_names_what_the_machine_lacks(monkeypatch, target, value, words):
    with monkeypatch.context() as patch:
        patch.setattr(target, value)
        lacks = runpy.run_path(str(ROOT / "tools/preflight.py"))["lacks"]()
    assert any(words in line for line in lacks)


def test_make_stops_before_it_makes_anything(tmp_path):
    command = ["make", "-C", ROOT, f"VENV={tmp_path}/venv", f"PYTHON={sys.executable}", "run"]
    environment = os.environ | {"CXX": "absent++"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode
    assert "hubwarp: error: there is no C++ compiler" in done.stderr
    assert not (tmp_path / "venv").exists()


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
@pytest.mark.parametrize(
    ("release", "words"), [("11.5", "needs nvcc 11.8 or later"), ("12.0", "g++ in CUDAHOSTCXX")]
)
def test_an_old_or_broken_nvcc_stops_the_build(tmp_path, release, words):
    nvcc = tmp_path / "nvcc"
    nvcc.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo "tools, release {release}, V"\n')
    nvcc.chmod(0o755)
    command = ["cmake", "-S", ROOT, "-B", tmp_path / "build"]
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDACXX": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode
    assert words in " ".join(done.stderr.split())
    assert "HUBWARP_CUDA=OFF" in done.stderr
