"""This module gives a store its id, a hash of its content, and lets it replace an older store."""

from contextlib import AbstractContextManager, suppress
from pathlib import Path

from hubwarp.errors import HubwarpError
from hubwarp.files import put_in_place, remove_own
from hubwarp.folders import new_folder
from hubwarp.hashing import digest, hash_files
from hubwarp.progress import log
from hubwarp.replacements import promote
from hubwarp.store.earlier import flattened
from hubwarp.store.record import STORE, StoreRecord

# These keys say where the arrays came from, or count what they hold, so the id ignores them.
_NOT_CONTENT = {
    *("id", "name", "synthetic", "fold", "reading", "hashes", "code", "result_versions"),
    *("counts", "degree", "labelled", "class_counts", "unseen", "numbers"),
}


def new_store(out: Path) -> AbstractContextManager[Path]:
    """Yields a temporary folder for a store's arrays. The `with` block must end with `seal`."""
    return new_folder(out, STORE, replace=_replace)


def seal(folder: Path, meta: StoreRecord) -> StoreRecord:
    """Writes the record of a store whose arrays are complete, and returns it with its id."""
    meta = meta.model_copy(update={"id": content_id(folder, meta)})
    STORE.write(folder, meta)
    return meta


def content_id(folder: Path, meta: StoreRecord) -> str:
    """Hashes the arrays, and the keys that give them their meaning.

    The keys are hashed as version 3 laid them out, so runs of that time know a store made anew.
    """
    content = flattened(meta.model_dump(exclude_defaults=True))
    if meta.events:
        content |= meta.examples.model_dump(include={"task", "of_edges", "timed", "repeats"})
    meaning = {key: content[key] for key in content.keys() - _NOT_CONTENT}
    return digest([meaning, hash_files(folder, _arrays(folder))])


def drop_arrays(folder: Path) -> None:
    """Deletes a store's arrays, and leaves its record.

    `indptr.npy` goes first, since the workflow tells by that file whether the arrays exist.
    """
    for array in (folder / "indptr.npy", *folder.glob("*.npy")):
        remove_own(array)


def _arrays(folder: Path) -> list[Path]:
    """Lists a store's arrays, except the narrowed copies of the features that runs add."""
    return [path for path in folder.glob("*.npy") if not path.name.startswith("features-")]


def _replace(draft: Path, folder: Path) -> None:
    """Puts a new store in place of the old one, which finished runs need.

    If the contents are equal, the old store keeps its id. Otherwise the old store is set aside.
    """
    new = STORE.read(draft)
    kept_id = None
    with suppress(HubwarpError):
        old = STORE.read(folder)
        # Versions 1 and 2 made their ids otherwise, and their runs know the store by that id.
        if new.id == old.id or new.id == content_id(folder, old):
            kept_id = old.id
    if kept_id is None:
        promote(draft, folder)
        return
    # The bytes are equal, so the store stays whole throughout, and a damaged array is mended.
    for array in _arrays(draft):
        put_in_place(array, folder / array.name)
    STORE.write(folder, new.model_copy(update={"id": kept_id}))
    log.info("%s is as it was before, so nothing that was made from it is stale", folder)
