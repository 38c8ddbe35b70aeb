import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from cvmlib.anatomy.landmarks import CORNERS, NAMES_19
from cvmlib.errors import InputError
from cvmlib.evaluation.files import read_csv
from cvmlib.models import Cascade, CVnet, DenseStager, ShippedCascade
from cvmlib.models.cvnet.cascade import fit_cascades, get_training_landmarks, select_training_films
from cvmlib.models.cvnet.shipped import WEIGHTS_DIRECTORY, load_cascade, save_cascade
from cvmlib.study.paths import ROOT
from cvmlib.training.cache import Cache

TINY = {"size": 16, "width": 0.05, "shift": 0.1, "steps": 1, "batch_size": 4}


def build_cascade(**changes):
    return Cascade(whole=TINY, vertebra=TINY, random_state=0, **changes)


def test_no_patient_trains_the_cascade_that_scores_them_and_no_film_twice():
    films = pd.DataFrame({"image": [*"abcdc"], "group": [*"11232"]})
    assert select_training_films(films, films[1:2]).index.tolist() == [3, 4]


def test_predictions_ignore_the_locators_landmarks(phantom_films):
    fitted, tested = build_cascade().fit(phantom_films[:18]), phantom_films[18:]
    without_landmarks = tested[["image", "negative", "turns", "mirrored"]]
    assert np.isfinite(fitted.predict(without_landmarks)).all()
    assert (fitted.predict(without_landmarks) == fitted.predict(tested)).all()


def test_mirrored_negatives_get_the_mirrored_landmarks(phantom_films, turned_films):
    turned, mirror = turned_films
    plain, other = (build_cascade().fit(films).predict(films) for films in (phantom_films, turned))
    width = phantom_films["width"].max()
    assert np.abs(mirror(other) - plain).mean() < 0.1 * width / TINY["size"]
    # After one step, the answer is still near the mean shape, which is near every neck.
    assert np.abs(plain - np.stack(phantom_films["landmarks"])).mean() < 0.1 * width


def test_a_saved_cascade_predicts_the_same_points(phantom_films, tmp_path):
    fitted = build_cascade().fit(phantom_films[:6])
    save_cascade(fitted, phantom_films.index[:6], tmp_path / "cascade.npz")
    loaded, training_ids = load_cascade(tmp_path / "cascade.npz")
    assert training_ids == phantom_films.index[:6].tolist()
    assert np.array_equal(loaded.predict(phantom_films[6:9]), fitted.predict(phantom_films[6:9]))


def test_no_shipped_cascade_predicts_a_patient_that_it_trained_on():
    shipped = ShippedCascade().fit()
    groups = read_csv(ROOT / "reports/public-full/data/cases.csv").set_index("case")["group"]
    staged = read_csv(ROOT / "reports/public-full/cvnet/landmarks.csv")["case"]
    first, second = (
        set(groups[load_cascade(WEIGHTS_DIRECTORY / f"cascade-{n}.npz")[1]]) for n in (1, 2)
    )
    trained = staged.isin(shipped.training_cases_)
    assert trained.sum() == 2 * len(staged) / 5  # the two odd folds
    assert not second & set(groups[staged[trained]])
    assert not first & set(groups[staged[~trained]])


def test_the_shipped_cascade_finds_the_neck_on_real_films(isbi):
    from cvmlib.regions.necks import locate_films
    from cvmlib.study.cases import build_case_table

    films = build_case_table(isbi, locate_films(isbi, None)[0])
    errors = np.linalg.norm(ShippedCascade().fit().predict(films) - isbi.landmarks, axis=2)
    assert np.nanmean(errors) < 15  # 1.5 mm


def test_variants_share_their_centre_network(phantom_films, tmp_path):
    cache = Cache(tmp_path)

    def compute(fits):
        return [cache.load_entry(key)[0] for key in cache.finish_tasks(fits, label="", jobs=1)]

    variants = [
        build_cascade(),
        build_cascade(region=1.2),
        build_cascade(augment=[]),
        build_cascade(region=None),
    ]
    fit_cascades([(cascade, phantom_films[:6]) for cascade in variants], compute)
    assert len(list(tmp_path.iterdir())) == 4 + 3 + 3 + 1
    assert variants[-1].predict(phantom_films[:2]).shape == (2, 19, 2)


def test_hidden_points_are_masked_and_points_never_given_come_from_the_locator(phantom_films):
    given = np.where(np.isin(NAMES_19, CORNERS)[:, None], np.stack(phantom_films["given"]), np.nan)
    given[0, NAMES_19.index("C4up")] = np.nan
    hidden = np.isnan(get_training_landmarks(phantom_films.assign(given=list(given)))).any(axis=2)
    assert np.array(NAMES_19)[hidden[0]].tolist() == ["C4up", "C4um", "C4pm"]
    assert not hidden[1:].any()


def test_fitting_on_no_films_raises(phantom_films):
    with pytest.raises(InputError, match="needs films with landmarks"):
        build_cascade().fit(phantom_films[:0])


def test_the_whole_chain_is_one_estimator_whose_cascade_can_be_shared(phantom_films):
    train, test, stages = phantom_films[:18], phantom_films[18:], phantom_films["stage"][:18]
    model = CVnet(cascade=build_cascade(), stager=DenseStager(epochs=1, random_state=0))
    probabilities = pickle.loads(pickle.dumps(model.fit(train, stages))).predict_proba(test)
    shared = clone(model).set_params(cascade=FrozenEstimator(model.cascade_))
    assert probabilities.shape == (6, 6)
    assert np.array_equal(shared.fit(train, stages).predict_proba(test), probabilities)
