import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.base import clone

from cvmlib.anatomy.landmarks import COLUMNS
from cvmlib.anatomy.stages import STAGES
from cvmlib.data.phantom import phantom_cohort
from cvmlib.errors import InputError
from cvmlib.evaluation.files import read_csv
from cvmlib.models import ShippedStager
from cvmlib.staging.adaptation import adapt, assign_ordered_group_folds
from cvmlib.staging.stager import load_stager
from cvmlib.staging.training_hashes import compute_file_hashes, is_listed, read_hash_lists

ADAPT = "adapt study/labels.csv --out a"
SHIPPED = load_stager().scorer
POINTS = phantom_cohort(260, name="adapt").landmarks


def predict_stages(scorer, points):
    return scorer.stages(scorer.probabilities(points)) + 1


def read_metrics():
    return json.loads(Path("a/metrics.json").read_text())


def test_adapting_fits_a_stricter_rater_and_keeps_range_coverage():
    stages = (predict_stages(SHIPPED, POINTS) - 1).clip(min=1)
    scorer = adapt(SHIPPED, POINTS[:60], stages[:60])
    assert np.mean(predict_stages(scorer, POINTS[60:]) == stages[60:]) > 0.7
    first, last = scorer.ranges(scorer.probabilities(POINTS[60:])).T + 1
    assert np.mean((first <= stages[60:]) & (stages[60:] <= last)) > 0.85


def test_a_few_cases_that_agree_change_no_weight():
    scorer = adapt(SHIPPED, POINTS[:12], predict_stages(SHIPPED, POINTS[:12]))
    assert (scorer.weights, scorer.bias) == (SHIPPED.weights, SHIPPED.bias)


def test_unusable_shapes_are_skipped_and_invalid_stages_rejected():
    points, stages = POINTS[:21].copy(), np.arange(21) % 6 + 1
    points[20, 3] = np.nan
    assert adapt(SHIPPED, points, stages) == adapt(SHIPPED, points[:20], stages[:20])
    with pytest.raises(ValueError, match="1 to 6"):
        adapt(SHIPPED, points, stages - 1)
    with pytest.raises(InputError, match="two cases"):
        adapt(SHIPPED, points[19:], stages[19:])


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 6), st.integers(0, 30)), min_size=1))
def test_folds_are_grouped_and_balanced(cases):
    stages, groups = np.array(cases).T
    folds = pd.Series(assign_ordered_group_folds(stages, groups, folds=5)).groupby(groups)
    assert (folds.nunique() == 1).all()
    assert np.ptp(np.bincount(folds.first(), minlength=5)) <= 1


def test_the_adapted_model_is_recommended_for_a_stricter_rater(
    run_cvm, landmark_table, write_table
):
    write_table(
        landmark_table.assign(
            stage=(landmark_table["stage"] - 1).clip(lower=1), patient=np.arange(60) // 2
        )
    )
    assert "Use the adapted model" in run_cvm(ADAPT)
    assert read_metrics()["study"] == {"use": "adapted"}
    rows = read_csv(Path("a/predictions.csv")).query("variant == 'main'")
    rows = rows.merge(read_csv(Path("a/cases.csv")))
    assert set(rows["fold"]) == set(range(5))
    assert (rows.groupby("group")["fold"].nunique() == 1).all()
    assert (
        predict_stages(load_stager("a").scorer, POINTS).mean()
        < predict_stages(SHIPPED, POINTS).mean() - 0.5
    )
    assert "learnt from every" in run_cvm("validate study/labels.csv --model a --out v")


def test_shuffled_stages_score_at_chance(run_cvm, landmark_table, write_table):
    write_table(
        landmark_table.assign(stage=np.random.default_rng(0).permutation(landmark_table["stage"]))
    )
    run_cvm(ADAPT)
    assert read_metrics()["stages"]["clinic"]["main"]["kappa"]["value"] < 0.2


