import json
import re
import runpy
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from hubwarp.planning.plan import Plan
from support import ROOT


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def commands_of(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [line for line in "".join(blocks).splitlines() if line.startswith("hubwarp ")]


def run(command, folder, *more):
    words = [sys.executable, "-m", *shlex.split(command, comments=True), *more]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def write_pages(folder):
    """Small synthetic files in the form of the tutorial's."""
    rng, ids = np.random.default_rng(0), np.arange(400)
    kinds = np.array(["company", "government", "politician", "tvshow"])[ids % 4]
    sources = rng.integers(400, size=2000)
    edges = {"id_1": sources, "id_2": (sources + 4 * rng.integers(1, 99, size=2000)) % 400}
    pd.DataFrame(edges).to_csv(folder / "facebook_edges.csv", index=False)
    words = {page: rng.choice(60, 2 + page % 5, replace=False).tolist() for page in range(400)}
    (folder / "facebook.json").write_text(json.dumps(words))
    pages = {"id": ids, "facebook_id": ids + 10**11, "page_name": [f"page {n}" for n in ids]}
    pd.DataFrame(pages | {"page_type": kinds}).to_csv(folder / "facebook_target.csv", index=False)


@pytest.mark.slow
def test_the_tutorials_commands_run(tmp_path):
    write_pages(tmp_path)
    init, train, *uses = commands_of("docs/tutorial.md")
    assert "wrote config.yaml" in run(init, tmp_path)
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert list(config["experiments"]["baseline"]["portfolio"]) == ["sage", "plain", "deep"]
    config["experiments"]["baseline"]["train"]["epochs"] = 5
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))

    printed = run(train, tmp_path)
    assert "Best by validation" in printed and "The graph helps" in " ".join(printed.split())
    for command in uses:
        run(command.replace("RUN_DIR", re.search(r"model: +(\S+)", printed)[1]), tmp_path)
    header = first_block("docs/tutorial.md", "csv").splitlines()[0]
    assert (tmp_path / "scored.csv").read_text().splitlines()[0] == header
    for name in re.findall(r"`(results/baseline/\S+)`", (ROOT / "docs/tutorial.md").read_text()):
        assert (tmp_path / name).exists()
    assert (tmp_path / "why.png").exists() and (tmp_path / "exported/model.pt2").exists()


def test_the_readmes_commands_are_the_tutorials():
    assert commands_of("README.md") == commands_of("docs/tutorial.md")[:2]


def reference(name):
    return pd.read_csv(ROOT / f"results/reference/{name}.csv")


def ratios(table, other, cases):
    """The time of the method `other` over hubwarp's, for each case of a table of kernels."""
    times = table.pivot(index=cases, columns="method", values="ms")
    return times[other] / times["hubwarp"]


def test_the_readmes_speeds_are_those_of_the_reference_tables():
    epochs = reference("epochs").query("variant == 'GraphSAGE'").set_index("method")
    epoch = epochs.seconds["hubwarp"]
    stages = reference("large/full-stages").set_index("stage")
    minutes = stages.seconds[["import", "reorder", "partition"]].sum() / 60
    large = reference("large/full-runs").set_index("variant")
    means = reference("aggregation").query("ids == 'by degree'")
    means = np.log(ratios(means, "cuSPARSE", ["pass", "dataset", "width"]))
    means = np.exp(means.groupby("pass").mean())
    attention = ratios(reference("attention"), "PyG", ["dataset", "operation"])

    claims = [
        f"one {large.device['whole GPU']}",
        f"a graph of {epochs.nodes['hubwarp'] / 1e6:.1f} million nodes",
        f"GraphSAGE takes {epoch:.2f} s on an {epochs.device['hubwarp'].split()[1]}",
        f"{epochs.seconds['static PyTorch'] / epoch:.1f} times as fast as compiled PyTorch",
        f"{epochs.seconds['PyG'] / epoch:.0f} times as fast as PyG's layers",
        f"{large.nodes.max() / 1e6:.0f} million nodes and {large.edges.max() / 1e9:.0f} billion",
        f"partitioned in {minutes:.1f} minutes",
        f"An epoch then takes {large.epoch_seconds['whole GPU']:.1f} s",
        f"{large.epoch_seconds['16 GiB']:.1f} s within 16 GiB",
        f"{means['forward']:.1f} times as fast as cuSPARSE",
        f"{means['forward and backward']:.1f} times with the backward pass",
        f"{attention.min():.1f} to {attention.max():.0f} times as fast as PyG's",
    ]
    section = (ROOT / "README.md").read_text().split("## Speed")[1].split("## ")[0]
    unchecked = " ".join(section.split())
    for claim in claims:
        assert f" {claim}" in unchecked
        unchecked = unchecked.replace(f" {claim}", "", 1)
    assert re.findall(r"\b\d[\d.,]*", unchecked) == []


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_scores_shown_are_those_of_the_tutorials_run(page):
    scores = reference("accuracy/tutorial").set_index("method")
    shown = " ".join((ROOT / page).read_text().split())
    for name in ("sage", "plain", "deep"):
        assert f"{name} {scores.valid_score[name]:.3f} {scores.test_score[name]:.3f}" in shown
    best = scores.valid_score[["sage", "plain", "deep"]].idxmax()
    assert f"test accuracy is {scores.test_score[best]:.3f}," in shown
    assert f"against {scores.test_score['linear with neighbour means']:.3f} for" in shown
    assert f"scores {scores.test_score['linear']:.3f}." in shown


