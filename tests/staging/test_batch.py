"""What the commands write, and what they leave alone. A stand-in takes the model's place."""

import csv
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from cvmlib.cli import app
from cvmlib.data.phantom import draw_phantom
from cvmlib.data.spreadsheet import open_table
from cvmlib.regions.locator import Neck
from cvmlib.staging import batch
from cvmlib.staging.result import Staging
from cvmlib.staging.stager import Stager

POINTS = draw_phantom(4, seed=0)[1][:13]


class StubStager:
    """Gives every film `stage`, and is interrupted at a film named `interrupt_at`."""

    stage, interrupt_at = "CS3", None
    read_and_stage = Stager.read_and_stage

    def stage_film(self, file, film):
        if Path(file).name == self.interrupt_at:
            raise KeyboardInterrupt
        probabilities = {f"CS{number}": 0.1 for number in range(1, 7)} | {self.stage: 0.5}
        stage_range, neck = (self.stage, self.stage), Neck(points=POINTS)
        return Staging(file, self.stage, probabilities=probabilities, range=stage_range, neck=neck)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(["a/1.png", "a/2.png", "a/3.png", "b/1.png"], 1):
        Path(name).parent.mkdir(exist_ok=True)
        Image.linear_gradient("L").rotate(40 * number).save(name)
    model = StubStager()
    monkeypatch.setattr(batch, "load_stager", lambda _: model)
    monkeypatch.setattr(
        Staging,
        "render_page",
        lambda result, checksum, **_: f"{result.stage} {result.file} {checksum}",
    )
    return model


def run_cvm(line, **options):
    return CliRunner(**options).invoke(app, line.split())


def read_stages(name="t.csv"):
    rows = list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))
    assert len({row["file"] for row in rows}) == len(rows)
    return {row["file"]: row["stage"] for row in rows}


def read_page_stages():
    """Return each page's stage by name, after checking that the index says the same."""
    paths = [path for path in Path("pages").glob("*.html") if path.stem != "index"]
    stages = {path.name: path.read_text().split()[0].replace("None", "Refused") for path in paths}
    index = Path("pages/index.html").read_text()
    assert sorted(re.findall('(?s)<a href="(.*?)".*?<b>(.*?)</b>', index)) == sorted(stages.items())
    return stages


BOTH = "--csv t.csv --report pages"


def test_a_rerun_follows_a_renamed_film_and_the_model(model):
    run_cvm(f"stage a {BOTH}")
    Path("a/2.png").rename("a/4.png")
    model.stage = "CS5"
    assert run_cvm(f"stage a {BOTH}").exit_code == 0
    assert read_stages() == dict.fromkeys(["a/1.png", "a/3.png", "a/4.png"], "CS5")
    assert read_page_stages() == dict.fromkeys(["1.html", "3.html", "4.html"], "CS5")


def test_films_that_swap_names_or_get_new_metadata_keep_one_result_each(model):
    run_cvm(f"stage a {BOTH}")
    for old_name, new_name in [("1", "x"), ("2", "1"), ("x", "2")]:
        Path(f"a/{old_name}.png").rename(f"a/{new_name}.png")
    Image.open("a/3.png").save("a/3.png", dpi=(72, 72))
    model.stage = "CS5"
    assert run_cvm(f"stage a {BOTH}").exit_code == 0
    assert [*read_stages().values(), *read_page_stages().values()] == ["CS5"] * 6


def test_staging_one_film_again_updates_its_row_and_the_index_and_keeps_the_rest(model):
    shutil.copy("a/1.png", "a/copy.png")
    run_cvm(f"stage a {BOTH}")
    Path("a/3.png").unlink()
    model.stage = "CS5"
    assert "did not replace: 3" in run_cvm(f"stage a/1.png {BOTH}").stderr
    expected = {"1": "CS5", "2": "CS3", "3": "CS3", "copy": "CS3"}
    assert read_stages() == {f"a/{stem}.png": stage for stem, stage in expected.items()}
    assert read_page_stages() == {f"{stem}.html": stage for stem, stage in expected.items()}


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"\x89PNG")])
def test_a_missing_or_damaged_file_keeps_its_earlier_stage(damage):
    shutil.copy("a/1.png", "a/2.png")
    run_cvm(f"stage a {BOTH}")
    damage(Path("a/2.png"))
    assert run_cvm(f"stage a/1.png a/2.png a/3.png {BOTH}").exit_code == 1
    assert [*read_stages().values(), *read_page_stages().values()] == ["CS3"] * 6


