"""Corrections in `cvm stage`, the words on a film's page, and the index. Films are phantoms."""

import base64
import csv
import io
import re
import shutil
from dataclasses import replace
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from typer.testing import CliRunner

import cvmlib
from cvmlib.anatomy.landmarks import NAMES
from cvmlib.anatomy.stages import STAGES
from cvmlib.cli import app
from cvmlib.clinic.corrections import Correction, film_key, save_correction
from cvmlib.data.film import rescale_points
from cvmlib.data.phantom import draw_phantom
from cvmlib.regions.locator import NO_NECK, Locator, Neck
from cvmlib.staging.coverage import SHIPPED_COVERAGE
from cvmlib.staging.criteria import describe_growth, evaluate_criteria
from cvmlib.staging.stager import load_stager

PIXELS, POINTS = draw_phantom(4, seed=0)
POINTS = POINTS[:13]
FILM, REFUSED = Path("study/films/a.png"), Path("study/films/refused.png")
#: Every lower border made straight.
FLAT = {NAMES[i]: (POINTS[i - 1] + POINTS[i + 1]) / 2 for i in (1, 6, 11)}


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """Two films, of which the locator refuses the one with a white first row."""
    monkeypatch.chdir(tmp_path)
    FILM.parent.mkdir(parents=True)
    Image.fromarray(PIXELS).save(FILM, compress_level=0)
    Image.fromarray(np.vstack([PIXELS[:1] | 255, PIXELS[1:]])).save(REFUSED, compress_level=0)
    necks = Neck(POINTS), Neck(reason=NO_NECK)
    monkeypatch.setattr(Locator, "locate", lambda _, pixels: necks[int(pixels[0].min() == 255)])


def save_points(film, points, file="study/corrections.json"):
    entry = Correction.from_model(film.name, PIXELS.shape, POINTS + 1)  # an earlier model's
    for name, (x, y) in points.items():
        entry = entry.moved(name, x, y)
    save_correction(Path(file), film_key(film), entry)


def run_stage(line):
    return CliRunner().invoke(app, ["stage", *line.split()])


def read_row(line):
    return next(csv.DictReader(run_stage(f"{line} --csv -").stdout.splitlines()))


@pytest.mark.parametrize("path", ["study", "study/films", FILM])
def test_a_correction_reaches_the_table_however_the_film_is_named(path):
    before = read_row(path)
    save_points(FILM, FLAT)
    after = read_row(path)
    assert (before["corrected"], after["corrected"]) == ("", "C2d C3ld C4ld")
    assert float(after["C3_concavity"]) == 0 and after["stage"] < before["stage"]
    assert after["C2p_x"] == before["C2p_x"]
    assert read_row(f"{path} --no-corrections") == before


def test_a_correction_reaches_python_the_console_and_the_page():
    save_points(FILM, FLAT)
    assert cvmlib.stage(FILM).corrected == tuple(FLAT)
    assert not cvmlib.stage(FILM, corrections=False).corrected
    assert "corrected by a user (3 of 13 points)" in run_stage(f"{FILM} --report pages").stdout
    page = Path("pages/a.html").read_text("utf-8")
    assert "in blue (C2d, C3ld, C4ld)" in page and page.count("<b>flat</b>") == 3
    picture = base64.b64decode(re.search('href="data:image/png;base64,(.*?)"', page)[1])
    assert (np.asarray(Image.open(io.BytesIO(picture))) > 200).any()


def test_a_refused_film_is_staged_only_when_every_point_is_the_users():
    points = dict(zip(NAMES, POINTS, strict=True))
    save_points(REFUSED, dict(list(points.items())[1:]))
    assert read_row(REFUSED)["reason"] == NO_NECK
    save_points(REFUSED, points)
    result = cvmlib.stage(REFUSED)
    assert result.measurements == pytest.approx(cvmlib.stage(FILM).measurements)
    assert result.stage and "the model alone refuses it" in str(result)


def test_an_impossible_correction_is_refused_and_not_dropped():
    save_points(FILM, {"C2d": POINTS[11]})
    assert "corrected landmarks form an impossible shape" in read_row(FILM)["reason"]


def test_a_copy_in_another_raters_directory_takes_only_that_raters_points():
    shutil.copytree("study", "second")
    save_points(FILM, FLAT)
    table = csv.DictReader(run_stage(f"{FILM} second/films/a.png --csv -").stdout.splitlines())
    assert {row["file"][:6]: bool(row["corrected"]) for row in table} == {
        "study/": True,
        "second": False,
    }


