# The rules of the lasting results have stamps for outputs; studies/stamps.py says why.
from functools import cache

from hubwarp.evaluation.records import EVALUATED
from hubwarp.studies.reruns import Reruns
from hubwarp.studies.stamps import date_by_stamp, force

RERUNS = Reruns(PLAN)
FORCED_BY_FILE = set()


def date_tables_and_figures():
    for each in workflow.rules:
        if each.output.get("stamp") and not each.has_wildcards():
            date_by_stamp(each.output)


def stamps_of_run(run):
    return [] if run in RERUNS.kept else [stamp("train", run), stamp("evaluate", run)]


def finished(runs):
    """An input function, so that the notices come only with targets that train."""

    def look_up(wildcards):
        tell_of_stale_runs()
        return [path for run in dict.fromkeys(runs) for path in stamps_of_run(run)]

    return look_up


@cache
def tell_of_stale_runs():
    if workflow.is_main_process:
        for line in RERUNS.notices():
            logger.warning(f"hubwarp: {line}")


def resume_option(wildcards, output):
    """Untracked, since it changes no result."""
    shorter = RERUNS.shorter_run(wildcards.run)
    return [f"--resume-from={shorter}"] if shorter else []


def stamps_of_file(wildcards):
    *_, stage, job, name = wildcards.lasting.split("/")
    if stage == "_runs":
        stage = "evaluate" if name in EVALUATED else "train"
        if job not in PLAN.runs and Path("results", wildcards.lasting).exists():
            return []  # Another config's.
        stamps = finished([job])(wildcards)
    else:
        stamps = [stamp(stage, job)]
    asked = workflow.dag_settings
    forced = [*asked.forcerun, *(asked.targets if asked.forcetargets else ())]
    if f"results/{wildcards.lasting}" in map(os.path.relpath, forced):
        FORCED_BY_FILE.add(stamp(stage, job))
        workflow.dag.forcefiles.add(stamp(stage, job))
    return stamps


def mark_forced_jobs():
    """A job does nothing if it finds its result current, unless the user has forced it."""
    for job in workflow.dag.needrun_jobs():
        own, is_forced = job.output.get("stamp"), job.rule in workflow.dag.forcerules
        if own and (is_forced or own in FORCED_BY_FILE):
            force(Path(own))
