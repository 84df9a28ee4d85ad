"""This module finds which of a data set's splits an experiment's `folds` asks for."""

from collections.abc import Sequence
from typing import Literal

from hubwarp.config.sources import Dataset, NpzSource
from hubwarp.errors import HubwarpError
from hubwarp.files import user_path


def folds_in_files(dataset: Dataset) -> int:
    """Returns the number of splits in a user's data set. Only an npz file can hold several."""
    source = dataset.source
    if not isinstance(source, NpzSource):
        return 1
    from hubwarp.data.splits.folds import count_folds  # Only npz folds need this reader.

    try:
        return count_folds(user_path(source.path))
    except (HubwarpError, OSError) as error:
        raise HubwarpError(f"cannot count the folds of {source.path}: {error}") from None


def choose_folds(wanted: Literal["all"] | list[int], dataset: Dataset, count: int) -> Sequence[int]:
    """Returns the wanted folds, after checking them against the `count` splits in the files."""
    name = dataset.name
    source = dataset.source
    folds = list(range(count)) if wanted == "all" else wanted
    if source.split is not None and count > 1:
        raise HubwarpError(
            f"datasets.{name}.split draws one split in place of the file's {count}; remove it to "
            "run the file's, or remove folds to run the drawn one"
        )
    if max(folds) >= count:
        has = "one split, which is fold 0" if count == 1 else f"folds 0 to {count - 1}"
        raise HubwarpError(
            f"there is no fold {max(folds)}, since {name} has {has}; list only those that it has, "
            "or write all"
        )
    if isinstance(source, NpzSource) and source.fold > 0 and folds != [source.fold]:
        raise HubwarpError(
            f"datasets.{name}.fold already chooses fold {source.fold}; remove either it or folds"
        )
    return folds


def at_fold(dataset: Dataset, fold: int | None) -> Dataset:
    """Returns the data set as if its config entry named `fold`.

    An experiment's fold then shares its stages with an entry that does name the same fold.
    """
    if fold is None or not isinstance(dataset.source, NpzSource):
        return dataset
    return dataset.model_copy(update={"source": dataset.source.model_copy(update={"fold": fold})})
