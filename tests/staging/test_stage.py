import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pydicom
import pytest
from PIL import Image
from typer.testing import CliRunner

import cvmlib
from cvmlib.cli import app
from cvmlib.data.images import read_film
from cvmlib.errors import InputError
from cvmlib.models.shape_stager.challenges import load_photographs
from cvmlib.regions import locator
from cvmlib.staging.result import HEADER
from cvmlib.staging.stager import SHIPPED_MODEL_DIRECTORY, load_stager


def encode_png(pixels):
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG", compress_level=0)
    return stream.getvalue()


def run_stage(*arguments):
    return CliRunner().invoke(app, ["stage", *map(str, arguments)])


def parse_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_landmarks_on_unseen_films_are_within_a_millimetre(isbi):
    placed = np.array([cvmlib.stage(image).neck.points for image in isbi.cases["image"]])
    assert 0.1 * np.nanmean(np.linalg.norm(placed - isbi.landmarks[:, :13], axis=-1)) < 0.8


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("negative", [False, True])
def test_facing_and_negatives_change_nothing_but_the_coordinates(film, mirrored, negative):
    plain, pixels = cvmlib.stage(film), read_film(film).pixels
    pixels = pixels[:, ::-1] if mirrored else pixels
    other = cvmlib.stage(encode_png(~pixels if negative else pixels))
    x, y = plain.landmarks["C3la"]
    assert other.landmarks["C3la"] == pytest.approx((pixels.shape[1] - 1 - x if mirrored else x, y))
    assert other.probabilities == pytest.approx(plain.probabilities, abs=0.02)
    assert other.measurements == pytest.approx(plain.measurements)


def test_no_photograph_noise_or_blank_gets_a_stage():
    noise = np.random.default_rng(0).integers(256, size=(600, 500), dtype=np.uint8)
    blanks = [np.full(shape, 9, np.uint8) for shape in [(1, 1), (3, 4000), (700, 600)]]
    pictures = [*load_photographs(), noise, *blanks]
    assert len(pictures) > 15
    assert all(load_stager().locator.locate(one).reason for one in pictures)


def test_moving_a_landmark_restages_and_an_impossible_move_refuses(film):
    stager, result = load_stager(), cvmlib.stage(film)
    flat = result.neck.points.copy()
    flat[[1, 6, 11]] = (flat[[0, 5, 10]] + flat[[2, 7, 12]]) / 2
    flatter = stager.restage(result, flat)
    assert flatter.measurements["C3_concavity"] == pytest.approx(0, abs=1e-6)
    assert flatter.probabilities["CS1"] > result.probabilities["CS1"]
    flat[[3, 5]] = flat[[5, 3]]
    assert stager.restage(result, flat).reason == locator.IMPLAUSIBLE_SHAPE


def test_a_batch_goes_on_past_bad_files_and_its_status_tells(film, tmp_path):
    for name in ("a/film.jpg", "b/FILM.JPG", "=cmd()<script>.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(film, tmp_path / name)
    (tmp_path / "a/cut.jpg").write_bytes(film.read_bytes()[:90_000])
    outcome = run_stage(
        tmp_path, tmp_path / "missing.png", "--csv", "-", "--report", tmp_path / "pages"
    )
    table = parse_rows(outcome.stdout)
    assert outcome.exit_code == 1
    assert tuple(table[0]) == HEADER
    assert [bool(row["stage"]) for row in table] == [True, False, True, True, False]
    assert all(bool(row["reason"]) != bool(row["stage"]) for row in table)
    assert table[0]["stage"] == cvmlib.stage(film).stage
    assert sum(float(table[0][f"p_CS{n}"]) for n in range(1, 7)) == pytest.approx(1, abs=1e-3)
    pages = [page.read_text("utf-8") for page in (tmp_path / "pages").glob("*.html")]
    assert len(pages) == 6  # with the index
    assert not any("<script>" in page for page in pages)
    assert sum("&lt;script&gt;" in page for page in pages) == 2


def test_a_file_name_stays_text_in_the_table_and_on_the_terminal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert parse_rows(run_stage("=cmd().png", "--csv", "-").stdout)[0]["file"] == "'=cmd().png"
    assert "\x1b" not in run_stage("\x1b[2J.png").output


def test_every_kind_of_source_gives_the_files_result(film):
    expected = cvmlib.stage(film)
    with Image.open(film) as picture, film.open("rb") as stream:
        header = pydicom.Dataset()
        header.set_pixel_data(np.asarray(picture.convert("L")), "MONOCHROME2", 8)
        for source in (np.asarray(picture), picture, header, stream):
            assert cvmlib.stage(source).probabilities == expected.probabilities


def test_a_saved_model_opens_whole_and_a_bad_one_says_why(tmp_path):
    load_stager().save(tmp_path)
    assert load_stager(tmp_path) == load_stager()
    stored = json.loads((tmp_path / "stager.json").read_text())
    (tmp_path / "stager.json").write_text(json.dumps(stored | {"format": 3}))
    with pytest.raises(InputError, match="newer cvmlib"):
        load_stager(tmp_path)
    (tmp_path / "stager.json").write_text(json.dumps(stored))
    (tmp_path / "finder.onnx").write_bytes(b"damaged")
    with pytest.raises(InputError, match="damaged"):
        load_stager(tmp_path)
    with pytest.raises(InputError, match="no model directory"):
        load_stager(tmp_path / "nowhere")


def test_the_weights_are_light_and_name_no_path():
    files = [file.read_bytes() for file in SHIPPED_MODEL_DIRECTORY.rglob("*.*")]
    assert sum(map(len, files)) <= 25e6
    assert not any(b"site-packages" in file for file in files)


def test_staging_loads_no_research_library():
    script = (
        "import sys, cvmlib; cvmlib.stage(b'')._repr_html_();"
        "print({'torch', 'tensorflow', 'sklearn', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
