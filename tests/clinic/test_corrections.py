import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from cvmlib.clinic.cohort import list_cohort_files, read_cohort
from cvmlib.clinic.corrections import Correction, film_key, load_corrections, save_correction
from cvmlib.errors import InputError

#: Files like this one are in users' hands: never edit it.
FORMAT_1 = Path(__file__).with_name("corrections-format-1.json")
MODEL = Correction.from_model("a.png", (160, 120), np.arange(26.0).reshape(13, 2))


def test_format_1_is_read_and_written_unchanged(tmp_path):
    ((key, correction),) = load_corrections(FORMAT_1).items()
    assert key == film_key(b"abc")
    assert correction.corrected() == {"C2p": (64.25, 34.5)}
    assert correction.array()[:2].tolist() == [[64.25, 34.5], [68, 35]]
    save_correction(tmp_path / "c.json", key, correction)
    assert json.loads((tmp_path / "c.json").read_bytes()) == json.loads(FORMAT_1.read_bytes())


def test_a_cohort_takes_only_the_moved_points_even_of_a_renamed_film(tmp_path, write_films):
    image, path = write_films("CS2/a.png"), tmp_path / "corrections.json"
    save_correction(path, film_key(image.read_bytes()), MODEL.moved("C2d", 50, 60))
    image.rename(image.with_name("b.png"))
    cohort = read_cohort(tmp_path)
    assert cohort.landmarks[0, 1].tolist() == [50, 60]
    assert np.isfinite(cohort.landmarks).sum() == 2
    assert cohort.cases["corrected"].tolist() == [1]
    assert path in list_cohort_files(tmp_path)


def test_a_correction_overrides_the_table_and_an_orphan_is_reported(
    tmp_path, write_films, write_table, run_check
):
    key, path = film_key(write_films("a.png")), tmp_path / "corrections.json"
    labels = write_table("file,stage,C2p_x,C2p_y,C2d_x,C2d_y\na,3,30,40,35,45\n")
    save_correction(path, key, MODEL.moved("C2d", 50, 60))
    save_correction(path, film_key(b"gone"), MODEL)
    assert read_cohort(labels).landmarks[0, :2].tolist() == [[30, 40], [50, 60]]
    assert "no film matches" in run_check(labels)[2]


def test_a_cohort_reads_the_files_in_every_directory_above_its_films(
    tmp_path, write_films, write_table, run_check
):
    key = film_key(write_films("study/films/2024/a.png"))
    labels = write_table("file,stage\nfilms/2024/a.png,3\n", "study/labels.csv")
    for directory, entry in {
        "study": MODEL.moved("C2p", 1, 1),
        "study/films": MODEL.moved("C2p", 9, 9).moved("C2d", 2, 2),
        "study/films/2024": MODEL.moved("C2a", 3, 30),
        ".": MODEL.moved("C3up", 4, 4),
    }.items():
        save_correction(tmp_path / directory / "corrections.json", key, entry)
    save_correction(tmp_path / "corrections.json", film_key(b"another cohort's"), MODEL)
    assert read_cohort(labels).landmarks[0, :4].tolist() == [[1, 1], [2, 2], [3, 30], [4, 4]]
    assert set(tmp_path.rglob("corrections.json")) < set(list_cohort_files(labels))
    messages = run_check(labels)[2]
    assert "C2p of 'a.png' not used" in messages and "no film matches" not in messages
    write_table('{"typo": "type"}', "corrections.json")  # another program's
    assert read_cohort(labels).cases["corrected"].tolist() == [3]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "update cvmlib"),
        ("64.25", "NaN", "C2p/x"),
        ('"C2d"', '"C9d"', "C9d"),
        ('"C2d"', '"C2p"', "twice"),
        ("model-labelled", "expert", "source"),
        ("\n}", "", "damaged"),
    ],
)
def test_a_file_that_is_not_understood_is_left_alone(write_table, old, new, cause):
    text = FORMAT_1.read_text().replace(old, new)
    path = write_table(text, "corrections.json")
    with pytest.raises(InputError, match=cause):
        save_correction(path, film_key(b""), MODEL)
    assert path.read_text() == text


def test_a_failed_save_keeps_the_old_file(write_table, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    path = write_table(FORMAT_1.read_text(), "corrections.json")
    monkeypatch.setattr(Path, "replace", raise_disk_full)
    with pytest.raises(InputError, match="No space"):
        save_correction(path, film_key(b""), MODEL)
    assert path.read_text() == FORMAT_1.read_text()


def test_saves_at_the_same_time_are_all_kept_and_one_can_be_removed(tmp_path):
    path, keys = tmp_path / "c.json", [film_key(bytes(n)) for n in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: save_correction(path, key, MODEL), keys))
    save_correction(path, keys[0], None)
    assert load_corrections(path) == dict.fromkeys(keys[1:], MODEL)


def test_a_point_cannot_leave_the_film():
    with pytest.raises(InputError, match="outside"):
        MODEL.moved("C2p", 130, 10)
