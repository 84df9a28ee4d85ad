import gzip
import hashlib
import io
import random
import resource
import shutil
import socket
import subprocess
import sys
import time
import zipfile
from dataclasses import replace

import pytest

from hubwarp.data.catalog import catalog
from hubwarp.data.catalog.catalog import RemoteFile
from hubwarp.data.catalog.download import download, fetch
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from loopback import serving

CONTENT = random.Random(0).randbytes(2**20)
HASH = hashlib.sha256(CONTENT).hexdigest()
PART = 2**18
PAGE = b"\n<!DOCTYPE html><title>Sign in</title>"


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr("hubwarp.data.catalog.transfer.sleep", (taken := []).append)
    return taken


@pytest.fixture
def site(tmp_path, monkeypatch, pauses):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "good").write_bytes(CONTENT)
    (tmp_path / "bad").write_bytes(CONTENT[::-1])
    (tmp_path / "page").write_bytes(PAGE)
    with serving(tmp_path) as site:
        site.good, site.out = RemoteFile(f"{site.url}/good", HASH), tmp_path / "set/file"
        yield site


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("member", content)
    return packed.getvalue()


def saved(site):
    """The file, once it is seen to be all that its folder holds."""
    assert {path.name for path in site.out.parent.iterdir()} == {site.out.name, ".hubwarp"}
    return site.out.read_bytes()


def ranges(site):
    return [wanted for _, wanted in site.asked]


def interrupt(site, remote):
    """Leaves the first part of a file, as an invocation that failed does, and returns its path."""
    site.faults += [{"cut": PART}, {"status": 403}]
    with pytest.raises(HubwarpError, match="running again resumes it"):
        fetch(remote, [], site.out)
    site.asked.clear()
    (partial,) = site.out.parent.glob(".*.partial")
    assert not site.out.exists()
    return partial


@pytest.mark.parametrize("mirror", ["{folder}/good", "file://{folder}/good", "{url}/good"])
def test_a_mirror_spares_the_public_address(site, tmp_path, mirror):
    mirror = mirror.format(url=site.url, folder=tmp_path)
    fetch(RemoteFile(f"{site.url}/public", HASH), [mirror], site.out)
    assert saved(site) == CONTENT
    assert "/public" not in dict(site.asked)


@pytest.mark.parametrize(
    "mirror", ["{folder}/bad", "{folder}/absent", "{folder}", "{url}/absent", "http://[/x"]
)
def test_a_mirror_without_a_good_copy_is_passed_over(site, tmp_path, mirror):
    fetch(site.good, [mirror.format(url=site.url, folder=tmp_path)], site.out)
    assert saved(site) == CONTENT


@pytest.mark.parametrize(
    ("path", "says"),
    [("absent", "HTTP status 404"), ("bad", "its SHA-256 is not"), ("page", "it is a web page")],
)
def test_a_lasting_fault_is_named_and_not_retried(site, path, says):
    with pytest.raises(HubwarpError, match=f"{site.url}/{path}: {says}"):
        fetch(RemoteFile(f"{site.url}/{path}", HASH), [], site.out)
    assert len(site.asked) == 1
    assert list(site.out.parent.iterdir()) == []


def test_offline_the_error_names_the_file_its_address_and_where_to_put_it(site, pauses):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/file"
        with pytest.raises(HubwarpError) as caught:
            fetch(RemoteFile(url, HASH), [f"{site.url}/absent"], site.out)
    for part in ("get file", "/absent: HTTP", f"{url}: the connection", f"Save it as {site.out}"):
        assert part in str(caught.value)
    assert pauses == [1]


@pytest.mark.parametrize("tags", [True, False])
def test_a_connection_that_is_cut_again_and_again_resumes_each_time(site, tags):
    site.tags, site.faults = tags, [{"cut": 2**17}] * 7
    fetch(site.good, [], site.out)
    assert saved(site) == CONTENT
    assert ranges(site) == [None, *(f"bytes={n * 2**17}-" for n in range(1, 8))]


def test_a_stalled_connection_is_given_up_and_resumed(site, monkeypatch):
    monkeypatch.setattr("hubwarp.data.catalog.transfer._TIMEOUT_SECONDS", 0.5)
    site.faults = [{"cut": PART, "hang": True}]
    fetch(site.good, [], site.out)
    assert (saved(site), ranges(site)[-1]) == (CONTENT, f"bytes={PART}-")


def test_a_server_without_ranges_starts_again(site):
    site.ranges, site.faults = False, [{"cut": PART}] * 2
    fetch(site.good, [], site.out)
    assert (saved(site), len(site.asked)) == (CONTENT, 3)


