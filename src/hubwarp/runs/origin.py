"""This module hashes what a run is made from, and tells whether the run is outdated.

The plan uses this module, so the module must not import torch.
"""

import json
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from hubwarp.config.settings import SamplerSettings, Settings
from hubwarp.config.tasks import kind_of_metric
from hubwarp.hashing import digest
from hubwarp.partition.parts import PARTITION
from hubwarp.result_versions import RESULT_VERSIONS, version_in
from hubwarp.runs.records import RunRecord
from hubwarp.runtime.job import Job
from hubwarp.store.links import hides_most
from hubwarp.store.record import STORE, StoreRecord

TRAIN = "hubwarp.training.train"
LOST_RIVAL = "training was stopped early in a race against a setting that is gone"
_FEW_TARGETS = 100


class Correction(NamedTuple):
    """A change to training that gives some runs, but not all, another result."""

    summary: str
    concerns: Callable[[Settings, StoreRecord], bool]


def _draws_negatives(settings: Settings, meta: StoreRecord) -> bool:
    metric = meta.examples.metric if settings.train.metric == "auto" else settings.train.metric
    ranks_all = kind_of_metric(metric) in ("recall@K", "ndcg@K")
    return meta.examples.are_pairs and not meta.examples.counts.valid_negatives and not ranks_all


def _hid_most_links(settings: Settings, meta: StoreRecord) -> bool:
    size = settings.sampler.batch_size
    if not meta.examples.are_pairs or size == "all" or settings.sampler.global_batch_size:
        return False
    return size == SamplerSettings().batch_size and hides_most(settings, meta, size)


def _ranks_few_targets(settings: Settings, meta: StoreRecord) -> bool:
    if not meta.examples.are_pairs:
        return False
    targets = meta.node_types[meta.relation.target].nodes
    has_few = not meta.relation.is_within_a_type and targets < _FEW_TARGETS
    return settings.train.metric == "auto" and has_few


_CORRECTIONS = {
    2: [
        Correction("the negatives of held-out links are now distinct", _draws_negatives),
        Correction("the default batch no longer hides most links", _hid_most_links),
        Correction("the default metric now suits a graph of few targets", _ranks_few_targets),
    ],
}
"""The corrections in each version of `train`. A version that is not listed concerns every run."""
_OF_ALL_RUNS = [Correction("hubwarp's training code has changed its results", lambda *_: True)]


def correction_of(versions: Mapping[str, int], settings: Settings, meta: StoreRecord) -> str | None:
    """Returns the summary of a change to training that would give the run another result now.

    `versions` is the run's `result_versions`. The result is None if no change concerns the run.
    """
    earlier, later = sorted([version_in(versions, "train"), RESULT_VERSIONS["train"]])
    for version in range(earlier + 1, later + 1):
        for correction in _CORRECTIONS.get(version, _OF_ALL_RUNS):
            if correction.concerns(settings, meta):
                return correction.summary
    return None


def made_for(job: Job) -> dict[str, str]:
    """Returns hashes that two jobs share if they train alike, even if one stops earlier."""
    return {
        "settings": settings_hash(job.settings, job.seed),
        "data": data_hash(job.store, job.partition),
        "own code": digest(job.settings.source_hashes()),
    }


def differences(found: Mapping[str, str], job: Job) -> list[str]:
    """Returns the keys in which a checkpoint's `made_for` differs from the job's."""
    # A checkpoint before version 3 has no hash of the user's code, so only a job without such code
    # can resume from it.
    found = {"own code": digest({}), **found}
    in_version_1 = _made_for_in_version_1(job)
    return [
        key for key, own in made_for(job).items() if found[key] not in (own, in_version_1.get(key))
    ]


def _made_for_in_version_1(job: Job) -> dict[str, str]:
    parts = json.loads((job.partition / PARTITION.file_name).read_text(encoding="utf-8"))
    parts = {key: parts[key] for key in parts.keys() - {"format", "version", "seconds"}}
    return {
        "settings": digest([job.settings.changed(), job.seed]),
        "data": digest([STORE.read(job.store).id, parts]),
    }


def is_from_other_data(record: RunRecord, store: StoreRecord, data: str | None) -> bool:
    """Returns whether the run was trained on another store or partition.

    `data` is the current `data_hash`, or None if there is no partition. A run of version 1 records
    no such hash. If either hash is missing, only the stores are compared.
    """
    recorded = record.made_for.get("data")
    return record.store != store.id or (None not in (recorded, data) and recorded != data)


def has_lost_its_rival(record: RunRecord, rivals: Collection[str]) -> bool:
    """Returns whether the run was stopped early for a run that is not among the `rivals`."""
    return record.results.outpaced_by not in (None, *rivals)


def settings_hash(settings: Settings, seed: int) -> str:
    changed = settings.changed()
    train = changed.pop("train", {})
    train.pop("refit", None)
    if settings.train.schedule == "constant":  # No step then depends on the number of epochs.
        train.pop("epochs", None)
    return digest([changed, train, seed])


def data_hash(store: Path, partition: Path) -> str:
    parts = PARTITION.read(partition).model_dump(exclude={"seconds", "code", "result_versions"})
    return digest([STORE.read(store).id, parts])
