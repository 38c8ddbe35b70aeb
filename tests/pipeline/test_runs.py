"""Every notebook through the real DVC pipeline, in a copy of the repository, on phantoms.

There are two passes, one for each test worker. Each is shared by the tests of its group.
"""

import copy
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell

from cvmlib.anatomy.landmarks import COLUMNS, NAMES
from cvmlib.data.phantom import phantom_cohort
from cvmlib.pipeline.notebooks import METADATA
from cvmlib.study.params import read_profile, read_study_titles
from cvmlib.study.paths import ROOT

STUDIES, METHODS = [*read_profile("full")["pages"], "comparison"], list(read_study_titles())

on_phantoms = pytest.mark.xdist_group("phantoms")
on_clinic = pytest.mark.xdist_group("clinic")


class Checkout:
    """A fresh clone at a path with a space, for a user with no git identity, data or weights."""

    def __init__(self, home):
        self.root = home / "my studies" / "cvmlib"
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
            if (ROOT / name).is_file():
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, self.root / name)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "XDG_"))}
        self.environment = inherited | {
            "HOME": str(home),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "CVM_DATA_MIRROR": "",
            "DVC_SITE_CACHE_DIR": str(home / "dvc"),
            "HF_HUB_OFFLINE": "1",
        }
        self.call("git", "init")
        self.commit()

    def commit(self):
        self.call("git", "add", "--all")
        self.call("git", "-c", "user.name=a", "-c", "user.email=a@localhost", "commit", "-m", "a")

    def clone_with_run(self, directory):
        """A fresh clone of a repository that has committed its run, as the published run is."""
        origin, clone = copy.copy(self), copy.copy(self)
        origin.root, clone.root = directory / "origin", directory / "clone"
        shutil.copytree(self.root, origin.root, ignore=shutil.ignore_patterns("runs", "reports"))
        run = "runs/phantom-smoke"
        shutil.copytree(self.root / run / "report", origin.root / run / "report")
        for name in ("dvc.lock", "params.yaml", ".downloaded"):
            shutil.copy(self.root / run / name, origin.root / run)
        origin.call("git", "add", "--force", run)
        origin.commit()
        origin.call("git", "clone", "--quiet", ".", clone.root)
        return clone

    def edit(self, name, old, new):
        text = (self.root / name).read_text(encoding="utf-8")
        assert old in text
        (self.root / name).write_text(text.replace(old, new), encoding="utf-8")

    def call(self, *command, directory="."):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, cwd=self.root / directory, env=self.environment, **options)
        assert done.returncode == 0, done.stdout[-4000:]
        return done.stdout

    def run_smoke(self, *options):
        """./run.sh smoke, in the environment that runs the tests."""
        launch = [self.root / "scripts/python", "-m", "cvmlib.pipeline.launch"]
        return self.call(*launch, "smoke", "-S", "compute.jobs=1", *options)


def list_stages(output):
    return re.findall(r"^Running stage '([\w@]+)'", output, re.MULTILINE)


def read_texts(directory):
    files = [path for path in directory.rglob("*") if path.is_file()]
    return {path.relative_to(directory): path.read_text(errors="replace") for path in files}


def read_main_rows(report, study):
    return pd.read_csv(report / study / "predictions.csv").query("variant == 'main'")


@pytest.fixture(scope="module")
def phantoms(tmp_path_factory):
    checkout = Checkout(tmp_path_factory.mktemp("home"))
    checkout.output = checkout.run_smoke()
    checkout.report = checkout.root / "reports/phantom-smoke"
    return checkout


@on_phantoms
def test_every_stage_runs_with_progress_and_the_report_is_named(phantoms):
    studies = [f"{part}@{study}" for study in METHODS for part in ("train", "report")]
    others = ["download", "prepare", "report@data", "locate", "report@region", "comparison", "site"]
    assert sorted(list_stages(phantoms.output)) == sorted(studies + others)
    assert not re.search(r"Warning|WARNING|ERROR|IPKernelApp|loky", phantoms.output)
    assert re.search(r"cnndf: 100%.*fit", phantoms.output)
    assert f"Report: {phantoms.report.resolve() / 'index.html'}" in phantoms.output


