"""This module finds a plan's outdated results, and the runs that a longer run can resume from.

Snakemake runs a job whose output is missing, and knows nothing of what an output holds. So each
rule has one further output, a temporary flag, which the targets ask for only if the result is
outdated.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from hubwarp.errors import HubwarpError
from hubwarp.hashing import digest
from hubwarp.installed import installed_code
from hubwarp.partition.parts import PARTITION
from hubwarp.planning.job_state import is_forced
from hubwarp.planning.places import IMPORTS, JOBS, LOGS, PARTITIONS, RESULTS, RUNS, STORES
from hubwarp.planning.plan import Plan
from hubwarp.replacements import is_other_version, next_version
from hubwarp.reports.means import read_rows
from hubwarp.result_versions import is_current
from hubwarp.runs.origin import (
    LOST_RIVAL,
    correction_of,
    data_hash,
    has_lost_its_rival,
    is_from_other_data,
    settings_hash,
)
from hubwarp.runs.records import (
    CHECKPOINT,
    EVALUATED,
    RUN,
    SCORES,
    TRAINED,
    TRAINED_ON,
    finished_runs,
    holds,
)
from hubwarp.store.record import STORE
from hubwarp.versioned import Record

_OTHER_DATA = "will be trained again, since the graph store or partition has changed"
_PERHAPS = (
    "will be trained again only if the graph store or partition, which is outdated and is made "
    "again, comes out different"
)


def flag(stage: str, job: str) -> str:
    """Returns the path of the temporary output that asks a job to renew its outdated result."""
    return f"{JOBS}/{stage}/{job}/renewed"


def _asked_for(stage: str, job: str) -> str:
    """Returns the job's flag, after deleting the file so that Snakemake finds the output missing.

    A kill or --notemp can leave the flag of an earlier renewal behind.
    """
    with suppress(OSError):
        Path(flag(stage, job)).unlink()
    return flag(stage, job)


class Reruns:
    """A comparison of the existing results' records with what the plan would make."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._read = cache(Record.find)  # A damaged record is left to its job.
        self._data_hash = cache(self._find_data_hash)
        self._cause = cache(self._find_cause)

    def store_flags(self, graph: str) -> list[str]:
        """Returns the flags of the stages that must make the graph's store again."""
        meta = self._read(STORE, STORES / graph)
        if meta and is_current(meta, "import", "reorder"):
            return []
        flags = [_asked_for("reorder", graph)] if meta else []
        imported = self._read(STORE, IMPORTS / graph)  # The imported arrays may still exist.
        if imported and not is_current(imported, "import"):
            flags.append(_asked_for("import", graph))
        return flags

    def partition_flags(self, name: str) -> list[str]:
        """Returns the flags of the partition and of its store, for whichever is outdated."""
        graph = self._plan.partitions[name].graph
        flags = self.store_flags(graph)
        store = self._read(STORE, STORES / graph)
        record = self._read(PARTITION, PARTITIONS / name)
        if record and store and (record.store != store.id or not is_current(record, "partition")):
            flags.append(_asked_for("partition", name))
        return flags

    def run_flags(self, name: str) -> list[str]:
        """Returns the flags of the outdated results on the way to this run's scores."""
        flags = self.partition_flags(self._plan.runs[name].partition)
        is_unfinished = is_forced(LOGS / "train" / f"{name}.log")
        is_unfinished |= holds(next_version(RUNS / name), TRAINED)
        if is_unfinished or self._cause(name):
            flags.append(_asked_for("train", name))
        scores = self._read(SCORES, RUNS / name)
        if scores and not is_current(scores, "evaluate"):
            flags.append(_asked_for("evaluate", name))
        return flags

    def summary_flags(self, experiment: str) -> list[str]:
        """Returns the flag of the experiment's tables, if they list other runs than the plan."""
        runs = self._plan.studies[experiment].runs
        return _table_flags("summarize", experiment, f"{experiment}/summary.csv", "run_dir", runs)

    def baseline_flags(self, experiment: str) -> list[str]:
        """Returns the flag of the experiment's baselines, if they were scored on other stores."""
        graphs = self._plan.studies[experiment].baselines.values()
        metas = [self._read(STORE, STORES / graph) for graph in graphs]
        if not metas or None in metas:
            return []
        stores = {meta.id for meta in metas if meta}
        return _table_flags("baselines", experiment, f"{experiment}/baselines.csv", "store", stores)

    def listing_flags(self) -> list[str]:
        """Returns the flag of `runs.csv`, if its runs are not the finished and planned ones."""
        runs = {*self._plan.runs, *(folder.name for folder in finished_runs(RUNS))}
        return _table_flags("summarize", "runs.csv", "runs.csv", "run_dir", runs)

    @cached_property
    def kept(self) -> set[str]:
        """The finished but outdated runs that `keep_runs` leaves out of the workflow."""
        names = self._plan.runs if self._plan.config.keep_runs else ()
        finished = (name for name in names if holds(RUNS / name, (*TRAINED, *EVALUATED)))
        return set(filter(self.run_flags, finished))

    def notices(self) -> list[str]:
        """Returns messages about the finished runs that are outdated or come from other code."""
        if self.kept:
            return [f"keep_runs is set, so {_runs(len(self.kept))} of earlier code will be kept"]
        causes = Counter(filter(None, map(self._cause, self._plan.runs)))
        lines = [f"{_runs(count)} {cause}" for cause, count in causes.items()]
        if lines:
            lines.append(
                "each stays usable until its replacement is finished. To keep them instead, add "
                "`--config keep_runs=true`"
            )
        staying = (name for name in self._plan.runs if self._cause(name) in (None, _PERHAPS))
        records = filter(None, (self._read(RUN, RUNS / name) for name in staying))
        count = sum(1 for record in records if record.code != installed_code())
        if count:
            lines.append(
                f"the tables hold {_runs(count)} from other code than the installed hubwarp; if "
                "you have edited it, add `--forcerun train_run` to train again"
            )
        return lines

    def shorter_run(self, name: str) -> Path | None:
        """Returns the longest finished run that differs only by fewer epochs, or by `train.refit`.

        The result is None if no such run has a checkpoint, or if this run is already trained.
        """
        if holds(RUNS / name, TRAINED) or not self._resumable:
            return None
        job = self._plan.runs[name]
        origin = digest([job.graph, settings_hash(job.parsed, job.seed), job.source_hashes])
        alike = sorted(self._resumable.get(origin, []), reverse=True)
        return next(
            (
                folder
                for epochs, folder in alike
                if epochs <= job.parsed.train.epochs and folder.name != name
            ),
            None,
        )

    @cached_property
    def _resumable(self) -> dict[str, list[tuple[int, Path]]]:
        """The `train.epochs` and folder of each run with a checkpoint, by a hash of its origin."""
        # A run's name is its data set, model and seed, and then a hash.
        stems = {name.rpartition("-")[0] for name in self._plan.runs}
        found = defaultdict(list)
        for folder in (path.parent for path in RUNS.glob(f"*/{CHECKPOINT}")):
            if folder.name.rpartition("-")[0] in stems and not is_other_version(folder):
                record = self._read(RUN, folder)
                if record and record.made_for:
                    graph = Path(record.store_dir).name
                    origin = digest([graph, record.made_for["settings"], record.own_code])
                    found[origin].append((record.most_epochs, folder))
        return found

    def _find_cause(self, name: str) -> str | None:
        """Returns why a finished run will or may be trained again, or None if there is no cause."""
        job = self._plan.runs[name]
        record = self._read(RUN, RUNS / name)
        store = self._read(STORE, STORES / job.graph) or self._read(TRAINED_ON, RUNS / name)
        if record is None or store is None:
            return None
        if correction := correction_of(record.result_versions, job.parsed, store):
            return f"will be trained again, since {correction}"
        if has_lost_its_rival(record, self._plan.rivals[name]):
            return f"will be trained again, since {LOST_RIVAL}"
        if self.partition_flags(job.partition) or not is_current(store, "import", "reorder"):
            return _PERHAPS
        data = self._data_hash(job.graph, job.partition)
        return _OTHER_DATA if is_from_other_data(record, store, data) else None

    def _find_data_hash(self, graph: str, partition: str) -> str | None:
        with suppress(HubwarpError):
            return data_hash(STORES / graph, PARTITIONS / partition)
        return None


def _table_flags(stage: str, job: str, table: str, column: str, names: Iterable[str]) -> list[str]:
    """Returns the job's flag if its table can be read, and the column holds other names.

    Snakemake notices changed parameters only while it has its metadata, which a copy of the results
    may lack.
    """
    with suppress(OSError, ValueError):
        if {Path(row.get(column) or "").name for row in read_rows(RESULTS / table)} != set(names):
            return [_asked_for(stage, job)]
    return []


def _runs(count: int) -> str:
    return "1 finished run" if count == 1 else f"{count:,} finished runs"