@pytest.mark.parametrize("fault", [{"status": 503}, {"cut": PART}])
def test_retries_back_off_and_end(site, pauses, fault):
    site.ranges, site.faults = False, [fault] * 50
    with pytest.raises(HubwarpError, match=r"status 503|connection failed"):
        fetch(site.good, [], site.out)
    assert pauses == [1, 2, 4, 8, 16]


def test_a_busy_server_sets_the_pause_within_a_limit(site, pauses):
    site.faults = [{"status": 429, "set": {"Retry-After": wait}} for wait in (7, 9000, "noon")]
    fetch(site.good, [], site.out)
    assert (saved(site), pauses) == (CONTENT, [7, 60, 4])


def test_a_killed_download_resumes_in_the_next_process(site):
    site.faults = [{"cut": PART, "hang": True}]
    code = "import sys, pathlib; from hubwarp.data.catalog.download import *; "
    code += "fetch(RemoteFile(*sys.argv[1:3]), [], pathlib.Path(sys.argv[3]))"
    with subprocess.Popen([sys.executable, "-c", code, site.good.url, HASH, site.out]) as child:
        while child.poll() is None and not any(
            path.stat().st_size == PART for path in site.out.parent.glob(".*.partial")
        ):
            time.sleep(0.02)
        child.kill()
    assert not site.out.exists()
    fetch(site.good, [], site.out)
    assert (saved(site), ranges(site)) == (CONTENT, [None, f"bytes={PART}-"])


@pytest.mark.parametrize(
    ("left", "requests"),
    [(CONTENT, 1), (bytes(PART), 2), (CONTENT[::-1], 2), (CONTENT + b"more", 2)],
    ids=["whole", "foreign", "foreign and whole", "too long"],
)
def test_whatever_the_partial_file_holds_the_result_is_right(site, left, requests):
    interrupt(site, site.good).write_bytes(left)
    fetch(site.good, [], site.out)
    assert (saved(site), len(site.asked)) == (CONTENT, requests)


def test_an_answer_from_another_offset_is_not_appended(site):
    interrupt(site, site.good)
    site.faults = [{"shift": 5}]
    fetch(site.good, [], site.out)
    assert (saved(site), ranges(site)) == (CONTENT, [f"bytes={PART}-", None])


@pytest.mark.parametrize("lacks", ["nothing", "heeds_if_range", "tags"])
@pytest.mark.parametrize("whole", [False, True])
def test_an_archive_that_has_changed_is_fetched_anew(site, tmp_path, lacks, whole):
    setattr(site, lacks, False)
    (tmp_path / "a.zip").write_bytes(old := zipped(CONTENT))
    partial = interrupt(site, remote := RemoteFile(f"{site.url}/a.zip"))
    if whole:
        partial.write_bytes(old)
    (tmp_path / "a.zip").write_bytes(new := zipped(CONTENT[::-1]))
    fetch(remote, [], site.out)
    assert saved(site) == new


def test_a_web_page_or_a_bad_mirror_does_not_cost_what_has_arrived(site):
    interrupt(site, site.good)
    site.faults = [{"content": PAGE}]
    with pytest.raises(HubwarpError, match="web page"):
        fetch(site.good, [], site.out)
    fetch(site.good, [f"{site.url}/bad"], site.out)
    assert (saved(site), site.asked[-1]) == (CONTENT, ("/good", f"bytes={PART}-"))


@pytest.mark.parametrize("name", ["edges.txt", "edges.txt.gz"])
def test_gzip_on_the_wire_is_undone_unless_it_is_the_file(site, name):
    packed, site.out = gzip.compress(CONTENT), site.out.with_name(name)
    wanted = packed if name.endswith(".gz") else CONTENT
    site.faults = [{"content": packed, "set": {"Content-Encoding": "gzip"}}]
    fetch(RemoteFile(site.good.url, hashlib.sha256(wanted).hexdigest()), [], site.out)
    assert saved(site) == wanted


