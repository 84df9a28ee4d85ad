"""A store's id, which is a hash of its content, and how a store takes the place of another."""

from contextlib import AbstractContextManager, suppress
from pathlib import Path

from hubwarp.errors import HubwarpError
from hubwarp.files import digest, hash_files, new_folder, put_in_place, remove_own
from hubwarp.progress import log
from hubwarp.replacements import promote
from hubwarp.store.store import STORE, StoreRecord

# These say where the arrays came from, or count what is in them.
_NOT_CONTENT = {
    *("id", "name", "synthetic", "fold", "reading", "hashes", "code", "result_versions"),
    *("counts", "degree", "labelled", "class_counts", "unseen", "numbers"),
}


def new_store(out: Path) -> AbstractContextManager[Path]:
    """Yields a temporary folder for the arrays, in which the block ends with `seal`."""
    return new_folder(out, STORE, replace=_replace)


def seal(folder: Path, meta: StoreRecord) -> StoreRecord:
    """Writes the record of a store whose arrays are complete, and returns it with its id."""
    meta = meta.model_copy(update={"id": content_id(folder, meta)})
    STORE.write(folder, meta)
    return meta


def content_id(folder: Path, meta: StoreRecord) -> str:
    meaning = meta.model_dump(exclude=_NOT_CONTENT, exclude_defaults=True)
    return digest([meaning, hash_files(folder, _arrays(folder))])


def drop_arrays(folder: Path) -> None:
    """Leaves the record. The offsets go first, since the workflow tells by them."""
    for array in (folder / "indptr.npy", *folder.glob("*.npy")):
        remove_own(array)


def _arrays(folder: Path) -> list[Path]:
    """Without the copies in 16 bits that runs add."""
    return [path for path in folder.glob("*.npy") if not path.name.startswith("features-")]


def _replace(draft: Path, folder: Path) -> None:
    """Finished runs need the old store. So it stays if it is equal, and is set aside if not."""
    new, kept_id = STORE.read(draft), None
    with suppress(HubwarpError):
        old = STORE.read(folder)
        # Versions 1 and 2 made their ids otherwise, and their runs know the store by that id.
        if new.id == old.id or new.id == content_id(folder, old):
            kept_id = old.id
    if kept_id is None:
        promote(draft, folder)
        return
    for array in _arrays(draft):  # With equal bytes the store is whole throughout, or is mended.
        put_in_place(array, folder / array.name)
    STORE.write(folder, new.model_copy(update={"id": kept_id}))
    log.info("%s is as it was before, so nothing that was made from it is stale", folder)
