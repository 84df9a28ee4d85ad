"""This module recognizes the errors that a user can fix, and words their messages."""

import difflib
import errno
import re
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# torch has an exception class only for its own GPU allocator, so other shortages of memory are
# recognized by their text.
_NO_RAM = "can't allocate memory"
_FULL_GPU = re.compile(r"CUDA (driver error|error|kernel failed): out of memory|_ALLOC_FAILED")


class HubwarpError(Exception):
    """An error whose message names the cause and the fix, and is shown with no traceback."""


DIVERGED = "lower train.lr, or set the data set's `normalize`"
"""This is the advice for a loss or an output that is not finite."""

EXPECTED = (HubwarpError, OSError, MemoryError)
"""These errors get a message from `explain`. Any other exception is a bug in hubwarp."""


def explain(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    # NumPy reports a short write without its cause.
    if isinstance(error, OSError) and (
        error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        or re.search(r"requested and \d+ written", str(error))
    ):
        where = f" for {error.filename}" if error.filename else ""
        return (
            f"the disk or its quota is full{where} ({error.strerror or error}); free some space "
            "and run again"
        )
    return str(error)


def is_out_of_ram(error: Exception) -> bool:
    return _NO_RAM in str(error)


def is_out_of_memory(error: Exception) -> bool:
    """Returns whether the error is any of torch's reports of a full GPU or full RAM."""
    named = type(error).__name__ == "OutOfMemoryError"
    return named or is_out_of_ram(error) or bool(_FULL_GPU.search(str(error)))


@contextmanager
def naming_a_full_gpu() -> Iterator[None]:
    """Explains a failed GPU allocation that CUDA or a library made outside torch's allocator."""
    try:
        yield
    except RuntimeError as error:
        if not _FULL_GPU.search(str(error)):
            raise
        raise HubwarpError(
            "CUDA itself found too little free memory, most likely since other programs fill the "
            "GPU; see nvidia-smi, and wait for them or choose another GPU with "
            "CUDA_VISIBLE_DEVICES"
        ) from None


def killed_by(number: int) -> str:
    """Returns the end of a message about a process that a signal has killed."""
    hint = ", as happens when the RAM runs out" if number == signal.SIGKILL else ""
    return f"killed by signal {number} ({signal.strsignal(number)}){hint}"


def suggest(word: object, choices: Iterable[str]) -> str:
    """Returns a hint for an unknown word: the nearest choice, or else all the choices."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(word).lower(), by_lower, n=1, cutoff=0.55)
    if nearest:
        return f"did you mean '{by_lower[nearest[0]]}'?"
    return f"choose from {', '.join(by_lower.values())}"
