"""A study as a notebook uses it, on a few phantoms."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cvmlib import Study, Variant
from cvmlib.anatomy.stages import THREE
from cvmlib.errors import InputError
from cvmlib.models import Measurements
from cvmlib.reporting import Report
from cvmlib.study.params import read_profile
from cvmlib.study.paths import ROOT
from cvmlib.study.results import Results
from cvmlib.training import cache, workers
from cvmlib.training.cross_validation import subsample_rows

RUN = {"cohort": "phantom", "phantoms": 18, "folds": 3, "jobs": 1, "name": "small"}


def build_linear(C=1.0):
    return make_pipeline(Measurements(), StandardScaler(), LogisticRegression(alpha=1 / C))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """One run for all the tests, so that its films are drawn once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cvmlib.study.paths.ROOT", directory := tmp_path_factory.mktemp("root"))
        yield directory


@pytest.fixture
def study(root, request):
    return Study(request.node.originalname[-40:].strip("_"), RUN)


def test_results_give_scores_plots_and_fitted_models(study):
    results = study.cross_validate({"main": build_linear(), "stiff": build_linear(1e-4)})
    scores = results.scores()
    assert scores.loc["main", "kappa low"] < scores.loc["main", "kappa"] > 0.7
    assert results.compare().loc[f"{study.name}: stiff", "difference"] < 0
    assert isinstance(results.plot_confusion("stiff"), Axes)
    assert results.plot_roc(ax=(ax := plt.figure().add_subplot())) is ax
    plt.close("all")
    rows = results.predictions.query("variant == 'stiff' and fold == 1").set_index("case")
    again = results.models["stiff"][1].predict_proba(study.cases.loc[rows.index])
    np.testing.assert_allclose(rows.filter(like="CS"), again, atol=1e-4)


