"""Two launchers on loopback, each standing for a machine."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta

import pandas as pd
import psutil
import pytest
import torch

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.errors import HubwarpError
from hubwarp.evaluation.chunked import ChunkedInference
from hubwarp.evaluation.evaluate import evaluate
from hubwarp.evaluation.inference import Readout
from hubwarp.evaluation.records import RUN, SCORES
from hubwarp.graph.store import GraphStore
from hubwarp.models.network import Network
from hubwarp.partition.stage import partition
from hubwarp.runtime.cluster import HostAddress, free_port
from hubwarp.runtime.launch import launch
from hubwarp.runtime.rendezvous import Rendezvous
from hubwarp.runtime.world import World
from support import assert_ended, relative_error, start_training, train, wait_for_epochs

TEXT = "sampler: {batch_size: 128}, train: {ranks: 2, hosts: %d, epochs: %d}"


@pytest.fixture
def start_hosts():
    def start(job):
        options = ("--rendezvous", f"127.0.0.1:{free_port()}", "--host")
        return [stack.enter_context(start_training(job, *options, n, log=n)) for n in "01"]

    with ExitStack() as stack:
        yield start


@pytest.mark.slow
def test_two_hosts_train_as_one_does_and_resume_after_a_death(
    make_job, device, start_hosts, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    _, expected = train(together := make_job(TEXT % (1, 60), device))
    job = make_job(TEXT % (2, 60), device)
    hosts = start_hosts(job)
    wait_for_epochs(job, 2, hosts[0])
    started = [each for host in hosts for each in psutil.Process(host.pid).children(recursive=True)]
    started[-1].kill()
    for host in hosts:
        assert "rank 1 was killed by signal 9" in host.communicate(timeout=60)[1]
    assert_ended(started)

    before = pd.read_csv(job.out / "epochs.csv")
    assert [(host.communicate()[1], host.returncode) for host in start_hosts(job)] == [("", 0)] * 2
    epochs = pd.read_csv(job.out / "epochs.csv")
    assert len(before) < 60
    assert epochs["seconds"][: len(before)].equals(before["seconds"])
    assert epochs[["loss", "valid_score"]].equals(expected[["loss", "valid_score"]])
    assert RUN.read(job.out).settings["train"]["hosts"] == 2

    for each in (together, job):  # On two ranks, and on the one of a host.
        evaluate(each.store, each.out)
    two, one = (pd.read_csv(each.out / "predictions.csv") for each in (together, job))
    pd.testing.assert_frame_equal(two, one, rtol=1e-4)
    assert SCORES.read(together.out).test_score == SCORES.read(job.out).test_score


@pytest.mark.usefixtures("own_stages")
def test_ranks_share_an_inference_and_each_gets_the_whole(make_job, device):
    job = make_job("sampler: {fanouts: [2, 2, 2]}, train: {ranks: 4, hosts: 2}", device)
    port = free_port()
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda n: launch("spilling_stage", job, HostAddress(n, "127.0.0.1", port)), (0, 1)
            )
        )

    store, cpu = GraphStore(job.store), torch.device("cpu")
    torch.manual_seed(0)
    model, valid = Network(job.settings, 16, 4), store.nodes_in("valid")
    features = FeatureStore(HostFeatures(store.features, cpu))
    expected = torch.tensor(
        ChunkedInference(store.csr, Readout(model), valid, World(cpu), 2**30)
        .run(features, job.out)
        .outputs
    )
    computed = sum((store.csr.depths(valid, hops) >= 0).sum() for hops in range(3))
    ranks = [torch.load(job.out / f"{rank}.pt") for rank in range(4)]
    for *ways, (lone, _) in ranks:
        assert all(relative_error(logits, expected) < 1e-5 for logits, _ in ways)
        assert relative_error(lone, expected[:1]) < 1e-5
    shares = [ways[0][1] for ways in ranks]
    assert sum(shares) == computed
    assert max(shares) < computed / 2


def test_hosts_with_different_partitions_refuse_to_train(make_job, tmp_path):
    job, port = make_job(TEXT % (2, 1)), free_port()
    partition(job.store, tmp_path / "hashed", 2, 2, "hash")
    jobs = [job, job.model_copy(update={"partition": tmp_path / "hashed"})]
    with ThreadPoolExecutor() as pool:
        addresses = (HostAddress(n, "127.0.0.1", port) for n in (0, 1))
        runs = [pool.submit(launch, "hubwarp.training.train", jobs[a.host], a) for a in addresses]
    assert all("host 1 has other data than host 0" in str(run.exception()) for run in runs)
    assert not job.out.exists()


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_launcher_ends_the_other_host_with_one_line(make_job, start_hosts, victim):
    hosts = start_hosts(job := make_job(TEXT % (2, 99999)))
    wait_for_epochs(job, 1, hosts[0])
    started = [each for host in hosts for each in psutil.Process(host.pid).children(recursive=True)]
    hosts[victim].kill()
    said = hosts[1 - victim].communicate(timeout=20)[1]
    assert said == "hubwarp: error: another host was killed or cut off; run again to resume\n"
    assert_ended(started)


def check_in(address, job="a", hosts=2, failure=""):
    try:
        Rendezvous(address, hosts, job).all_finished(finished=False, cause=failure)
    except HubwarpError as error:
        return str(error)


def test_hosts_with_different_settings_both_say_so():
    port = free_port()
    with ThreadPoolExecutor() as pool:
        said = list(
            pool.map(lambda n: check_in(HostAddress(n, "127.0.0.1", port), job=str(n)), (0, 1))
        )
    assert all("host 1 has another command, settings or seed" in each for each in said)


def test_a_host_that_comes_twice_is_refused():
    port = free_port()
    with ThreadPoolExecutor() as pool:
        said = pool.map(lambda n: check_in(HostAddress(n, "127.0.0.1", port), hosts=3), (0, 1, 1))
    assert all("host 1 came twice" in each for each in said)


def test_a_silent_host_is_given_up(monkeypatch):
    monkeypatch.setattr("hubwarp.runtime.rendezvous._LONGEST_SILENCE", timedelta(seconds=2))
    port = free_port()
    with ThreadPoolExecutor() as pool:
        silent = pool.submit(Rendezvous, HostAddress(0, "127.0.0.1", port), 2, "a")
        assert "killed or cut off" in check_in(HostAddress(1, "127.0.0.1", port))
    assert silent.result().host == 0


def test_one_hosts_failure_reaches_all_the_others():
    port = free_port()

    def host(number):
        return check_in(
            HostAddress(number, "127.0.0.1", port), hosts=3, failure="no disk" * (number == 2)
        )

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(host, range(3))) == ["on host 2: no disk"] * 2 + ["no disk"]


def test_a_taken_port_and_an_absent_host_are_explained(monkeypatch):
    monkeypatch.setattr("hubwarp.runtime.rendezvous._SECONDS_TO_ARRIVE", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "cannot listen on port" in check_in(HostAddress(0, "127.0.0.1", port))
    assert "only 1 of 2 hosts came" in check_in(HostAddress(0, "127.0.0.1", port))
    assert "host 0 cannot be reached" in check_in(HostAddress(1, "127.0.0.1", port))
    assert "host 0 cannot be reached" in check_in(HostAddress(1, "127.0.0..1", port))
    assert "--host is 2, but train.hosts is 2" in check_in(HostAddress(2, "127.0.0.1", port))


@pytest.mark.parametrize("answer", [b'{"error": "unknown request"}\n', b""])
def test_a_stranger_on_the_port_is_explained(monkeypatch, answer):
    monkeypatch.setattr("hubwarp.runtime.rendezvous._SECONDS_TO_ANSWER", 1)
    monkeypatch.setattr("hubwarp.runtime.rendezvous._LONGEST_SILENCE", timedelta(seconds=1))
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        said = pool.submit(check_in, HostAddress(1, *server.getsockname()))
        server.accept()[0].close()  # The first connection only finds out that something listens.
        with server.accept()[0] as connection:
            connection.sendall(answer)
            assert "is not host 0" in said.result()


def test_several_hosts_outside_slurm_need_to_be_told_their_addresses(make_job, monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    with pytest.raises(HubwarpError, match="no Slurm job; use the Slurm profile, or start"):
        train(make_job(TEXT % (2, 1)))
    for wrong in [(0, None), (None, "a:1"), (0, "a"), (0, "a:b"), (0, "a:70000")]:
        with pytest.raises(HubwarpError, match="give both --host and --rendezvous"):
            HostAddress.parse(*wrong)