@pytest.mark.slow
def test_the_guide_to_notebooks_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/notebook.md").read_text())
    exec("".join(blocks), names := {})
    assert len(names["everyone"]) == 600 and list(names["ann"].node) == ["ann"]
    assert "complaints" in set(names["why"].name) and (tmp_path / "why.png").exists()


def test_the_config_for_large_graphs_is_valid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("edges.parquet", "papers.parquet", "topics.csv"):
        (tmp_path / name).write_text("The plan only hashes this file.")
    assert len(Plan(yaml.safe_load(first_block("docs/large-graphs.md", "yaml"))).runs) == 1


def test_the_python_example_runs():
    exec(first_block("docs/python.md", "python"), names := {})
    assert names["mean"].shape == (4, 16)


def test_the_config_example_is_valid():
    assert len(Plan(yaml.safe_load(first_block("config/README.md", "yaml"))).runs) == 12


def test_links_lead_to_files_and_their_headings():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "config/README.md"):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, (page.name, name, anchor)


def test_the_tables_of_keys_are_those_of_the_settings():
    filled = runpy.run_path(str(ROOT / "tools/key_tables.py"))["filled"]
    page = (ROOT / "config/README.md").read_text()
    assert "| `model.norm` | `none` | `none`, `layer`, `batch` | The norm" in page
    assert filled(re.sub(r"\| `model.norm`.*\n", "", page)) == page, "run `make schema`"


def write_payments(folder):
    """A synthetic log, in which customers pay less and less before they leave."""
    rng, start = np.random.default_rng(0), pd.Timestamp("2024-01-01")
    customer = rng.integers(200, size=9000)
    day, leaves = rng.uniform(0, 300, len(customer)), rng.uniform(60, 500, 200)
    amount = ((leaves[customer] - day).clip(max=90) * rng.uniform(0.5, 1.5, len(day))).round(2)
    paid = pd.DataFrame({"customer": [f"c{each}" for each in customer], "shop": "s"})
    paid["shop"] += rng.integers(15, size=len(paid)).astype(str)
    paid = paid.assign(at=start + pd.to_timedelta(day, "D").round("min"), amount=amount)[amount > 0]
    paid.to_csv(folder / "payments.csv", index=False)
    asked = []
    for as_of in pd.date_range("2024-02-01", "2024-09-01", freq="MS"):
        ahead = (paid["at"] - as_of).dt.days
        stay = set(paid.customer[ahead.between(0, 29)])
        active = paid.customer[ahead.between(-30, -1)].unique()
        asked += [(each, as_of, "no" if each in stay else "yes") for each in active]
    pd.DataFrame(asked, columns=["customer", "as_of", "left"]).to_csv(
        folder / "asked.csv", index=False
    )
    return paid