def test_a_prediction_is_independent_of_its_own_label(
    run_cvm, landmark_table, write_table, monkeypatch
):
    monkeypatch.setattr(
        "cvmlib.staging.adaptation.assign_ordered_group_folds",
        lambda stages, _, folds: np.arange(len(stages)) % folds,
    )
    probabilities = []
    for stage in (1, 6):
        write_table(
            landmark_table.assign(stage=[stage, *(landmark_table["stage"][1:] - 1).clip(lower=1)])
        )
        run_cvm(ADAPT)
        case = pd.read_csv("a-private/key.csv").set_index("id")["case"]["id0"]
        rows = read_csv(Path("a/predictions.csv")).query("variant == 'main'")
        probabilities.append(rows.set_index("case")[list(STAGES)])
    is_unchanged = (probabilities[0] == probabilities[1]).all(axis="columns")
    assert is_unchanged[case]
    assert not is_unchanged.all()


def test_the_shipped_model_is_recommended_for_a_rater_who_agrees(
    run_cvm, landmark_table, write_table
):
    write_table(landmark_table[:12])
    assert "Keep the shipped model" in run_cvm(ADAPT)


def test_too_few_patients_or_a_single_stage_is_rejected(run_cvm, landmark_table, write_table):
    write_table(landmark_table[:9])
    assert "needs 10 patients" in run_cvm(ADAPT, 2)
    write_table(landmark_table[:12].assign(stage=3))
    assert "two stages or more" in run_cvm(ADAPT, 2)
    assert not Path("a").exists()


def test_the_estimator_is_the_shipped_or_the_adapted_model(run_cvm, landmark_table, write_table):
    points = landmark_table[list(COLUMNS)].to_numpy().reshape(-1, 13, 2)
    cases, stages = (
        pd.DataFrame({"landmarks": list(points)}),
        (landmark_table["stage"] - 1).clip(lower=1),
    )
    assert (
        ShippedStager().fit(cases, stages).predict(cases).tolist()
        == landmark_table["stage"].tolist()
    )
    model = clone(ShippedStager(adapt=True)).fit(cases, stages)
    assert model.scorer_ == adapt(SHIPPED, points, stages)
    model.save("m")
    assert load_stager("m").scorer == model.scorer_
    write_table(landmark_table[:12])
    assert "learnt from every" in run_cvm("validate study/labels.csv --model m --out v")


def test_a_saved_estimator_lists_its_training_films(isbi, tmp_path):
    cases = pd.DataFrame({"image": isbi.cases["image"][:2], "landmarks": list(POINTS[:2])})
    ShippedStager(adapt=True).fit(cases, [3, 4]).save(tmp_path)
    hashes = [compute_file_hashes(film, load_stager()) for film in isbi.cases["image"]]
    assert [is_listed(film_hashes, read_hash_lists([tmp_path])) for film_hashes in hashes] == [
        True,
        True,
        False,
    ]


@pytest.fixture
def films(isbi, write_table):
    """12 small copies of real films, under made-up stages."""
    write_table(pd.DataFrame({"file": range(12), "stage": [3, 4, 5] * 4}))
    for number, film in enumerate(sorted(isbi.cases["image"].iloc[0].parent.iterdir())[:12]):
        Image.open(film).reduce(2).save(f"study/{number}.jpg")


def test_the_manuals_examples_run(run_cvm, films, write_table):
    manual = (Path(__file__).parents[2] / "docs/validation.md").read_text(encoding="utf-8")
    blocks = dict.fromkeys(("csv", "sh", "python"), "")
    for language, text in re.findall(r"```(\w+)\n(.*?)```", manual, re.DOTALL):
        blocks[language] += text
    extra_rows = [
        f"{n},CS{n % 3 + 3},CS4,P{n + 10},13,M,room 1\n" for n in range(12) if n not in (7, 8)
    ]
    Path("study/labels.csv").write_text(blocks["csv"] + "".join(extra_rows))
    shutil.copytree("study", "later")
    Path("new-films").mkdir()
    shutil.copy("study/3.jpg", "new-films")
    outputs = [run_cvm(line.removeprefix("cvm ")) for line in blocks["sh"].splitlines()]
    assert re.search(r"3\.jpg: CS\d", outputs[2])
    assert "The model learnt from every film" in outputs[3]
    assert Path("validation-private/key.csv").exists()
    exec(blocks["python"], names := {})
    assert names["scorer"].bias != SHIPPED.bias
