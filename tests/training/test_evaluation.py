"""Sampled evaluation, what is predicted, and the files that it goes to."""

import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.errors import HubwarpError
from hubwarp.inference import host_matrices as tables
from hubwarp.inference.chunked import ChunkedInference
from hubwarp.inference.chunks import GpuChunks
from hubwarp.inference.inference import Readout
from hubwarp.inference.resident import ResidentInference
from hubwarp.models.network import Network
from hubwarp.prediction.evaluate import evaluate
from hubwarp.prediction.predict import predict
from hubwarp.prediction.writing import write_embeddings
from hubwarp.reports.summarize import summarize
from hubwarp.runs.records import SCORES
from hubwarp.runtime.world import World
from hubwarp.spreadsheet import guarded
from hubwarp.store.examples import NodeExamples
from hubwarp.store.ids import NodeNames
from hubwarp.store.store import GraphStore
from support import random_arrays, relative_error, reordered_store, save_npz, synthetic_store, train


def predictions(job):
    evaluate(job.store, job.out)
    return pd.read_csv(job.out / "predictions.csv", dtype={"prediction": str})


def test_chunks_in_community_order_agree_with_the_resident_graph(
    make_job, device, tmp_path, monkeypatch
):
    """The GPU's way on both devices, large enough for communities and for pinning in place."""
    store = GraphStore(
        synthetic_store(tmp_path, nodes=70_000, edges=200_000, features=16, classes=4)
    )
    device, width = torch.empty(0, device=device).device, 128 if device == "cuda" else 8
    monkeypatch.setattr("hubwarp.inference.chunked.CpuChunks", partial(GpuChunks, device=device))
    settings = make_job(f"model: {{name: sage, layers: 4, hidden: {width}}}").settings
    readout = Readout(Network(settings, 16, 4).to(device), embed=True)
    features = FeatureStore(HostFeatures(store.features, device, pin=True), np.arange(9000))
    for nodes in (np.arange(70_000, dtype=np.int32), NodeExamples.of(store).nodes_in("valid")):
        chunked = ChunkedInference(store.csr, readout, nodes, World(device), 2**21)
        expected = ResidentInference(store.csr, readout, nodes, device).run(features, tmp_path)
        for _ in range(2):
            for pair in zip(chunked.run(features, tmp_path), expected, strict=True):
                assert relative_error(*map(torch.tensor, pair)) < 1e-5


@pytest.mark.gpu
@pytest.mark.parametrize(
    "model", ["gcn, norm: batch", "sage, aggr: max", "gin", "gat", "gatv2", "transformer"]
)
def test_a_replayed_validation_follows_the_weights(make_job, model, tmp_path):
    job, device = make_job(f"model: {{name: {model}}}"), torch.device("cuda", 0)
    store = GraphStore(job.store)
    readout, nodes = (
        Readout(Network(job.settings, 16, 4).to(device)),
        NodeExamples.of(store).nodes_in("valid"),
    )
    features = FeatureStore(HostFeatures(store.features, device, pin=True), np.arange(700), 1500)
    plain, replayed = (
        ResidentInference(store.csr, readout, nodes, device, replays=each) for each in (False, True)
    )
    for _ in range(4):
        with torch.no_grad():
            for parameter in readout.model.parameters():
                parameter.add_(torch.randn_like(parameter), alpha=0.1)
        expected = plain.run(features, tmp_path).outputs
        features.staging[0].zero_()  # As training would.
        assert np.array_equal(replayed.run(features, tmp_path).outputs, expected)


