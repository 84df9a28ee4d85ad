"""The ways by which a mapped file's rows reach a GPU: in place, from a copy, or staged."""

import ctypes
import time
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from hubwarp.cache import host
from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.graph import host_memory

GPU = torch.device("cuda", 0)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("pinning") / "x.npy"
    np.save(path, np.random.default_rng(0).random((90_000, 100), np.float32))
    return np.load(path, mmap_mode="r")


@pytest.fixture
def warned(monkeypatch):
    lines = []
    monkeypatch.setattr(host.log, "warning", lambda text, *given: lines.append(text % given))
    return lines


def without_read_only(map_host):
    """As on a GPU that cannot register memory read-only."""

    def mapped(address, size, read_only):
        if read_only:
            raise RuntimeError("operation not supported")
        return map_host(address, size, read_only)

    return mapped


def refuse(*_):
    raise RuntimeError("operation not supported")


@pytest.fixture
def stand_in_card(table, monkeypatch):
    """It has the host's addresses and, as CUDA, takes no read-only map as writable."""

    def map_host(address, size, read_only):
        return refuse() if address == table.ctypes.data else address

    native = SimpleNamespace(map_host=without_read_only(map_host), unmap_host=lambda _: None)
    monkeypatch.setattr(host_memory, "gather", native)
    monkeypatch.setattr(torch.cuda, "device", lambda _: nullcontext())
    monkeypatch.setattr(torch.cuda, "synchronize", lambda _: None)


@pytest.mark.usefixtures("stand_in_card")
def test_a_card_that_refuses_a_read_only_map_reads_a_copy(table, warned):
    ways = [
        HostFeatures(table, GPU, pin=True)._pinned,
        host_memory.readable(host_memory.as_tensor(table), GPU, may_copy=True),
    ]
    expected = table.tobytes()
    assert [ctypes.string_at(way.address, table.nbytes) == expected for way in ways] == [True] * 2
    assert not warned


@pytest.mark.usefixtures("stand_in_card")
@pytest.mark.parametrize(
    ("ranks", "total", "free", "copied"), [(1, 3, 3, True), (3, 3, 3, False), (1, 3, 1, False)]
)
def test_copies_are_made_only_where_the_ram_holds_all_ranks(
    table, warned, monkeypatch, ranks, total, free, copied
):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    monkeypatch.setattr(host, "total_ram", lambda: total * table.nbytes)
    monkeypatch.setattr(host, "free_ram", lambda: free * table.nbytes)
    assert (HostFeatures(table, GPU, pin=True)._pinned is not None) == copied
    assert ["allow more memory" in line for line in warned] == [True] * (not copied)


@pytest.mark.gpu
@pytest.mark.parametrize("trouble", [None, "no read-only", "refuses to pin", "too small to pin"])
def test_a_mapped_files_rows_reach_the_card(table, warned, monkeypatch, trouble):
    native = host_memory.gather
    if trouble == "no read-only":
        monkeypatch.setattr(native, "map_host", without_read_only(native.map_host))
    elif trouble == "refuses to pin":
        monkeypatch.setattr(native, "map_host", refuse)
    elif trouble:
        monkeypatch.setattr(host, "total_ram", lambda: table.nbytes)
    table = np.load(table.filename, mmap_mode="r")  # At an address that no other test has pinned.
    ids = np.random.default_rng(1).permutation(90_000)[:40_000]
    stores = [FeatureStore(HostFeatures(table, GPU, pin=True)) for _ in range(2)]
    while stores:  # In place the two share one registration, which must outlive the first.
        assert np.array_equal(stores.pop().read(ids).rows.collect().cpu(), table[ids])
    staged = trouble in ("refuses to pin", "too small to pin")
    assert [trouble in line for line in warned] == [True] * 2 * staged


@pytest.mark.gpu
@pytest.mark.parametrize("slow", ["_pull", "_push"])
def test_a_large_tables_rows_come_by_the_faster_way(monkeypatch, slow):
    used = []
    for name in ("_pull", "_push"):

        def timed(self, rows, out, name=name, way=getattr(HostFeatures, name)):  # noqa: B008
            used.append(name)
            time.sleep(0.3 * (name == slow))
            way(self, rows, out)

        monkeypatch.setattr(HostFeatures, name, timed)
    monkeypatch.setattr("hubwarp.cache.host._LARGE_TABLE_BYTES", 0)
    table = torch.randn(500, 64)
    store = FeatureStore(HostFeatures(table, GPU, pin=True))
    assert torch.equal(store.read(np.arange(7, 99)).rows.collect().cpu(), table[7:99])
    assert used[-1] != slow