def test_files_add_up_and_the_named_one_counts_first():
    save_points(FILM, FLAT)
    save_points(FILM, {"C2d": POINTS[1]}, "other.json")
    line = f"{FILM} --corrections other.json"
    assert float(read_row(line)["C3_concavity"]) == 0 < float(read_row(line)["C2_concavity"])
    assert "C2d of 'a.png' not used" in run_stage(line).stderr
    assert run_stage(f"{FILM} --corrections lost.json").exit_code == 2


def test_our_damaged_corrections_stop_the_run_and_another_programs_do_not():
    save_points(FILM, FLAT)
    Path("corrections.json").write_text("[1, 2]")
    assert read_row(FILM)["corrected"] and "not read" in run_stage(str(FILM)).stderr
    file = Path("study/corrections.json")
    file.write_text(file.read_text()[:200])
    outcome = run_stage(f"{FILM} --csv t.csv")
    assert outcome.exit_code == 2 and "damaged" in outcome.stderr and not Path("t.csv").exists()


def create_measurements(angles, proportions, tapers):
    names = [f"C{n}_concavity" for n in (2, 3, 4)]
    names += [f"C{n}_{ratio}" for ratio in ("height_width", "front_back") for n in (3, 4)]
    return dict(zip(names, [*angles, *proportions, *tapers], strict=True))


def get_verdicts(neck, stage):
    return [item.verdict for item in evaluate_criteria(neck, stage)]


TEXTBOOK = {
    "CS1": create_measurements((2, 2, 2), (0.6, 0.6), (0.6, 0.6)),
    "CS2": create_measurements((14, 2, 2), (0.7, 0.7), (0.7, 0.7)),
    "CS3": create_measurements((14, 14, 2), (0.8, 0.7), (0.9, 0.7)),
    "CS4": create_measurements((14, 14, 14), (0.8, 0.8), (0.9, 0.9)),
    "CS5": create_measurements((14, 14, 14), (1.0, 0.9), (0.9, 0.9)),
    "CS6": create_measurements((14, 14, 14), (1.2, 1.0), (1.0, 1.0)),
}


@pytest.mark.parametrize("stage", STAGES)
def test_a_textbook_neck_meets_its_own_stage_and_no_other(stage):
    assert [s for s in STAGES if set(get_verdicts(TEXTBOOK[stage], s)) == {"met"}] == [stage]


def test_the_words_for_a_neck_between_two_stages():
    neck = TEXTBOOK["CS3"] | {"C4_concavity": 8}
    assert [item.observed for item in evaluate_criteria(neck, "CS3")] == [
        *("concave", "concave", "slightly concave", "C3 horizontal rectangle, C4 trapezoid")
    ]
    assert get_verdicts(neck, "CS4") == ["met", "met", "borderline", "unmet"]
    assert get_verdicts(TEXTBOOK["CS4"] | {"C3_height_width": 0.93}, "CS5")[3] == "borderline"


def test_the_growth_sentence_takes_a_side_only_when_the_whole_range_does():
    for first, last in combinations_with_replacement(STAGES, 2):
        undecided = "still to come or already past" in describe_growth(first, last)
        assert undecided == (first <= "CS3" < last)


def test_a_refused_films_page_shows_it_with_the_cause_and_what_to_try():
    Path("notes.png").write_bytes(FILM.read_bytes()[:300])
    run_stage(f"{REFUSED} notes.png --report pages")
    page, unread = (Path(f"pages/{name}.html").read_text("utf-8") for name in ("refused", "notes"))
    assert "data:image/jpeg" in page and "cervical spine" in page and "landmark editor" in page
    assert "What to try" in unread and "<img" not in unread and "editor" not in unread


def test_two_films_of_one_name_are_told_apart_on_their_pages():
    Path("later").mkdir()
    shutil.copy(REFUSED, "later/a.png")
    run_stage(f"{FILM} later --report pages")
    pages = [Path("pages", name).read_text("utf-8") for name in ("a.html", "a-2.html")]
    for film in (FILM, Path("later/a.png")):
        marks = f"in {film.parent.absolute()}", film_key(film)[:8]
        assert sum(all(mark in page for mark in marks) for page in pages) == 1


def test_the_index_leads_with_the_refused_then_the_least_certain_and_spares_the_users_own():
    for name in ("index.png", "b #1?.png"):
        FILM.with_name(name).write_bytes(FILM.read_bytes() + name.encode())
    save_points(FILM, FLAT)
    for _ in range(2):
        run_stage("study --report pages")
    index = Path("pages/index.html").read_text("utf-8")
    links, percentages = re.findall('<a href="(.*?)"', index), re.findall(r"<td>(\d+)%", index)
    assert links[0] == "refused.html" and {"index-2.html", "b%20%231%3F.html"} < set(links)
    assert percentages == sorted(percentages, key=int) and len(set(percentages)) == 2
    assert len(list(Path("pages").glob("*.html"))) == 5
    Path("pages/index.html").write_text("mine")
    assert "index-3.html" in run_stage("study --report pages").stderr
    assert Path("pages/index.html").read_text() == "mine"


