"""Stores, partitions, probes, runs and exports that each release wrote, under the current code."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from hubwarp import load_run
from release.observe import RELEASES, assert_rows_kept, exported_output, read_table, run_workflow


def each(names_of):
    """Runs a test for each release, and each of the names that `names_of` finds in it."""
    cases = [(release, name) for release in RELEASES for name in names_of(release)]
    return pytest.mark.parametrize(("release", "name"), cases, ids=str)


each_run = each(lambda release: [name for name in release.expected("runs") if name != "swept"])
each_question = each(lambda release: release.recipe["questions"])
each_export = each(lambda release: release.recipe.get("exports", ()))
SIDE_BY_SIDE = "--max-threads=1"  # An import would otherwise keep both cores to itself.


def read_json(path):
    return json.loads(Path(path).read_text())


def draws_negatives(release, name):
    """Whether the run's scores depend on negatives that are drawn, and not stored."""
    return name in release.recipe.get("drawn_negatives", ())


def assert_trained_as_released(out, release, name):
    released = release.folder / release.run(name)["folder"]
    # Other negatives, or another default metric, may make another epoch the best.
    if draws_negatives(release, name) or name in release.recipe.get("outdated_metric", ()):
        ignored = ["seconds", "valid_score"]
        release.assert_table_kept(f"{out}/epochs.csv", released / "epochs.csv", ignored)
        return
    release.assert_table_kept(f"{out}/epochs.csv", released / "epochs.csv", ignore=["seconds"])
    new, old = (read_json(Path(folder, "run.json"))["results"] for folder in (out, released))
    assert set(new) >= set(old)
    for key in ("metric", "best_epoch", "valid_score", "thresholds", "cache_rows"):
        assert new[key] == pytest.approx(old[key], abs=1e-3), key
    new, old = (torch.load(Path(folder, "model.pt")) for folder in (out, released))
    # A softmax ignores the keys' bias, so Adam moves it by rounding errors, which differ by CPU.
    for weights in (new, old):
        weights.pop("convs.0.lin_key.bias", None)
        weights.pop("convs.1.lin_key.bias", None)
    torch.testing.assert_close(new, old, rtol=0, atol=1e-3)


@each_run
def test_a_run_predicts_the_same(hubwarp, device, release, name):
    folder = release.run(name)["folder"]
    stored = read_table(f"{folder}/predictions.csv")
    if "source" in stored:
        stored[["source", "target"]].to_csv("asked.csv", index=False)
        hubwarp("predict", folder, "--pairs=asked.csv", "--device", device)
        stored = stored[["source", "target", "score"]]
    else:
        hubwarp("predict", folder, "--device", device)
    assert_rows_kept(read_table("predictions.csv"), stored)


@each_run
def test_a_loaded_run_predicts_the_same(project, release, name):
    folder = release.run(name)["folder"]
    stored = read_table(f"{folder}/predictions.csv")
    run = load_run(folder, device="cpu")
    found = run.predict(pairs=stored[["source", "target"]]) if "source" in stored else run.predict()
    for column in stored.filter(regex="^(node|source|target)$"):
        assert found[column].astype(str).tolist() == stored[column].tolist()
    numbers = stored.filter(regex="^(probability|score|prediction_)")
    assert not numbers.empty
    np.testing.assert_allclose(found[numbers.columns], numbers, rtol=1e-5, atol=1e-4)


@each_question
def test_a_run_gives_the_same_answer_and_embeddings(hubwarp, device, release, name):
    run, *flags = release.recipe["questions"][name]
    if "--attach" not in flags and any(flag.startswith("--edges") for flag in flags):
        shutil.rmtree("results/_stages")  # A new graph needs no store.
    hubwarp("predict", release.run(run)["folder"], *flags, "--embeddings=e.npy", "--device", device)
    release.assert_table_kept("predictions.csv", f"expected/{name}.csv")
    np.testing.assert_allclose(np.load("e.npy"), np.load(f"expected/{name}.npy"), atol=1e-4)


@pytest.mark.slow
@each_run
def test_a_run_evaluates_the_same(hubwarp, release, name):
    folder = Path(release.run(name)["folder"])
    for file in ("predictions.csv", "scores.json"):
        (folder / file).unlink()
    hubwarp("evaluate", release.run(name)["store"], folder)
    roots = (Path(), release.folder)
    new, old = (read_table(root / folder / "predictions.csv") for root in roots)
    if draws_negatives(release, name):
        assert_rows_kept(new.query("label == 1"), old.query("label == 1"))
        return
    assert_rows_kept(new, old)
    new, old = (read_json(root / folder / "scores.json") for root in roots)
    assert new["test_score"] == pytest.approx(old["test_score"], abs=1e-6)


@pytest.mark.slow
@each_run
def test_training_on_the_old_stages_gives_the_old_curve_and_weights(hubwarp, release, name):
    """So the order of initialization, the samples and the dropout masks are the release's."""
    hubwarp("train", release.run(name)["store"], *release.run(name)["arguments"], "--out", "again")
    assert_trained_as_released("again", release, name)


def test_an_interrupted_run_ends_as_the_unbroken_one(hubwarp, release):
    name = release.recipe["interrupted"]
    folder = Path("results/interrupted")
    assert (folder / "checkpoint.pt").exists() and len(read_table(folder / "epochs.csv")) == 2
    run = release.run(name)
    said = hubwarp("train", run["store"], *run["arguments"], "--out", folder)
    assert "resuming after epoch 2" in said
    assert_trained_as_released(folder, release, name)


@each_export
def test_an_export_is_replaced_by_one_that_computes_the_same(hubwarp, release, name):
    folder = Path("exports", name)
    record = read_json(folder / "model.json")
    output = exported_output(folder)
    hubwarp("export", release.run(name)["folder"], "--out", folder, "--no-onnx")
    np.testing.assert_allclose(exported_output(folder), output, rtol=1e-5, atol=1e-4)
    again = read_json(folder / "model.json")
    for key in ("inputs", "output", "columns", "features", "normalize", "directed"):
        assert again[key] == record[key], key


@pytest.mark.slow
def test_the_workflow_keeps_the_released_runs(project, release):
    def models():
        return {path: path.read_bytes() for path in Path("results/_runs").glob("*/model.pt")}

    released = models()
    options = [SIDE_BY_SIDE, "--config", "keep_runs=true"]
    run_workflow(release.recipe["configs"], *options, targets=["train"])
    now = models()
    added = now.keys() - released.keys()
    assert {path: now[path] for path in released} == released
    assert release.renamed(path.parent for path in added) == {path.parent for path in added}


@pytest.mark.slow
def test_the_workflow_trains_again_only_the_runs_that_were_corrected(project, release):
    def records():
        return {path.parent: path.read_bytes() for path in Path("results/_runs").glob("*/run.json")}

    released = records()
    run_workflow(release.recipe["configs"], SIDE_BY_SIDE, targets=["train"])
    now = records()
    corrected = {Path(release.run(name)["folder"]) for name in release.recipe.get("corrected", ())}
    corrected -= release.renamed(corrected)
    added = set(now) - set(released)
    assert {folder for folder in released if now[folder] != released[folder]} == corrected
    assert added - release.renamed(added) == {Path(f"{folder}.replaced-1") for folder in corrected}
    assert "Nothing to be done" in run_workflow(release.recipe["configs"], targets=["train"])


def test_no_fixture_names_the_folders_of_the_machine_that_wrote_it(release):
    folders = (b"/home/", b"/tmp/", b"/root/", b"/work/", b"site-packages")
    for path in release.folder.rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            assert not [each for each in folders if each in path.read_bytes()], path
