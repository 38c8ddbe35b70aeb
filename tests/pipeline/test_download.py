import hashlib
import io
import re
import socket
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from cvmlib.errors import InputError
from cvmlib.pipeline import download, launch, transfer
from cvmlib.pipeline.download import AARIZ, Remote, fetch_sources, read_origins

CHUNK = 2**16
BIG = np.random.default_rng(0).bytes(8 * CHUNK)


@pytest.fixture
def origin(monkeypatch):
    """A server on loopback with `files`. It first plays `script`: for each request a status with
    headers, or how many bytes to send before it breaks off. It lists `asked` and `ranges`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    files = {"/a": b"first", "/b": b"second", "/big": BIG}
    state = SimpleNamespace(files=files, script=[], resumes=True, asked=[], ranges=[], waits=[])
    monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=state.waits.append))

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, headers, body=b"", cut=None):
            self.send_response(status)
            for header in ({"Content-Length": len(body)} | headers).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body[:cut])

        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            state.asked.append(self.path)
            state.ranges.append(start)
            step, body = state.script.pop(0) if state.script else None, state.files.get(self.path)
            if isinstance(step, tuple):
                self.answer(*step)
            elif body is None:
                self.answer(404, {})
            elif not (start and state.resumes):
                self.answer(200, {}, body, step)
            elif start >= len(body):
                self.answer(416, {})
            else:
                span = f"bytes {start}-{len(body) - 1}/{len(body)}"
                self.answer(206, {"Content-Range": span}, body[start:], step)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        state.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield state
        server.shutdown()


def get(directory, sources, mirror=None):
    return fetch_sources(
        directory / "data", mirror=mirror, sources=sources, staging=directory / "kept"
    )


def listing(directory):
    return {
        p.relative_to(directory).as_posix(): p.read_bytes()
        for p in directory.rglob("*")
        if p.is_file()
    }


def two_files(origin):
    first = Remote(f"{origin.url}/a", hashlib.sha256(b"first").hexdigest())
    return {"set": {"in/a.txt": first, "b.txt": Remote(f"{origin.url}/b")}}


def test_a_source_is_downloaded_once(tmp_path, origin):
    assert get(tmp_path, two_files(origin)) == get(tmp_path, two_files(origin)) == {}
    assert listing(tmp_path) == {"data/set/in/a.txt": b"first", "data/set/b.txt": b"second"}
    assert origin.asked == ["/a", "/b"]


def test_other_bytes_than_the_pinned_ones_are_refused(tmp_path, origin):
    origin.files["/a"] = b"changed"
    assert "SHA256" in get(tmp_path, two_files(origin))["set"]
    assert listing(tmp_path) == {}


def big_file(origin, **options):
    return {"set": {"big": Remote(f"{origin.url}/big", hashlib.sha256(BIG).hexdigest(), **options)}}


def test_a_download_that_breaks_often_goes_on_from_where_it_was(tmp_path, origin):
    redirect = (302, {"Location": "/signed"})
    origin.files["/signed"], origin.script = BIG, [redirect, CHUNK] * 7
    assert get(tmp_path, big_file(origin)) == {}
    assert listing(tmp_path) == {"data/set/big": BIG}
    assert origin.asked == ["/big", "/signed"] * 7 + ["/big"]
    assert origin.ranges[1::2] == [n * CHUNK for n in range(7)]


def test_the_next_run_resumes_and_asks_for_no_whole_file_again(tmp_path, origin):
    sources = {"set": two_files(origin)["set"] | big_file(origin)["set"]}
    origin.script = [None, None, CHUNK, (403, {})]
    assert "403" in get(tmp_path, sources)["set"]
    assert not (tmp_path / "data/set").exists()
    assert get(tmp_path, sources) == {}
    assert (origin.asked[4:], origin.ranges[4:]) == (["/big"], [CHUNK])
    assert (tmp_path / "data/set/big").read_bytes() == BIG


def test_a_host_that_ignores_ranges_gives_the_whole_file_or_is_given_up(tmp_path, origin):
    origin.resumes, origin.script = False, [CHUNK] * (transfer.MAX_ATTEMPTS + 1)
    assert "set" in get(tmp_path, big_file(origin))
    assert get(tmp_path, big_file(origin)) == {}
    assert listing(tmp_path) == {"data/set/big": BIG}


@pytest.mark.parametrize(("part", "failed"), [(BIG, False), (b"wrong", True)], ids=["all", "bad"])
def test_a_part_that_was_left_never_blocks_two_runs(tmp_path, origin, part, failed):
    (tmp_path / "kept/set").mkdir(parents=True)
    (tmp_path / "kept/set/big.part").write_bytes(part)
    assert bool(get(tmp_path, big_file(origin))) == failed
    assert get(tmp_path, big_file(origin)) == {}
    assert listing(tmp_path) == {"data/set/big": BIG}


def test_a_busy_host_is_waited_for_as_long_as_it_asks(tmp_path, origin):
    past = {"Retry-After": "Mon, 01 Jan 2001 00:00:00 GMT"}
    origin.script = [(202, {}), (503, {}), (429, {"Retry-After": 7}), (429, {}), (403, past)]
    assert get(tmp_path, big_file(origin)) == {}
    assert origin.waits == [1, 2, 7, 60, 0]


@pytest.mark.parametrize("answer", [(202, {}), (429, {"Retry-After": 3600})])
def test_a_host_that_stays_busy_is_named_and_leaves_no_data(tmp_path, origin, answer):
    origin.script = [answer] * 20
    assert f"answered {answer[0]}" in get(tmp_path, two_files(origin))["set"]
    assert sum(origin.waits) <= 31 and not (tmp_path / "data/set").exists()


@pytest.mark.parametrize("status", [202, 403])
def test_the_second_address_stands_in_for_the_first(tmp_path, origin, status):
    origin.files["/api"], origin.script = BIG, [(status, {})]
    assert get(tmp_path, big_file(origin, other_urls=(f"{origin.url}/api",))) == {}
    assert origin.asked == ["/big", "/api"]


def test_with_no_network_nothing_is_waited_for(tmp_path, origin):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        remote = Remote(f"http://127.0.0.1:{deaf.getsockname()[1]}/a")
        assert "set" in get(tmp_path, {"set": {"a": remote}})
    assert origin.waits == []


def test_a_picture_hash_admits_a_copy_saved_anew_and_nothing_else(tmp_path, origin):
    def jpeg(seed, quality):
        greys = np.random.default_rng(seed).integers(256, size=(16, 16), dtype=np.uint8)
        Image.fromarray(greys).resize((128, 128)).save(out := io.BytesIO(), "JPEG", quality=quality)
        return out.getvalue()

    pinned = download.compute_picture_hash(io.BytesIO(jpeg(0, 88)))
    sources = {"set": {"a.jpg": Remote(f"{origin.url}/a", picture_hash=pinned)}}
    for wrong in (jpeg(1, 95), jpeg(0, 95)[:2000], b"<html>Too many requests</html>"):
        origin.files["/a"] = wrong
        assert "set" in get(tmp_path, sources)
        assert listing(tmp_path) == {}
    origin.files["/a"] = jpeg(0, 95)
    assert get(tmp_path, sources) == {}


def test_one_failed_source_does_not_stop_the_next(tmp_path, origin):
    failures = get(tmp_path, {"gone": {"c": Remote(f"{origin.url}/c")}, **two_files(origin)})
    assert "404" in failures["gone"]
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["set"]


def test_the_mirror_comes_before_the_origin(tmp_path, origin):
    (tmp_path / "mirror/set").mkdir(parents=True)
    (tmp_path / "mirror/set/a.txt").write_bytes(b"mirrored")
    assert get(tmp_path, two_files(origin), tmp_path / "mirror") == {}
    assert listing(tmp_path / "data") == {"set/a.txt": b"mirrored"}
    assert origin.asked == []


@pytest.mark.parametrize(("inner", "outer"), [("", ""), ("Aariz/", "Aariz/"), ("x/Dataset/", "x/")])
def test_the_archive_unpacks_from_any_inner_folder(tmp_path, origin, inner, outer):
    expected = {"train/Cephalograms/a.png": b"a", "test/Cephalograms/b.bmp": b"b"}
    table, archive = "cephalogram_machine_mappings.csv", io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr(outer + table, b"table")
        for name, content in expected.items():
            packed.writestr(inner + name, content)
    origin.files["/zip"] = archive.getvalue()
    assert get(tmp_path, {"aariz": {AARIZ: Remote(f"{origin.url}/zip")}}) == {}
    assert listing(tmp_path / "data/aariz") == expected | {table: b"table"}


def test_every_origin_is_pinned():
    sources = read_origins()
    counts = {name: len(files) for name, files in sources.items()}
    assert counts == {"aariz": 1, "aariz-crops": 370, "cvm900": 14, "isbi2015": 68}
    for name, files in sources.items():
        for path, remote in files.items():
            assert len(remote.picture_hash if name == "aariz-crops" else remote.sha256) == 64
            assert name == "aariz" or re.search(f"/[0-9a-f]{{40}}/(.*/)?{path}$", remote.url)


@pytest.fixture
def no_data(tmp_path, origin, monkeypatch):
    monkeypatch.setenv("CVM_DATA_MIRROR", "")
    monkeypatch.setattr("cvmlib.study.paths.ROOT", tmp_path)
    monkeypatch.setattr(download, "read_origins", lambda: {"aariz": {AARIZ: Remote(origin.url)}})
    monkeypatch.chdir(tmp_path)


def test_with_no_data_quick_says_that_it_runs_on_phantoms(no_data, capsys):
    assert launch.choose_cohort(None, "public", "quick") == "phantom"
    assert "SYNTHETIC" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("asked", "profile"), [("public", "quick"), (None, "full"), ("a.csv", "quick")]
)
def test_phantoms_never_stand_in_for_a_cohort_that_was_asked_for(no_data, asked, profile):
    with pytest.raises(InputError):
        launch.choose_cohort(asked, "public", profile)


def test_a_folder_named_like_a_built_in_cohort_is_not_mistaken_for_it(no_data, tmp_path):
    (tmp_path / "phantom").mkdir()
    assert launch.choose_cohort("./phantom", "public", "quick") == str(
        tmp_path.resolve() / "phantom"
    )
    with pytest.raises(InputError, match=r"write \./phantom"):
        launch.choose_cohort("phantom", "public", "quick")
