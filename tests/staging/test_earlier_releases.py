"""What earlier releases stored, written by their own code from the repository's history."""

import csv
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from cvmlib.cli import app

#: Stages two films, of which one is corrected, and saves the model.
SCRIPT = """
from pathlib import Path
import cvmlib
from cvmlib.cli import app
from cvmlib.clinic.corrections import Correction, film_key, save_correction
from cvmlib.data.images import read_film
from cvmlib.staging.stager import load_stager

load_stager().save(Path("model"))
film = Path("films/0.png")
points = cvmlib.stage(film).neck.points
entry = Correction.from_model(film.name, read_film(film).pixels.shape, points)
save_correction(Path("corrections.json"), film_key(film), entry.moved("C2d", *points[1] + 2))
app("stage films --csv t.csv --report pages".split())
"""


def write_release_outputs(commit, isbi, tmp_path_factory):
    command = ["git", "-C", Path(__file__).parents[2], "archive", commit, "cvmlib"]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except subprocess.CalledProcessError, FileNotFoundError:
        pytest.skip("needs the repository's history")
    source_directory, directory = (tmp_path_factory.mktemp(name) for name in ("source", "study"))
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(source_directory)
    (directory / "films").mkdir()
    for index, image in enumerate(isbi.cases["image"][:2]):
        Image.open(image).convert("L").reduce(3).save(directory / f"films/{index}.png")
    environment = os.environ | {"PYTHONPATH": str(source_directory), "ORT_DISABLE_TELEMETRY": "1"}
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=directory, env=environment, check=True)
    return directory


@pytest.fixture(scope="module")
def second_release(isbi, tmp_path_factory):
    return write_release_outputs("b3b9eba", isbi, tmp_path_factory)


@pytest.fixture
def study(second_release, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(second_release, tmp_path / "study"))


def run_stage(line):
    return CliRunner().invoke(app, ["stage", *line.split()])


def read_rows(text):
    return {row["file"]: row for row in csv.DictReader(text.splitlines())}


def read_index_stages():
    index = Path("pages/index.html").read_text("utf-8")
    return dict(re.findall('(?s)<a href="(.*?)".*?<b>(.*?)</b>', index))


def test_the_first_releases_model_and_corrections_open(isbi, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(write_release_outputs("17ff314", isbi, tmp_path_factory))
    expected = read_rows(Path("t.csv").read_text())
    rows = read_rows(run_stage("films --model model --csv -").stdout)
    assert rows["films/0.png"]["corrected"] == "C2d"
    assert rows["films/1.png"] == expected["films/1.png"] | {"corrected": ""}


def test_the_model_and_corrections_give_the_same_table(study):
    expected = Path("t.csv").read_text()
    assert "C2d\n" in expected
    assert run_stage("films --model model --csv -").stdout == expected


@pytest.mark.parametrize("path", ["films", "films/1.png"])
def test_a_rerun_keeps_one_row_and_one_page_for_each_film(study, path):
    rows, stages = read_rows(Path("t.csv").read_text()), read_index_stages()
    for _ in range(2):
        assert run_stage(f"{path} --csv t.csv --report pages").exit_code == 0
        assert read_rows(Path("t.csv").read_text()) == rows
        assert read_index_stages() == stages and len(stages) == 2
    assert "in a growing patient" in Path("pages/1.html").read_text("utf-8").lower()


def test_a_rerun_from_another_directory_finds_the_rows(study, monkeypatch):
    monkeypatch.chdir("films")
    assert run_stage(". --csv ../t.csv").exit_code == 0
    assert list(read_rows(Path("../t.csv").read_text())) == ["0.png", "1.png"]


@pytest.mark.parametrize(("is_reused", "exit_code"), [(True, 2), (False, 1)])
def test_a_reused_name_or_a_missing_film_loses_no_row(study, is_reused, exit_code):
    expected = Path("t.csv").read_text()
    Path("films/1.png").unlink()
    if is_reused:
        Path("films/0.png").rename("films/1.png")
    assert run_stage("films/1.png --csv t.csv").exit_code == exit_code
    assert Path("t.csv").read_text() == expected