def test_a_refusal_gives_way_to_a_new_export():
    Path("a/4.png").write_bytes(b"\x89PNG")
    run_cvm(f"stage a {BOTH}")
    assert read_page_stages()["4.html"] == "Refused"
    shutil.copy("b/1.png", "a/4.png")
    run_cvm(f"stage a {BOTH}")
    assert [*read_stages().values(), *read_page_stages().values()] == ["CS3"] * 8


def test_another_picture_under_an_earlier_name_stops_the_run_before_any_work():
    run_cvm("stage a --csv t.csv")
    contents = Path("t.csv").read_bytes()
    shutil.copy("b/1.png", "a/3.png")
    outcome = run_cvm("stage a --csv t.csv")
    assert (outcome.exit_code, outcome.stdout, Path("t.csv").read_bytes()) == (2, "", contents)
    assert "3.png is now another picture" in outcome.stderr


def test_a_study_that_moves_keeps_one_result_for_each_film(monkeypatch):
    Path("study").mkdir()
    shutil.move("a", "study")
    run_cvm("stage study/a --csv study/t.csv --report study/pages")
    monkeypatch.chdir(shutil.move("study", "moved"))
    assert run_cvm(f"stage a {BOTH}").exit_code == 0
    assert len(read_stages()) == len(read_page_stages()) == 3


def test_a_deleted_page_leaves_the_index_and_an_edited_one_stays():
    run_cvm("stage a --report pages")
    Path("pages/2.html").unlink()
    run_cvm("stage a/1.png --report pages")
    assert read_page_stages().keys() == {"1.html", "3.html"}
    Path("pages/1.html").write_text("edited")
    assert "its page is pages/1-2.html" in run_cvm("stage a/1.png --report pages").stdout
    assert Path("pages/1.html").read_text() == "edited"


def test_an_interrupted_save_leaves_the_pages_and_their_index_in_agreement(model, monkeypatch):
    run_cvm("stage a --report pages")

    def copy_mode(path, _):
        if path.name == "index.html":
            raise KeyboardInterrupt

    model.stage = "CS5"
    monkeypatch.setattr(shutil, "copymode", copy_mode)
    assert run_cvm("stage a --report pages").exit_code
    assert set(read_page_stages().values()) == {"CS3"}
    assert not list(Path("pages").glob(".*.part"))


EDITS = {
    "a column": lambda text: text.replace("\n", ",Expert stage\n", 1),
    "a stage": lambda text: text.replace(",CS3,", ",CS4,", 1),
    "a note": lambda text: text.replace(",CS3,,", ",CS3,see again,", 1),
    "a note without a heading": lambda text: text[:-1] + ",see again\n",
    "a row": lambda text: text + "paper film,CS2\n",
    "semicolons": lambda text: text.replace(",", ";"),
}


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_table_stops_the_run_before_any_work(edit, recorded):
    run_cvm("stage a --csv t.csv")
    Path("t.csv").write_text(edited := EDITS[edit](Path("t.csv").read_text()))
    if not recorded:
        Path(".t.csv.cvmlib").unlink()
    outcome = run_cvm("stage a --csv t.csv")
    assert (outcome.exit_code, outcome.stdout, Path("t.csv").read_text()) == (2, "", edited)


def test_the_table_of_other_films_stays(monkeypatch):
    monkeypatch.chdir("a")
    run_cvm("stage . --csv ../t.csv")
    assert "other films" in run_cvm("stage ../b --csv ../t.csv").stderr
    monkeypatch.chdir("../b")
    assert run_cvm("stage . --csv ../t.csv").exit_code == 2
    assert list(read_stages("../t.csv")) == ["1.png", "2.png", "3.png"]


def test_an_interrupted_run_keeps_its_rows_and_the_earlier_ones(model):
    model.interrupt_at = "3.png"
    assert run_cvm("stage a --csv t.csv").exit_code == 130
    assert read_stages() == {"a/1.png": "CS3", "a/2.png": "CS3"}
    model.interrupt_at, model.stage = "2.png", "CS5"
    assert run_cvm("stage a --csv t.csv").exit_code == 130
    assert read_stages() == {"a/1.png": "CS5", "a/2.png": "CS3"}


def test_a_row_is_on_disk_before_its_film_is_announced(monkeypatch):
    row_counts = []
    monkeypatch.setattr(batch.tqdm, "write", lambda *_: row_counts.append(len(read_stages())))
    run_cvm("stage a --csv t.csv")
    assert row_counts == [1, 2, 3]