def test_a_fit_sees_no_test_stage_or_patient_and_a_refused_film_stays_unanswered(study):
    class Spy(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            assert "stage" not in X
            assert y.tolist() == stages[X.index].tolist()
            self.groups_ = set(X["group"])
            return self

        def predict(self, X):
            assert "stage" not in X
            assert not self.groups_ & set(X["group"])
            return X["own"]

    cases = study.cases.assign(group=(np.arange(18) // 2).astype(str), own=np.arange(18) % 6 + 1)
    cases["reason"], stages = ["cut off"] + [""] * 17, cases["stage"]
    results = study.cross_validate({"main": Variant(Spy(), cases=cases, folds=2)})
    predicted = results.predictions["predicted"]
    assert predicted.isna().tolist() == [True] + [False] * 17
    assert predicted[1:7].tolist() == ["CS2", "CS3", "CS4", "CS5", "CS6", "CS1"]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=40), st.floats(0.01, 1))
def test_a_subsample_keeps_every_class_and_lies_within_a_larger_one(labels, fraction):
    labels = np.array(labels)
    small, large = subsample_rows(labels, fraction / 2, 0), subsample_rows(labels, fraction, 0)
    assert set(small) <= set(large)
    np.testing.assert_array_equal(
        np.bincount(labels[small]), np.ceil(fraction / 2 * np.bincount(labels))
    )


class Counting(ClassifierMixin, BaseEstimator):
    """Guesses by its seed, and keeps what it was shown."""

    def __init__(self, epochs=1, random_state=None, augmentation=None, class_weight=None):
        self.augmentation, self.class_weight = augmentation, class_weight
        self.epochs, self.random_state = epochs, random_state

    def fit(self, X, y):
        self.shown_ = X.index
        return self

    def predict(self, X):
        return np.random.default_rng(self.random_state).integers(1, 7, len(X))


def test_a_share_of_the_cases_gets_as_many_updates_as_all(study):
    results = study.cross_validate({"main": Counting(), "half": Variant(Counting(), share=0.5)})
    whole, half = (results.models[name][0].shown_ for name in ("main", "half"))
    assert len(half) == len(whole) == 12
    assert half.nunique() == 6
    assert set(half) < set(whole)


def test_further_seeds_share_the_folds_and_are_averaged(root):
    study = Study("seeded", RUN | {"seeds": 3})
    results = study.cross_validate(
        dict.fromkeys(["main", "rival", "once"], Counting()), repeat=["rival"]
    )
    assert list(results.repeats) == [*results.predictions, "seed"]
    assert set(results.repeats["variant"]) == {"main", "rival"}
    first, again = (
        rows.query("variant == 'main'") for rows in (results.predictions, results.repeats)
    )
    seeds = [first, *(rows for _, rows in again.groupby("seed"))]
    assert len({tuple(rows["fold"]) for rows in seeds}) == 1
    assert len({tuple(rows["predicted"]) for rows in seeds}) == 3
    right = [(rows["true"] == rows["predicted"]).mean() for rows in seeds]
    assert results.scores().loc["main", "accuracy"] == pytest.approx(np.mean(right))


def test_a_regressor_answers_its_nearest_class_in_any_scheme(study):
    model = make_pipeline(Measurements(), Ridge())
    results = study.cross_validate({"main": Variant(model, scheme=THREE)})
    assert set(results.predictions["predicted"]) == set(THREE.classes)
    assert results.scores().loc["main", "within_one"] == 1


def test_another_notebook_finds_it_on_the_leaderboard_and_stages_a_film(study, film):
    study.cross_validate({"main": build_linear()})
    later = Study("later", "small")
    board = later.cross_validate({"main": build_linear(1e-4)}).compare()
    assert board.loc[study.name, "difference"] > 0
    probabilities = Study(study.name, "small").stage(film, sex="female", age=12)
    assert probabilities.index.tolist() == [f"CS{n}" for n in range(1, 7)]
    assert probabilities.sum() == pytest.approx(1)
    assert len(Results(study.name, "small").models["main"]) == 3


def test_the_manuals_examples_run(study, film):
    study.note()
    manual = (ROOT / "docs/your-method.md").read_text(encoding="utf-8")
    code = "".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    names = {}
    exec(code.replace("public-quick", "small").replace("film.jpg", film.as_posix()), names)
    plt.close("all")
    assert names["results"].scores().loc["main", "cases"] == 18


def test_training_by_hand_leaves_the_pipelines_results_alone(study):
    staged = Study(study.name, RUN | {"pipeline": True})
    staged.cross_validate({"main": build_linear()})
    before = {file: file.read_bytes() for file in study.run.results.rglob("*.*")}
    study.cross_validate({"main": build_linear(1e-4)})
    assert {file: file.read_bytes() for file in study.run.results.rglob("*.*")} == before


def test_any_backbone_can_be_the_main_model(study):
    from cvmlib.models import Backbone

    results = study.cross_validate({"main": Backbone("test_resnet", epochs=1, shape=(33, 15))})
    assert results.scores().loc["main", "unanswered"] == 0
    assert results.record["facts"]["saliency"] is None


def test_the_record_gives_the_versions_of_the_fits_and_counts_a_shared_one_once(study, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(workers, "get_loaded_versions", lambda: ("sklearn 0.1",))
        study.cross_validate({"one": build_linear(7)})
    later = Study(study.name, RUN).cross_validate({"one": build_linear(7), "same": build_linear(7)})
    assert (later.record["versions"], later.record["fits"]) == (["sklearn 0.1"], 3)


def test_acf_crops_without_a_region_run_are_an_error_not_black_pictures(root):
    with pytest.raises(InputError, match="no ACF boxes yet"):
        Study("early", RUN | {"region": "acf"}).cross_validate({"main": build_linear()})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: study.choose({"no filter": 1}, ["no filters"]), "no variant 'no filters'"),
        (lambda study: study.cross_validate({"a": "forest"}), "must be a scikit-learn estimator"),
        (
            lambda study: study.cross_validate({"a": build_linear()}, {"a": build_linear()}),
            "given 2 times",
        ),
        (
            lambda study: study.cross_validate({"a": Variant(Counting(), usable=[0] * 18)}),
            "no usable",
        ),
        (lambda study: study.stage("film.jpg"), "no main model"),
        (lambda study: Study("../up", RUN), "name must be"),
        (lambda study: study.stage("film.jpg", age=150), "150"),
        (lambda study: Study("a", "public-ful"), "profile must be one of .*'ful'"),
        (lambda study: Study("a", "nowhere"), "no run 'nowhere'"),
    ],
)
def test_a_mistake_is_named(study, call, message):
    with pytest.raises(InputError, match=message):
        call(study)


def test_a_users_own_columns_reach_the_estimator_and_no_result_file(root, phantom_films, tmp_path):
    table = phantom_films[["image", "stage"]].assign(**{"Height (cm)": 151.5, "Notes": "Zebedee"})
    table.to_csv(tmp_path / "labels.csv", index=False)
    study = Study("own", {"cohort": str(tmp_path / "labels.csv"), "name": "clinic", "jobs": 1})
    assert study.cases["Height (cm)"].tolist() == [151.5] * 24
    study.note()
    assert "Zebedee" not in pd.read_csv(study.directory / "cases.csv").to_csv()


