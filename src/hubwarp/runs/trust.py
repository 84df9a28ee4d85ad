"""This module decides whether a run's copy of a user's model may be executed.

Everything in a run's folder may come from a stranger: the copy, its recorded hash and its recorded
path. So the code counts as the user's only if something outside the run's folder vouches for a file
with the recorded hash.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hubwarp.errors import HubwarpError
from hubwarp.plugins import Plugin, planned_files, trained_files
from hubwarp.runs.records import OWN_MODEL, TRAINED, holds

_RUNS = Path("results/_runs")
_IF_TRUSTED = "read it, and if you trust it, add --trust-code"


def model_to_execute(
    run_dir: Path, recorded: Plugin, recorded_hash: str | None, *, trust_code: bool
) -> Plugin:
    """Returns the run's copy of the model, or else the user's own file with the same code.

    Without `trust_code`, it raises an error unless the copy has the recorded hash and a file
    of the user's has that hash too.
    """
    copy = Plugin(run_dir / OWN_MODEL / recorded.path.name, recorded.name)
    if trust_code:
        return copy
    if not recorded_hash or copy.code_hash() != recorded_hash:
        raise HubwarpError(
            f"{copy.path} is not the code that the run was trained with", _IF_TRUSTED
        )
    for path in _users_files(run_dir.resolve(), recorded.path):
        own = Plugin(path.absolute(), recorded.name)
        with suppress(HubwarpError):
            if own.code_hash() == recorded_hash:
                # The copy is preferred, since it stays fixed while the user goes on editing. But
                # its folder must hold nothing else, since Python would also import files that no
                # hash covers, such as bytecode.
                return copy if own.is_copied_in(run_dir / OWN_MODEL) else own
    raise HubwarpError(
        f"the run would execute {copy.path}, and no file known to be yours has the same code",
        _IF_TRUSTED,
    )


def _users_files(run_dir: Path, recorded: Path) -> Iterator[Path]:
    """Returns the Python files that are known to be the user's, and did not come with the run."""
    files = [*planned_files()]
    for trained in trained_files():
        if trained.runs_dir == run_dir.parent or trained.path == recorded.resolve():
            files.append(trained.path)
    if _is_in_the_project(recorded) and not _may_be_unpacked_here(run_dir):
        files.append(recorded)
    return (path for path in files if not _is_in_a_run(path.resolve(), run_dir))


def _is_in_a_run(path: Path, run_dir: Path) -> bool:
    """Returns whether the file lies in this run's folder, or in another run's model copy."""
    copies = (folder for folder in path.parents if folder.name == OWN_MODEL)
    return path.is_relative_to(run_dir) or any(holds(each.parent, TRAINED) for each in copies)


def _is_in_the_project(path: Path) -> bool:
    """Returns whether the file lies directly in the working directory, or a config names it.

    The configs are the YAML files in the working directory and in its `config/` folder.
    """
    if path.absolute().parent == Path.cwd():
        return True
    home = Path.home()
    spellings = [path, "~" / path.relative_to(home)] if path.is_relative_to(home) else [path]
    for config in (*Path().glob("*.y*ml"), *Path().glob("config/*.y*ml")):
        with suppress(OSError):
            if not _models_named(config.read_text("utf-8", "replace")).isdisjoint(spellings):
                return True
    return False


def _models_named(config: str) -> set[Path]:
    quoted = re.findall(r"""["']([^"'\n]+\.py):\w+["']""", config)
    return {Path(each) for each in (*quoted, *re.findall(r"""([^\s"',\[{]+\.py):\w""", config))}


def _may_be_unpacked_here(run_dir: Path) -> bool:
    """Returns whether one archive could have brought both the run and the project's files."""
    return run_dir.is_relative_to(Path.cwd()) and run_dir.parent != _RUNS.resolve()
