"""A stage's results stay as they are for as long as its version does."""

import json
import logging

import pytest

from hubwarp.data.splits import splitting
from hubwarp.result_versions import RESULT_VERSIONS
from versions.stage_results import REFERENCE, moved, results_of

RECORDED = json.loads(REFERENCE.read_text())


@pytest.fixture(autouse=True)
def own_log(monkeypatch):
    monkeypatch.setattr(logging.getLogger("hubwarp"), "handlers", [])


@pytest.mark.parametrize("stage", RESULT_VERSIONS)
def test_a_result_moves_only_with_its_stages_version(stage, tmp_path):
    advice = "run `python tests/versions/stage_results.py` to record the new version's results"
    assert RECORDED[stage]["version"] == RESULT_VERSIONS[stage], advice
    cases = moved(results_of(stage, tmp_path), RECORDED[stage]["results"])
    assert cases == [], (
        f"if that is meant, raise {stage} in hubwarp/result_versions.py, and {advice}"
    )


def test_another_split_is_seen_to_move_the_import(tmp_path, monkeypatch):
    stratified_split = splitting.stratified_split

    def other_seed(labels, split):
        return stratified_split(labels, split.model_copy(update={"seed": 1}))

    monkeypatch.setattr(splitting, "stratified_split", other_seed)
    cases = moved(results_of("import", tmp_path), RECORDED["import"]["results"])
    assert "spend for regression" in cases and "bare for links" not in cases