@pytest.mark.skipif(sys.platform == "win32", reason="uses SIGKILL")
def test_a_dask_cluster_gives_equal_predictions_even_when_a_worker_is_killed(root, monkeypatch):
    from distributed import Client, LocalCluster

    def predictions(**run):
        study = Study("spread", RUN | run)
        on_shapes = partial(Variant, cases=study.shapes)
        return study.cross_validate(
            {f"C={c}": on_shapes(build_linear(c)) for c in (2, 3, 4)}
        ).predictions

    local = predictions()
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        pids, killed, run_tasks = client.run(os.getpid), [], cache.run_tasks

        def kill_one_midway(*args, **kwargs):
            for done in run_tasks(*args, **kwargs):
                if not killed:
                    killed.append(next(iter(pids.values())))
                    os.kill(killed[0], signal.SIGKILL)
                    time.sleep(0.1)
                yield done

        monkeypatch.setattr(cache, "run_tasks", kill_one_midway)
        remote = predictions(name="dask", scheduler=cluster.scheduler_address)
    assert killed
    assert local.equals(remote)


def test_work_by_hand_never_hides_the_pipelines_results(root):
    run = RUN | {"name": "owned"}
    for name in ("data", "cnndf"):
        staged = Study(name, run | {"pipeline": True})
        staged.note()
    kappa = staged.cross_validate({"main": build_linear()}).scores().loc["main", "kappa"]
    mine = Study("cnndf", run).cross_validate({"main": DummyClassifier()})
    assert mine.compare()["kappa"].to_dict() == {"CNNDF": kappa, "CNNDF (by hand): main": 0}

    later = Study("CNNDF", run).cross_validate({"main": DummyClassifier()})
    board = Study("later", run).cross_validate({"main": build_linear(2)}).compare()
    assert board.loc[["CNNDF", "CNNDF (by hand)"], "kappa"].tolist() == [kappa, 0]
    assert later.compare().loc["CNNDF", "kappa"] == kappa
    assert Report("cnndf", run).on().estimate("main", "kappa").value == kappa
    assert Report("cnndf", run, by_hand=True).on().estimate("main", "kappa").value == 0


def test_new_folds_never_score_the_training_only_cases(study):
    best = study.best_shot(Counting(), augmentation="none")
    results = study.cross_validate({"main": replace(best, folds=2)})
    assert sorted(results.predictions["case"]) == sorted(study.cases.index)
    assert all(model.shown_.str.contains("crops").sum() == 9 for model in results.models["main"])


def test_a_run_by_name_has_its_profiles_values_unless_the_notebook_sets_them(root):
    study = Study("cnndf", "phantom-smoke")
    assert (study.run.phantoms, study.run.folds) == (48, 2)
    params = study.read_parameters({"epochs": None, "batch_size": 7, "unrelated": 1})
    assert params == read_profile("smoke")["cnndf"] | {"batch_size": 7}


def test_the_first_access_to_the_cases_shows_progress(root, capfd):
    assert len(Study("a", RUN | {"name": "fresh", "phantoms": 6}).cases) == 6
    assert re.search(r"(?s)Reading the cohorts.*locating phantom: 100%", capfd.readouterr().err)


def test_an_installed_study_keeps_its_files_in_the_users_directory(tmp_path):
    site = tmp_path / "site-packages"
    shutil.copytree(ROOT / "cvmlib", site / "cvmlib", ignore=shutil.ignore_patterns("weights"))
    (site / "cvmlib/weights").symlink_to(ROOT / "cvmlib/weights")
    shutil.copytree(ROOT / "profiles", site / "cvmlib/definitions/profiles")
    shutil.copy(ROOT / "params.yaml", site / "cvmlib/definitions")
    script = "from cvmlib import Study; print(Study('a', 'phantom-smoke').directory)"
    environment = os.environ | {"PYTHONPATH": str(site), "HOME": str(tmp_path / "home")}
    environment.pop("XDG_DATA_HOME", None)
    printed = subprocess.check_output([sys.executable, "-Pc", script], env=environment, text=True)
    assert Path(printed.strip()).is_relative_to(tmp_path / "home")
