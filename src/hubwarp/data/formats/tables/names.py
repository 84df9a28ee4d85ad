"""This module lists the names that people give to columns."""

import re
import unicodedata

ID = ("id", "nodeid", "node", "vertexid", "vertex", "nid")
_SOURCE = ("source", "src", "from", "sourceid", "srcid", "fromid", "fromnodeid", "sourcenode")
_TARGET = ("target", "dst", "to", "targetid", "dstid", "toid", "tonodeid", "targetnode")
ENDS = {
    "source": (*_SOURCE, "startid"),
    "target": (*_TARGET, "destination", "dest", "tgt", "endid"),
}
WEIGHT = ("weight", "weights", "edgeweight")
LABEL = ("label", "labels", "class", "target", "y", "category")
SPLIT = ("split", "set", "subset")

_OTHERS = "name user friend follower followee sender receiver parent child type kind group index"
_KNOWN = {*ID, *ENDS["source"], *ENDS["target"], *WEIGHT, *LABEL, *SPLIT, *_OTHERS.split()}
_ENDS_IN_ID = re.compile(r"(?i:[ _.:-]id)$|[a-z]I[Dd]$")
_INDEX = re.compile(r"(unnamed: 0(\.\d+)?|__index_level_\d+__)?", re.IGNORECASE)


def key(name: str) -> str:
    """Returns a key that is equal for names that differ only in case, spaces and the like."""
    return re.sub(
        r"[\s_.:#%-]|(?<=_id)\(\w*\)$", "", unicodedata.normalize("NFKC", name).casefold()
    )


def is_usual(name: str) -> bool:
    return key(name) in _KNOWN - {"y"} or ends_in_id(name) or bool(name and is_index(name))


def ends_in_id(name: str) -> bool:
    return bool(_ENDS_IN_ID.search(name))


def is_index(name: str) -> bool:
    """Tells whether pandas or R would write a table's index under this name."""
    return bool(_INDEX.fullmatch(name))
