import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import cohen_kappa_score

import cvmlib
from cvmlib.data.duplicates import compute_fingerprint
from cvmlib.data.phantom import phantom_cohort
from cvmlib.models.shape_stager import ShapeStager, ShippedStager
from cvmlib.staging.ordinal import fit_ordinal
from cvmlib.staging.stager import load_stager
from cvmlib.staging.training_hashes import (
    compute_film_hashes,
    compute_landmark_hashes,
    is_listed,
    read_hash_lists,
)


@pytest.fixture(scope="module")
def cases():
    cohort = phantom_cohort(600, name="shapes")
    table = pd.DataFrame({"landmarks": list(cohort.landmarks), "stage": cohort.stages})
    return table[:250], table[250:]


@pytest.fixture(scope="module")
def model(cases):
    return ShapeStager().fit(cases[0], cases[0]["stage"])


def test_the_ordinal_model_recovers_known_odds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 1))
    logits = x * np.array([0, 1, 2, 2, 2.5, 3])
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    weights = fit_ordinal(x, labels, penalties=np.full((1, 2), 1e-3))
    np.testing.assert_allclose(np.diff(weights[0]), [1, 1, 0, 0.5, 0.5], atol=0.2)


def test_the_stager_learns_and_its_ranges_cover_90_percent(cases, model):
    test = cases[1]
    assert cohen_kappa_score(test["stage"], model.predict(test), weights="quadratic") > 0.8
    assert 0.84 < test["stage"].between(*model.predict_range(test).T).mean() < 0.96


def test_shuffled_labels_score_at_chance(cases):
    train, test = cases
    model = ShapeStager().fit(train, np.random.default_rng(1).permutation(train["stage"]))
    assert abs(cohen_kappa_score(test["stage"], model.predict(test))) < 0.12


def test_a_stage_with_no_cases_is_never_given(cases):
    train, test = cases
    assert ShapeStager().fit(train, train["stage"].clip(lower=3)).predict(test).min() == 3


def test_the_shipped_stager_adapts_only_with_adapt_true(cases):
    train, test = cases
    fixed = ShippedStager(adapt=False).fit(train, train["stage"])
    assert fixed.scorer_ == load_stager().scorer
    earlier = [np.maximum(fixed.predict(item) - 1, 1) for item in cases]
    adapted = clone(ShippedStager(adapt=True)).fit(train, earlier[0])
    assert adapted.score(test, earlier[1]) > fixed.score(test, earlier[1]) + 0.3


def test_a_model_directory_lists_its_training_films_and_shapes(cases, isbi, tmp_path):
    images = isbi.cases["image"].tolist()
    results = [cvmlib.stage(image) for image in images]
    train = pd.concat(
        [cases[0][:9], pd.DataFrame({"landmarks": [results[0].neck.points], "image": images[:1]})]
    )
    ShapeStager().fit(train, [1, 2, 3, 4, 5] * 2).save(tmp_path)
    listed = read_hash_lists([tmp_path])
    hashes = [
        compute_film_hashes(compute_fingerprint(item.crop), item.crop) for item in results
    ]  # by the neck alone
    assert [is_listed(item, listed) for item in hashes] == [True, False, False]
    shapes = [compute_landmark_hashes(item[:13]) for item in cases[0]["landmarks"][8:10]]
    assert [is_listed(item, listed) for item in shapes] == [True, False]


def test_a_case_without_landmarks_does_not_train_and_gets_no_stage(cases, model):
    blank = pd.DataFrame({"landmarks": [np.full((19, 2), np.nan)], "stage": 1})
    train = pd.concat([cases[0], blank])
    assert ShapeStager().fit(train, train["stage"]).scorer_ == model.scorer_
    with pytest.raises(ValueError, match="1 cases of X lack"):
        model.predict(train)


def test_the_estimator_its_pickle_and_its_model_directory_agree(model, film, tmp_path):
    model.save(tmp_path, trained_on="phantoms")
    assert load_stager(tmp_path) == model.to_stager(trained_on="phantoms")
    result = cvmlib.stage(film, model=tmp_path)
    case = pd.DataFrame({"landmarks": [result.neck.points]})
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(copy.predict_proba(case)[0], list(result.probabilities.values()))
    assert result.stage == f"CS{copy.predict(case)[0]}"


def test_the_shipped_stager_recognizes_a_training_film(film):
    known = {"held out": film, "trained": min(film.parent.iterdir())}
    for name, image in known.items():
        case = pd.DataFrame({"landmarks": [cvmlib.stage(image).neck.points], "image": [image]})
        assert ShippedStager.was_trained_on(case) == (name == "trained")
