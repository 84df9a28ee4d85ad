"""This module hashes a large file in pieces, on several threads and in little memory."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path

PIECE_BYTES = 4 * 2**20
_READ_BYTES = 2**16
_THREADS = 8
_REMEMBERED_ABOVE_BYTES = 64 * 2**20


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