def test_a_second_run_on_one_table_is_refused():
    with open_table("t.csv", command="cvm stage"):
        assert "another run is writing" in run_cvm("stage b --csv t.csv").stderr


@pytest.mark.parametrize("command", ["stage a", "check labels.csv"])
@pytest.mark.parametrize("target", ["new.xlsx", "new.ODS", "labels.csv", "link", "a/1.png", "a"])
def test_neither_command_takes_another_format_or_the_users_file(command, target):
    Path("labels.csv").write_text("case,patient,image,stage,age,sex\n1,P1,a/1.png,3,,\n")
    Path("link").symlink_to("labels.csv")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    outcome = run_cvm(f"{command} --csv {target}")
    assert outcome.exit_code and outcome.stderr.startswith("error: ") and not outcome.stdout
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_check_replaces_only_its_unchanged_table_of_that_cohort():
    for name, stage in [("other.csv", 2), ("labels.csv", 3)]:
        Path(name).write_text(f"file,stage\na/1.png,{stage}\n")
    assert [run_cvm(f"check {n}.csv --csv key.csv").exit_code for n in ("labels", "other")] == [
        0,
        1,
    ]
    Path("labels.csv").write_text("file,stage\na/1.png,5\n")
    assert run_cvm("check labels.csv --csv key.csv").exit_code == 0
    Path("key.csv").write_text(Path("key.csv").read_text().replace("CS5", "CS6"))
    assert "has been changed" in run_cvm("check labels.csv --csv key.csv").stderr
    assert "CS6" in Path("key.csv").read_text()


def test_films_of_one_name_keep_a_page_each(model):
    run_cvm("stage a/1.png --report pages")
    assert "its page is pages/1-2.html" in run_cvm("stage b --report pages").stdout
    model.stage = "CS5"
    run_cvm("stage b a/1.png --report pages")
    Path("a/2.png").replace("a/1.png")
    run_cvm("stage a/1.png --report pages")
    assert read_page_stages() == dict.fromkeys(["1.html", "1-2.html", "1-3.html"], "CS5")


def test_a_console_that_lacks_a_letter_gets_an_escape_and_a_table_gets_utf_8():
    Path("a/1.png").rename("a/1é-я.png")
    Path("labels.csv").write_text("file,stage\na/1é-я.png,3\n", "utf-8")
    for command in ("stage a", "check labels.csv"):
        outcome = run_cvm(command, charset="cp1252")
        assert (outcome.exit_code, "1é-\\u044f.png" in outcome.stdout) == (0, True)
        assert "1é-я.png".encode() in run_cvm(f"{command} --csv -", charset="cp1252").stdout_bytes
        run_cvm(f"{command} --csv {command[:5]}.csv")
        assert Path(f"{command[:5]}.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_a_table_may_go_to_a_device():
    assert run_cvm(f"stage a --csv {os.devnull}").exit_code == 0


def test_a_directory_with_no_film_is_an_error_and_a_pdf_is_listed():
    Path("CS3").mkdir()
    assert "there is no image" in run_cvm("stage CS3").stderr
    Image.open("a/1.png").save("CS3/film.pdf")
    Path("a/1.png").rename("CS3/1.png")
    assert "CS3/film.pdf" in run_cvm("stage CS3").stdout
    assert "CS3/film.pdf" in run_cvm("check .").stderr


def test_check_is_told_which_column_holds_the_stage():
    Path("labels.csv").write_text("file,first,second\na/1.png,2,5\n")
    assert ",CS5," in run_cvm("check labels.csv --column stage=second --csv -").stdout
    assert run_cvm("check labels.csv --column second").exit_code == 2


def test_the_version_is_the_installed_one():
    command = [sys.executable, "-c", "from cvmlib.cli import app; app()", "--version"]
    assert subprocess.check_output(command, text=True) == f"cvmlib {version('cvmlib')}\n"


def test_staging_imports_no_table_or_annotation_reader():
    script = """
import sys
from cvmlib.cli import app
app("stage a/1.png --csv t.csv --report pages".split(), standalone_mode=False)
print(*sys.modules)
"""
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    clinic_modules = {name for name in modules if name.startswith("cvmlib.clinic.")}
    assert clinic_modules == {
        f"cvmlib.clinic.{name}" for name in ("corrections", "files", "findings")
    }
    assert not modules & {"pandas", "python_calamine", "charset_normalizer", "scipy.special"}
