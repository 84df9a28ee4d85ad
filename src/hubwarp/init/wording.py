"""This module puts the user's own text safely into a config, and onto a terminal."""

import re
from collections.abc import Iterable, Sequence

import yaml

from hubwarp.data.report import split_bounds, split_periods, unseen_ends
from hubwarp.data.times import readable_times
from hubwarp.store.record import SPLITS, StoreRecord
from hubwarp.store.store import GraphStore

KIND_WORDS = {"categorical": "categories", "multi_hot": "tags", "words": "tags"}
"""The terminal shows these words for some kinds of column, and the other kinds by their keys."""
_HEADING = "# Run it with: hubwarp run --configfile <this file>\n\n"


def config_text(datasets: Iterable[str], experiments: str) -> str:
    """Returns a whole config, from the lines under `datasets` and the section `experiments`."""
    indented = "".join(f"  {line}\n" for line in datasets)
    return f"{_HEADING}datasets:\n{indented}{experiments}"


def comment(text: str) -> str:
    """Returns a comment on one line, as a line break in a name would end it."""
    return "# " + "".join(each if each.isprintable() else " " for each in text)


def spelt(value: object) -> str:
    """Returns a value as one line of YAML, quoted where text would not read back as itself."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelt, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{spelt(key)}: {spelt(each)}' for key, each in value.items())}}}"
    if value is None:
        return "null"
    if not isinstance(value, str):
        return str(value).lower()
    if re.fullmatch(r"[^\W\d][\w./-]*|\d+[dhw]", value) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=2**30).strip()


def split_counts(record: StoreRecord) -> str:
    counts = record.examples.counts
    return ", ".join(f"{getattr(counts, name):,} {name}" for name in SPLITS[1:])


def split_details(store: GraphStore) -> list[str]:
    """Returns a line for each split's period, if it has one, and one on links to unseen nodes."""
    meta = store.meta
    lines = []
    if meta.events and meta.examples.timed:
        lines += split_periods(readable_times(split_bounds(store), meta.events.dates))
    if meta.examples.are_pairs:
        lines.append(unseen_ends(store))
    return lines


def aligned(rows: Sequence[tuple[str, str]], indent: str) -> list[str]:
    """Returns two columns of text, in which a first cell that repeats is left blank."""
    width = max(len(first) for first, _ in rows)
    above = ["", *(first for first, _ in rows)]
    return [
        f"{indent}{first if indent or first != before else '':{width}}  {second}"
        for (first, second), before in zip(rows, above, strict=False)
    ]
