# The plan of the config, and the functions by which a rule looks its job up there.
import os
import sys
from pathlib import Path

from hubwarp.config.cluster import Cluster
from hubwarp.config.file import check_config_file
from hubwarp.errors import HubwarpError
from hubwarp.installed import edited_since_build, installed_code
from hubwarp.result_versions import RESULT_VERSIONS
from hubwarp.planning.plan import Plan, inline_json

ENVIRONMENT = str(HOME / "environment.yml")


def make_plan():
    try:
        # Rules name environment.yml to record it. Jobs must run the very code that is planned here.
        if ENGINE.uses_conda:
            raise HubwarpError("create environment.yml and activate it, in place of --sdm conda")
        for path in ENGINE.config_files:
            check_config_file(path)
        cluster = Cluster.from_resources(ENGINE.default_resources)
        try:
            return Plan(config, on_cluster=on_cluster()), cluster, None
        except HubwarpError as obstacle:
            return Plan(config, on_cluster=on_cluster(), only_draws=True), cluster, obstacle
    except HubwarpError as error:
        refuse(error)


def on_cluster():
    has_our_keys = not ENGINE.default_resources.keys().isdisjoint(Cluster.model_fields)
    return has_our_keys or ENGINE.submits_jobs()


# An obstacle, such as a missing data file, stops only the targets that need a planned job.
PLAN, CLUSTER, OBSTACLE = make_plan()
SKIPPED = PLAN.skipped and f"skipped, since there is no GPU: {', '.join(PLAN.skipped)}"

if SKIPPED and ENGINE.is_main_process:
    logger.warning(SKIPPED)

if (HOME / "kernels").is_dir() and (edited := edited_since_build(HOME / "kernels")):
    logger.warning(f"kernels/{edited[0]} has changed since the build; run `make build` to use it")

# Jobs find the `hubwarp` beside this Python, even if its environment is not activated. Neither
# this nor the mirror is a rule's parameter, since a changed parameter would rerun the rule.
os.environ.update(PATH=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
if PLAN.config.mirror:
    os.environ.update(HUBWARP_MIRROR=PLAN.config.mirror)

# A job is then Snakemake's own child, and can end with it.
shell.prefix("set -euo pipefail; exec ")


wildcard_constraints:
    dataset="[^/]+",
    file="[^/]+",
    graph="[^/]+",
    kind="[^/-]+",
    partition="[^/]+",
    probe="[^/]+",
    run="[^/]+",


def job_of(wildcards):
    """The plan's entry for a job, which its first wildcard names."""
    if OBSTACLE:
        refuse(OBSTACLE)
    kind, name = next(iter(wildcards.items()))
    if name not in (jobs := getattr(PLAN, f"{kind}s")):
        refuse(
            f"the config has no {kind} {name}; if the config, a data file or your code has "
            "changed since it was planned, run the workflow again"
        )
    return jobs[name]


def planned(field):
    """A function from a job's wildcards to one field of its entry in the plan."""
    return lambda wildcards: getattr(job_of(wildcards), field)


def planned_file(pattern):
    """An input function that fills the pattern's wildcards from the job's entry in the plan."""
    return lambda wildcards: pattern.format_map(vars(job_of(wildcards)))


def sums_of(wildcards):
    job = job_of(wildcards)
    return [SUMS.format(graph=job.graph, kind=job.first_sum)] if job.first_sum else []


def rivals_of(wildcards):
    """A finished run does not follow its rivals, so their times do not count."""
    return [ancient(f"{RUNS}/{run}/run.json") for run in PLAN.rivals.get(wildcards.run, ())]


def downloads_of(wildcards):
    """The downloads' content is verified, so their times do not count."""
    return [ancient(file) for file in job_of(wildcards).downloads]


def verbatim(value):
    """A parameter in whose braces Snakemake must not look for wildcards."""
    return lambda wildcards: value


# Snakemake reruns no job for a parameter that takes `output`. The parameters below do so, since they
# hold paths or change no result. A user's files are no inputs, since their hash is in a job's name.


def dataset_of(wildcards, output):
    return job_of(wildcards).dataset


def after_option(wildcards, output):
    earlier_run = job_of(wildcards).after
    return [f"--after={earlier_run}"] if earlier_run else []


def resume_option(wildcards, output):
    shorter = RERUNS.shorter_run(wildcards.run)
    return [f"--resume-from={shorter}"] if shorter else []


def rival_options(wildcards, output):
    return [f"--rival={RUNS}/{run}" for run in PLAN.rivals[wildcards.run]]


def best_option(experiment):
    study = PLAN.studies[experiment]
    option = [f"--best={inline_json(study.shared)}"] if study.has_rivals else []
    return lambda wildcards, output: option


def config_option(experiment):
    option = f"--config={inline_json(PLAN.studies[experiment].config)}"
    return lambda wildcards, output: option
