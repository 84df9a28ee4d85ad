"""From a user's files and code to predictions, by the commands alone."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

from support import ROOT


def hubwarp(folder, *arguments, status=0):
    command = [sys.executable, "-m", "hubwarp", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


@pytest.mark.slow
def test_init_run_and_predict_with_own_code_and_awkward_names(tmp_path, monkeypatch):
    (data := tmp_path / "mes données").mkdir()
    rng, ids = np.random.default_rng(0), [f"$(touch {number})" for number in range(300)]
    kinds = rng.choice(["=SUM(A1)", "café $x$"], 300)
    # Together the columns tell the kind, but none does so alone.
    sizes = rng.normal(size=(300, 9)) + 3 * (kinds == "café $x$")[:, None]
    nodes = pd.DataFrame(sizes, pd.Index(ids, name="id")).add_prefix("size ").reset_index()
    nodes.assign(kind=kinds).to_csv(data / "nœuds.csv", index=False, sep=";", decimal=",")
    pd.DataFrame(rng.choice(ids, (400, 2)), columns=["from", "to"]).to_csv(
        data / "e.csv", index=False
    )
    files = ["--edges", "mes données/e.csv", "--features", "mes données/nœuds.csv"]
    labels = ["--labels", "mes données/nœuds.csv", "--label-column", "kind"]
    assert "cd 'le projet' && hubwarp run" in hubwarp(
        tmp_path, "init", "le projet", *files, *labels
    )
    assert "exists; edit it" in hubwarp(tmp_path, "init", "le projet", status=1)

    project = tmp_path / "le projet"
    shutil.copytree(ROOT / "examples", project / "my {code}")
    config = yaml.safe_load((project / "config.yaml").read_text())
    own = yaml.safe_load(
        (ROOT / "examples/own_code.yaml").read_text().replace("examples/", "my {code}/")
    )
    own = own["experiments"]["own-code"] | {"dataset": "mine", "variants": {"=`touch 1`": {}}}
    config["experiments"]["own"] = own | {"train": {"ranks": 2, "epochs": 20}}
    replayed = {
        "kind": "cache",
        "repeats": 2,
        "training": {"cache": {"policy": own["cache"]["policy"]}},
    }
    studies = {"hits": replayed, "ladder": {"kind": "ablation", "optional": True}}
    config["benchmarks"] = {name: each | {"datasets": ["mine"]} for name, each in studies.items()}
    (project / "config.yaml").write_text(yaml.safe_dump(config))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    said = hubwarp(project, "run", "--configfile", "config.yaml", "--", "all")
    assert "skipped, since there is no GPU: ladder" in said
    assert "by_walks" in (project / "results/benchmarks/hits.csv").read_text()
    assert (project / "results/benchmarks/figures/hits.pdf").exists()

    summaries = [
        pd.read_csv(project / f"results/{name}/summary.csv") for name in ("baseline", "own")
    ]
    assert [each["test_score"][0] > 0.95 for each in summaries] == [True, True]
    assert summaries[1]["variant"][0] == "'=`touch 1`"
    assert summaries[1]["partition_method"][0] == "my {code}/own_partitioner.py:by_bands"
    hubwarp(tmp_path, "predict", project / summaries[1]["run_dir"][0], *files)
    found = pd.read_csv(tmp_path / "predictions.csv", index_col="node")["prediction"][ids]
    assert (found == np.where(kinds == "=SUM(A1)", "'=SUM(A1)", kinds)).mean() > 0.95
    assert not list(tmp_path.rglob("1"))
