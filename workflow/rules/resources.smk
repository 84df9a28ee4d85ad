# What jobs ask of a cluster. On one machine only their threads count.
import json
from functools import cache

from hubwarp.config.benchmark import Benchmark
from hubwarp.runtime.gpus import offer_gpus, visible_gpus
from hubwarp.planning import needs
from hubwarp.planning.sizes import size_of

BY_CORE = "mem_mb_per_cpu" in ENGINE.default_resources


@cache
def local_gpus():
    """Offers the machine's GPUs to the jobs, and returns them.

    Counting the GPUs starts their driver, which a workflow with nothing to do is spared.
    """
    gpus = [] if on_cluster() else visible_gpus()
    offer_gpus(gpus, Path(".snakemake/cards"))
    return gpus


def store_of(wildcards):
    return STORES / job_of(wildcards).graph


def sizes_of(graphs):
    return [size_of(STORES / graph) for graph in graphs]


def size_and_settings(wildcards):
    return size_of(store_of(wildcards)), job_of(wildcards).parsed


def share_of_cores(wildcards):
    settings = job_of(wildcards).parsed
    return needs.local_threads(settings, ENGINE.cores, len(local_gpus()), store_of(wildcards))


def import_needs(wildcards):
    runs = (job for job in PLAN.runs.values() if job.graph == wildcards.graph)
    has_gpu_runs = any(job.parsed.wanted_device[0] != "cpu" for job in runs)
    return needs.to_import(PLAN.graphs[wildcards.graph], has_gpu_runs=has_gpu_runs)


def reorder_needs(wildcards):
    return needs.to_reorder(size_of(IMPORTS / wildcards.graph))


def preaggregate_needs(wildcards):
    return needs.to_preaggregate(size_of(STORES / wildcards.graph))


def partition_needs(wildcards):
    return needs.to_partition(size_of(store_of(wildcards)), job_of(wildcards))


def probe_needs(wildcards):
    return needs.to_train(*size_and_settings(wildcards), probing=True)


def train_needs(wildcards):
    return needs.to_train(*size_and_settings(wildcards))


def evaluate_needs(wildcards):
    return needs.to_evaluate(*size_and_settings(wildcards))


def refit_needs(study):
    """The job does not know beforehand which run it refits, so it asks for the most of each."""

    def most(wildcards):
        each = [
            needs.to_train(size_of(STORES / graph), PLAN.runs[run].parsed)
            for run, graph in study.refits.items()
        ]
        return needs.Needs(*map(max, zip(*each)))

    return most


def baseline_needs(study):
    return lambda wildcards: needs.to_score_baselines(sizes_of(study.baselines.values()))


def benchmark_needs(job):
    settings = Benchmark.parse(json.loads(job.settings))
    return lambda wildcards: needs.to_benchmark(sizes_of(job.graphs), settings)


def threads_for(needs_of, here=None):
    """`here` is the number on one machine, or a function that gives it; by default, all cores."""

    def look_up(wildcards):
        if on_cluster():
            return needs_of(wildcards).threads
        return here(wildcards) if callable(here) else here or ENGINE.cores

    return look_up


def resources_for(needs_of):
    def resource(name):
        # By taking `input`, it is called once the job's inputs exist, and their sizes are known.
        def look_up(wildcards, input, attempt):
            return needs_of(wildcards).resources(CLUSTER, attempt, by_core=BY_CORE)[name]

        return look_up

    names = (
        needs.Needs(1, 0, 0).resources(CLUSTER, 1) if ENGINE.may_submit_jobs or on_cluster() else ()
    )
    return {name: resource(name) for name in names}