@on_phantoms
def test_a_run_writes_nothing_in_the_home_directory(phantoms):
    assert {path.name for path in phantoms.root.parents[1].iterdir()} <= {"my studies", "dvc"}


@on_phantoms
def test_every_method_scores_every_film_in_the_same_folds(phantoms):
    cases = pd.read_csv(phantoms.report / "data/cases.csv").query("cohort == 'phantom'")
    for study in METHODS:
        rows = read_main_rows(phantoms.report, study).query("cohort == 'phantom'")
        assert rows[["case", "fold"]].values.tolist() == cases[["case", "fold"]].values.tolist(), (
            study
        )


@on_phantoms
def test_every_page_is_marked_synthetic_and_works_offline(phantoms):
    for name in ["index", *STUDIES]:
        page = (phantoms.report / f"{name}.html").read_text()
        assert "Synthetic data" in page, name
        assert not re.search(r"(src=|<link[^>]*href=|url\(|@import )\W*(https?:)?//", page), name
        for link in re.findall(r'(?:src|href)="([^":#]+)["#]', page):
            assert (phantoms.report / link).exists(), (name, link)


@on_phantoms
def test_a_second_run_does_nothing(phantoms):
    before = read_texts(phantoms.report)
    assert list_stages(phantoms.run_smoke()) == []
    assert read_texts(phantoms.report) == before


@on_phantoms
def test_dvc_shows_metrics_and_plots(phantoms):
    directory = "runs/phantom-smoke"
    assert "phantom.kappa" in phantoms.call("dvc", "metrics", "show", directory=directory)
    plots = json.loads(phantoms.call("dvc", "plots", "show", "--json", directory=directory))
    assert "errors" not in plots
    for name in (
        f"report/{study}/{plot}.csv" for study in METHODS for plot in ("confusion", "roc")
    ):
        assert plots["data"][name][0]["content"]["data"]["values"], name


@on_phantoms
def test_on_a_fresh_clone_an_edit_to_how_results_are_shown_fits_nothing(phantoms, tmp_path):
    clone = phantoms.clone_with_run(tmp_path)
    clone.edit("notebooks/04_cnndf/report.ipynb", "Six-stage accuracy", "Exact stage")
    assert list_stages(clone.run_smoke()) == ["report@cnndf", "comparison", "site"]
    page = (clone.root / "reports/phantom-smoke/cnndf.html").read_text()
    assert "Exact stage" in page
    assert not (clone.root / "runs/phantom-smoke/cache").exists()

    clone.edit("cvmlib/evaluation/bootstrap.py", "[2.5, 97.5]", "[5, 95]")
    clone.edit("cvmlib/evaluation/claims.py", "TOLERANCE = 0.15", "TOLERANCE = 0.1")
    clone.edit("cvmlib/study/plots.py", '"Blues"', '"Greens"')
    status = json.loads(clone.call("dvc", "status", "--json", directory="runs/phantom-smoke"))
    assert set(status) == {"comparison", *(f"report@{study}" for study in STUDIES[:-1])}


SIXTH = """
from sklearn.neighbors import KNeighborsClassifier

from cvmlib.models.common.base import CaseClassifier, estimator
from cvmlib.models import Measurements


@estimator
class Nearest(CaseClassifier):
    neighbours: int = 1

    def get_preprocessor(self):
        return Measurements().transform

    def fit(self, X, y):
        self.model_ = KNeighborsClassifier(self.neighbours).fit(self.preprocess(X), y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(self.preprocess(X))
"""


