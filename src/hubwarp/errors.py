"""This module defines the errors that a user can fix, and words their messages.

A message names a cause and then a fix. Most errors are only ever shown, and are written whole:

    raise HubwarpError(f"{path} has no pairs; add some")

No code parses a message. Where a caller acts on an error, the error has fields for that:

    raise HubwarpError(f"{path} has no labels", "fill some in, or correct `labels.column`")
    raise HubwarpError(cause, "set `edges.missing` to median", key="edges.missing", value="median")

Give the fix apart if it names a data set's key or an option of `predict`. The cause may quote a
user's text, and is shown as it is. A fix given apart quotes no user's text, and writes keys as
`edges.source` and options as --top, so that each front end can `respell` them as its own.
"""

import difflib
import errno
import json
import re
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

_KEY = re.compile(r"`([a-z_.]+)[`:]")
_NAME = re.compile(r"`[a-z_.]+`|--[a-z-]+")
# torch has an exception class only for its own GPU allocator, so other shortages of memory are
# recognized by their text.
_NO_RAM = "can't allocate memory"
_FULL_GPU = re.compile(r"CUDA (driver error|error|kernel failed): out of memory|_ALLOC_FAILED")


class HubwarpError(Exception):
    """An error whose message names the cause and the fix, and is shown with no traceback."""

    def __init__(
        self,
        cause: str,
        fix: str = "",
        *,
        where: str = "",
        key: str = "",
        value: object = None,
        column: str | None = None,
        file: Path | None = None,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix
        self.places = [where] if where else []
        """The keys, files or data sets that the message begins with, the outermost first."""
        self.key = key
        """The data set's key that the error is about, such as `edges.missing` or `features`."""
        self.value = value
        """The value of `key` that would mend the error, if there is one."""
        self.column = column
        """The column at fault, which the table under `key` could leave out."""
        self.file = file
        """The file at fault, where no `key` tells which table the fix speaks of."""
        self.note = ""
        """A further line, in which a front end tells its own users how to apply the fix."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __str__(self) -> str:
        message = ": ".join([*self.places, self.cause])
        if self.fix:
            message += f"; {self.fix}"
        return f"{message}\n{self.note}" if self.note else message

    @property
    def keys(self) -> list[str]:
        """The keys that the fix names, and then `key`."""
        named = _KEY.findall(self.fix)
        return [*named, self.key] if self.key else named

    def respell(self, spelling: Callable[[str], str | None]) -> None:
        """Replaces each key and option in the fix for which `spelling` returns another name."""
        self.fix = _NAME.sub(lambda name: spelling(name[0].strip("`")) or name[0], self.fix)


@contextmanager
def within(place: object) -> Iterator[None]:
    """Begins the message of any error with a key, a file or a data set's name."""
    try:
        yield
    except HubwarpError as error:
        error.places.insert(0, str(place))
        raise


@contextmanager
def under(section: str) -> Iterator[None]:
    """Puts a section of the config before the key that the message of any error begins with."""
    try:
        yield
    except HubwarpError as error:
        error.places[:1] = [".".join([section, *error.places[:1]])]
        raise


def packed(error: BaseException) -> str:
    """Returns one line of text, from which `unpacked` makes the error again in another process."""
    told = error if isinstance(error, HubwarpError) else HubwarpError(explain(error))
    return json.dumps([told.places, told.cause, told.fix])


def unpacked(line: str) -> HubwarpError:
    places, cause, fix = json.loads(line)
    error = HubwarpError(cause, fix)
    error.places = places
    return error


DIVERGED = "lower train.lr, or set the data set's `normalize`"
"""This is the fix for a loss or an output that is not finite."""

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
            "GPU",
            "see nvidia-smi, and wait for them or choose another GPU with CUDA_VISIBLE_DEVICES",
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
