import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

import cvmlib
from cvmlib.cli import app
from cvmlib.study.paths import ROOT
from scripts.reference import PAGE, format_reference

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "cvmlib/weights/README.md"]


def test_the_reference_is_that_of_the_docstrings():
    assert PAGE.read_text(encoding="utf-8") == format_reference(), "run scripts/reference.py"


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_its_heading(page):
    for name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def list_blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"))


@pytest.fixture
def example_directory(isbi, tmp_path, monkeypatch):
    """The files that the examples name: small copies of real films, under made-up stages."""
    monkeypatch.chdir(tmp_path)
    Path("study/films").mkdir(parents=True)
    for name, film in zip(("007.png", "008.jpg"), isbi.cases["image"], strict=False):
        Image.open(film).reduce(2).save(f"study/films/{name}")
    shutil.copytree("study/films", "films")
    shutil.copy("films/008.jpg", "film.jpg")
    Path("study/labels.csv").write_text(list_blocks("docs/own-data.md", "csv")[0])


@pytest.mark.parametrize("page", ["README.md", "docs/staging.md", "docs/own-data.md"])
@pytest.mark.usefixtures("example_directory")
def test_the_commands_run(page):
    lines = re.findall(r"(?m)^\S*cvm ([^#\n]*)", "".join(list_blocks(page, "sh")))
    assert lines
    for line in lines:
        result = CliRunner().invoke(app, shlex.split(line.replace("~/", "")))
        assert result.exit_code == 0, result.output
        assert "CS" in result.output


@pytest.mark.usefixtures("example_directory")
def test_a_film_is_staged_and_corrected_in_python():
    exec(list_blocks("docs/staging.md", "python")[0], names := {})
    assert names["result"].stage in names["result"].probabilities
    points = cvmlib.stage("study/films/007.png").neck.points
    exec(list_blocks("docs/files.md", "python")[0], {"points": points})
    assert '"corrected-by-user"' in Path("study/corrections.json").read_text()
