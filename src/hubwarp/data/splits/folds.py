"""Building the DAG needs an `.npz` file's number of folds, so this module reads headers only."""

from pathlib import Path

from hubwarp.data.formats.archives import NpzArchive, NpzArray
from hubwarp.data.formats.npz_splits import SPLIT_NAMES
from hubwarp.errors import HubwarpError


def count_folds(path: Path) -> int:
    """Returns the number of folds. A file without a split has one, which import draws."""
    with NpzArchive(path) as archive:
        if not archive.has(*SPLIT_NAMES["train"]):
            return 1
        arrays = [archive.require(*names) for names in SPLIT_NAMES.values()]
    counts = {array.name: _folds_in(array) for array in arrays}
    if len(set(counts.values())) > 1:
        told = ", ".join(f"'{name}' has {count}" for name, count in counts.items())
        raise HubwarpError(
            f"the numbers of folds differ ({told}); save a row for each in all three"
        )
    return counts[arrays[0].name]


def _folds_in(array: NpzArray) -> int:
    if not array.size or len(array.shape) > 2:
        raise HubwarpError(f"'{array.name}' has shape {array.shape}; save a row for each fold")
    if len(array.shape) == 1 or array.shape[1] == 1:
        return 1
    if "mask" in array.name or array.dtype == bool:
        return min(array.shape)  # A mask may be transposed, and nodes outnumber folds.
    return array.shape[0]
