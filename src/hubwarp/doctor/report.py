"""The doctor's report runs all checks, and prints a line for each finding."""

from collections.abc import Iterator

from hubwarp.doctor.finding import Finding
from hubwarp.progress import log


def examine(ranks: int | None) -> bool:
    """Prints the findings as they come, and returns whether none is a problem."""
    healthy = True
    log.setLevel("WARNING")
    for level, topic, found, remedy in _findings(ranks):
        advice = f"\n{'':8}to do: {remedy}" if remedy else ""
        print(f"{level:8}{topic}: {found}{advice}", flush=True)
        if level == "problem":
            healthy = False
    return healthy


def _findings(ranks: int | None) -> Iterator[Finding]:
    try:
        from hubwarp.doctor.machine import check_machine
        from hubwarp.doctor.ranks import compare_ranks
    except (ImportError, OSError) as error:
        yield Finding("problem", "build", str(error), "install hubwarp again, for this Python")
        return
    # The ranks run first, since a GPU in exclusive mode takes no rank once this process has used
    # it.
    compared = list(compare_ranks(ranks)) if ranks else []
    yield from check_machine()
    yield from compared
