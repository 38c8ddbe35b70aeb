import io

import pytest
from PIL import Image, ImageOps

from cvmlib.errors import InputError
from cvmlib.staging.stager import SHIPPED_MODEL_DIRECTORY, load_stager
from cvmlib.staging.training_hashes import (
    FILE_NAME,
    compute_file_hashes,
    encode_hash_list,
    is_listed,
    read_hash_lists,
)


def compute_hashes(source):
    return compute_file_hashes(source, load_stager())


def test_the_shipped_list_knows_a_training_film_however_it_was_saved(isbi, film):
    listed = read_hash_lists([SHIPPED_MODEL_DIRECTORY])
    training_film = Image.open(min(film.parent.iterdir()))
    width, height = training_film.size
    training_film.reduce(3).save(small := io.BytesIO(), "JPEG", quality=60)
    cropped = ImageOps.mirror(training_film.crop((0, height // 8, width * 7 // 8, height)))
    assert is_listed(compute_hashes(small), listed)
    assert is_listed(compute_hashes(cropped), listed)
    assert not any(is_listed(compute_hashes(unseen), listed) for unseen in isbi.cases["image"])


def test_a_list_is_read_back_and_a_damaged_one_is_named(tmp_path):
    first, second = (
        compute_hashes(Image.effect_mandelbrot((99, 99), (-2, y, 1, 1), 40)) for y in (-1, 0)
    )
    assert not is_listed(first, read_hash_lists([tmp_path]))
    (tmp_path / FILE_NAME).write_bytes(encode_hash_list([first]))
    assert [is_listed(film, read_hash_lists([tmp_path])) for film in (first, second)] == [
        True,
        False,
    ]
    (tmp_path / FILE_NAME).write_text("film 00ff")
    with pytest.raises(InputError, match="damaged"):
        read_hash_lists([tmp_path])
