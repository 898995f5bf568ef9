import bz2
import gzip
import lzma
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from lfrac import load_dataset
from lfrac.datasets import download
from lfrac.datasets.catalogue import CATALOGUE, Dataset, DatasetUnavailable

TRAIN, TEST = b"+1 1:1 3:2.55 \n-1 2:4 \n", b"-1 1:77\n"
ROWS = [[1, 0, 2.55], [0, 4, 0], [77, 0, 0]]


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A local server with a made-up set of two files, an empty LFRAC_DATA and an empty cache."""
    site = SimpleNamespace(files={"toy": TRAIN, "toy.t": TEST}, asked=[], fault=None, folder=tmp_path / "own")
    finished = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(name := self.path[1:])
            if name not in site.files:
                return self.send_error(404)
            fault = site.fault if name == "toy.t" else None
            self.send_response(200)
            self.send_header("Content-Length", str(len(site.files[name])))
            self.end_headers()
            self.wfile.write(site.files[name][: -2 if fault else None])
            if fault == "stall":
                finished.wait()

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    site.folder.mkdir()
    site.cached = lambda: sorted(path.name for path in (tmp_path / "lfrac" / "v1").rglob("*"))
    monkeypatch.setattr(download, "SITE", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setitem(CATALOGUE, "toy", Dataset(3, 3, 1, ("toy", "toy.t")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("LFRAC_DATA", str(site.folder))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("LFRAC_OFFLINE", raising=False)
    yield site
    finished.set()
    server.shutdown()
    server.server_close()


def test_a_set_is_downloaded_once_with_a_progress_bar(site, capsys):
    for _ in range(2):
        X, y = load_dataset("toy")
        assert X.tolist() == ROWS and y.tolist() == [1, 0, 0]
    assert site.asked == site.cached() == ["toy", "toy.t"]
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("suffix, module", [(".xz", lzma), (".bz2", bz2), (".gz", gzip)])
def test_files_may_be_compressed_and_only_lacking_ones_are_fetched(site, suffix, module):
    (site.folder / f"toy{suffix}").write_bytes(module.compress(TRAIN))
    site.files = {f"toy.t{suffix}": module.compress(TEST)}
    assert load_dataset("toy")[0].tolist() == ROWS
    assert site.cached() == [f"toy.t{suffix}"]


def test_the_users_folder_comes_before_the_cache(site):
    load_dataset("toy")
    (site.folder / "toy.t").write_text("-1 1:5\n")
    assert load_dataset("toy")[0][2, 0] == 5


@pytest.mark.parametrize(
    "content, fault, cause",
    [
        (b"+1 1:7\n", None, "2 positives"),
        (b"-1 4:7\n", None, "4 features"),
        (TEST * 2, None, "4 rows"),
        (b"<html>Please log in</html>", None, "line 3"),
        (None, None, "404"),
        (TEST, "cut", "closed after 6 of 8 bytes"),  # what did arrive has the right shape
        (TEST, "stall", "timed out"),
    ],
)
def test_a_bad_download_keeps_nothing(site, monkeypatch, content, fault, cause):
    site.files, site.fault = {"toy": TRAIN} | ({"toy.t": content} if content else {}), fault
    if fault == "stall":
        monkeypatch.setattr(download, "TIMEOUT", 0.3)
    with pytest.raises(DatasetUnavailable, match=f"{cause}.*put toy and toy.t .*LFRAC_DATA"):
        load_dataset("toy")
    assert site.cached() == []


def test_offline_asks_for_nothing(site, monkeypatch):
    monkeypatch.setenv("LFRAC_OFFLINE", "1")
    with pytest.raises(DatasetUnavailable, match="put toy and toy.t"):
        load_dataset("toy")
    assert site.asked == []


def test_a_wrong_file_of_the_users_is_an_error_and_is_left_alone(site):
    for name in ("toy", "toy.t"):
        (site.folder / name).write_bytes(TRAIN)
    with pytest.raises(ValueError, match="own.*expected 3 rows") as caught:
        load_dataset("toy")
    assert not isinstance(caught.value, DatasetUnavailable)
    assert (site.folder / "toy.t").read_bytes() == TRAIN
