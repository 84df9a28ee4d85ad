"""Where the workflow that belongs to this package lies."""

from pathlib import Path


def find_snakefile() -> Path:
    """The one that an installed package brings, or else that of its checkout."""
    package = Path(__file__).resolve().parents[1]
    shipped = package / "_workflow" / "Snakefile"
    return shipped if shipped.exists() else package.parents[1] / "Snakefile"
