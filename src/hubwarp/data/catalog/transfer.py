"""One URL into a hidden partial file, which outlasts a cut connection and a killed job."""

import itertools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from time import sleep

import requests

from hubwarp.files import check_room, digest
from hubwarp.progress import log, progress

_TIMEOUT_SECONDS = (10, 30)  # To connect, and between bytes.
_PAUSES = (1, 2, 4, 8, 16)
_LONGEST_PAUSE = 60
_CHUNK_BYTES = 2**16
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_CUT = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)", re.IGNORECASE)


class Unavailable(Exception):
    """One place does not have a good copy."""


class _Interrupted(Exception):
    """A fault that may pass."""

    def __init__(self, reason: str, retry_after: str = "") -> None:
        super().__init__(reason)
        self.pause = int(retry_after) if re.fullmatch("[0-9]{1,9}", retry_after) else 0


class Transfer:
    """The partial file is named after its URL, and a tag beside it says which version it is of."""

    def __init__(self, url: str, out: Path, *, pinned: bool) -> None:
        """`pinned`: the caller knows the file's hash, so a server that gives no tag can resume."""
        self.path = out.with_name(f".{out.name}.{digest(url)}.partial")
        self.resumed = False
        """Whether the file is pieced together from several answers."""
        self._tag = self.path.with_suffix(".tag")
        self._url, self._name, self._pinned, self._answered = url, out.name, pinned, False

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self._tag.unlink(missing_ok=True)
        self.resumed = False

    def complete(self) -> None:
        """Tries until the pauses run out. They start anew when a try gets further than any yet."""
        furthest, failures = self.size, 0
        while True:
            try:
                return self._request()
            except _Interrupted as fault:
                if self.size > furthest:
                    furthest, failures = self.size, 0
                # A host that has never answered most likely means being offline: say so soon.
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
            with requests.get(
                self._url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS
            ) as answer:
                self._answered = True
                self._receive(answer, start, tag)
        except _CUT as error:
            raise _Interrupted(f"the connection failed ({type(error).__name__})") from None
        except (requests.RequestException, ValueError) as error:
            raise Unavailable(f"the request failed ({type(error).__name__})") from None

    def _receive(self, answer: requests.Response, start: int, tag: str) -> None:
        status, headers = answer.status_code, answer.headers
        if self._name.endswith(".gz"):  # Servers call such a file encoded, but it must stay packed.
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
            # Not every server heeds If-Range, so its tag is compared here too.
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
        elif status in _PASSING_STATUSES:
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
    """What If-Range takes: an ETag that is not weak, or else the date."""
    tag = headers.get("ETag", "")
    return tag if tag and not tag.startswith("W/") else headers.get("Last-Modified", "")
