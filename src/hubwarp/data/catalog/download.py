"""The download stage fetches one file of the catalog, from a mirror or its public address."""

import glob
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from hubwarp.data.catalog.catalog import RemoteFile, remote_files
from hubwarp.data.catalog.transfer import Transfer, Unavailable
from hubwarp.data.formats.archives import Archive
from hubwarp.errors import HubwarpError, suggest
from hubwarp.files import check_output, check_room, new_file, put_in_place, user_path
from hubwarp.hashing import sha256
from hubwarp.ledger import DATASET
from hubwarp.progress import log, progress
from hubwarp.store.arrays import BLOCK_BYTES


def download(dataset: str, file_name: str, out: Path, mirror: str | None) -> None:
    files = remote_files(dataset)
    if file_name not in files:
        raise HubwarpError(f"{dataset} has no file '{file_name}'; {suggest(file_name, files)}")
    mirrored = [f"{mirror.rstrip('/')}/{dataset}/{file_name}"] if mirror else []
    fetch(files[file_name], mirrored, out)


def fetch(remote: RemoteFile, mirrored: list[str], out: Path) -> None:
    """Saves the first good copy, trying the `mirrored` paths or URLs before the public one."""
    if remote.sha256 and out.is_file() and sha256(out) == remote.sha256:
        log.info("%s is there already, and has the catalog's SHA-256", out)
        return
    check_output(out, DATASET)
    failures = []
    for place in (*mirrored, remote.url):
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            on_the_web = place.lower().startswith(("http://", "https://"))
            (_from_server if on_the_web else _from_folder)(place, remote, out)
        except Unavailable as reason:
            failures.append(f"{place}: {reason}")
            log.info("%s", failures[-1])
        except OSError as error:
            raise HubwarpError(
                f"could not write {out.absolute()} ({error.strerror or error}); make room there, "
                "or work in another directory, and run again"
            ) from None
        else:
            for leftover in _leftovers(out):
                leftover.unlink(missing_ok=True)
            log.info("saved %s from %s", out, place)
            return
    kept = any(path.suffix == ".partial" for path in _leftovers(out))
    raise HubwarpError(
        f"could not get {out.name} ({'; '.join(failures)}). Save it as {out.absolute()} yourself, "
        "or set `mirror` to a folder or URL that has it"
        + (". What has arrived is kept, and running again resumes it" if kept else "")
    )


def _leftovers(out: Path) -> list[Path]:
    stem = f".{glob.escape(out.name)}.{'[0-9a-f]' * 12}"
    return [*out.parent.glob(f"{stem}.partial"), *out.parent.glob(f"{stem}.tag")]


def _from_server(url: str, remote: RemoteFile, out: Path) -> None:
    transfer = Transfer(url, out, pinned=bool(remote.sha256))
    transfer.complete()
    fault = _fault_in(transfer.path, remote)
    if fault and transfer.resumed:
        log.info("the pieces of %s do not fit (%s); starting afresh", out.name, fault)
        transfer.discard()
        transfer.complete()
        fault = _fault_in(transfer.path, remote)
    if fault:
        transfer.discard()
        raise Unavailable(fault)
    put_in_place(transfer.path, out, DATASET)


def _from_folder(place: str, remote: RemoteFile, out: Path) -> None:
    as_url = place.lower().startswith("file:")
    path = Path(url2pathname(urlsplit(place).path)) if as_url else user_path(place)
    try:
        source = path.open("rb")
    except OSError as error:
        raise Unavailable(str(error.strerror).lower()) from None
    with source, new_file(out, DATASET) as draft:
        size = path.stat().st_size
        check_room(out.parent, size, f"saving {out.name}")
        with draft.open("wb") as file, progress(out.name, size, "bytes") as advance:
            while chunk := source.read(BLOCK_BYTES):
                advance(file.write(chunk))
        if fault := _fault_in(draft, remote):
            raise Unavailable(fault)


def _fault_in(path: Path, remote: RemoteFile) -> str | None:
    if remote.sha256 is not None:
        return None if sha256(path) == remote.sha256 else "its SHA-256 is not the catalog's"
    try:
        with Archive(path) as archive:
            members = archive.infolist()
            with progress("verify", sum(each.file_size for each in members), "bytes") as advance:
                for member in members:
                    for chunk in archive.chunks(member):
                        advance(len(chunk))
    except HubwarpError:
        return "it is not an intact zip archive"
    return None
