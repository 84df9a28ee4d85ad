"""Writes the tables of an experiment's keys into a page, from the settings' types and docstrings.

A table stands between `<!-- keys of SECTION ... -->` and `<!-- end -->`.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hubwarp.config.experiment import Experiment
from hubwarp.config.section import Section

_TABLE = re.compile(r"(<!-- keys of (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
_HEADER = "| key | default | choices | meaning |\n|---|---|---|---|\n"


def _choices(schema: dict[str, Any]) -> list[str]:
    inner = [choice for each in schema.get("anyOf", ()) for choice in _choices(each)]
    return [*schema.get("enum", ()), *inner]


def _rows(name: str) -> Iterator[str]:
    """Of the section `name`; `experiment` stands for the keys that lie in no section."""
    section = Experiment if name == "experiment" else type(Experiment.model_fields[name].default)
    prefix = "" if section is Experiment else f"{name}."
    for key, schema in section.model_json_schema()["properties"].items():
        field = section.model_fields[key]
        if isinstance(field.default, Section):
            continue
        written = json.dumps(field.default).strip('"')
        default = "" if field.default in (None, {}) else f"`{written}`"
        choices = ", ".join(f"`{choice}`" for choice in _choices(schema))
        meaning = " ".join(schema["description"].split())
        yield f"| `{prefix}{key}` | {default} | {choices} | {meaning} |\n"


def filled(page: str) -> str:
    def table(found: re.Match[str]) -> str:
        rows = "".join(row for name in found[2].split() for row in _rows(name))
        return f"{found[1]}\n{_HEADER}{rows}\n{found[3]}"

    return _TABLE.sub(table, page)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
