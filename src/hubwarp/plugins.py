"""A plugin is a user's code, named `file.py:object`. Naming or hashing a plugin runs none of it."""

import ast
import json
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, NamedTuple, Self

from hubwarp.errors import HubwarpError, is_out_of_memory, suggest
from hubwarp.files import new_file, user_path
from hubwarp.hashing import digest
from hubwarp.pins import pinned, pinned_names
from hubwarp.progress import log, log_file

PATTERN = r"^(.+\.py):([^\W\d]\w*)$"
_PINNED_AS = ", or a file that it imports,"
_folders_on_path: list[str] = []
"""These folders hold the plugins that have been loaded, and were added to `sys.path`."""


@dataclass(frozen=True)
class Plugin:
    """An object in a user's Python file."""

    path: Path
    name: str

    @classmethod
    def named(cls, text: str) -> Self | None:
        """Returns the plugin that `text` names, or None if it names something built in."""
        match = re.fullmatch(PATTERN, text)
        return cls(user_path(match[1]), match[2]) if match else None

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"

    def source_hash(self) -> str:
        """Returns the code's hash, or raises an error if it has changed during this command."""
        return pinned(f"{self.path}{_PINNED_AS}", self.code_hash())

    def code_hash(self) -> str:
        """Hashes the file and the files beside it that it imports. Comments do not count."""
        sources = self._sources()
        bound = _bound_names(sources[self.path])
        if self.name not in bound and "*" not in bound:
            hint = suggest(self.name, bound) if bound else "define it there"
            raise HubwarpError(f"{self.path} has no '{self.name}'; {hint}")
        return digest([_hash_of_code(tree) for tree in sources.values()])

    def check_unchanged(self) -> None:
        """Checks the code after a use, since an edit may come between hashing and reading."""
        self.source_hash()

    def copy_to(self, folder: Path) -> None:
        """Copies the code into a folder of a run, and notes that this user has trained with it."""
        for path in self._sources():
            with new_file(folder / path.relative_to(self.path.parent)) as draft:
                draft.write_bytes(path.read_bytes())
        self.check_unchanged()
        _note_trained(TrainedFile(self.path.resolve(), folder.resolve().parent.parent))

    def is_copied_in(self, folder: Path) -> bool:
        """Returns whether the folder holds this code byte for byte, and no other file or link."""
        own = {folder / path.relative_to(self.path.parent): path for path in self._sources()}
        held = {path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()}
        if held != set(own):
            return False
        return all(copy.read_bytes() == path.read_bytes() for copy, path in own.items())

    def load(self) -> Any:
        """Runs the file, once for each version of it, and returns the object."""
        key = f"hubwarp_plugin_{digest([str(self.path.resolve()), self.source_hash()])}"
        with self.blamed():
            if key not in sys.modules:
                spec = spec_from_file_location(key, self.path.resolve())
                assert spec and spec.loader
                self._make_neighbours_importable()
                sys.modules[key] = module = module_from_spec(spec)
                # Python would trust cached bytecode after an edit within the same second.
                dont_write_bytecode = sys.dont_write_bytecode
                sys.dont_write_bytecode = True
                try:
                    spec.loader.exec_module(module)
                    self.check_unchanged()
                except BaseException:
                    del sys.modules[key]
                    raise
                finally:
                    sys.dont_write_bytecode = dont_write_bytecode
            return getattr(sys.modules[key], self.name)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns a failure into a message that names the user's line, and logs the traceback."""
        try:
            yield
        except Exception as error:
            if isinstance(error, HubwarpError | MemoryError) or is_out_of_memory(error):
                raise
            own = {path.resolve(): path for path in self._sources()}
            frames = traceback.extract_tb(error.__traceback__)
            lines = [
                f" at {own[Path(frame.filename)]}, line {frame.lineno}"
                for frame in frames
                if Path(frame.filename) in own
            ]
            if log_file():
                log.exception("%s failed", self)
            raise HubwarpError(
                f"{self} failed{''.join(lines[-1:])} with {type(error).__name__}: {error}",
                "mend it, with its signature as docs/extending.md gives it",
            ) from None

    def _make_neighbours_importable(self) -> None:
        """Lets the plugin import the modules beside it, and not an earlier plugin's namesakes."""
        folder = self.path.parent
        neighbours = {
            path.relative_to(folder).parts[0].removesuffix(".py") for path in self._sources()
        }
        earlier_packages = [Path(each, name) for each in _folders_on_path for name in neighbours]
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in neighbours and _lies_in(module, earlier_packages):
                del sys.modules[name]
        place = str(self.path.resolve().parent)
        earlier = [at for at, each in enumerate(sys.path) if each in _folders_on_path]
        if place in _folders_on_path or place not in sys.path:
            sys.path.insert(min(earlier, default=len(sys.path)), place)
            _folders_on_path.append(place)

    def _sources(self) -> dict[Path, ast.Module]:
        """Parses the plugin's file, and all the files beside it that it imports in turn."""
        found: dict[Path, ast.Module] = {}
        waiting = [self.path]
        while waiting:
            path = waiting.pop()
            if path not in found:
                found[path] = _parsed(path)
                for name in _imported_packages(found[path]):
                    package = self.path.with_name(name)
                    waiting += filter(Path.is_file, [package.with_suffix(".py")])
                    waiting += sorted(package.rglob("*.py"))
        return found