@pytest.mark.parametrize("new_name", ["a.png", "a.bmp"])
def test_a_film_that_was_saved_again_is_refused_for_its_correction(new_name):
    save_points(FILM, FLAT)
    FILM.unlink()
    Image.fromarray(PIXELS).save(path := FILM.with_name(new_name), compress_level=1)
    assert "corrections.json was saved for a file with other contents" in read_row(path)["reason"]
    assert cvmlib.stage(path).reason == read_row(path)["reason"]
    assert read_row(f"{path} --no-corrections")["stage"]
    save_points(path, FLAT)
    assert read_row(path)["corrected"]


@pytest.mark.parametrize("corrected_path", ["study/other/a.png", "study/films/renamed.png"])
def test_the_correction_of_another_film_of_that_name_is_not_stale(corrected_path):
    save_points(FILM, FLAT)
    Path("study/other").mkdir()
    FILM.rename(corrected_path)
    Image.fromarray(PIXELS).save(FILM, compress_level=1)
    assert read_row(FILM)["stage"] and not read_row(FILM)["corrected"]


def test_a_correction_of_no_film_in_the_directory_draws_a_warning():
    save_points(FILM, FLAT)
    FILM.unlink()
    assert "no film matches: 'a.png'" in run_stage("study").stderr


def test_an_oversized_corrections_file_is_refused_by_name():
    with Path("study/corrections.json").open("wb") as stream:
        stream.truncate(3 << 30)
    outcome = run_stage(str(FILM))
    assert outcome.exit_code == 2 and "corrections.json has 3,221,225,472 bytes" in outcome.stderr


def test_corrections_and_landmarks_of_non_square_pixels_are_on_the_viewers_grid():
    Image.fromarray(PIXELS).save(FILM, dpi=(300, 270))
    points = dict(zip(NAMES, POINTS, strict=True))
    save_points(FILM, points)
    result = cvmlib.stage(FILM)
    assert result.grid_sizes[0] != result.grid_sizes[1] == PIXELS.shape[::-1]
    np.testing.assert_allclose(list(result.landmarks.values()), POINTS)
    np.testing.assert_allclose(result.neck.points, rescale_points(POINTS, *result.grid_sizes[::-1]))


@pytest.mark.parametrize(("age", "has_timing"), [("", True), ("012Y", True), ("041Y", False)])
def test_an_adults_line_and_pages_give_no_timing_of_growth(age, has_timing):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.PatientAge = pydicom.uid.SecondaryCaptureImageStorage, age
    dataset.set_pixel_data(PIXELS, "MONOCHROME2", 8)
    dataset.save_as(path := FILM.with_suffix(".dcm"), enforce_file_format=True)
    save_points(path, dict(zip(NAMES, POINTS, strict=True)))
    line = run_stage(f"{path} {REFUSED} --report pages").stdout
    pages = [Path("pages", name).read_text("utf-8") for name in ("a.html", "index.html")]
    for text in (line, *pages):
        assert ("growth" in text) == ("a growing patient, the growth peak" in text) == has_timing


def test_a_stage_that_is_not_the_most_probable_is_explained():
    probabilities = dict(zip(STAGES, (0, 0, 0.4, 0.3, 0.3, 0), strict=True))
    result = replace(
        cvmlib.stage(FILM), stage="CS4", probabilities=probabilities, range=("CS3", "CS5")
    )
    for text in (str(result), result.render_page()):
        assert "CS3 is the most probable single stage (40%), but the later stages" in text
    assert "most probable" not in replace(result, stage="CS3").render_page()


def test_the_stated_coverage_is_the_measured_one_and_only_the_shipped_models():
    path = Path(__file__).parents[2] / "reports/public-full/shape_stager/ranges.csv"
    hits = {}
    for row in csv.DictReader(path.read_text("utf-8-sig").splitlines()):
        first, stage, last = (float(row[name]) for name in ("first", "stage", "last"))
        hits.setdefault((first, last), []).append(first <= stage <= last)
    assert {ends: (sum(flags), len(flags)) for ends, flags in hits.items()} == SHIPPED_COVERAGE
    result = cvmlib.stage(FILM)
    assert (
        "50 of 64 films (78%), and this range for 3 of 7"
        in replace(result, stage="CS5", range=("CS5", "CS5")).render_page()
    )
    stager = load_stager()
    other = replace(stager, scorer=stager.scorer.model_copy(update={"range_level": 0.5}))
    assert "not measured" in other.stage(FILM).coverage_text
