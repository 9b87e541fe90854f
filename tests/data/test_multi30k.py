import gzip
import hashlib
import http.server
import threading

import pytest

from natjax import UserError
from natjax.data import multi30k
from natjax.data.sources import open_corpus


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A stand-in corpus on loopback. Gives the files it serves and the names asked for."""
    files = {name: gzip.compress(f"{name}\n".encode()) for name in multi30k.SHA256}
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(name := self.path[1:])
            self.send_response(200 if name in files else 404)
            self.end_headers()
            self.wfile.write(files.get(name, b""))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(multi30k, "URL", f"http://127.0.0.1:{httpd.server_port}")
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        monkeypatch.setattr(multi30k, "SHA256", hashes)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield files, requests
        httpd.shutdown()


def test_it_is_downloaded_once_and_a_damaged_copy_again(server, tmp_path):
    _, requests = server
    assert [*open_corpus("multi30k", None).train()] == [("train.de.gz", "train.en.gz")]
    assert len(requests) == 6
    (tmp_path / "natjax" / "multi30k" / "val.en.gz").write_bytes(b"damaged")
    assert open_corpus("multi30k", "en-de").val.sources == ["val.en.gz"]
    assert requests[6:] == ["val.en.gz"]


def test_a_wrong_or_missing_download_is_refused_and_not_kept(server, tmp_path):
    files, _ = server
    files["train.de.gz"] = gzip.compress(b"other text\n")
    with pytest.raises(UserError, match=r"train\.de\.gz does not match its SHA-256"):
        open_corpus("multi30k", None)
    del files["train.de.gz"]
    with pytest.raises(UserError, match=r"Cannot download .* 404"):
        open_corpus("multi30k", None)
    assert not list(tmp_path.rglob("train.de*"))


def test_the_hashes_are_those_of_the_real_files(corpora):
    for name, expected in multi30k.SHA256.items():
        assert hashlib.sha256((corpora / "multi30k" / name).read_bytes()).hexdigest() == expected