def _hash_of_code(tree: ast.Module) -> str:
    """Returns a hash of the code, in which docstrings, comments and layout do not count."""
    for node in ast.walk(tree):
        for field in ("body", "orelse", "finalbody"):
            statements = getattr(node, field, None)
            if isinstance(statements, list):
                statements[:] = [each for each in statements if not _is_docstring(each)]
    return digest(ast.unparse(tree))


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _lies_in(module: object, packages: list[Path]) -> bool:
    """Returns whether a module was loaded from one of these paths, which are without `.py`."""
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    stems = [Path(place.removesuffix(".py")) for place in places if place]
    return any(stem.is_relative_to(package) for stem in stems for package in packages)


def planned_files() -> list[Path]:
    """Returns the plugin files that this command has hashed, or inherited from the plan."""
    names = pinned_names()
    return [Path(name.removesuffix(_PINNED_AS)) for name in names if name.endswith(_PINNED_AS)]


class TrainedFile(NamedTuple):
    """A file with whose model this user has trained, and the folder that the run was put in."""

    path: Path
    runs_dir: Path


def trained_files() -> Iterator[TrainedFile]:
    for note in _notes_folder().glob("*.json"):
        with suppress(OSError, ValueError, TypeError):
            yield TrainedFile(*map(Path, json.loads(note.read_bytes())))


def _note_trained(trained: TrainedFile) -> None:
    paths = list(map(str, trained))
    with suppress(OSError):  # A cluster's job may have no home to write in.
        _notes_folder().mkdir(parents=True, exist_ok=True)
        (_notes_folder() / f"{digest(paths)}.json").write_text(json.dumps(paths))


def _notes_folder() -> Path:
    """Returns the folder that notes which plugin files this user has trained with.

    The folder lies outside every project, so no file that a stranger sends can land in it.
    """
    return user_path(os.getenv("XDG_STATE_HOME") or "~/.local/state") / "hubwarp" / "trained"


def _parsed(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except OSError as error:
        raise HubwarpError(
            f"{path} cannot be read from {Path.cwd()} ({error.strerror}); correct the path"
        ) from None
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        raise HubwarpError(f"{path}, line {line}: {error.args[0]}; mend it") from None


def _imported_packages(tree: ast.Module) -> list[str]:
    """Returns the top-level packages that the code imports, except hubwarp."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return sorted({name.partition(".")[0] for name in names} - {"hubwarp"})


def _bound_names(node: ast.AST) -> list[str]:
    """Returns the names that the code binds outside functions and classes."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    if isinstance(node, ast.alias):
        return [node.asname or node.name]
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return [node.id]
    return [name for child in ast.iter_child_nodes(node) for name in _bound_names(child)]
