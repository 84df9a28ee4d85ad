"""Hashes of the code that a stage's result depends on.

A stage's code is its module, all of hubwarp that this imports, and the sources from which the
native submodules among those were built. Comments, docstrings and layout do not count.
"""

import ast
import json
from collections.abc import Iterator
from functools import cache
from itertools import chain, filterfalse
from pathlib import Path

import hubwarp._native as _native
from hubwarp.files import digest, sha256

_PACKAGE = Path(__file__).parent
_NATIVE = "hubwarp._native."
# Every stage imports these, and no result depends on them.
_NEUTRAL = {"hubwarp.errors", "hubwarp.fingerprint", "hubwarp.progress"}


def fingerprint(module: str) -> str:
    return digest({name: _read(name)[0] for name in dependencies(module)})


def dependencies(module: str) -> set[str]:
    """The module and all of hubwarp that it imports, at any depth and inside functions too."""
    found, waiting = set(), {module}
    while waiting:
        found.add(name := waiting.pop())
        waiting |= _read(name)[1] - found - _NEUTRAL
    return found


@cache
def native_sources() -> dict[str, dict[str, str]]:
    """For each native submodule, the hashes that its files under kernels/ had at the build."""
    return json.loads(Path(_native.__file__).with_name("_native_sources.json").read_text())


def edited_since_build(kernels: Path) -> list[str]:
    built = {name: known for files in native_sources().values() for name, known in files.items()}
    return [
        name
        for name, known in built.items()
        if not (kernels / name).is_file() or sha256(kernels / name) != known
    ]


def _source_file(module: str) -> Path | None:
    stem = _PACKAGE.joinpath(*module.split(".")[1:])
    options = (stem / "__init__.py", stem.with_suffix(".py"))
    return next((path for path in options if path.is_file()), None)


def _blocks(node: ast.AST) -> Iterator[list[ast.AST]]:
    """Every list of statements. It is far quicker than `ast.walk`, which visits expressions too."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        if block := getattr(node, field, None):
            yield block
            for statement in block:
                yield from _blocks(statement)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def code_hash(tree: ast.Module) -> str:
    for block in _blocks(tree):
        block[:] = filterfalse(_is_docstring, block)
    return digest(ast.unparse(tree))


@cache
def _read(module: str) -> tuple[str, frozenset[str]]:
    """A module's own hash, and the modules of hubwarp that it imports."""
    if module.startswith(_NATIVE):
        return digest(native_sources()[module.removeprefix(_NATIVE)]), frozenset()
    path = _source_file(module)
    if path is None:
        raise ModuleNotFoundError(module)
    tree = ast.parse(path.read_bytes())
    imported = set()
    for node in chain.from_iterable(_blocks(tree)):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                is_module = inner.startswith(_NATIVE) or _source_file(inner)
                imported.add(inner if is_module else node.module)
    ours = frozenset(name for name in imported if name.startswith("hubwarp."))
    return code_hash(tree), ours
