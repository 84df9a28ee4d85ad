"""The download stage: one file of the catalog, from a mirror or from its public address."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pooch
import requests

from hubwarp.datasets.archives import Archive
from hubwarp.datasets.catalog import RemoteFile, remote_files
from hubwarp.errors import HubwarpError, suggest
from hubwarp.files import new_file, sha256, user_path
from hubwarp.progress import log, progress

_TIMEOUT_SECONDS = 30


class _Unavailable(Exception):
    """One place does not have a good copy; the next is tried."""


def download(dataset: str, file_name: str, out: Path, mirror: str | None) -> None:
    files = remote_files(dataset)
    if file_name not in files:
        raise HubwarpError(f"{dataset} has no file '{file_name}'; {suggest(file_name, files)}")
    mirrored = [f"{mirror.rstrip('/')}/{dataset}/{file_name}"] if mirror else []
    fetch(files[file_name], mirrored, out)


def fetch(remote: RemoteFile, mirrored: list[str], out: Path) -> None:
    """Saves the first good copy, trying the `mirrored` paths or URLs before the public one."""
    failures = []
    for place in (*mirrored, remote.url):
        try:
            with new_file(out) as draft:
                _copy(place, draft, out.name)
                _verify(draft, remote)
        except _Unavailable as reason:
            failures.append(f"{place}: {reason}")
            log.info("%s", failures[-1])
        else:
            log.info("saved %s from %s", out, place)
            return
    raise HubwarpError(
        f"could not get {out.name} ({'; '.join(failures)}). Save it as {out} yourself, or set "
        "`mirror` to a folder or URL that has it"
    )


def _copy(place: str, draft: Path, name: str) -> None:
    address = urlsplit(place)
    if address.scheme not in ("http", "https"):
        path = Path(url2pathname(address.path)) if address.scheme == "file" else user_path(place)
        if not path.is_file():
            raise _Unavailable("no such file")
        shutil.copyfile(path, draft)
        return
    try:
        with _Bar(name) as bar:
            pooch.HTTPDownloader(bar, 2**20, timeout=_TIMEOUT_SECONDS)(place, str(draft), None)
    except requests.HTTPError as error:
        raise _Unavailable(f"HTTP status {error.response.status_code}") from None
    except requests.RequestException as error:
        raise _Unavailable(f"the connection failed ({type(error).__name__})") from None


def _verify(path: Path, remote: RemoteFile) -> None:
    if remote.sha256 is not None:
        if sha256(path) != remote.sha256:
            raise _Unavailable("its SHA-256 is not the catalog's")
        return
    try:
        with Archive(path) as archive:
            intact = archive.testzip() is None
    except Archive.DAMAGE:
        intact = False
    if not intact:
        raise _Unavailable("it is not an intact zip archive")


class _Bar(ExitStack):
    """The face of tqdm that pooch drives, on top of `progress`."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.total = 0  # pooch sets it before the first update.
        self._name = name
        self._advance: Callable[[int], None] | None = None

    def update(self, count: int) -> None:
        if self._advance is None:
            self._advance = self.enter_context(progress(self._name, self.total or None, "bytes"))
        self._advance(count)

    def reset(self) -> None:
        """pooch calls this at the end, and then reports the total once more."""
        self._advance = lambda count: None