def test_a_disk_without_room_is_reported_before_the_download(site, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    for mirrored in ([], [str(tmp_path / "good")]):
        with pytest.raises(HubwarpError, match=r"1,048,576 more bytes.* has 1,000 free; make room"):
            fetch(site.good, mirrored, site.out)


def test_a_disk_that_fills_up_keeps_what_has_arrived(site):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (PART, limits[1]))
    try:
        with pytest.raises(HubwarpError, match=r"could not write .*set/file .*make room"):
            fetch(site.good, [], site.out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    fetch(site.good, [], site.out)
    assert (saved(site), ranges(site)) == (CONTENT, [None, f"bytes={PART}-"])


def test_progress_counts_on_from_what_has_arrived(site, monkeypatch):
    interrupt(site, site.good)
    monkeypatch.setattr("hubwarp.progress._SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(log, "info", lambda text, *values: lines.append(text % values))
    lines = []
    fetch(site.good, [], site.out)
    counts = [line for line in lines if line.startswith("file: ")]
    assert counts[0] == "file: 262,144 of 1,048,576 bytes"
    assert counts[-1] == "file: 1,048,576 of 1,048,576 bytes"


def test_an_archive_without_a_hash_is_checked_by_its_own_sums(site, tmp_path, monkeypatch):
    public = {"arxiv.zip": RemoteFile(f"{site.url}/public")}
    monkeypatch.setattr("hubwarp.data.catalog.download.remote_files", lambda _: public)
    (file := tmp_path / "ogbn-arxiv/arxiv.zip").parent.mkdir()
    file.write_bytes(intact := zipped(b"edges\n" * 1000))
    download("ogbn-arxiv", "arxiv.zip", site.out, f"{site.url}/")
    for damaged in (intact.replace(b"edges", b"edgez", 1), intact[:-30]):
        file.write_bytes(damaged)
        with pytest.raises(HubwarpError, match="not an intact zip"):
            download("ogbn-arxiv", "arxiv.zip", site.out, site.url)
    assert saved(site) == intact


@pytest.fixture
def elsewhere(site, tmp_path, monkeypatch):
    """A zip's plain URL on another host. The loopback server answers for that host, as a proxy."""
    monkeypatch.setenv("http_proxy", site.url)
    (file := tmp_path / "http:/elsewhere.invalid/set.zip").parent.mkdir(parents=True)
    file.write_bytes(zipped(b"edges\n"))
    return "http://elsewhere.invalid/set.zip"


def test_a_file_without_a_hash_is_not_fetched_over_plain_http(site, elsewhere):
    with pytest.raises(HubwarpError, match=r"elsewhere\.invalid would send it over plain HTTP"):
        fetch(RemoteFile(f"{site.url}/absent"), [elsewhere], site.out)
    assert [path for path, _ in site.asked] == ["/absent"]


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_file_without_a_hash_is_not_taken_after_a_redirect_to_plain_http(
    site, tmp_path, elsewhere, comes_back
):
    (tmp_path / "other.zip").write_bytes(zipped(b"other edges\n"))
    places = [elsewhere, f"{site.url}/other.zip"] if comes_back else [elsewhere]
    site.faults += [{"status": 302, "set": {"Location": place}} for place in places]
    with pytest.raises(HubwarpError, match=r"elsewhere\.invalid would send it over plain HTTP"):
        fetch(RemoteFile(f"{site.url}/public"), [], site.out)
    assert list(site.out.parent.iterdir()) == []


def test_a_file_with_a_hash_may_come_over_plain_http(site, elsewhere):
    site.faults.append({"status": 302, "set": {"Location": elsewhere}})
    site.faults.append({"content": CONTENT})
    fetch(site.good, [], site.out)
    assert saved(site) == CONTENT


def test_every_public_address_is_https():
    urls = [file.url for name in catalog.names() for file in catalog.remote_files(name).values()]
    assert len(urls) > len(catalog.names())
    assert [url for url in urls if not url.startswith("https://")] == []


@pytest.mark.parametrize("place", ["ogbn-arxiv/arxiv.zip", "ogbl-collab/collab.zip"])
def test_another_intact_zip_is_not_taken_for_an_ogb_archive_with_a_hash(site, tmp_path, place):
    name, file = place.split("/")
    (tmp_path / "other.zip").write_bytes(zipped(b"edges\n"))
    remote = replace(catalog.remote_files(name)[file], url=f"{site.url}/other.zip")
    with pytest.raises(HubwarpError, match="its SHA-256 is not the catalog's"):
        fetch(remote, [], site.out)


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_users_file_is_not_replaced(site, tmp_path, mirrored):
    site.out.parent.mkdir()
    site.out.write_text("mine")
    with pytest.raises(HubwarpError, match="this command did not write"):
        fetch(site.good, [str(tmp_path / "good")] if mirrored else [], site.out)
    assert site.out.read_text() == "mine"
    assert site.asked == []


def test_a_file_that_is_there_with_its_hash_is_not_fetched_again(site):
    site.out.parent.mkdir()
    site.out.write_bytes(CONTENT)
    fetch(site.good, [], site.out)
    assert site.asked == []
