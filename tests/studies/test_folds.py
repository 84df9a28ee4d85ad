import json
import subprocess
import sys

import numpy as np
import pytest

from hubwarp.config.dataset import Dataset
from hubwarp.data.stage import import_dataset
from hubwarp.errors import HubwarpError
from hubwarp.planning.plan import Plan
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore
from support import random_arrays, save_npz

# For each of 4 folds, the training, validation and test nodes.
LISTS = np.stack([np.random.default_rng(fold).permutation(60).reshape(3, 20) for fold in range(4)])
MASKS = (LISTS[..., None] == np.arange(60)).any(axis=2)


def splits(form, values, change=lambda array: array):
    words = ("train", "val", "test")
    return {form.format(word): change(values[:, at]) for at, word in enumerate(words)}


@pytest.fixture
def source(tmp_path):
    return save_npz(tmp_path, random_arrays() | splits("{}_mask", MASKS))


def config(source, **experiment):
    return {"datasets": {"d": source}, "experiments": {"e": {"dataset": "d"} | experiment}}


@pytest.mark.parametrize(
    ("arrays", "count"),
    [
        (splits("{}_masks", MASKS), 4),
        (splits("{}_mask", MASKS, lambda masks: masks.T.astype(np.uint8)), 4),
        (splits("idx_{}", MASKS, np.transpose), 4),
        (splits("{}_idx", LISTS), 4),
        (splits("{}_mask", MASKS, lambda masks: masks[0]), 1),
        (splits("{}_idx", LISTS, lambda lists: lists[0]), 1),
        (splits("{}_idx", LISTS, lambda lists: lists[0, :, None]), 1),
    ],
)
def test_all_imports_each_split_of_the_file(tmp_path, arrays, count):
    plan = Plan(config(save_npz(tmp_path, random_arrays() | arrays), folds="all"))
    study = plan.studies["e"]
    assert [row["fold"] for row in study.rows] == list(range(count))
    for fold, run in enumerate(study.runs):
        job = plan.graphs[plan.runs[run].graph]
        import_dataset(Dataset.parse(json.loads(job.dataset)), tmp_path / run)
        store = GraphStore(tmp_path / run)
        found = [NodeExamples.of(store).nodes_in(split) for split in ("train", "valid", "test")]
        assert np.array_equal(found, np.sort(LISTS[fold]))


def test_each_fold_runs_with_each_seed_and_is_no_setting(source):
    sweep = {"train.lr": [0.1]}
    study = Plan(config(source, folds=[3, 1], seeds=[5, 6], sweep=sweep)).studies["e"]
    assert list(study.rows[0])[3:] == ["seed", "fold", "train.lr", "run_dir"]
    assert [(row["fold"], row["seed"]) for row in study.rows] == [(3, 5), (3, 6), (1, 5), (1, 6)]
    assert len(set(study.runs)) == 4
    assert study.comparisons() == []
    assert "fold" not in Plan(config(source)).studies["e"].rows[0]


def test_a_fold_shares_its_jobs_with_the_same_split_chosen_otherwise(source):
    def jobs(source, **experiment):
        plan = Plan(config(source, **experiment))
        return plan.graphs, plan.partitions, plan.probes, plan.runs

    assert jobs(source, folds=[0]) == jobs(source) != jobs(source, folds=[3])
    third = source | {"fold": 3}
    assert jobs(source, folds=[3]) == jobs(third) == jobs(third, folds=[3])
    assert jobs(source, dataset="actor", folds=[0]) == jobs(source, dataset="actor")


def test_all_suits_a_sweep_over_data_sets_that_are_not_downloaded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = {"d": save_npz(tmp_path, random_arrays()) | {"split": {"seed": 1}}}
    own["made"] = {"format": "synthetic", "preset": "arxiv-shaped"}
    experiment = {"folds": "all", "sweep": {"dataset": ["tolokers", "cora", *own]}}
    plan = Plan({"datasets": own, "experiments": {"e": experiment}})
    assert [row["fold"] for row in plan.studies["e"].rows] == [*range(10), 0, 0, 0]
    jobs = list(plan.graphs.values())[:10]
    assert [json.loads(job.dataset)["source"].get("fold", 0) for job in jobs] == list(range(10))
    assert {file for job in jobs for file in job.downloads} == {"resources/tolokers/tolokers.npz"}


@pytest.mark.parametrize(
    ("entry", "experiment", "says"),
    [
        ({}, {"folds": [4, 0]}, "no fold 4, since d has folds 0 to 3"),
        ({}, {"folds": [10], "dataset": "actor"}, "no fold 10, since actor has folds 0 to 9"),
        ({"fold": 2}, {"folds": "all"}, "datasets.d.fold already chooses fold 2; remove"),
        ({"fold": 2}, {"folds": [1]}, "datasets.d.fold already chooses fold 2; remove"),
        ({"split": {}}, {"folds": "all"}, "datasets.d.split draws one split in place of the file"),
        ({"path": __file__}, {"folds": "all"}, "not an intact npz archive"),
    ],
)
def test_folds_that_cannot_be_run_are_refused(source, entry, experiment, says):
    with pytest.raises(HubwarpError, match=rf"^experiments\.e\.folds: .*{says}"):
        Plan(config(source | entry, **experiment))


@pytest.mark.parametrize(
    ("test_mask", "says"),
    [
        (MASKS[0, 2], "'val_mask' has 4, 'test_mask' has 1"),
        (MASKS[:0, 2], r"'test_mask' has shape \(0, 60\)"),
    ],
)
def test_all_three_masks_need_every_fold(tmp_path, test_mask, says):
    arrays = random_arrays() | splits("{}_mask", MASKS) | {"test_mask": test_mask}
    with pytest.raises(HubwarpError, match=says):
        Plan(config(save_npz(tmp_path, arrays), folds="all"))


def test_a_figure_of_folds_needs_folds_but_no_data_file():
    gone = {"format": "npz", "path": "gone.npz"}
    figures = {"figures": {"f": {"experiments": ["e"], "x": "fold", "y": "test_score"}}}
    assert "fold" in Plan(config(gone, folds="all") | figures, only_draws=True).studies["e"].rows[0]
    with pytest.raises(HubwarpError, match=r"figures\.f\.x: e runs no folds; set its folds"):
        Plan(config(gone) | figures, only_draws=True)


def test_counting_folds_imports_no_torch(source):
    given = config(source, folds="all")
    code = f"import sys; from hubwarp.planning.plan import Plan; Plan({given}); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert modules & {"hubwarp", "torch", "pandas", "scipy"} == {"hubwarp"}
