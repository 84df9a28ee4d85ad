"""Each stage's results have a version, by which the workflow tells that a result is outdated.

Raise a stage's number when the same inputs give another result, and at no other time.
tests/versions fails if a stage's reference result moves while its number stays.
"""

from collections.abc import Mapping
from typing import Any

from hubwarp.installed import installed_code
from hubwarp.versioned import Made

RESULT_VERSIONS = {
    "import": 5,
    "reorder": 1,
    "preaggregate": 1,
    "partition": 1,
    "probe": 1,
    "train": 2,  # runs/origin.py can say which runs a new number concerns.
    "evaluate": 5,
    "baselines": 6,
    "benchmark": 1,
}


def made_by(stage: str, after: Made | None = None) -> dict[str, Any]:
    """Returns the fields of `Made` for a result of this stage, which may build on `after`."""
    earlier = after.result_versions if after else {}
    return {"code": installed_code(), "result_versions": {**earlier, stage: RESULT_VERSIONS[stage]}}


def version_in(result_versions: Mapping[str, int], stage: str) -> int:
    return result_versions.get(stage, 1)


def is_current(record: Made, *stages: str) -> bool:
    """Returns whether these stages would make the same result today."""
    versions = record.result_versions
    return all(version_in(versions, stage) == RESULT_VERSIONS[stage] for stage in stages)
