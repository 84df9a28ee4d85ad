"""This module locates the workflow that belongs to this package."""

from pathlib import Path


def find_snakefile() -> Path:
    """Returns the Snakefile that ships in the installed package, or else the checkout's."""
    package = Path(__file__).resolve().parents[1]
    shipped = package / "_workflow" / "Snakefile"
    return shipped if shipped.exists() else package.parents[1] / "Snakefile"
