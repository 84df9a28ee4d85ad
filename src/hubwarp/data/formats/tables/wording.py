"""This module puts a table's names and cells into messages."""

from collections.abc import Sequence


def abridged(names: Sequence[str], most: int) -> str:
    """Lists the first `most` names, and counts the others."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun, whose plural ends in s."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def escaped(line: str) -> str:
    """Spells out line breaks and invisible characters, and those that could command a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
