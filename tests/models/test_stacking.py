import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvmlib.anatomy.landmarks import CORNERS, NAMES, as_complex, as_points
from cvmlib.models import Cutoffs, Stacking
from cvmlib.models.stacking.generator import build_inner_folds, generate_samples
from cvmlib.models.stacking.learners import (
    LEARNERS,
    build_voting_classifier,
    limit_threads_and_warnings,
)
from cvmlib.models.stacking.ratios import compute_aer_ratios, compute_features, compute_ratios
from cvmlib.models.stacking.search import run_genetic_search, tune_learner
from cvmlib.study.params import read_profile

SEARCH = {
    "folds": 2,
    "population": 2,
    "generations": 2,
    "spaces": {"MLP": {"alpha": [0.001, 0.1]}, "LightGBM": {"num_leaves": [2, 4]}},
}


@pytest.fixture(scope="module")
def neck():
    """The eight corners alone. C3 is 50 tall in front and 100 long; C4 is 90 by 120."""
    points = np.full((len(NAMES), 2), np.nan)
    c3 = [(20, 50), (100, 50), (100, 100), (0, 100)]
    c4 = [(0, 130), (120, 130), (120, 220), (0, 220)]
    points[[NAMES.index(name) for name in CORNERS]] = c3 + c4
    return points


