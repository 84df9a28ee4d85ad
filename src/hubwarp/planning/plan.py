"""This module lists every job that a config needs, each named by a hash of what it depends on.

The workflow's rules only look things up in the plan. Building a plan checks the whole config, and
does not import torch.
"""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hubwarp._native import convolve
from hubwarp.config.benchmark import Benchmark
from hubwarp.config.dataset import Dataset
from hubwarp.config.events import check_suits_events
from hubwarp.config.experiment import Experiment, Point
from hubwarp.config.root import Config
from hubwarp.config.settings import Settings
from hubwarp.data.catalog import catalog
from hubwarp.errors import HubwarpError, suggest, under, within
from hubwarp.hashing import digest
from hubwarp.planning import datasets
from hubwarp.planning.places import DOWNLOADS, RUNS, STORES
from hubwarp.planning.studies import Study, check_figure, check_swept_keys
from hubwarp.reports.columns import cells, run_titles
from hubwarp.runs.lineage import is_only_store_of
from hubwarp.runtime.gpus import visible_gpus
from hubwarp.runtime.job import parts_needed, probed_settings


@dataclass(frozen=True)
class GraphJob:
    """The job that imports a data set and reorders its graph."""

    dataset: str
    """The data set's description, as JSON."""
    downloads: list[str]
    after: Path | None = None
    """The earlier run of a warm start on this graph, if that run was trained on other data."""


@dataclass(frozen=True)
class PartitionJob:
    """The job that divides a graph's training nodes among the ranks."""

    graph: str
    parts: int
    hops: int
    method: str


@dataclass(frozen=True)
class RankJob:
    """A job that starts ranks: either a probe or a training run."""

    graph: str
    partition: str
    settings: str
    """The job's settings as JSON, without the defaults."""
    probe: str | None = None
    seed: int = 0
    source_hashes: dict[str, str] = field(default_factory=dict)
    first_sum: str | None = None
    """The kind of neighbour sum that is preaggregated, or None without preaggregation."""

    @cached_property
    def parsed(self) -> Settings:
        return Settings.parse(json.loads(self.settings))


@dataclass(frozen=True)
class BenchmarkJob:
    """The job that measures a benchmark on its graphs."""

    kind: str
    graphs: list[str]
    settings: str
    """The job's settings as JSON, without the defaults."""
    source_hashes: list[dict[str, str]]


def inline_json(value: object) -> str:
    """Returns the value as JSON for a rule's parameter. All user text reaches a rule this way.

    The character `<` is escaped, because Snakemake's report copies parameters into a script
    element, which a literal `<` could end. A date, as YAML reads 2024-01-01, becomes text.
    """
    return json.dumps(value, default=str).replace("<", "\\u003c")


def _baseline_case(point: Point, graph: str, fold: int | None) -> str:
    """Returns the point's baseline case as JSON. Runs that are scored alike share one case."""
    scoring = {"task": True, "train": {"metric"}, "evaluate": {"negatives", "history"}}
    settings = point.settings.model_dump(include=scoring)  # type: ignore[arg-type]
    case = {"store": str(STORES / graph), "dataset": point.dataset, "fold": fold}
    return inline_json(case | {"settings": settings})


def _with_suited_decoder(settings: Settings, dataset: Dataset) -> Settings:
    """Returns the settings with `mlp` as the default decoder if the links are directed.

    A dot product would give both directions of a link the same score.
    """
    has_direction = dataset.source.directed and not getattr(dataset.source, "bipartite", False)
    is_chosen = "decoder" in settings.model.model_fields_set or settings.model.name == "two_tower"
    if settings.task != "links" or not has_direction or is_chosen:
        return settings
    model = settings.model.model_copy(update={"decoder": "mlp"})
    return settings.model_copy(update={"model": model})


