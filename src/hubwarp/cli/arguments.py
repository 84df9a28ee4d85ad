"""These are the arguments that several commands take."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hubwarp.errors import HubwarpError

Edges = Annotated[
    list[Path] | None,
    Option(
        help="An edge list, in one or more parts; a graph's file; or an .npz, OGB or Planetoid set."
    ),
]
Features = Annotated[list[Path] | None, Option(help="A table of the nodes' features.")]
TargetFeatures = Annotated[
    list[Path] | None, Option(help="A table of the features of a bipartite graph's targets.")
]
TrustCode = Annotated[
    bool,
    Option("--trust-code", help="Execute the run's model_source/, even if it is not yours."),
]


def inline(text: str) -> dict[str, Any]:
    """Parses an argument that is a mapping in JSON or YAML."""
    import yaml

    from hubwarp.config.limits import check_extent

    check_extent(text, "the inline YAML")
    try:
        value = json.loads(text)  # JSON is tried first, since YAML would read 1e-05 as text.
    except ValueError:
        try:
            value = yaml.safe_load(text)
        except yaml.YAMLError:
            value = None
    if not isinstance(value, dict):
        raise HubwarpError(f"{text!r} is not valid YAML or JSON of the form {{key: value}}")
    return value