def draw_features(count, seed):
    """Three classes that lie apart in both ratios."""
    labels = np.arange(count) % 3
    pairs = 0.5 + 0.3 * labels[:, None] + np.random.default_rng(seed).uniform(0, 0.2, (count, 2))
    return {"features": compute_features(pairs), "group": np.arange(count) // 2}, labels


def build_cases(pairs):
    """Cases whose C3 and C4 are rectangles with these ratios."""
    points = np.full((len(pairs), len(NAMES), 2), np.nan)
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * 100
    bodies = [corners * [1, ratio] for pair in pairs for ratio in pair]
    points[:, [NAMES.index(name) for name in CORNERS]] = np.reshape(bodies, (-1, 8, 2))
    return pd.DataFrame({"landmarks": list(points), "group": np.arange(len(pairs)) // 2})


def draw_cases(count, seed):
    generated, labels = draw_features(count, seed)
    return build_cases(generated["features"][:, :2]), labels + 1


def build_stacking(**changes):
    small = {"aer_repeats": 0, "generated": 20, "inner_folds": 2, "random_state": 0}
    return Stacking(**small | changes)


def test_the_four_features(neck):
    assert compute_features(compute_ratios(neck)) == pytest.approx([0.5, 0.75, 1.25, 0.375])
    assert compute_ratios(neck, length="mid-body") == pytest.approx([50 / 90, 0.75])


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.floats(0.1, 10), st.floats(-3, 3), st.sampled_from([-1, 1]))
def test_ratios_ignore_size_tilt_and_facing(neck, scale, angle, facing):
    moved = as_points(as_complex(neck * [facing, 1]) * scale * np.exp(1j * angle))
    assert compute_ratios(moved) == pytest.approx([0.5, 0.75])
    assert compute_aer_ratios(moved[None])[0] == pytest.approx([0.5, 0.75], abs=0.01)


def test_aer_shifts_by_pixels_of_a_film_2000_wide(neck):
    necks = np.stack([neck, 3 * neck, neck])
    ratios = compute_aer_ratios(necks, film_widths=np.array([2000, 6000, 0.02]), repeats=1)
    assert ratios[0] == pytest.approx(ratios[1])
    assert 0 < abs(ratios[0] - [0.5, 0.75]).max() < 0.15
    assert ratios[2] == pytest.approx([0.5, 0.75], abs=1e-4)


def test_the_generator_fills_each_classs_own_range():
    rows = compute_features(np.array([[0.4, 0.5], [0.6, 0.55], [1.0, 1.2], [1.1, 0.9]]))
    generated, labels = generate_samples(rows, np.array([0, 0, 2, 2]), per_class=1000, seed=0)
    assert np.bincount(labels).tolist() == [1000, 0, 1000]
    for label, ends in ((0, [[0.4, 0.5], [0.6, 0.55]]), (2, [[1.0, 0.9], [1.1, 1.2]])):
        np.testing.assert_allclose(
            np.quantile(generated[labels == label, :2], [0, 1], 0), ends, 0.01
        )
    np.testing.assert_allclose(generated, compute_features(generated[:, :2]))


def test_inner_folds_split_no_group_and_generate_from_training_cases():
    train, labels = draw_features(30, 0)
    train["features"][0] = compute_features(np.array([50.0, 50.0]))
    inner = build_inner_folds(
        train["features"], labels, train["group"], folds=3, per_class=99, seed=0
    )
    assert sorted(np.concatenate([test for _, test in inner.splits])) == list(range(30))
    for rows, test in inner.splits:
        real, generated = rows[rows < 30], rows[rows >= 30]
        assert len(generated) == 3 * 99
        assert not set(train["group"][real]) & set(train["group"][test])
        assert (inner.features[generated, 0].max() > 2) == (0 in real)


def test_the_members_are_the_papers_and_the_vote_is_scikit_learns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, labels = draw_cases(30, 0)
    model = build_stacking().fit(train, labels)
    rows = model.preprocess(train)
    with limit_threads_and_warnings():
        votes = np.mean([item.predict_proba(rows) for item in model.ensembles_], axis=0)
    np.testing.assert_allclose(model.predict_base_proba(rows)[-1], votes, atol=1e-6)
    kinds = [type(member).__name__ for member in model.ensembles_[0].estimators_]
    assert kinds == [f"{k}Classifier" for k in ("ExtraTrees", "MLP", "XGB", "CatBoost", "LGBM")]
    assert model.meta_.coef_.shape == (3, 6 * 3)
    assert not list(tmp_path.iterdir())


def test_the_genetic_search_converges_and_scores_each_candidate_once():
    evaluated = []

    def fitness(genes):
        evaluated.append(tuple(genes.values()))
        return -sum(abs(value - 3) for value in genes.values())

    space = dict.fromkeys("abcd", range(6))
    best = run_genetic_search(fitness, space, population=12, generations=30, seed=0)
    assert best == dict.fromkeys("abcd", 3)
    assert len(set(evaluated)) == len(evaluated) < 6**4 / 4


def test_a_grid_search_rejects_a_learner_that_cannot_learn():
    train, labels = draw_features(30, 0)
    inner = build_inner_folds(
        train["features"], labels, train["group"], folds=2, per_class=0, seed=0
    )
    space = {"min_samples_leaf": [99, 1, 98], "n_estimators": [5]}
    best = tune_learner("extra trees", space, inner, population=0, generations=0, seed=0)
    assert best["min_samples_leaf"] == 1


def test_it_learns_and_is_deterministic_given_a_seed():
    (train, labels), (test, truth) = draw_cases(60, 0), draw_cases(30, 1)
    first, second = (build_stacking(search=SEARCH).fit(train, labels) for _ in range(2))
    np.testing.assert_array_equal(first.predict(test), truth)
    saved = pickle.loads(pickle.dumps(second))
    np.testing.assert_array_equal(first.predict_proba(test), saved.predict_proba(test))
    assert first.best_params_ == second.best_params_


def test_shuffled_labels_score_at_chance(score_shuffled_labels):
    assert score_shuffled_labels(build_stacking(), *draw_cases(300, 0)) == pytest.approx(
        1 / 3, abs=0.1
    )


@pytest.mark.parametrize("labels", [[2] * 5 + [3] * 5, [1] + [3] * 9, [3] * 10])
@pytest.mark.parametrize("generated", [0, 20])
def test_a_tiny_cohort_with_absent_or_single_cases_still_fits(labels, generated):
    train, _ = draw_cases(10, 0)
    model = build_stacking(generated=generated, search=SEARCH).fit(train, labels)
    assert model.predict_proba(train).sum(axis=1) == pytest.approx(np.ones(10))
    assert set(model.classes_) == set(labels)


def build_cases_from_sums(*sums):
    return build_cases([(item / 2, item / 2) for item in sums])


def test_cutoffs_lie_halfway_between_the_class_medians():
    train = build_cases_from_sums(0.9, 1.0, 1.1, 1.6, 2.0, 2.2, 9.0)
    model = Cutoffs(aer_repeats=0).fit(train, [1, 1, 1, 2, 3, 3, 3])
    assert model.cutoffs_ == pytest.approx([1.3, 1.9])
    assert model.predict(build_cases_from_sums(1.29, 1.31, 1.89, 1.91)).tolist() == [1, 2, 2, 3]
    assert model.predict_proba(build_cases_from_sums(1.29))[0] == pytest.approx(
        [4 / 6, 1 / 6, 1 / 6]
    )


def test_an_absent_class_is_never_predicted():
    model = Cutoffs(aer_repeats=0).fit(build_cases_from_sums(1, 2), [2, 3])
    assert (model.cutoffs_.tolist(), model.predict(build_cases_from_sums(0.1)).tolist()) == (
        [1.5],
        [2],
    )


def test_a_fit_with_the_paper_settings():
    paper = read_profile("paper")["stacking"]
    train, labels = draw_features(30, 0)
    options = {"folds": paper["inner_folds"], "per_class": paper["generated"], "seed": 0}
    inner = build_inner_folds(train["features"], labels, train["group"], **options)
    rows, test = inner.splits[0]
    assert (len(inner.splits), len(rows) + len(test)) == (5, 3030)
    spaces = paper["search"]["spaces"]
    last = {name: {key: values[-1] for key, values in spaces[name].items()} for name in LEARNERS}
    with limit_threads_and_warnings():
        model = build_voting_classifier(last, seed=0).fit(inner.features[rows], inner.labels[rows])
        np.testing.assert_array_equal(model.predict(inner.features[test]), inner.labels[test])
