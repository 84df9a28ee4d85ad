"""This module parses amounts of memory and cache sizes, as the config spells them."""

import re

_UNITS = {"b": 1} | {
    f"{prefix}{kind}b": base**power
    for power, prefix in enumerate("kmgt", start=1)
    for kind, base in (("", 1000), ("i", 1024))
}


def _split(text: object) -> tuple[float, str]:
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(\S*)\s*", str(text))
    return (float(match[1]), match[2].lower()) if match else (0.0, "?")


def parse_bytes(text: object) -> int:
    number, unit = _split(text)
    if unit not in _UNITS or number * _UNITS[unit] < 1:
        raise ValueError(f"expected an amount of memory such as 512MiB or 4GiB, got {text!r}")
    return int(number * _UNITS[unit])


def cache_rows(size: object, nodes: int, row_bytes: int) -> int | None:
    """Returns the number of rows that a `cache.size` asks for, or None for `auto`."""
    if size == "auto":
        return None
    number, unit = _split(size)
    if unit in _UNITS:
        return min(nodes, int(number * _UNITS[unit]) // row_bytes)
    if (unit == "%" and number <= 100) or (unit == "" and number == 0):
        return round(nodes * number / 100)
    raise ValueError(
        f"expected auto, a share of the nodes from 0% to 100%, or an amount of memory such as "
        f"4GiB, got {size!r}"
    )


def format_bytes(count: float) -> str:
    return f"{count / 2**30:.2f} GiB" if count >= 2**30 else f"{count / 2**20:.1f} MiB"