@on_phantoms
def test_on_a_fresh_clone_a_sixth_paper_reruns_no_other(phantoms, tmp_path):
    clone = phantoms.clone_with_run(tmp_path)
    (clone.root / "cvmlib/models/nearest").mkdir()
    (clone.root / "cvmlib/models/nearest/__init__.py").write_text(SIXTH)
    (clone.root / "notebooks/10_nearest").mkdir()
    steps = {
        "train": "from cvmlib import Study\nfrom cvmlib.models.nearest import Nearest\n"
        'Study("nearest", run).cross_validate({"main": Nearest(neighbours=neighbours)});',
        "report": 'from cvmlib.reporting import Report\nreport = Report("nearest", run)\n'
        'report.on("films").confusion()\nreport.finish()',
    }
    for part, code in steps.items():
        notebook = nbformat.v4.new_notebook(metadata=METADATA)
        parameters = new_code_cell("run = None\nneighbours = 1", metadata={"tags": ["parameters"]})
        notebook.cells = [new_markdown_cell("# Nearest"), parameters, new_code_cell(code)]
        nbformat.write(notebook, clone.root / f"notebooks/10_nearest/{part}.ipynb")
    entry = "{<<: *study, title: Nearest neighbour, notebooks: 10_nearest}"
    clone.edit("params.yaml", "\npages:", f"\n  nearest: {entry}\npages:")
    clone.edit("params.yaml", "\ncnndf:", "\nnearest: {neighbours: 3}\ncnndf:")
    ran = list_stages(clone.run_smoke("--only", "nearest"))
    assert [stage for stage in ran if stage != "report@data"] == [
        "train@nearest",
        "report@nearest",
        "comparison",
        "site",
    ]
    board = pd.read_csv(clone.root / "reports/phantom-smoke/comparison/tables/leaderboard.csv")
    assert {"Nearest neighbour", "CNNDF"} <= set(board["Method"])


@on_phantoms
def test_ones_own_method_joins_the_leaderboard_and_each_paper_stages_a_new_film(phantoms, film):
    notebook = (ROOT / "notebooks/explore/your_own_method.ipynb").read_text(encoding="utf-8")
    cells = [cell for cell in nbformat.reads(notebook, 4).cells if cell.cell_type == "code"]
    script = [cell.source.replace("public-quick", "phantom-smoke") for cell in cells[:-1]]
    script += [
        'print("BOARD", *results.compare().index, sep="|")',
        f"for name in {[*METHODS, 'my_idea']}:",
        f"    print('SUM', round(Study(name, run).stage({str(film)!r}).sum(), 3))",
    ]
    output = phantoms.call(phantoms.root / "scripts/python", "-c", "\n".join(script))
    board = set(re.search(r"BOARD\|(.*)", output)[1].split("|"))
    assert {"CNNDF", "my_idea: main", "my_idea: one angle", "my_idea: small ResNet"} <= board
    assert re.findall(r"SUM (.*)", output) == ["1.0"] * (len(METHODS) + 1)


@on_phantoms
def test_training_the_region_again_leaves_the_runs_model(phantoms):
    run = phantoms.root / "runs/phantom-smoke"
    (run / "model/my notes.txt").write_text("mine")
    before = read_texts(run / "model")
    copied = shutil.copytree(run / "report", run.parent / "kept")
    arguments = ["train", "region", "../../notebooks/02_region/train.ipynb"]
    phantoms.call("../../scripts/python", "-m", "cvmlib.pipeline.stage", *arguments, directory=run)
    assert read_texts(run / "model") == before
    shutil.copytree(copied, run / "report", dirs_exist_ok=True)


@on_phantoms
def test_an_experiment_reruns_one_paper_and_the_comparison_and_nothing_published(phantoms):
    before = read_texts(phantoms.root / "reports")
    setting = f"cnndf.epochs={read_profile('smoke')['cnndf']['epochs'] + 1}"
    output = phantoms.call("dvc", "exp", "run", "-S", setting, directory="runs/phantom-smoke")
    assert list_stages(output) == ["train@cnndf", "report@cnndf", "comparison", "site"]
    assert read_texts(phantoms.root / "reports") == before
    assert phantoms.call("git", "status", "--porcelain") == ""


#: Each marks one place where a cohort can name a person.
SECRETS = ("Quillfeather", "Zebedee", "Okonkwo", "Vandersloot", "Marchetti", "Lindqvist", "cmd()")


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """25 films of 24 patients with two raters and no CS1, as an unwary user would name them."""
    home = tmp_path_factory.mktemp("home")
    directory = home / "Quillfeather's $(films) & notes"
    cohort = phantom_cohort(30, directory, name="x")
    cohort = cohort.select(cohort.stages > 1)
    rows = []
    for number, case in enumerate(cohort.cases.itertuples()):
        image = case.image.rename(directory / f"=cmd() Zebedee <script> {number}.png")
        points = cohort.landmarks[number, : len(NAMES)].ravel()
        rows.append(
            {"image": image.name, "patient": f"=cmd()<script>Okonkwo {max(number, 1)}"}
            | {"stage Vandersloot": case.stage, "stage Marchetti": min(case.stage + number % 2, 6)}
            | {"age": case.age, "sex": case.sex, "device": f"<script>Lindqvist {case.device}"}
            | dict(zip(COLUMNS, points, strict=True))
        )
    del rows[-1]["device"]
    pd.DataFrame(rows).to_csv(directory / "Public.csv", index=False)
    checkout = Checkout(home)
    raters = ("--column", "stage=stage Vandersloot", "--column", "stage=stage Marchetti")
    checkout.run_smoke("--cohort", str(directory / "Public.csv"), *raters)
    (checkout.report,) = (checkout.root / "reports").glob("*-smoke")
    checkout.home = home
    return checkout


