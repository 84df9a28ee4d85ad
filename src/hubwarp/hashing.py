"""This module hashes values and files. A large file is hashed in pieces, on several threads."""

import hashlib
import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path

PIECE_BYTES = 4 * 2**20
_READ_BYTES = 2**16
_THREADS = 8
_REMEMBERED_ABOVE_BYTES = 64 * 2**20


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(folder: Path, paths: Iterable[Path]) -> str:
    """Returns a short hash of the files' bytes and of their names within `folder`."""
    pieces = []
    hashes = []
    for path in sorted(paths):
        for number, found in enumerate(piece_hashes(path)):
            pieces.append((str(path.relative_to(folder)), number * PIECE_BYTES))
            hashes.append(found.hex())
    return digest([pieces, hashes])


def digest(value: object) -> str:
    """Returns a short hash of any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def piece_hashes(path: Path) -> list[bytes]:
    """Returns the SHA-256 of each piece of the file.

    A large file's hashes are cached, since both a store's id and its ledger need them.
    """
    status = path.stat()
    if status.st_size > _REMEMBERED_ABOVE_BYTES:
        return _remembered(path, (status.st_ino, status.st_size, status.st_ctime_ns))
    return _hash_pieces(path)


@lru_cache(maxsize=32)
def _remembered(path: Path, state: tuple[int, int, int]) -> list[bytes]:
    """Caches a file's hashes. `state` is only a part of the key, so that a change misses."""
    return _hash_pieces(path)


def _hash_pieces(path: Path) -> list[bytes]:
    starts = range(0, path.stat().st_size, PIECE_BYTES)
    if len(starts) <= 1:
        return [_hash_piece(path, start) for start in starts]
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(partial(_hash_piece, path), starts))


def _hash_piece(path: Path, start: int) -> bytes:
    hasher = hashlib.sha256()
    with path.open("rb") as file:
        file.seek(start)
        for _ in range(PIECE_BYTES // _READ_BYTES):
            hasher.update(file.read(_READ_BYTES))
    return hasher.digest()
