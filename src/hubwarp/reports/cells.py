"""This module turns settings into the cells of a summary or of a benchmark's table."""

from collections.abc import Mapping
from typing import Any


def cells(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _cell(value) for key, value in settings.items()}


def _cell(value: Any) -> Any:
    """Returns a setting as a table shows it, in YAML's spelling."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(value) if isinstance(value, list) else value
