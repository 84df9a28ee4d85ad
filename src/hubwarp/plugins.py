"""A user's own code, named `file.py:object` in a config. Naming and hashing it runs none of it."""

import ast
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, Self

from hubwarp.errors import HubwarpError, is_out_of_memory, suggest
from hubwarp.files import digest, new_file, user_path
from hubwarp.fingerprint import code_hash
from hubwarp.pins import pinned
from hubwarp.progress import log, log_file

PATTERN = r"^(.+\.py):([^\W\d]\w*)$"


@dataclass(frozen=True)
class Plugin:
    """An object in a user's Python file."""

    path: Path
    name: str

    @classmethod
    def named(cls, text: str) -> Self | None:
        """None for the name of something built in."""
        match = re.fullmatch(PATTERN, text)
        return cls(user_path(match[1]), match[2]) if match else None

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"

    def source_hash(self) -> str:
        """Of the file and of those beside it that it imports. Comments do not count."""
        sources = self._sources()
        bound = _bound_names(sources[self.path])
        if self.name not in bound and "*" not in bound:
            hint = suggest(self.name, bound) if bound else "define it there"
            raise HubwarpError(f"{self.path} has no '{self.name}'; {hint}")
        found = digest([code_hash(tree) for tree in sources.values()])
        return pinned(f"{self.path}, or a file that it imports,", found)

    def check_unchanged(self) -> None:
        """After a use, since a file may have been edited between its hash and its reading."""
        self.source_hash()

    def copy_to(self, folder: Path) -> None:
        for path in self._sources():
            with new_file(folder / path.relative_to(self.path.parent)) as draft:
                draft.write_bytes(path.read_bytes())
        self.check_unchanged()

    def load(self) -> Any:
        """Runs the file, once for each version of it, and returns the object."""
        key = f"hubwarp_plugin_{digest([str(self.path.resolve()), self.source_hash()])}"
        with self.blamed():
            if key not in sys.modules:
                spec = spec_from_file_location(key, self.path.resolve())
                assert spec and spec.loader
                sys.path.append(str(self.path.resolve().parent))
                sys.modules[key] = module = module_from_spec(spec)
                # Python would trust cached bytecode after an edit within the same second.
                caching, sys.dont_write_bytecode = sys.dont_write_bytecode, True
                try:
                    spec.loader.exec_module(module)
                    self.check_unchanged()
                except BaseException:
                    del sys.modules[key]
                    raise
                finally:
                    sys.dont_write_bytecode = caching
            return getattr(sys.modules[key], self.name)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns a failure into a message that names the user's line. The log gets the rest."""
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
                f"{self} failed{''.join(lines[-1:])} with {type(error).__name__}: {error}; mend "
                "it, with its signature as docs/extending.md gives it"
            ) from None

    def _sources(self) -> dict[Path, ast.Module]:
        found, waiting = dict[Path, ast.Module](), [self.path]
        while waiting:
            if (path := waiting.pop()) not in found:
                found[path] = _parsed(path)
                for name in _imported(found[path]):
                    package = self.path.with_name(name)
                    waiting += filter(Path.is_file, [package.with_suffix(".py")])
                    waiting += sorted(package.rglob("*.py"))
        return found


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


def _imported(tree: ast.Module) -> list[str]:
    """The top packages."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return sorted({name.partition(".")[0] for name in names} - {"hubwarp"})


def _bound_names(node: ast.AST) -> list[str]:
    """Outside functions and classes."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    if isinstance(node, ast.alias):
        return [node.asname or node.name]
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return [node.id]
    return [name for child in ast.iter_child_nodes(node) for name in _bound_names(child)]
