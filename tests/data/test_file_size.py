from types import SimpleNamespace

import pytest

from cvmlib.data.file_size import MAX_IMAGE_BYTES, check_file_size
from cvmlib.data.images import open_film, read_film
from cvmlib.errors import InputError


def create_sparse_file(path, byte_count):
    with path.open("wb") as stream:
        stream.truncate(byte_count)
    return path


def test_a_file_is_refused_by_name_only_above_the_limit(tmp_path):
    check_file_size(create_sparse_file(tmp_path / "scan.json", 100_000_000))
    message = r"scan\.json has 100,000,001 bytes, over the limit of 100 MB"
    with pytest.raises(InputError, match=message):
        check_file_size(create_sparse_file(tmp_path / "scan.json", 100_000_001))


@pytest.mark.parametrize("read", [open_film, read_film])
def test_an_oversized_film_is_refused_before_it_is_read(tmp_path, read):
    path = create_sparse_file(tmp_path / "film.jpg", MAX_IMAGE_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 500 MB"):
        read(path)


def test_an_oversized_open_file_is_refused_and_keeps_its_position(tmp_path):
    with create_sparse_file(tmp_path / "film.jpg", MAX_IMAGE_BYTES + 1).open("rb") as stream:
        with pytest.raises(InputError, match="over the limit of 500 MB"):
            read_film(stream)
        assert stream.tell() == 0


def test_a_stream_that_cannot_seek_is_read_only_up_to_the_limit(monkeypatch):
    monkeypatch.setattr("cvmlib.data.images.MAX_IMAGE_BYTES", 2_000_000)
    with pytest.raises(InputError, match="over the limit of 2 MB"):
        open_film(SimpleNamespace(read=bytes))
