from contextlib import suppress
from types import SimpleNamespace

import pandas as pd
import pytest
import torch

from hubwarp import result_versions
from hubwarp.errors import HubwarpError
from hubwarp.installed import installed_code
from hubwarp.planning.jobs import train_by_hand
from hubwarp.prediction.evaluate import evaluate
from hubwarp.runs.records import CHECKPOINT, RUN
from hubwarp.training import train as stage
from hubwarp.training.checkpoint import Checkpoint
from hubwarp.training.step import Step
from hubwarp.training.trainer import Trainer
from support import ROOT, synthetic_store, train, upgrade

TEXT = (
    "model: {name: %s}, sampler: {batch_size: 200}, "
    "train: {epochs: 40, patience: 2, lr: 0.2, eval_every: 2}"
)
TIMES = ("epoch_seconds", "validation_seconds", "total_seconds", "peak_gpu_bytes")


class Killed(BaseException):
    pass


@pytest.fixture
def trained(monkeypatch):
    """Trains a job, up to a kill after some epoch. Returns the epochs that this call trained."""

    def run(job, until=None):
        numbers, original = [], Checkpoint.save

        def save(self, folder):
            original(self, folder)
            numbers.append(self.epoch)
            if self.epoch == until:
                raise Killed

        with monkeypatch.context() as patch:
            patch.setattr(Checkpoint, "save", save)
            with suppress(Killed):
                train(job)
        return numbers

    return run


@pytest.mark.parametrize("model", ["sage", "gat, attention_dropout: 0.2"])
def test_a_run_killed_after_every_epoch_equals_an_unbroken_one(make_job, device, trained, model):
    results, epochs = train(whole := make_job(TEXT % model, device))
    assert 4 <= len(epochs) < 40
    job = make_job(TEXT % model, device)
    for number in epochs["epoch"]:
        assert trained(job, until=number) == [number]
    found, resumed = train(job)
    assert resumed.drop(columns="seconds").equals(epochs.drop(columns="seconds"))
    assert found.model_dump(exclude=set(TIMES)) == results.model_dump(exclude=set(TIMES))
    assert found.total_seconds > resumed["seconds"].sum()
    for each in (whole, job):
        evaluate(each.store, each.out)
    assert len({(each.out / "predictions.csv").read_bytes() for each in (whole, job)}) == 1


@pytest.mark.parametrize(
    "change", ["settings", "seed", "data", "parts", "code", "damage", "format"]
)
def test_a_checkpoint_of_anything_else_is_not_used(
    make_job, trained, tmp_path, monkeypatch, change
):
    text, warnings = "sampler: {fanouts: [2]}, train: {lr: 0.01}", []
    trained(job := make_job(text), until=2)
    path = job.out / CHECKPOINT
    if change == "settings":
        job = job.model_copy(update={"settings": make_job(text.replace("0.01", "0.02")).settings})
    elif change == "seed":
        job = job.model_copy(update={"seed": 1})
    elif change == "data":
        other = synthetic_store(tmp_path, nodes=1500, edges=9000, features=16, classes=4, seed=1)
        job = make_job(text, store=other).model_copy(update={"out": job.out})
    elif change == "parts":
        job = job.model_copy(update={"partition": make_job("").partition})
    elif change == "code":
        upgrade(monkeypatch, "train")
    elif change == "damage":
        path.write_bytes(path.read_bytes()[:-100])
    else:
        torch.save(torch.load(path) | {"version": 4}, path)
    monkeypatch.setattr(stage.log, "warning", lambda text, *given: warnings.append(text % given))
    monkeypatch.setattr(Step, "restore", None)
    assert trained(job) == [1, 2, 3]
    named = {"seed": "settings", "parts": "data"}.get(change, change)
    assert named in warnings[0].removeprefix(str(path))


def test_other_code_resumes_a_run_and_the_run_names_the_code_that_began_it(
    make_job, trained, monkeypatch
):
    trained(job := make_job(""), until=2)
    monkeypatch.setattr(result_versions, "installed_code", lambda: "reworded")
    assert trained(job) == [3]
    assert RUN.read(job.out).code == installed_code()


def test_a_finished_run_is_trained_again_from_the_start(make_job, trained):
    job = make_job("")
    assert trained(job) == trained(job) == [1, 2, 3]


@pytest.mark.parametrize("until", [2, None])
def test_a_refused_command_leaves_the_run_as_it_was(make_job, trained, until):
    trained(job := make_job("sampler: {fanouts: [2]}"), until)
    before = {path: path.read_bytes() for path in job.out.iterdir()}
    wrong = job.model_copy(update={"partition": make_job("train: {ranks: 2}").partition})
    with pytest.raises(HubwarpError, match="partition with --parts 1"):
        train(wrong)
    assert {path: path.read_bytes() for path in job.out.iterdir()} == before


