"""This module downloads a URL to a hidden partial file, which survives a cut or a killed job."""

import itertools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from time import sleep
from urllib.parse import urlsplit

import requests

from hubwarp.files import check_room
from hubwarp.hashing import digest
from hubwarp.progress import log, progress

_TIMEOUT_SECONDS = (10, 30)  # The limits are for connecting, and for the wait between bytes.
_PAUSES = (1, 2, 4, 8, 16)
_LONGEST_PAUSE = 60
_CHUNK_BYTES = 2**16
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_CONNECTION_ERRORS = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
)
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)", re.IGNORECASE)


class Unavailable(Exception):
    """This is raised when one place, a server or a folder, has no good copy of the file."""


class _Interrupted(Exception):
    """This is raised for a fault that may pass, so the request is worth another try."""

    def __init__(self, reason: str, retry_after: str = "") -> None:
        super().__init__(reason)
        self.pause = int(retry_after) if re.fullmatch("[0-9]{1,9}", retry_after) else 0


class Transfer:
    """A transfer is a download that can resume.

    The partial file is named after the URL, and a tag file beside it records the remote version.
    """

    def __init__(self, url: str, out: Path, *, pinned: bool) -> None:
        """`pinned` means that the caller knows the hash, so no tag and no HTTPS are needed."""
        self.path = out.with_name(f".{out.name}.{digest(url)}.partial")
        self.resumed = False
        """This is true if the file is pieced together from several responses."""
        self._tag = self.path.with_suffix(".tag")
        self._url = url
        self._name = out.name
        self._pinned = pinned
        self._answered = False

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self._tag.unlink(missing_ok=True)
        self.resumed = False

    def complete(self) -> None:
        """Downloads the rest of the file, and retries until the pauses run out.

        The pauses start anew whenever a try gets further than any earlier try.
        """
        furthest = self.size
        failures = 0
        while True:
            try:
                return self._request()
            except _Interrupted as fault:
                if self.size > furthest:
                    furthest = self.size
                    failures = 0
                # If the host has never answered, the machine is probably offline, so give up soon.
                if failures == (len(_PAUSES) if self._answered else 1):
                    raise Unavailable(str(fault)) from None
                pause = min(max(_PAUSES[failures], fault.pause), _LONGEST_PAUSE)
                log.info("%s: %s; trying again in %d s", self._url, fault, pause)
                sleep(pause)
                failures += 1

    def _request(self) -> None:
        tag = self._tag.read_text("ascii", "ignore").strip() if self._tag.exists() else ""
        tag = tag if tag.isprintable() else ""
        start = self.size if tag or self._pinned else 0
        headers = {"Accept-Encoding": "identity"}
        if start:
            headers |= {"Range": f"bytes={start}-"} | ({"If-Range": tag} if tag else {})
        try:
            self._check_protected(self._url)
            with requests.get(
                self._url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS
            ) as answer:
                self._answered = True
                for step in (*answer.history, answer):
                    self._check_protected(step.url)
                self._receive(answer, start, tag)
        except _CONNECTION_ERRORS as error:
            raise _Interrupted(f"the connection failed ({type(error).__name__})") from None
        except (requests.RequestException, ValueError) as error:
            raise Unavailable(f"the request failed ({type(error).__name__})") from None

    def _check_protected(self, url: str) -> None:
        """Refuses plain HTTP across a network, where only the connection vouches for the file."""
        address = urlsplit(url)
        if not self._pinned and address.scheme != "https" and address.hostname not in _THIS_MACHINE:
            raise Unavailable(
                f"{address.hostname} would send it over plain HTTP, and no hash is known to check "
                "it by, so it needs https:// or a folder"
            )

    def _receive(self, answer: requests.Response, start: int, tag: str) -> None:
        status = answer.status_code
        headers = answer.headers
        # Servers call a .gz file encoded, but the file must stay compressed.
        if self._name.endswith(".gz"):
            answer.raw.headers.discard("Content-Encoding")
        plain = "Content-Encoding" not in answer.raw.headers
        chunks = answer.iter_content(_CHUNK_BYTES)

        if status == 200:
            first = next(chunks, b"")
            if _WEB_PAGE.match(first):
                raise Unavailable("it is a web page, not the file")
            self.discard()
            self._tag.write_text(_tag_of(headers), "ascii", "ignore")
            length = headers.get("Content-Length", "")
            total = int(length) if plain and length.isdecimal() else None
            self._append(itertools.chain([first], chunks), total)
        elif start and status in (206, 416):
            span = re.fullmatch(r"bytes (\*|\d+)(?:-\d+)?/(\d+)", headers.get("Content-Range", ""))
            # Not every server heeds If-Range, so the response's tag is compared here too.
            same = plain and span and (not tag or _tag_of(headers) in (tag, ""))
            if span and same and status == 206 and span[1] == str(start):
                log.info("resuming %s after %s bytes", self._name, f"{start:,}")
                self.resumed = True
                self._append(chunks, int(span[2]))
            elif span and same and status == 416 and int(span[2]) == start:
                self.resumed = True
            else:
                self.discard()
                self._request()
        elif status in _TRANSIENT_STATUSES:
            raise _Interrupted(f"HTTP status {status}", headers.get("Retry-After", ""))
        else:
            raise Unavailable(f"HTTP status {status}")

    def _append(self, chunks: Iterable[bytes], total: int | None) -> None:
        if total is not None:
            check_room(self.path.parent, total - self.size, f"saving {self._name}")
        with self.path.open("ab") as file, progress(self._name, total, "bytes") as advance:
            advance(file.tell())
            for chunk in chunks:
                advance(file.write(chunk))
        if total is not None and self.size < total:
            raise _Interrupted("the answer ended early")


def _tag_of(headers: Mapping[str, str]) -> str:
    """Returns the value for If-Range: a strong ETag, or else the date of last change."""
    tag = headers.get("ETag", "")
    return tag if tag and not tag.startswith("W/") else headers.get("Last-Modified", "")