@pytest.mark.slow
def test_the_guide_to_events_leads_to_a_forecast(tmp_path):
    paid = write_payments(tmp_path)
    init, train, *predictions = commands_of("docs/events.md")[:4]
    run(init, tmp_path)
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    config["experiments"]["baseline"]["train"]["epochs"] = 5
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    printed = run(train, tmp_path)
    assert "Rolling history" in printed
    for command in predictions:
        model = re.search(r"model: +(\S+)", printed)[1]
        assert "long before" not in run(command.replace("RUN_DIR", model), tmp_path)
    forecast, june = (pd.read_csv(tmp_path / name) for name in ("next_month.csv", "june.csv"))
    assert set(forecast.node) == set(june.node) == set(paid.customer)
    assert set(pd.to_datetime(forecast.time).dt.tz_localize(None)) == {paid["at"].max()}
    known = june.merge(
        pd.read_csv(tmp_path / "asked.csv").query("as_of == '2024-06-01'"),
        left_on="node",
        right_on="customer",
    )
    assert roc_auc_score(known.left == "yes", known.probability_yes) > 0.7


def write_matches(folder):
    """A synthetic log, in which each team keeps its strength. Returns the matches to come."""
    rng = np.random.default_rng(0)
    home = rng.integers(20, size=1500)
    away = (home + rng.integers(1, 20, len(home))) % 20
    matches = pd.DataFrame({"date": pd.date_range("2015-01-01", periods=len(home))})
    matches = matches.assign(
        home_team=[f"team {each}" for each in home],
        away_team=[f"team {each}" for each in away],
        home_score=rng.poisson(0.2 + home / 4),
        away_score=rng.poisson(0.2 + away / 4),
        neutral=rng.choice(["TRUE", "FALSE"], len(home)),
    )
    assert list(matches) == re.search(r"date,home.*", (ROOT / "docs/events.md").read_text())[
        0
    ].split(",")
    matches[:-100].to_csv(folder / "matches.csv", index=False)
    coming = matches[-100:]
    coming.drop(columns=["home_score", "away_score"]).to_csv(folder / "fixtures.csv", index=False)
    return coming


@pytest.mark.slow
def test_the_guide_to_events_labels_edges(tmp_path):
    coming = write_matches(tmp_path)
    init, train, predict = commands_of("docs/events.md")[4:]
    assert "test from 2018-01-01" in run(init, tmp_path)
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    experiment = config["experiments"]["baseline"]
    del experiment["portfolio"]["two-hops"]
    experiment["baselines"] = False
    experiment["train"]["epochs"] = 10
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    model = re.search(r"model: +(\S+)", run(train, tmp_path))[1]
    run(predict.replace("RUN_DIR", model), tmp_path)
    chances = pd.read_csv(tmp_path / "chances.csv").probability_1
    assert roc_auc_score(coming.home_score > coming.away_score, chances) > 0.7


@pytest.mark.slow
def test_the_tutorial_on_databases_leads_to_a_forecast(tmp_path):
    page = (ROOT / "docs/databases.md").read_text()
    subprocess.run([sys.executable, ROOT / "examples/make_shop.py"], cwd=tmp_path, check=True)
    init, train, *predictions = commands_of("docs/databases.md")
    shown = re.search(r"(?s)\n    (customers: .*?)\n\n", page)[1].replace("\n    ", "\n")
    assert shown in run(init, tmp_path)
    printed = run(train, tmp_path)
    assert "The graph helps" in " ".join(printed.split())
    assert pd.read_csv(tmp_path / "results/baseline/summary.csv")["test_score"][0] > 0.85
    for name in re.findall(r"`(results/baseline/\S+)`", page):
        assert (tmp_path / name).exists()
    run(train, tmp_path, "--report", "report.html")
    assert "schema.png" in (tmp_path / "report.html").read_text()

    model = re.search(r"model: +(\S+)", printed)[1]
    for command in predictions:
        assert "long before" not in run(re.sub(r"results/_runs/\S+", model, command), tmp_path)
    now, later = (pd.read_csv(tmp_path / name) for name in ("next.csv", "later.csv"))
    assert list(now) == first_block("docs/databases.md", "csv").splitlines()[0].split(",")
    buyers = set(pd.read_csv(tmp_path / "new_rows/orders.csv")["customer_id"])
    assert roc_auc_score(~now["node"].isin(buyers), now["probability_1"]) > 0.7
    assert set(later["node"]) >= buyers > buyers & set(now["node"])

    for number, flags in enumerate(re.findall(r"\| `(--entity (?!.*--labels)[^`]*)`", page)):
        assert "wrote" in run(f"hubwarp init {number} --database shop.sqlite {flags}", tmp_path)
