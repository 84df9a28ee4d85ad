import functools
import hashlib
import http.server
import threading
import zipfile

import pytest

from hubwarp.datasets.catalog import RemoteFile
from hubwarp.datasets.download import download, fetch
from hubwarp.errors import HubwarpError

CONTENT = b"edges\n" * 1000
HASH = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Serves `tmp_path` on loopback, and yields its URL and the paths asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "good").write_bytes(CONTENT)
    (tmp_path / "bad").write_bytes(b"<html>moved</html>")
    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.mark.parametrize("mirror", ["{folder}/good", "file://{folder}/good", "{url}/good"])
def test_a_mirror_spares_the_public_address(site, tmp_path, mirror):
    url, asked = site
    fetch(
        RemoteFile(f"{url}/public", HASH),
        [mirror.format(url=url, folder=tmp_path)],
        tmp_path / "out",
    )
    assert (tmp_path / "out").read_bytes() == CONTENT
    assert "/public" not in asked


@pytest.mark.parametrize("mirror", ["{folder}/bad", "{folder}/absent", "{url}/absent"])
def test_a_mirror_without_a_good_copy_is_passed_over(site, tmp_path, mirror):
    url, _ = site
    fetch(
        RemoteFile(f"{url}/good", HASH), [mirror.format(url=url, folder=tmp_path)], tmp_path / "out"
    )
    assert (tmp_path / "out").read_bytes() == CONTENT


def test_failure_names_each_place_and_where_to_put_the_file(site, tmp_path):
    url, out = site[0], tmp_path / "set/file"
    with pytest.raises(HubwarpError) as caught:
        fetch(RemoteFile(f"{url}/bad", HASH), [f"{url}/absent"], out)
    for part in ("/absent: HTTP status 404", "/bad: its SHA-256", f"Save it as {out}"):
        assert part in str(caught.value)
    assert list(out.parent.iterdir()) == []


def test_an_archive_without_a_hash_is_checked_by_its_own_sums(site, tmp_path):
    (folder := tmp_path / "ogbn-arxiv").mkdir()
    with zipfile.ZipFile(folder / "arxiv.zip", "w") as archive:
        archive.writestr("member", CONTENT)
    download("ogbn-arxiv", "arxiv.zip", tmp_path / "out", f"{site[0]}/")
    (tmp_path / "flipped").write_bytes(
        (tmp_path / "out").read_bytes().replace(b"edges", b"edgez", 1)
    )
    with pytest.raises(HubwarpError, match="not an intact zip"):
        fetch(RemoteFile(f"{site[0]}/flipped"), [], tmp_path / "second")
