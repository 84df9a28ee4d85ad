# On one machine, the jobs from the probe on start from a process that has imported their stages.
from hubwarp.runtime.small import can_follow, can_share
from hubwarp.runtime.warm import start as warm


def start_warm_server():
    needed = {job.rule for job in ENGINE.pending_jobs()}
    if needed & {"probe", "train_run", "evaluate"} and not ENGINE.submits_jobs():
        warm.serve_the_stages()


def hubwarp_command(group):
    return warm.python_module("hubwarp.__main__", group) if warm.address else ["hubwarp"]


def warm_hubwarp(wildcards, output):
    """The `hubwarp` command, as a parameter that Snakemake does not track."""
    return hubwarp_command(warm.ALONE)


def reporting_hubwarp(wildcards, output):
    """The `hubwarp` command for a job that writes tables or figures."""
    return hubwarp_command("reports")


def shared_hubwarp(wildcards, output):
    """The command for a job with ranks. Only a process that has not used CUDA can choose a GPU."""
    settings = job_of(wildcards).parsed
    if not can_follow(settings):
        return hubwarp_command(warm.ALONE)
    size = "small" if can_share(store_of(wildcards), settings) else "large"
    device = "cpu" if settings.wanted_device[0] == "cpu" else "any"
    return hubwarp_command(f"{size}-{device}")