@on_clinic
def test_no_name_path_or_script_reaches_a_publishable_file(clinic):
    for path, text in read_texts(clinic.report).items():
        for secret in (*SECRETS, "<script>", str(clinic.home), sys.prefix):
            assert secret.lower() not in f"{path} {text}".lower(), (path, secret)


@on_clinic
def test_every_method_scores_a_cohort_that_lacks_a_stage(clinic):
    for study in METHODS:
        rows = read_main_rows(clinic.report, study).query("cohort == 'clinic'")
        assert len(rows) == 25, study


@on_clinic
def test_the_data_page_gives_the_raters_agreement_and_keeps_a_patient_together(clinic):
    raters = pd.read_csv(clinic.report / "data/tables/raters.csv")
    assert raters[["Cases", "Exact", "Within one stage"]].values.tolist() == [[25, 0.6, 1.0]]
    cases = pd.read_csv(clinic.report / "data/cases.csv").query("cohort == 'clinic'")
    assert len(cases[["group", "fold"]].drop_duplicates()) == cases["group"].nunique() == 24


@on_clinic
def test_the_data_page_counts_a_case_without_a_device(clinic):
    devices = pd.read_csv(clinic.report / "data/tables/devices.csv", index_col="Device")
    assert devices.loc["unknown"].sum() == 1
    assert devices.to_numpy().sum() == 25


@on_clinic
def test_a_users_pages_hold_nothing_empty_or_not_theirs(clinic):
    for path, text in read_texts(clinic.report).items():
        assert text.count("\n") > 1 or path.suffix not in (".csv", ".json"), path
    for page in clinic.report.glob("*.html"):
        soup = BeautifulSoup(page.read_text(), "html.parser")
        for hidden in soup.select("details, .banners"):
            hidden.decompose()
        text = soup.main.get_text()
        words = ["no verdict", "not run", "Not run", "Targets", "Hit rate", "of copies"]
        words += ["Aariz", "CVM-900"] * (page.stem != "region")  # they did teach the locator
        assert not [word for word in words if word in text], page.name


@on_clinic
def test_a_users_run_needs_no_public_data_and_leaves_git_clean(clinic):
    assert clinic.report.name != "public-smoke"
    assert not (clinic.root / "data").exists()
    assert clinic.call("git", "status", "--porcelain") == ""


@on_clinic
def test_no_age_or_sex_follows_from_a_publishable_file(clinic):
    for path, text in read_texts(clinic.report).items():
        if path.suffix in (".csv", ".json", ".svg") and path.name != "record.json":
            assert not re.search(
                r"(?i)age alone|\b(fe)?male\b(?! patients)|by.sex", f"{path} {text}"
            ), path


def test_on_a_fresh_clone_dvc_repro_gets_the_data_first(tmp_path):
    checkout = Checkout(tmp_path)
    for source in ("aariz", "aariz-crops", "cvm900", "isbi2015"):
        (tmp_path / "mirror" / source).mkdir(parents=True)
        (tmp_path / "mirror" / source / "file.txt").write_text(source)
    checkout.environment["CVM_DATA_MIRROR"] = str(tmp_path / "mirror")
    planned = checkout.call("dvc", "dag", "--dot", "prepare")
    assert '"download" -> "data.dvc"' in planned
    assert '"data.dvc" -> "prepare"' in planned
    checkout.call("dvc", "repro", "data.dvc")
    assert (checkout.root / "data/aariz/file.txt").read_text() == "aariz"
