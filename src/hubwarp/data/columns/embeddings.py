"""This module keeps the embeddings of texts in the user's cache, so that each is computed once.

The cache has a SQLite file for each revision of a model, with a row for each text's hash.
"""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from hubwarp.data.columns.language_model import embed, is_folder, revision_of
from hubwarp.errors import HubwarpError, within
from hubwarp.files import user_path
from hubwarp.hashing import digest
from hubwarp.progress import log, progress

_TEXTS_AT_ONCE = 1024
_SECONDS_TO_WAIT = 600
"""Several imports may write to one cache at once."""
_ANY_TEXT = "text"


def cache_folder() -> Path:
    return user_path(os.getenv("XDG_CACHE_HOME") or "~/.cache") / "hubwarp" / "embeddings"


class Embeddings:
    """One model's embeddings. The model is loaded only if the cache lacks a text."""

    def __init__(self, model: str, revision: str | None, key: str) -> None:
        """`revision` is that of training, if there was one. `key` is the config's table."""
        self.model = model
        self._revision = revision
        self._key = f"{key}.text_model"

    @cached_property
    def revision(self) -> str:
        with within(self._key):
            return self._revision or revision_of(self.model)

    def width(self) -> int:
        self.compute([_ANY_TEXT], quiet=True)
        return self.of([_ANY_TEXT]).shape[1]

    def compute(self, texts: Sequence[str], *, quiet: bool = False) -> None:
        """Embeds the texts that the cache lacks. What is done survives an interruption."""
        with self._database() as database:
            new = [text for text in texts if _stored(database, text) is None]
            new.sort(key=lambda text: (len(text), text))  # Texts of one length need no padding.
            if not quiet:
                counts = (f"{len(new):,}", f"{len(texts):,}")
                log.info("%s: %s of %s texts are yet to be embedded", self._key, *counts)
            with progress("embed", len(new), "texts", quiet=quiet) as advance:
                for first in range(0, len(new), _TEXTS_AT_ONCE):
                    batch = new[first : first + _TEXTS_AT_ONCE]
                    rows = embed(self.model, self.revision, batch, self._key).astype("<f2")
                    found = zip(map(_hash, batch), map(np.ndarray.tobytes, rows), strict=True)
                    with database:
                        database.executemany("INSERT OR IGNORE INTO texts VALUES (?, ?)", found)
                    advance(len(batch))

    def of(self, texts: Sequence[str]) -> np.ndarray:
        """Returns float32 [texts, width] with rows of length 1, for texts that were computed."""
        with self._database() as database:
            rows = [_stored(database, text) for text in texts]
            if None in rows:
                raise sqlite3.DataError("it was emptied meanwhile")
        stored = np.frombuffer(b"".join(filter(None, rows)), "<f2")
        return stored.reshape(len(texts), -1).astype(np.float32)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        # A folder's revision is the hash of its files, so its embeddings stay valid if it moves.
        name = digest([None if is_folder(self.model) else self.model, self.revision])
        path = cache_folder() / f"{name}.sqlite"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(path, _SECONDS_TO_WAIT)) as database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS texts (hash BLOB PRIMARY KEY, row BLOB)"
                )
                yield database
        except (sqlite3.Error, OSError) as error:
            raise HubwarpError(
                f"the cache of embeddings, {path}, cannot be used ({error}); delete that file, or "
                "set XDG_CACHE_HOME to a folder on a local disk that has room"
            ) from None


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


def _stored(database: sqlite3.Connection, text: str) -> bytes | None:
    found = database.execute("SELECT row FROM texts WHERE hash = ?", [_hash(text)]).fetchone()
    return found[0] if found else None
