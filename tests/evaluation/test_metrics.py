import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_fscore_support

from benchmarks.plain_metrics import resample_sklearn_metrics
from cvmlib.anatomy.stages import STAGES
from cvmlib.evaluation.bootstrap import draw_weights
from cvmlib.evaluation.metrics import UNANSWERED, compute_metrics

quick = settings(derandomize=True, max_examples=25, deadline=None)


@st.composite
def draw_samples(draw):
    """Small samples, with tied probabilities, absent classes and unanswered cases."""
    classes, cases = draw(st.sampled_from([3, 5, 6])), draw(st.integers(10, 40))
    random = np.random.default_rng(draw(st.integers(0, 10_000)))
    true = random.choice(classes, cases, p=random.dirichlet(np.ones(classes)))
    predicted = random.integers(draw(st.sampled_from([UNANSWERED, 0])), classes, cases)
    return true, predicted, random.dirichlet(np.ones(classes), cases).round(1)


def score_sample(true, predicted, probabilities=None):
    true, predicted = np.array(true), np.array(predicted)
    probabilities = np.eye(3)[predicted] if probabilities is None else probabilities
    classes = STAGES[: probabilities.shape[1]]
    values = compute_metrics(true, predicted, probabilities, classes, np.ones((len(true), 1)))
    return {name: value.item() for name, value in values.items()}


@quick
@given(draw_samples())
def test_every_resample_equals_scikit_learn(sample):
    drawn = draw_weights(np.arange(len(sample[0])), resamples=3)
    ours = compute_metrics(*sample, STAGES[: sample[2].shape[1]], drawn)
    for name, theirs in resample_sklearn_metrics(*sample, drawn).items():
        np.testing.assert_allclose(ours[name], theirs, atol=1e-12, err_msg=name)


@quick
@given(draw_samples())
def test_scores_by_class_equal_scikit_learn(sample):
    true, predicted, probabilities = sample
    ours, labels = score_sample(*sample), range(probabilities.shape[1])
    theirs = precision_recall_fscore_support(
        true, predicted, labels=labels, average=None, zero_division=np.nan
    )
    for name, values in zip(("precision", "recall", "f1"), theirs, strict=False):
        np.testing.assert_allclose([ours[f"{name} {STAGES[k]}"] for k in labels], values)


@quick
@given(draw_samples(), st.integers(0, 9))
def test_refusing_a_case_never_raises_a_count_of_right_answers(sample, case):
    true, predicted, probabilities = sample
    refused = np.where(np.arange(len(true)) == case, UNANSWERED, predicted)
    before, after = score_sample(*sample), score_sample(true, refused, probabilities)
    for name in ("accuracy", "balanced_accuracy", "within_one", "rest_accuracy"):
        assert after[name] <= before[name] + 1e-12


@quick
@given(draw_samples())
def test_refusing_a_case_never_beats_the_best_answer_to_it_in_kappa(sample):
    true, predicted, probabilities = sample
    kappas = [
        score_sample(true, np.r_[answer, predicted[1:]], probabilities)["kappa"]
        for answer in range(UNANSWERED, probabilities.shape[1])
    ]
    assert kappas[0] <= np.nanmax(kappas[1:]) + 1e-12


def test_known_answer():
    found = score_sample([0, 0, 1, 2], [0, 2, 1, 1])
    assert found["accuracy"] == 0.5
    assert found["within_one"] == 0.75
    assert found["rest_accuracy CS1"] == 0.75
    assert found["jaccard"] == pytest.approx(1 / 3)
    assert found["kappa"] == pytest.approx(0)


def test_refusing_everything_scores_at_chance_or_nothing():
    found = score_sample([0, 1, 2, 2], [UNANSWERED] * 4)
    assert found["kappa"] == pytest.approx(0)
    assert found["auc"] == 0.5
    assert found["log_loss"] == pytest.approx(np.log(3))
    assert found["accuracy"] == found["within_one"] == found["rest_accuracy"] == 0
