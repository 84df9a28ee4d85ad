"""The layers of docs/architecture.md."""

import ast
import re
from pathlib import Path

import hubwarp
from support import ROOT


def imports_of(path):
    """The dotted names that the file imports from hubwarp, inside functions too."""
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names += [package + alias.name for alias in node.names]
    return [name for name in names if name.startswith("hubwarp.")]


def test_imports_point_down_the_documented_layers():
    table = (ROOT / "docs/architecture.md").read_text().split("## ")[0]
    rows = [
        re.findall(r"`(\w+)/`", line.split("|")[1]) for line in re.findall(r"(?m)^\| `.*", table)
    ]
    depth = {name: index for index, row in enumerate(rows) for name in row}
    package, upward = Path(hubwarp.__file__).parent, set()
    assert set(depth) == {path.parent.name for path in package.glob("*/__init__.py")}
    for path in package.rglob("*.py"):
        own, *rest = path.relative_to(package).with_suffix("").parts
        if rest or not own.startswith("__"):
            for imported in imports_of(path):
                other = imported.split(".")[1]
                if other != own and other in depth and depth[other] <= depth.get(own, len(rows)):
                    upward.add((own, other))
    assert upward == set()
