"""A store with `dtype: fp16`."""

import numpy as np
import pytest
import torch

from hubwarp.errors import HubwarpError
from hubwarp.store.store import GraphStore
from stepping import SAMPLER, fit
from support import random_arrays, reordered_store, save_npz


def stored(folder, arrays, **keys):
    folder.mkdir()
    return reordered_store(folder, **save_npz(folder, arrays), **keys)


@pytest.mark.parametrize("normalize", ["none", "standard"])
def test_it_trains_as_a_wide_store_that_is_narrowed_later(make_job, device, tmp_path, normalize):
    arrays = random_arrays(nodes=500, edges=3000)
    wide = stored(tmp_path / "wide", arrays, normalize=normalize)
    half = stored(tmp_path / "half", arrays, normalize=normalize, dtype="fp16")
    assert np.array_equal(GraphStore(half).features, GraphStore(wide).features.astype(np.float16))
    assert GraphStore(half).features.dtype == np.float16
    text = SAMPLER % "" + ", train: {storage: %s}"
    expected = fit(make_job(text % "fp16", device, wide))[1]
    for storage in ("fp32", "fp16"):
        assert torch.equal(fit(make_job(text % storage, device, half))[1], expected)
    assert not [*half.glob("features-*")]


def test_a_value_that_it_cannot_hold_is_refused(tmp_path):
    arrays = random_arrays()
    arrays["x"][5, 0] = 7e4
    with pytest.raises(HubwarpError, match="holds up to 65504, but a feature reaches 70000"):
        stored(tmp_path / "half", arrays, dtype="fp16")
