import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from shelfrank.datasets import download

CONTENT = b"judgments" * 1000


@pytest.fixture
def server(monkeypatch):
    """A local server that responds with each fault in `faults`, then with the file."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            http_server.request_count += 1
            fault = http_server.faults.pop(0) if http_server.faults else None
            self.send_response(503 if fault == "unavailable" else 200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(
                {"truncated": CONTENT[:50], "corrupted": CONTENT[::-1]}.get(fault, CONTENT)
            )

    http_server = HTTPServer(("127.0.0.1", 0), Handler)
    http_server.faults, http_server.request_count = [], 0
    threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(download, "BASE_URL", f"http://127.0.0.1:{http_server.server_port}/")
    monkeypatch.setattr(download, "SHA256", {"a.parquet": hashlib.sha256(CONTENT).hexdigest()})
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    yield http_server
    http_server.shutdown()
    http_server.server_close()


def test_download_retries_and_skips_existing_file(server, run_cli, tmp_path):
    server.faults = ["unavailable", "truncated", "corrupted"]
    status, _, stderr = run_cli("download", tmp_path)
    assert status == 0 and "100%" in stderr
    assert (tmp_path / "a.parquet").read_bytes() == CONTENT
    assert run_cli("download", tmp_path)[0] == 0
    assert server.request_count == 4


def test_checksum_mismatch_leaves_no_file(server, run_cli, tmp_path):
    server.faults = ["corrupted"] * 4
    status, _, stderr = run_cli("download", tmp_path)
    assert status == 1 and "SHA256" in stderr.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_existing_file_with_other_checksum_is_preserved(server, run_cli, tmp_path):
    (tmp_path / "a.parquet").write_text("my own sample")
    assert run_cli("download", tmp_path)[0] == 1
    assert (tmp_path / "a.parquet").read_text() == "my own sample"
