"""This module finds faults in a config's text that Snakemake ignores or reports without a line."""

import json
from contextlib import suppress
from pathlib import Path

import yaml

from hubwarp.config.limits import MAX_CHARACTERS, check_extent
from hubwarp.errors import HubwarpError


def check_config_file(path: Path) -> None:
    if not path.exists() or path.is_dir():
        raise HubwarpError(
            f"there is no config file {path}; correct the path, or if that is a target, put `--` "
            "before it"
        )
    if not path.is_file():  # A pipe can be read only once.
        return
    try:
        with path.open(encoding="utf-8") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise HubwarpError(f"{path} is not text in UTF-8; save it as that") from None
    check_extent(text, str(path))
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        with suppress(ValueError):
            json.loads(text)  # JSON with tabs is valid, although it is not YAML.
            return
        raise HubwarpError(f"{path}{_described(error)}; correct the YAML") from None
    if not isinstance(root, yaml.MappingNode):
        raise HubwarpError(f"{path} has no keys; start from the config that `hubwarp init` writes")
    _refuse_repeated_keys(path, root)


def _described(error: yaml.YAMLError) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return f": {str(error).splitlines()[0]}"
    mark = error.context_mark
    began = f", {error.context} from line {mark.line + 1}" if mark else ""
    return f", line {error.problem_mark.line + 1}: {error.problem}{began}"


def _refuse_repeated_keys(path: Path, node: yaml.Node) -> None:
    """Refuses a key that is set twice, since YAML readers would silently keep only the last.

    `check_extent` has bounded this walk, in which an alias counts as what it stands for.
    """
    lines: dict[str, int] = {}
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        name = str(key.value)
        line = key.start_mark.line + 1
        if name in lines:
            raise HubwarpError(
                f"{path}, line {line}: '{name}' is already set on line {lines[name]}; merge the two"
            )
        lines[name] = line
        _refuse_repeated_keys(path, value)