@pytest.mark.parametrize("sampler", ["batch_size: 200", "batch_size: all, fanouts: -1"])
def test_a_killed_run_with_batch_norm_and_a_schedule_resumes_to_the_same_bits(
    make_job, device, trained, sampler
):
    text = (
        f"model: {{norm: batch, head: true, input_dropout: 0.1}}, sampler: {{{sampler}}}, "
        "train: {epochs: 6, optimizer: adamw, schedule: cosine, warmup: 2, clip: 0.5}"
    )
    _, epochs = train(whole := make_job(text, device))
    job = make_job(text, device)
    assert [trained(job, until) for until in (1, 4)] == [[1], [2, 3, 4]]
    assert train(job)[1].drop(columns="seconds").equals(epochs.drop(columns="seconds"))
    found, expected = (torch.load(each.out / "model.pt") for each in (job, whole))
    assert "norms.1.running_var" in found
    assert all(torch.equal(found[name], expected[name]) for name in expected)


def test_checkpoints_go_by_the_clock_and_later_epochs_are_trained_again(
    make_job, trained, monkeypatch
):
    text, clock, original = "train: {epochs: 7, checkpoint_seconds: 25}", [0], Trainer.run_epoch
    _, expected = train(make_job(text))

    def ten_seconds(self, number, **options):
        clock[0] += 10
        if clock[0] == 50:
            raise Killed
        return original(self, number, **options)

    monkeypatch.setattr(stage, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(Trainer, "run_epoch", ten_seconds)
    job = make_job(text)
    assert [trained(job), trained(job)] == [[3], [6, 7]]
    found = pd.read_csv(job.out / "epochs.csv")
    assert found.drop(columns="seconds").equals(expected.drop(columns="seconds"))


def assert_same_run(found, expected):
    tables = [
        pd.read_csv(each / "epochs.csv").drop(columns="seconds") for each in (found, expected)
    ]
    assert tables[0].equals(tables[1])
    results = [RUN.read(each).results.model_dump(exclude=set(TIMES)) for each in (found, expected)]
    assert results[0] == results[1]
    assert (found / "model.pt").read_bytes() == (expected / "model.pt").read_bytes()


@pytest.mark.parametrize(
    ("keys", "goes_on"),
    [
        ("warmup: 2", True),
        ("eval_every: 3", True),  # The shorter run validates its last epoch, and the longer not.
        ("schedule: cosine", False),
    ],
)
def test_more_epochs_go_on_from_a_finished_run_as_if_unbroken(
    make_job, device, trained, keys, goes_on
):
    short, whole, longer = (
        make_job(f"train: {{epochs: {epochs}, {keys}}}", device) for epochs in (4, 7, 7)
    )
    assert pd.notna(train(short)[1]["valid_score"].iloc[-1])
    evaluate(short.store, short.out)
    train(whole)
    epochs = trained(longer.model_copy(update={"resume_from": short.out}))
    assert epochs[0] == (4 if goes_on else 1)
    assert_same_run(longer.out, whole.out)


def test_more_epochs_by_hand_go_on_in_the_same_folder_and_fewer_start_over(make_job):
    job, earlier = make_job(""), []
    for epochs, kept in ((3, 0), (5, 3), (2, 0)):
        settings = make_job(f"train: {{epochs: {epochs}}}").settings
        train_by_hand(job.model_copy(update={"settings": settings}), None)
        rows = (job.out / "epochs.csv").read_text().splitlines()[1:]
        assert (len(rows), len(set(rows) & set(earlier))) == (epochs, kept)  # Rows hold times.
        earlier = rows
    replaced = [RUN.read(job.out.with_name(f"run.replaced-{n}")).results.epochs for n in (1, 2)]
    assert replaced == [3, 5]


def test_init_from_starts_from_another_runs_weights(make_job, device):
    _, fresh = train(first := make_job("train: {epochs: 10}", device))
    still = make_job(f"train: {{epochs: 1, lr: 1e-12, init_from: {first.out}}}", device, seed=1)
    assert train(still)[1]["valid_score"][0] == fresh["valid_score"].max()
    found, expected = (torch.load(each.out / "model.pt") for each in (still, first))
    torch.testing.assert_close(found, expected)

    wider = make_job(f"model: {{hidden: 8}}, train: {{init_from: {first.out}}}", device)
    with pytest.raises(HubwarpError, match=r"init_from: \S+ is \[16.* but \[8.* in this model"):
        train(wider)
    (first.out / "model.pt").write_text("cut")
    with pytest.raises(HubwarpError, match=r"init_from: \S+model.pt is damaged"):
        train(still)


def test_a_checkpoint_of_version_1_opens_with_its_epochs():
    folder = ROOT / "tests/release/b4c0496/results/interrupted"
    state = Checkpoint.load(folder / CHECKPOINT)
    written = pd.read_csv(folder / "epochs.csv", float_precision="round_trip")
    found = pd.DataFrame(state.history).astype(dict(written.dtypes))
    assert found[: len(written)].equals(written)
    assert (state.epoch, state.best_score) == (len(found), found["valid_score"].max())
