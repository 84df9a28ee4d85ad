"""This module lists the names that people give to columns."""

import re
import unicodedata
from collections.abc import Iterable

from hubwarp.progress import log

ID = ("id", "nodeid", "node", "vertexid", "vertex", "nid")
_SOURCE = ("source", "src", "from", "sourceid", "srcid", "fromid", "fromnodeid", "sourcenode")
_TARGET = ("target", "dst", "to", "targetid", "dstid", "toid", "tonodeid", "targetnode")
ENDS = {
    "source": (*_SOURCE, "startid"),
    "target": (*_TARGET, "destination", "dest", "tgt", "endid"),
}
WEIGHT = ("weight", "weights", "edgeweight")
SURE_LABEL = ("label", "labels", "class", "target")
"""A column with such a name holds labels even in a table that is given for its features."""
LABEL = (*SURE_LABEL, "y", "category")
LINK_MARK = ("label", "y", "link", "islink", "linked", "edge", "isedge", "exists")
SPLIT = ("split", "set", "subset")

_END_WORDS = {
    "source": "source src from origin orig start sender payer caller follower citing",
    "target": "target tgt dst to dest destination end receiver recipient payee callee followee "
    "followed cited",
}
_RECBOLE_TYPE = r":(token|float)(_seq)?$"
_OTHERS = "name user friend follower followee sender receiver parent child type kind group index"
_KNOWN = {*ID, *ENDS["source"], *ENDS["target"], *WEIGHT, *LABEL, *SPLIT, *_OTHERS.split()}
_ENDS_IN_ID = re.compile(r"(?i:[ _.:-]id)$|[a-z]I[Dd]$")
_TIME_NAME = re.compile(r"(time|timestamp|date|createdat|^ts)(ms|us|ns|utc)?$|^(day|year)$")
_EVENT_NAME = re.compile(r"(?i:(^|[ _.-])(at|ts|when)|(ed|paid|sent|sold)[ _.-]on)$|[a-z]At$|edOn$")
_INDEX = re.compile(r"(unnamed: 0(\.\d+)?|__index_level_\d+__)?", re.IGNORECASE)


def key(name: str) -> str:
    """Returns a key that is equal for names that differ only in case, spaces and the like."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(rf"{_RECBOLE_TYPE}|[\s_.:#%-]|(?<=_id)\(\w*\)$", "", folded)


def warn_of_near_values(what: str, values: Iterable[str]) -> None:
    """Warns of two values that differ only as `App` and `app.` do, and may be meant as one."""
    first: dict[str, str] = {}
    for value in sorted(values):
        plain = unicodedata.normalize("NFKC", value).casefold().removesuffix(".")
        if first.setdefault(plain, value) != value:
            message = "%s %r and %r are taken as different; spell them alike if they are one"
            log.warning(message, what, first[plain], value)
            return


def source_among(first: str, second: str) -> int | None:
    """Returns which of two ends' names is the source's, 0 or 1, or None if they do not tell."""
    leads = []
    for name in (first, second):
        words = set(_words(name))
        is_source, is_target = (
            key(name) in ENDS[end] or not words.isdisjoint(known.split())
            for end, known in _END_WORDS.items()
        )
        leads.append(int(is_source) - int(is_target))
    if leads[0] == leads[1]:
        return None
    return 0 if leads[0] > leads[1] else 1


def differ_by_a_word(first: str, second: str) -> bool:
    """Tells whether two names are alike but for one word, as HomeTeam and AwayTeam are."""
    ours, theirs = _words(first), _words(second)
    if len(ours) != len(theirs) or len(ours) < 2:
        return False
    return sum(one != other for one, other in zip(ours, theirs, strict=True)) == 1


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def in_sql(name: str) -> str:
    """Quotes a column's name for a `where`, in which double quotes could also stand for text."""
    return "`{}`".format(name.replace("`", "``")) if "]" in name else f"[{name}]"


def is_usual(name: str) -> bool:
    return key(name) in _KNOWN - {"y"} or ends_in_id(name) or bool(name and is_index(name))


def ends_in_id(name: str) -> bool:
    return bool(_ENDS_IN_ID.search(re.sub(_RECBOLE_TYPE, "", name)))


def is_of_a_time(name: str) -> bool:
    return bool(_TIME_NAME.search(key(name)) or _EVENT_NAME.search(name))


def is_index(name: str) -> bool:
    """Tells whether pandas or R would write a table's index under this name."""
    return bool(_INDEX.fullmatch(name))


def quoted(name: str) -> str:
    """Returns any name of a table or a column as SQL reads it."""
    return '"{}"'.format(name.replace('"', '""'))
