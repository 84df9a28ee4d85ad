"""A first config, with comments, for the user's files."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from hubwarp.datasets.survey import Entry, survey_archive, survey_tables
from hubwarp.errors import HubwarpError

_SYNTHETIC = """\
datasets:
  mine: {format: synthetic, nodes: 2000, classes: 4, features: 16}  # a synthetic graph, to try out
  # For your own graph, write this in its place:
  # mine:
  #   format: tables
  #   edges: edges.csv        # a source and a target a row
  #   features: features.csv  # an id and numbers a row; without it, structural features
  #   labels: {path: labels.csv, id: id, column: label}
  #   normalize: standard
"""
_EXPERIMENT = """
experiments:
  baseline:
    dataset: mine
    seeds: [0]  # a run for each
    model:
      name: {model}  # gcn, sage, gin or gat; mlp shows what the features alone give
      layers: 3
      hidden: 128
      norm: layer
      residual: linear
      head: true
    sampler: {{fanouts: 10, batch_size: 1024}}  # for full-batch training: -1 and all
    # For a rare class, add class_weight: balanced.
    train: {{epochs: 200, patience: 40, lr: 0.003}}
"""


def starter_config(
    edges: Path | None,
    features: Path | None,
    labels: Path | None,
    *,
    label_column: str | Sequence[str] | None = None,
    directed: bool = False,
) -> str:
    """YAML text. `edges` alone may be a whole data set; several columns make a multi-label task."""
    heading = "# Run it with: hubwarp run --configfile <this file>\n\n"
    if edges is None:
        if features or labels or label_column:
            raise HubwarpError("a graph needs edges; name the file that lists them")
        return heading + _SYNTHETIC + _EXPERIMENT.format(model="sage")

    entries = survey_archive(edges)
    if entries is None:
        columns = [label_column] if isinstance(label_column, str) else list(label_column or ())
        entries = survey_tables(edges, features, labels, columns)
    elif features or labels or label_column:
        raise HubwarpError(f"{edges} is a whole data set; give no features or labels with it")
    entries.append(Entry("directed", directed, "if true, a target reads its sources only"))
    weighted = any(isinstance(each.value, dict) and "weight" in each.value for each in entries)
    dataset = "".join(f"    {line}\n" for entry in entries for line in _lines(entry))
    experiment = _EXPERIMENT.format(model="gcn" if weighted else "sage")  # Only gcn uses weights.
    return f"{heading}datasets:\n  mine:\n{dataset}{experiment}"


def _lines(entry: Entry) -> list[str]:
    note = f"  # {entry.note}" if entry.note else ""
    if entry.left_out:
        why = "left out as free text, empty, lists or masks"
        note += f"{';' if note else '  #'} {why}: {_spelt(entry.left_out)}"
    if entry.value is None:
        return [f"# {entry.key}: {entry.note}"]
    if not isinstance(entry.value, Mapping):
        return [f"{entry.key}: {_spelt(entry.value)}{note}"]
    return [f"{entry.key}:{note}", *(f"  {k}: {_spelt(v)}" for k, v in entry.value.items())]


def _spelt(value: object) -> str:
    """On one line, and so that YAML reads text back as that text."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_spelt, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    if re.fullmatch(r"[^\W\d][\w./-]*", value) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=2**30).strip()
