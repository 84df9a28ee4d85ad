import numpy as np
import pytest
import torch

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.cache.preaggregate import input_features
from hubwarp.cache.storage import _narrowed, stored_features
from hubwarp.errors import HubwarpError
from hubwarp.store.store import GraphStore
from support import random_arrays, reordered_store, save_npz

TYPES = [torch.float32, torch.bfloat16, torch.float16]


@pytest.mark.usefixtures("poison")
@pytest.mark.parametrize("pin", [False, True])
@pytest.mark.parametrize("dtype", TYPES)
def test_rows_are_right_at_any_width_and_cache_size(device, dtype, pin, monkeypatch):
    monkeypatch.setattr("hubwarp.store.arrays.BLOCK_BYTES", 5000)
    rng = np.random.default_rng(0)
    for width, size, staging in [(7, 0, 0), (1, 1, 50), (100, 120, 200), (6, 300, 9), (612, 9, 0)]:
        table, cached = torch.randn(300, width).to(dtype), rng.permutation(300)[:size]
        store = FeatureStore(HostFeatures(table, resolved(device), pin=pin), cached, staging)
        original = table.float().clone()
        table[cached] = np.nan  # A hit must not touch the host's copy.
        for ids in (rng.permutation(300)[:200], np.arange(0)):
            rows, missed_ids, _ = store.read(ids)
            missed = len(missed_ids)
            assert torch.equal(rows.collect().cpu(), original[ids])
            assert torch.equal(rows.collect(torch.bfloat16).cpu(), original[ids].bfloat16())
            assert missed == len(set(ids) - set(cached))


def resolved(device):
    return torch.empty(0, device=device).device


def test_every_half_is_widened_as_torch_does(device):
    table = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.float16).view(-1, 4)
    found = (
        FeatureStore(HostFeatures(table, resolved(device)))
        .read(np.arange(len(table)))
        .rows.collect()
    )
    torch.testing.assert_close(found.cpu(), table.float(), rtol=0, atol=0, equal_nan=True)


def table_with(folder, largest):
    arrays = random_arrays()
    arrays["x"][3, 1] = largest
    return input_features(GraphStore(reordered_store(folder, **save_npz(folder, arrays))), None)


@pytest.mark.parametrize(("storage", "dtype"), [("fp16", torch.float16), ("bf16", torch.bfloat16)])
def test_narrow_storage_is_converted_once(tmp_path, storage, dtype):
    table = table_with(tmp_path, 6e4)
    assert torch.equal(stored_features(table, storage), torch.tensor(table.rows).to(dtype))
    written = (table.folder / f"features-{storage}.npy").stat().st_mtime_ns
    stored_features(table, storage)
    assert (table.folder / f"features-{storage}.npy").stat().st_mtime_ns == written


def test_a_feature_too_large_for_fp16_is_refused_and_leaves_no_file(tmp_path):
    table = table_with(tmp_path, -7e4)
    with pytest.raises(HubwarpError, match="up to 65504, but a feature reaches 70000"):
        stored_features(table, "fp16")
    assert list(table.folder.glob("*fp16*")) == []


def test_two_conversions_at_once_both_succeed_on_a_disk_without_locks(tmp_path, monkeypatch):
    table, found = table_with(tmp_path, 1), []

    def overtaken(*given):
        monkeypatch.setattr("hubwarp.cache.storage._narrowed", _narrowed)
        found.append(stored_features(table, "fp16"))
        yield from _narrowed(*given)

    monkeypatch.setattr("fcntl.flock", lambda *_: None)
    monkeypatch.setattr("hubwarp.cache.storage._narrowed", overtaken)
    found.append(stored_features(table, "fp16"))
    assert [torch.equal(each, torch.tensor(table.rows).half()) for each in found] == [True] * 2
    assert [path.name for path in table.folder.glob("*fp16*")] == ["features-fp16.npy"]