def test_a_sampled_evaluation_is_seeded_near_the_exact_one_and_marked(make_job, device, tmp_path):
    text = "model: {name: sage}, evaluate: {fanouts: %d}, train: {epochs: 12}"
    exact, sampled = (make_job(text % fanout, device) for fanout in (-1, 6))
    (whole, expected), (results, epochs) = train(exact), train(sampled)
    assert (whole.evaluation, results.evaluation) == ("exact", "sampled")
    assert epochs["loss"].equals(expected["loss"])
    assert not epochs["valid_score"].equals(expected["valid_score"])
    assert results.valid_score == pytest.approx(whole.valid_score, abs=0.1)

    table, store = predictions(sampled).set_index("node"), GraphStore(sampled.store)
    valid = NodeExamples.of(store).nodes_in(
        "valid"
    )  # Each node gets the sample that validation gave it.
    right = (
        table["prediction"][store.ids[valid]]
        == np.array(store.meta.examples.classes)[NodeExamples.of(store).labels[valid]]
    )
    assert right.mean() == pytest.approx(results.valid_score)

    predictions(exact)
    row = {"experiment": "e", "dataset": "d", "seed": 0}
    jobs = {"exact": exact, "sampled": sampled}
    summarize([row | {"variant": v, "run_dir": job.out} for v, job in jobs.items()], tmp_path)
    assert pd.read_csv(tmp_path / "summary.csv")["evaluation"].tolist() == list(jobs)
    assert (tmp_path / "scores.md").read_text().count("accuracy (sampled)") == 1


@pytest.mark.slow
def test_two_ranks_sample_an_evaluation_as_one_does(make_job, device, tmp_path):
    train(job := make_job("evaluate: {fanouts: [3, 2]}, train: {ranks: 2, epochs: 1}", device))
    shared = predictions(job)
    predict(job.out, tmp_path / "alone.parquet", device=device)
    assert np.allclose(
        pd.read_parquet(tmp_path / "alone.parquet")["probability"], shared["probability"]
    )


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "roc_auc"])
def test_only_labelled_nodes_are_predicted_on_request(make_job, device, tmp_path, metric):
    arrays = random_arrays(nodes=300, edges=900)
    arrays["y"][::3] = arrays["y"][::2][:100]
    arrays["y"][::4] = -1
    store, text = (
        reordered_store(tmp_path, **save_npz(tmp_path, arrays)),
        f"train: {{metric: {metric}}}",
    )
    every = make_job(text, device, store)
    some = make_job(text + ", evaluate: {nodes: labelled, parquet: true}", device, store)
    train(every), train(some)
    expected, found = predictions(every)[arrays["y"] >= 0].reset_index(drop=True), predictions(some)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-5)
    assert SCORES.read(some.out).test_score == pytest.approx(SCORES.read(every.out).test_score)
    typed = pd.read_parquet(some.out / "predictions.parquet").astype(dict(found.dtypes))
    pd.testing.assert_frame_equal(typed, found, rtol=1e-6)
    predict(some.out, tmp_path / "all.csv", device=device)
    assert len(pd.read_csv(tmp_path / "all.csv")) == 300


@pytest.mark.parametrize(
    "ids", [["a", "b"], ["=1+1", "-1", "é"], ['a "b"', "c,d", "e\nf", "@g", " "]]
)
def test_ids_stay_text_in_csv_and_stay_as_they_are_in_parquet(tmp_path, ids):
    for name in ("e.csv", "e.parquet"):
        names = NodeNames(np.array(ids), np.zeros(len(ids), np.int8), ["node"])
        write_embeddings(tmp_path / name, names, np.arange(len(ids), dtype=np.float32)[:, None])
    text = pd.read_csv(tmp_path / "e.csv", dtype={"node": str})
    assert text["node"].tolist() == [guarded(each) for each in sorted(ids)]
    assert text["embedding_0"].tolist() == [ids.index(each) for each in sorted(ids)]
    assert pd.read_parquet(tmp_path / "e.parquet")["node"].tolist() == sorted(ids)
    assert (b'"' in (tmp_path / "e.csv").read_bytes()) == ("c,d" in ids)


def test_a_disk_too_small_for_evaluation_is_found_before_training(make_job, monkeypatch, tmp_path):
    usage = shutil.disk_usage(tmp_path)._replace(free=200_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    monkeypatch.setattr(tables, "_SPILL_BYTES", 1000)
    monkeypatch.setattr(tables, "free_ram", lambda: 0)
    text = "model: {hidden: 64}, train: {memory_limit: 2MiB}"
    with pytest.raises(HubwarpError, match=r"evaluation takes 420,000 more .* evaluate\.fanouts"):
        train(job := make_job(text))
    assert not job.out.exists()
    assert train(make_job(text + ", evaluate: {fanouts: 5}"))[0].epochs == 3
