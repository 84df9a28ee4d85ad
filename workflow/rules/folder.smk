# One workflow at a time in a folder. It comes before the plan, which reads what is in the folder.
import sys
from pathlib import Path

from hubwarp.errors import HubwarpError
from hubwarp.pins import start_pinning
from hubwarp.studies.chatter import shorten
from hubwarp.studies.folder import check_writable, keep_edited, take_folder
from hubwarp.studies.stamps import settle_stamps

# With these no stage runs. Snakemake reads this file before it tells what it was asked for.
NEED_NOT_WAIT = {
    *("redraw", "reference_figures", "--report", "--summary", "--dag", "--rulegraph"),
    *("--filegraph", "--list", "--list-rules", "--lint", "--unlock", "--nolock"),
}


def refuse(error):
    sys.exit("\n".join(f"hubwarp: error: {line}" for line in str(error).splitlines()))


def enter_folder():
    try:
        check_writable(Path())
    except HubwarpError as error:
        refuse(error)
    waits = not workflow.output_settings.dryrun and NEED_NOT_WAIT.isdisjoint(sys.argv)
    if take_folder(logger.warning if waits else None):
        settle_stamps()
    start_pinning()
    if not (workflow.output_settings.dryrun or workflow.output_settings.verbose):
        shorten(logger)


def keep_edited_outputs():
    """Snakemake deletes a job's outputs before it starts, even if the user has edited them."""
    for job in workflow.dag.needrun_jobs():
        if job.output.get("stamp"):
            keep_edited(job.output)


if workflow.is_main_process:
    enter_folder()
