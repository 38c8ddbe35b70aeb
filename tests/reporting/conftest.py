"""A scratch run with made-up answers, through the same calls that the notebooks make."""

import matplotlib
import nbformat
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin

from cvmlib import Study, Variant
from cvmlib.anatomy.stages import FIVE, SIX, THREE
from cvmlib.data.cohort import Cohort
from cvmlib.reporting import Report, show
from cvmlib.reporting.downloads import write_downloads
from cvmlib.reporting.site import write_site
from cvmlib.study.cases import build_case_table, get_folds
from cvmlib.study.params import read_study_titles
from cvmlib.study.paths import DEFINITIONS
from cvmlib.study.run import Run
from cvmlib.study.sources import Sources

matplotlib.use("agg")


def execute_report(directory, run):
    """Run a report notebook's cells in this process, and give its variables."""
    variables = {}
    for cell in nbformat.read(DEFINITIONS / "notebooks" / directory / "report.ipynb", 4).cells:
        if cell.cell_type == "code":
            exec(cell.source, variables)
            variables["run"] = run
    return variables


@pytest.fixture(name="execute_report")
def execute_report_fixture():
    return execute_report


class Guesser(ClassifierMixin, BaseEstimator):
    """Answers near the `guess` column, and says that it reached this accuracy in training."""

    def __init__(self, classes=6, reached=0.9):
        self.classes, self.reached = classes, reached

    def fit(self, X, y):
        self.classes_ = np.arange(1, self.classes + 1)
        self.history_ = [{"epoch": n, "loss": 1 / n, "accuracy": self.reached} for n in (1, 2)]
        return self

    def predict_proba(self, X):
        near = np.exp(-((self.classes_ - X[["guess"]].to_numpy()) ** 2)) + 1e-9
        return near / near.sum(axis=1, keepdims=True)

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1) + 1


class Scratch:
    """Stands in for the notebooks: it keeps what they display, and writes the pages."""

    def __init__(self, root, monkeypatch):
        self.directory, self.outputs, self.notebooks = root / "site", [], {}
        self.run = Run(output="site", profile="full", pipeline=True, jobs=1, folds=2)
        self.cases = pd.DataFrame(
            {"stage": np.arange(60) % 6 + 1, "group": np.arange(60) // 2, "mm_per_pixel": 0.1},
            index=[f"{i:04}" for i in range(60)],
        )
        monkeypatch.setattr(show, "display", self.display)
        monkeypatch.setattr("cvmlib.study.paths.ROOT", root)

    def display(self, data, metadata, raw):
        self.outputs.append(nbformat.v4.new_output("display_data", data, metadata=metadata))

    def create_study(self, name, **run):
        self.run = self.run.model_copy(update=run)
        cohort = Cohort("films", self.cases, np.zeros((len(self.cases), 13, 2)))
        for study in (Study("data", self.run), Study(name, self.run)):
            study.sources = Sources(
                cohort, marked=cohort.select(np.arange(len(cohort))), digest="abc"
            )
            object.__setattr__(study.sources.marked, "name", "marked")
            study.note()
        study.cases = build_case_table(cohort).assign(
            fold=get_folds(self.run, study.sources, "films")
        )
        study.marked = build_case_table(study.sources.marked)
        return study

    def build_variant(self, study, noise=0.8, scheme=SIX, **settings):
        """One that leaves the first and the middle case unanswered."""
        true = scheme.encode(study.cases["stage"]) + 1
        guess = true + np.random.default_rng(int(100 * noise)).normal(0, noise, len(true))
        options = {
            "cases": study.cases.assign(guess=guess),
            "usable": np.arange(len(true)) % 30 > 0,
        }
        return Variant(Guesser(len(scheme.classes), **settings), scheme=scheme, **options)

    def create_report(self, name="cnndf", variants=({},), declared=(), **run):
        """Train `main`, or variants by name with their settings, and open the report."""
        study, self.outputs = self.create_study(name, **run), []
        study.declare(*declared)
        named = (
            variants if isinstance(variants, dict) else dict(zip(["main"], variants, strict=False))
        )
        study.cross_validate(
            {key: self.build_variant(study, **options) for key, options in named.items()}
        )
        return Report(name, self.run)

    def render_page(self, name, *cells):
        last = nbformat.v4.new_code_cell("report.finish()", outputs=self.outputs)
        notebook = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_markdown_cell("# T"), *cells, last]
        )
        write_downloads(notebook, name, self.directory)
        self.notebooks[name], self.outputs = notebook, []
        self.run.get_notebook_copy(name).parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook, self.run.get_notebook_copy(name))
        write_site(self.run, read_study_titles() | {"comparison": "Comparison"}, self.notebooks)
        return (self.directory / f"{name}.html").read_text(encoding="utf-8")

    def render_comparison(self):
        """Run the real comparison notebook, and give its page."""
        self.outputs = []
        execute_report("09_comparison", self.run)
        return self.render_page("comparison")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    return Scratch(tmp_path, monkeypatch)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The directory of a run with three of the methods."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        scratch = Scratch(tmp_path_factory.mktemp("run"), monkeypatch)
        for name, noise, scheme in (("cnndf", 2, SIX), ("stacking", 1, THREE), ("cvnet", 0.3, SIX)):
            study = scratch.create_study(name)
            plans = {"main": (noise, scheme), "weak": (4, scheme), "five": (0.8, FIVE)}
            study.cross_validate(
                {key: scratch.build_variant(study, *plan) for key, plan in plans.items()}
            )
            points = np.random.default_rng(0).normal(0, 5, (60, 13, 2))
            points[0] = np.nan
            study.save_landmarks(study.marked, {"main": points, "rough": 2 * points})
            report = Report(name, scratch.run)
            films, marks = report.on("films"), report.landmarks()
            if name == "cvnet":
                for step in (films.finding, films.headline, films.confusion, films.roc):
                    step()
                films.per_class()
                films.curves(by_fold=True)
                marks.show_summary()
                marks.show_by_landmark()
                marks.paired([("main", "rough")])
            claims = [
                films.level("Accuracy", 0.8),
                films.regroup(THREE).level("The peak is found", 0.8, metric="recall peak"),
                films.difference("It helps", "main", "weak"),
                marks.level("Error", 0.66),
            ]
            report.claims(claims)
            report.finish()
            scratch.render_page(name)
        scratch.render_comparison()
    return scratch.directory
