import gzip
import hashlib
import os
import re
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bnnbench.cli import main
from bnnbench.datasets.download import DownloadError, download
from bnnbench.datasets.labelled.catalogue import MAKERS, Maker
from bnnbench.datasets.uci import UCI_SETS, UciSet, fetch_uci

CONTENT = gzip.compress(b"1 2\n3 4\n", mtime=0)
WRONG = CONTENT[::-1]
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Scripted(BaseHTTPRequestHandler):
    """Answers each request with the next of the server's replies."""

    def do_GET(self):
        reply = self.server.replies.pop(0)
        if reply == "silence":
            self.rfile.read()  # until the client gives up
        elif isinstance(reply, int):
            self.send_error(reply)
        else:
            self.send_response(200)
            if reply == CONTENT and "gzip" in self.headers["Accept-Encoding"]:
                self.send_header("Content-Encoding", "gzip")  # as some do for any .gz file
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def no_proxy_or_pauses(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(time, "sleep", lambda seconds: None)


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/data.txt"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("failure", [503, 429, CONTENT[:3], WRONG])
def test_a_passing_failure_is_retried(tmp_path, server, failure):
    server.replies = [failure, failure, CONTENT]
    download(server.url, tmp_path / "new" / "a.txt", SHA256)
    assert (tmp_path / "new" / "a.txt").read_bytes() == CONTENT


def test_a_silent_server_times_out(tmp_path, server):
    server.replies = ["silence"]
    with pytest.raises(DownloadError, match="timed out"):
        download(server.url, tmp_path / "a.txt", SHA256, attempts=1, timeout=0.1)


def test_a_missing_file_is_reported_as_the_server_did(tmp_path, server):
    server.replies = [404] * 4
    with pytest.raises(DownloadError, match=r"after 4 attempts: 404 .*Not Found"):
        download(server.url, tmp_path / "a.txt", SHA256)


def test_others_may_read_a_download_as_they_may_any_new_file(tmp_path, server):
    server.replies = [CONTENT]
    download(server.url, tmp_path / "a.txt", SHA256)
    (tmp_path / "plain").touch()
    assert (tmp_path / "a.txt").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_wrong_content_is_never_written(tmp_path, server):
    server.replies = [WRONG] * 4
    with pytest.raises(DownloadError, match=f"after 4 attempts: .* expected {SHA256}"):
        download(server.url, tmp_path / "a.txt", SHA256)
    assert list(tmp_path.iterdir()) == []


def test_offline_the_error_names_the_address_and_the_place(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url, path = f"http://127.0.0.1:{not_listening.getsockname()[1]}/a", tmp_path / "a.txt"
        with pytest.raises(
            DownloadError, match=f"{re.escape(url)} .*refused.* at {re.escape(str(path))}"
        ):
            download(url, path, SHA256, attempts=1, timeout=1)


def test_a_uci_set_is_downloaded_once_and_checked_every_time(tmp_path, server, monkeypatch):
    monkeypatch.setitem(UCI_SETS, "tiny", UciSet(2, 1, 1, server.url, SHA256))
    server.replies = [CONTENT, 404]
    path = fetch_uci("tiny", tmp_path)
    assert path == tmp_path / "uci" / "tiny.txt" == fetch_uci("tiny", tmp_path)
    assert path.read_bytes() == CONTENT

    path.write_bytes(b"edited")
    with pytest.raises(DownloadError, match=r"tiny\.txt has the SHA-256 .* Move it away"):
        fetch_uci("tiny", tmp_path)
    assert path.read_bytes() == b"edited"
    assert server.replies == [404]


@pytest.mark.parametrize("checksum", [hashlib.md5(CONTENT).hexdigest(), SHA256])
def test_a_makers_file_is_fetched_once(server, tmp_path, monkeypatch, checksum):
    address = server.url.removesuffix("data.txt")
    monkeypatch.setitem(MAKERS, "mnist", Maker("MNIST", address, {"data.gz": checksum}, {}))
    server.replies = [WRONG, CONTENT]
    for _ in range(2):
        main(["download", "mnist", "--config", f"data_dir={tmp_path}"])
    assert (tmp_path / "mnist" / "data.gz").read_bytes() == CONTENT and not server.replies


def test_every_makers_file_has_a_checksum():
    checksums = [checksum for maker in MAKERS.values() for checksum in maker.checksums.values()]
    assert all(re.fullmatch("[0-9a-f]{32}|[0-9a-f]{64}", checksum) for checksum in checksums)


def test_only_a_download_imports_pooch():
    script = "import sys, bnnbench.datasets.download; assert 'pooch' not in sys.modules"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
