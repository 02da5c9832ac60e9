"""URLs, storage options and indexes. Every request goes to a server on loopback."""

import os
import pickle
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import xarray
from support import numbered, python, run, write, write_series

import ncfeed


class Handler(BaseHTTPRequestHandler):
    """Ranges of the files in `server.folder`, for those who send `server.token`."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        path = self.server.folder / Path(self.path).name
        self.server.headers_seen.append(self.headers)
        body, headers = b"", {}
        if self.server.token and self.headers["Authorization"] != f"Bearer {self.server.token}":
            status = 403
        elif not path.exists():
            status = 404
        else:
            contents = path.read_bytes()
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            status, body = 206, contents[first : last + 1]
            headers["Content-Range"] = f"bytes {first}-{first + len(body) - 1}/{len(contents)}"
            headers["ETag"] = f'"{hash(contents)}"'
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.token, server.headers_seen = write_series(tmp_path, 2, 3), None, []
        server.endpoint = f"http://127.0.0.1:{server.server_port}"
        server.urls = [f"{server.endpoint}/{name}" for name in ["00.nc", "01.nc"]]
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def assert_plays(series, steps=6):
    with series.frames(device="host") as frames:
        played = [np.array(frame["v"]) for frame in frames]
    np.testing.assert_array_equal(played, [numbered(step) for step in range(steps)])


def test_urls_open_and_come_back_as_text(server, tmp_path):
    storage = {"endpoint": server.endpoint, "anonymous": True, "header": {"X-Own": "1"}}
    series = ncfeed.open([Path("s3://bucket/00.nc"), server.urls[1]], storage=storage)
    assert series.paths == ["s3://bucket/00.nc", server.urls[1]]
    assert [path for path, _ in series.steps().files] == series.paths
    assert_plays(series)
    assert {headers["X-Own"] for headers in server.headers_seen} == {"1"}
    assert ncfeed.open(tmp_path.as_uri()).paths == [tmp_path / "00.nc", tmp_path / "01.nc"]


def test_refusals_have_the_exceptions_of_local_files(server):
    with pytest.raises(FileNotFoundError, match="absent.nc: not found"):
        ncfeed.open(f"{server.endpoint}/absent.nc")
    server.token = "hush"
    with pytest.raises(PermissionError, match="access denied"):
        ncfeed.open(server.urls)
    with pytest.raises(ValueError, match="no storage option regoin"):
        ncfeed.open(server.urls, storage={"regoin": "us-west-2"})
    with pytest.raises(TypeError, match="token cannot be a bytes") as caught:
        ncfeed.open(server.urls, storage={"token": b"hush"})
    assert "hush" not in str(caught.value)


def test_a_pickle_has_no_secret_and_takes_one_again(server):
    server.token = "hush"
    restored = pickle.loads(pickle.dumps(ncfeed.open(server.urls, storage={"token": "hush"})))
    with pytest.raises(PermissionError):
        assert_plays(restored)
    assert_plays(restored.with_storage({"token": "hush"}))


def test_a_callback_renews_a_token(server):
    calls = []

    def credentials():
        calls.append(server.token)
        return {"token": server.token, "expires": datetime.now(UTC) + timedelta(hours=1)}

    server.token = "first"
    series = ncfeed.open(server.urls, storage={"credentials": credentials})
    server.token = "second"
    assert_plays(series)
    assert calls == ["first", "second"]
    with pytest.raises(PermissionError, match="callback.*ZeroDivisionError"):
        ncfeed.open(server.urls, storage={"credentials": lambda: 1 / 0})


def test_a_forked_child_reads_the_series_of_its_parent(server):
    script = """
        import os, sys, numpy as np, ncfeed
        series = ncfeed.open(sys.argv[1:], storage={"credentials": lambda: {"token": "dummy"}})
        def total():
            with series.frames(device="host") as frames:
                return sum(float(np.array(frame["v"]).sum()) for frame in frames)
        expected = total()
        if os.fork() == 0:
            os._exit(int(total() != expected))
        print(os.wait()[1], total() == expected)
    """
    assert run(python(script, *server.urls)).stdout.split() == ["0", "True"]


def test_an_index_opens_with_no_request_and_a_series_refreshes(server, tmp_path):
    index = tmp_path / "remote.ncfeed"
    ncfeed.open(server.urls, index=index, storage={"hedge": False})
    server.headers_seen.clear()
    series = ncfeed.open(index)
    assert len(series) == 6 and not server.headers_seen
    assert_plays(series)

    local = ncfeed.open(tmp_path)
    os.rename(write(tmp_path / ".new", range(6, 8)), tmp_path / "02.nc")
    assert_plays(local.refresh(), 8)
    assert len(local) == 6


def test_read_and_the_xarray_engine_take_urls(server):
    wanted = [numbered(step) for step in range(6)]
    np.testing.assert_array_equal(ncfeed.open(server.urls).read(steps=[5, 0]), wanted[::-5])
    server.token = "secret"
    storage = {"header": {"Authorization": "Bearer secret"}}
    dataset = xarray.open_dataset(server.urls, engine="ncfeed", storage=storage, chunks={})
    np.testing.assert_array_equal(dataset.copy(deep=True)["v"], wanted)
