# One workflow at a time in a folder. It comes before the plan, which reads what is in the folder.
import sys
from pathlib import Path

from hubwarp.errors import HubwarpError
from hubwarp.files import remove_own
from hubwarp.ledger import TABLE
from hubwarp.pins import start_pinning
from hubwarp.planning.engine import never_roll_back
from hubwarp.planning.folder import check_writable, keep_edited, lock_folder
from hubwarp.planning.job_state import mark_forced
from hubwarp.planning.messages import shorten
from hubwarp.planning.places import LOGS, RESULTS, is_lasting
from hubwarp.runtime.processes import spare_the_collector, wait_passively

# No stage runs with these arguments. They are looked for in `sys.argv`, since Snakemake reads this
# file before it reveals the targets.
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
    if not ENGINE.is_dry_run and NEED_NOT_WAIT.isdisjoint(sys.argv):
        lock_folder(logger.warning)
    start_pinning()
    if not (ENGINE.is_dry_run or ENGINE.is_verbose):
        shorten(logger)


def prepare_jobs():
    """Tells our jobs whether they are forced, and saves the tables that the user has edited."""
    for job in ENGINE.pending_jobs():
        if job.log is None or not job.log.is_relative_to(LOGS):
            continue  # It is the job of a target, or of a user's rule.
        if job.is_forced:
            mark_forced(job.log)
        in_results = (path for path in job.outputs if path.is_relative_to(RESULTS))
        keep_edited(path for path in in_results if not is_lasting(path))


def remove_stale_tables():
    """An experiment that has lost its rivals, baselines or refit must not keep their tables."""
    for name in PLAN.studies:
        for file in ("best.yaml", "baselines.csv", "refit.csv"):
            table = f"results/{name}/{file}"
            if table not in (*best_of(name), *baselines_of(name), *refit_of(name)):
                remove_own(Path(table), TABLE)


spare_the_collector()
wait_passively()  # The server and the jobs inherit this.
never_roll_back(is_lasting)
if ENGINE.is_main_process:
    enter_folder()
