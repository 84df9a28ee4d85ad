"""What ranks send each other, with a thread for each rank."""

import errno
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
import torch
import torch.distributed as dist

from hubwarp.runtime.group import HostGroup
from hubwarp.sampling.device import EdgeCache
from hubwarp.training.checkpoint import Checkpoint, EpochRow

BUILT = []


def build():
    BUILT.append(True)


class Unknown:
    """Unpickling one calls a function."""

    def __reduce__(self):
        return build, ()


@pytest.fixture
def on_two_ranks(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")

    def run(work):
        store, groups = dist.HashStore(), {}  # No rank hangs up before both have ended.

        def rank(number):
            groups[number] = dist.ProcessGroupGloo(store, number, 2, timedelta(seconds=10))
            return work(HostGroup(number, 2, groups[number]))

        with ThreadPoolExecutor() as pool:
            return [pool.submit(rank, number) for number in range(2)]

    return run


def test_each_rank_gathers_values_of_any_length(on_two_ranks):
    values = [None, {"data": "été " * 50, "sizes": [1, 2.5]}]
    found = on_two_ranks(lambda group: group.gather(values[group.rank]))
    assert [each.result() for each in found] == [values, values]


@pytest.mark.parametrize(
    ("sent", "own"), [(np.float64(0.25), 0.5), ("a", None), (EdgeCache(edges=3), EdgeCache())]
)
def test_the_first_ranks_value_reaches_the_other(on_two_ranks, sent, own):
    found = on_two_ranks(lambda group: group.first(own if group.rank else sent))
    assert [each.result() for each in found] == [sent, sent]


def test_a_checkpoint_arrives_whole(on_two_ranks):
    row = EpochRow(1, 0.5, None, 2.0, 1.0, 9, 0, 0)
    sent = Checkpoint({"data": "a"}, model={"weight": torch.rand(3)}, history=[row], epoch=1)
    _, found = on_two_ranks(lambda group: group.first(Checkpoint({}) if group.rank else sent))
    state = found.result()
    assert (state.made_for, state.epoch, state.history[0].loss) == ({"data": "a"}, 1, 0.5)
    assert torch.equal(state.model["weight"], sent.model["weight"])


def test_no_rank_builds_an_object_that_a_peer_names(on_two_ranks):
    _, found = on_two_ranks(lambda group: group.first(0.5 if group.rank else Unknown()))
    assert isinstance(found.exception(), pickle.UnpicklingError)
    gathered = on_two_ranks(lambda group: group.gather(Unknown()))
    assert all(isinstance(each.exception(), TypeError) for each in gathered)
    assert not BUILT


def test_one_ranks_failure_to_share_memory_is_raised_on_all(on_two_ranks, tmp_path):
    found = on_two_ranks(lambda group: group.shared((4,), torch.float32, tmp_path / "absent"))
    assert [each.exception().errno for each in found] == [errno.ENOENT] * 2
