"""How a plan stands to the runs that are already there: which are stale, and which can go on."""

import json
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.evaluation.records import CHECKPOINT, EVALUATED, RUN, TRAINED, RunRecord, holds
from hubwarp.files import digest
from hubwarp.fingerprint import fingerprint
from hubwarp.studies.plan import RUNS, Plan
from hubwarp.studies.stamps import result_of, stamp
from hubwarp.training.origin import TRAIN, data_hash, settings_hash
from hubwarp.versions import is_other_version

_CODE = "will be trained again, since hubwarp's training code has changed"
_DATA = "will be trained again, since the graph store or partition has changed"
_PERHAPS = (
    "will be trained again only if the graph store or partition comes out different, which is "
    "made again since its code has changed or it is missing"
)


class Reruns:
    """Reads a run's record only when asked, and only if it has no stamp or may be of use."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._shorter: dict[str, dict[str, list[tuple[int, Path]]]] = {}
        self.kept = {name for name in plan.runs if plan.config.keep_runs and _is_outdated(name)}
        """The finished runs that `keep_runs` leaves out of the workflow."""

    def notices(self) -> list[str]:
        """For the terminal: how many finished runs are stale, and why."""
        if self.kept:
            return [f"keep_runs is set, so {_runs(len(self.kept))} of earlier code will be kept"]
        causes = Counter(filter(None, map(self._cause, self._plan.runs)))
        lines = [f"{_runs(count)} {cause}" for cause, count in causes.items()]
        advice = (
            "each stays usable until its replacement is finished. To keep them instead, add "
            "`--config keep_runs=true`"
        )
        return [*lines, advice] if lines else []

    def shorter_run(self, name: str) -> Path | None:
        """The longest finished run that differs from this one only by having fewer epochs."""
        if Path(stamp("train", name)).exists() or not self._others.get(stem := _stem(name)):
            return None
        job = self._plan.runs[name]
        settings = Settings.parse(json.loads(job.settings))
        if stem not in self._shorter:
            self._shorter[stem] = _by_origin(self._others[stem])
        origin = digest([job.graph, settings_hash(settings, job.seed), job.source_hashes])
        alike = sorted(self._shorter[stem].get(origin, []), reverse=True)
        return next((folder for epochs, folder in alike if epochs < settings.train.epochs), None)

    @cached_property
    def _others(self) -> dict[str, list[Path]]:
        """The runs that are there, by data set, model and seed."""
        found = defaultdict(list)
        for folder in RUNS.glob("*"):
            if not is_other_version(folder):
                found[_stem(folder.name)].append(folder)
        return found

    def _cause(self, name: str) -> str | None:
        if Path(stamp("train", name)).exists() or not (record := _record(RUNS / name)):
            return None
        if record.code != fingerprint(TRAIN):
            return _CODE
        job = self._plan.runs[name]
        inputs = {"reorder": job.graph, "partition": job.partition}
        if not all(Path(stamp(*each)).exists() for each in inputs.items()):
            return _PERHAPS
        with suppress(HubwarpError):  # The job will say what is wrong.
            if record.made_for.get("data") != data_hash(*map(result_of, inputs, inputs.values())):
                return _DATA
        return None


def _is_outdated(name: str) -> bool:
    stamped = all(Path(stamp(stage, name)).exists() for stage in ("train", "evaluate"))
    return not stamped and holds(RUNS / name, (*TRAINED, *EVALUATED))


def _by_origin(folders: list[Path]) -> dict[str, list[tuple[int, Path]]]:
    """Those that today's code can go on from, with their epochs, by a hash of all else."""
    found = defaultdict(list)
    for folder in folders:
        record = (folder / CHECKPOINT).exists() and _record(folder)
        if record and record.code == fingerprint(TRAIN):
            graph = Path(record.store_dir).name
            origin = digest([graph, record.made_for["settings"], record.own_code])
            found[origin].append((record.most_epochs, folder))
    return found


def _record(folder: Path) -> RunRecord | None:
    try:
        return RUN.read(folder)
    except HubwarpError:
        return None


def _stem(name: str) -> str:
    return name.rpartition("-")[0]


def _runs(count: int) -> str:
    return f"{count:,} finished run{'s' * (count != 1)}"
