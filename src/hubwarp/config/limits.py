"""This module limits a config's size, which is checked before anything is built from the text."""

from contextlib import suppress
from dataclasses import dataclass

import yaml

from hubwarp.errors import HubwarpError

MAX_CHARACTERS = 2**20
MAX_VALUES = 100_000
"""The most keys, values, lists and mappings in a config. For this limit and for `MAX_CHARACTERS`,
an alias counts as what it stands for."""
MAX_DEPTH = 32
MAX_RUNS = 50_000
FOLDS_OF_ALL = 10
"""The number of folds that `folds: all` counts as, since no data set has been opened yet."""
MAX_OPTIONS_CHARACTERS = 2**15
"""`model.options` travels in one argument of a command, and Linux allows 128 KiB."""
MAX_HEAD_WIDTH = 1024
"""The widest head of `gatv2` and `transformer`. Their kernels hold a head in a warp's registers."""

_SHORTER = "use `sweep` in place of long lists of variants, or divide it into several configs"


@dataclass
class _Extent:
    """The size of a YAML node, with its aliases written out."""

    anchor: str | None = None
    values: int = 1
    characters: int = 0
    depth: int = 0


def check_extent(text: str, name: str) -> None:
    """Refuses YAML or JSON that is too large or too deeply nested.

    The text is read as a stream of events, so the check stops early and never recurses.
    """
    if len(text) > MAX_CHARACTERS:
        raise HubwarpError(f"{name} has over {MAX_CHARACTERS:,} characters; {_SHORTER}")
    total = _Extent(values=0)
    unclosed = [_Extent()]
    anchors: dict[str | None, _Extent] = {}
    with suppress(yaml.YAMLError):  # Whoever loads the text reports a syntax error.
        for event in yaml.parse(text.replace("\t", " "), yaml.SafeLoader):  # JSON may have tabs.
            assert event.start_mark is not None
            where = f"{name}, line {event.start_mark.line + 1}"
            match event:
                case yaml.ScalarEvent():
                    node = new = _Extent(event.anchor, characters=len(event.value))
                case yaml.AliasEvent() if any(each.anchor == event.anchor for each in unclosed):
                    raise HubwarpError(f"{where}: *{event.anchor} lies inside itself; remove it")
                case yaml.AliasEvent():
                    node = new = anchors.get(event.anchor, _Extent())
                case yaml.CollectionStartEvent():
                    new = _Extent(event.anchor)
                    unclosed.append(new)
                    node = _Extent(values=0)
                case yaml.CollectionEndEvent():
                    node = unclosed.pop()
                    new = _Extent(values=0)
                    node.depth += 1
                case _:
                    continue
            anchors[node.anchor] = node
            _add(unclosed[-1], node)
            _add(total, new)
            if len(unclosed) - 1 + node.depth > MAX_DEPTH:
                raise HubwarpError(f"{where}: it nests deeper than {MAX_DEPTH}; make it flatter")
            if total.values > MAX_VALUES or total.characters > MAX_CHARACTERS:
                raise HubwarpError(
                    f"{where}: with its aliases written out, it passes {MAX_VALUES:,} values or "
                    f"{MAX_CHARACTERS:,} characters; {_SHORTER}"
                )


def _add(parent: _Extent, child: _Extent) -> None:
    parent.values += child.values
    parent.characters += child.characters
    parent.depth = max(parent.depth, child.depth)