class Plan:
    """The jobs of a config, by kind and name, and the rows of each experiment's summary."""

    def __init__(
        self,
        given: Mapping[str, Any],
        *,
        on_cluster: bool = False,
        only_draws: bool = False,
        only_names: bool = False,
    ) -> None:
        """Checks the config and plans its jobs.

        With `only_draws`, the plan needs neither the user's files nor a GPU, so it serves to draw
        figures and none of its jobs may be run. With `only_names`, the plan names the jobs as on a
        machine that has every device.
        """
        self.config = Config.parse(given)
        self._on_cluster = on_cluster
        self._only_draws = only_draws
        self._only_names = only_names
        self.graphs: dict[str, GraphJob] = {}
        self.partitions: dict[str, PartitionJob] = {}
        self.probes: dict[str, RankJob] = {}
        self.runs: dict[str, RankJob] = {}
        self.rivals: dict[str, list[str]] = {}
        """For each run, the runs that it races against, and so waits for."""
        self.studies: dict[str, Study] = {}
        self.benchmarks: dict[str, BenchmarkJob] = {}
        self.skipped: list[str] = []
        """The optional benchmarks that are left out because they need a GPU and there is none."""
        self._datasets: dict[str, Dataset] = {}
        self._own_hashes: dict[tuple[str | None, ...], dict[str, str]] = {}
        self._graph_names: dict[tuple[str, int | None, str, bool, bool], str] = {}

        for name, experiment in self.config.experiments.items():
            self.studies[name] = study = self._plan_study(name, experiment)
            used = {row["dataset"] for row in study.rows}
            entries = {k: v for k, v in (given.get("datasets") or {}).items() if k in used}
            shared = self.config.model_dump(include={"mirror", "keep_runs"}) | {"datasets": entries}
            study.shared = {key: value for key, value in shared.items() if value}
            study.config = {"datasets": entries} if entries else {}
            study.config["experiments"] = {name: given["experiments"][name]}
        for name, figure in self.config.figures.items():
            with under(f"figures.{name}"):
                check_figure(figure, self.studies)
        for name, benchmark in self.config.benchmarks.items():
            self._plan_benchmark(name, benchmark)
        used = {job.graph for job in self.runs.values()}
        used.update(graph for job in self.benchmarks.values() for graph in job.graphs)
        used.update(graph for study in self.studies.values() for graph in study.refits.values())
        self.graphs = {name: job for name, job in self.graphs.items() if name in used}

    def run_titles(self) -> dict[str, str]:
        """Returns a readable title for each run. A shared run has that of its first experiment."""
        titles: dict[str, str] = {}
        for study in self.studies.values():
            for run, title in zip(study.runs, run_titles(study.rows), strict=True):
                titles.setdefault(run, title)
        return titles

    def _plan_study(self, name: str, experiment: Experiment) -> Study:
        where = f"experiments.{name}"
        study = Study()
        races: dict[tuple[object, ...], list[str]] = defaultdict(list)
        for point in experiment.points(where, self.config.regressions()):
            dataset = self._dataset(point.dataset, f"{where}.dataset")
            study.typed |= datasets.is_typed(dataset)
            study.times_phases |= point.settings.train.time_phases
            leading = {"experiment": name, "variant": point.variant, "dataset": point.dataset}
            with under(where):
                check_swept_keys(point.swept)
                folds = self._folds(experiment, dataset)
                for fold, seed in itertools.product(folds, experiment.seeds):
                    run = self._add_run(point.settings, dataset, fold, seed)
                    if experiment.portfolio:
                        race = races[_baseline_case(point, "", fold), seed]
                        self._limit_rivals(run, race)
                        race.append(run)
                    else:
                        self._limit_rivals(run, [])
                    study.runs.append(run)
                    row = leading | {"seed": seed} | ({} if fold is None else {"fold": fold})
                    study.rows.append(row | cells(point.swept) | {"run_dir": str(RUNS / run)})
                    if point.settings.train.refit:
                        whole = dataset.model_copy(update={"refit": True})
                        study.refits[run] = self._add_graph(whole, fold, point.settings)
                    if experiment.baselines:
                        graph = self.runs[run].graph
                        study.baselines[_baseline_case(point, graph, fold)] = graph
        return study

    def _limit_rivals(self, run: str, earlier: Sequence[str]) -> None:
        """Keeps only the rivals that precede the run wherever it is listed, so no cycle forms."""
        self.rivals[run] = [each for each in self.rivals.get(run, earlier) if each in earlier]

    def _plan_benchmark(self, name: str, benchmark: Benchmark) -> None:
        where = f"benchmarks.{name}"
        points = benchmark.points(where)
        with under(f"{where}.training"):
            own = [self._own_code(point.settings) for point in points]
        if benchmark.optional and benchmark.wanted_device == "cuda" and not self._has_gpu():
            self.skipped.append(name)
            return
        self._check_device(benchmark.wanted_device, f"{where}.device")
        named = [self._dataset(each, f"{where}.datasets") for each in benchmark.datasets]
        graphs = [self._add_graph(each, None, benchmark.training) for each in named]
        settings = {key: value for key, value in benchmark.changed().items() if key != "optional"}
        self.benchmarks[name] = BenchmarkJob(benchmark.kind, graphs, inline_json(settings), own)

    def _folds(self, experiment: Experiment, dataset: Dataset) -> Sequence[int | None]:
        """Returns the folds to run. None stands for the split that the data set's entry chooses."""
        if experiment.folds is None:
            return [None]
        is_own = dataset.name in self.config.datasets
        with within("folds"):
            if experiment.task == "links":
                raise HubwarpError("they split nodes, and the task is links; remove it")
            if is_own and self._only_draws:
                return [0]  # The file may be gone. Figures take their folds from the tables.
            count = datasets.folds_in_files(dataset) if is_own else catalog.fold_count(dataset.name)
            return datasets.choose_folds(experiment.folds, dataset, count)

    def _add_run(self, settings: Settings, dataset: Dataset, fold: int | None, seed: int) -> str:
        own = self._own_code(settings)
        settings = _with_suited_decoder(settings, dataset)
        stem = f"{dataset.name}-{settings.model.name.rpartition(':')[2][:40]}"

        def named(*facts: object, keys: Iterable[str]) -> str:
            return digest([*facts, *(own[key] for key in keys if key in own)])

        self._check_device(*settings.wanted_device)
        graph = self._add_graph(dataset, fold, settings)
        earlier_run = settings.train.earlier_run
        if earlier_run and not self._only_draws:
            graph = self._graph_after(graph, earlier_run, own["train.init_from"])

        parts = parts_needed(settings)
        hops = len(settings.fanouts)
        division = PartitionJob(graph, parts, hops, settings.partition.method)
        divided = named(graph, parts, hops, division.method, keys=["partition.method"])
        partition = f"{dataset.name}-k{parts}-l{hops}-{divided}"
        self.partitions[partition] = division

        changed = settings.changed()
        probed = probed_settings(settings)
        probe = f"{stem}-{named(partition, probed, keys=['model.name'])}"
        first_sum = settings.model.first_sum
        self.probes[probe] = RankJob(graph, partition, inline_json(probed), first_sum=first_sum)

        run = f"{stem}-seed{seed}-{named(partition, changed, seed, keys=own)}"
        self.runs[run] = RankJob(graph, partition, inline_json(changed), probe, seed, own)
        return run

    def _add_graph(self, dataset: Dataset, fold: int | None, settings: Settings) -> str:
        name = dataset.name
        as_events = settings.model.name == "relational"
        kept = dataset.for_task(settings.task, as_events=as_events)
        timed = kept.has_events and kept.has_event_times
        check_suits_events(
            settings,
            name,
            events=kept.has_events,
            timed=timed,
            timed_examples=kept.has_timed_examples,
        )
        key = (name, fold, settings.task, as_events, dataset.refit)
        if key not in self._graph_names:
            dataset = datasets.at_fold(dataset, fold).for_task(settings.task, as_events=as_events)
            files = {} if name in self.config.datasets else catalog.remote_files(name)
            downloads = [str(DOWNLOADS / name / file) for file in files]
            graph = f"{name}-{digest(datasets.dataset_identity(dataset))}"
            self._graph_names[key] = graph
            self.graphs[graph] = GraphJob(inline_json(dataset.changed()), downloads)
        return self._graph_names[key]

    def _graph_after(self, graph: str, earlier_run: Path, weights_hash: str) -> str:
        """Returns the name of a warm start's graph, which scores no example already trained on."""
        name = f"{graph.rpartition('-')[0]}-{digest([graph, weights_hash])}"
        if name not in self.graphs and is_only_store_of(earlier_run, STORES / graph):
            return graph
        self.graphs[name] = replace(self.graphs[graph], after=earlier_run)
        return name

    def _dataset(self, name: str, where: str) -> Dataset:
        if name not in self._datasets:
            if name in self.config.datasets:
                source = self.config.datasets[name]
                hashes = {} if self._only_draws else datasets.file_hashes(name, source)
                self._datasets[name] = Dataset(name=name, source=source, hashes=hashes)
            elif name in catalog.names():
                self._datasets[name] = catalog.describe(name, DOWNLOADS / name)
            else:
                hint = suggest(name, [*self.config.datasets, *catalog.names()])
                cause = f"'{name}' is not in the catalog or under datasets; {hint}"
                raise HubwarpError(cause, where=where)
        return self._datasets[name]

    def _own_code(self, settings: Settings) -> dict[str, str]:
        code = settings.model.name, settings.partition.method, settings.cache.policy
        files = (*code, settings.train.init_from)
        if files not in self._own_hashes:
            self._own_hashes[files] = {} if self._only_draws else settings.source_hashes()
        return self._own_hashes[files]

    def _has_gpu(self) -> bool:
        if self._only_names:
            return True
        return convolve.with_cuda if self._on_cluster else bool(visible_gpus())

    def _check_device(self, device: str, where: str) -> None:
        """Refuses a device that needs CUDA if hubwarp was built without CUDA.

        Only the job checks that a GPU is present, since the job may run on another machine.
        """
        if convolve.with_cuda or self._only_draws or self._only_names:
            return
        fix = "put nvcc on the PATH and install hubwarp again"
        if device == "cuda":
            raise HubwarpError("cuda needs a build with CUDA", fix, where=where)
        if device == "auto" and self._on_cluster:
            cause = "on a cluster auto asks for GPUs, which need a build with CUDA"
            raise HubwarpError(cause, f"{fix}, or set it to cpu", where=where)
