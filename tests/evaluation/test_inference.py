import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.contingency_tables import mcnemar as statsmodels_mcnemar

from cvmlib.anatomy.stages import FIVE, SIX, STAGES, THREE
from cvmlib.evaluation.answers import Answers
from cvmlib.evaluation.bootstrap import Estimate, compute_min_p, draw_weights, estimate_mean
from cvmlib.evaluation.significance import (
    compute_detectable_difference,
    compute_mcnemar_p,
    correct_holm,
)


def build_answers(true, predicted, probabilities=None):
    cases = pd.Index([f"{i:03}" for i in range(len(true))])
    predicted = np.array(predicted)
    probabilities = np.eye(6)[predicted] if probabilities is None else np.array(probabilities)
    return Answers(SIX, cases, cases.to_numpy(), np.array(true), predicted, probabilities)


def test_a_patients_cases_are_drawn_together():
    drawn = draw_weights(np.arange(30) // 2, resamples=50)
    assert (drawn[:, 0] == 1).all()
    assert (drawn[::2] == drawn[1::2]).all()
    assert (drawn.sum(axis=0) == 30).all()


def test_the_interval_of_a_share_is_the_binomial_one():
    found = estimate_mean(np.arange(400) < 200, np.arange(400))
    assert (found.low, found.high) == pytest.approx((0.451, 0.549), abs=0.005)


def test_copies_of_a_film_do_not_narrow_the_interval():
    values = np.arange(40) % 3
    once, twice = (
        estimate_mean(values, np.arange(40)),
        estimate_mean(values.repeat(2), np.arange(40).repeat(2)),
    )
    np.testing.assert_allclose(once.draws, twice.draws)


def test_a_few_cases_or_a_perfect_score_show_no_interval():
    few = estimate_mean([1, 0], ["a", "b"])
    assert f"{few:.0%}" == "50%"
    assert np.isnan(few.compute_p())
    assert f"{estimate_mean(np.ones(20), np.arange(20)):.0%}" == "100%"


def test_bootstrap_p_values():
    assert Estimate(np.ones(2001)).compute_p() == compute_min_p(1)
    assert Estimate(np.zeros(2001)).compute_p() == 1
    assert Estimate(-np.ones(2001)).compute_p(greater=True) == 1


def test_mcnemar_equals_statsmodels():
    first, second = np.arange(30) < 19, (np.arange(30) >= 12) & (np.arange(30) < 22)
    table = pd.crosstab(first, second).to_numpy()
    assert compute_mcnemar_p(first, second) == pytest.approx(
        statsmodels_mcnemar(table, exact=True).pvalue
    )
    assert compute_mcnemar_p(first, first) == 1


def test_holm_skips_tests_that_were_not_made():
    np.testing.assert_allclose(correct_holm([0.01, np.nan, 0.04, 0.03]), [0.03, np.nan, 0.06, 0.06])


def test_the_detectable_difference_is_2_8_standard_errors():
    assert compute_detectable_difference(0.02) == pytest.approx(0.056, abs=1e-4)


def test_a_method_far_below_the_baseline_is_not_significantly_above_it():
    wrong = build_answers([4] * 30 + [3] * 5, [0] * 35)
    assert wrong.compare_with_majority()["accuracy"] == 1


def test_coarser_classes_follow_the_answer_and_not_the_probabilities():
    fine = build_answers([2, 0], [2, -1], [[0.3, 0.3, 0.35, 0.05, 0, 0], [np.nan] * 6])
    for coarse in (fine.regroup(THREE), fine.regroup(FIVE).regroup(THREE)):
        assert coarse.predicted.tolist() == [1, -1]
        assert coarse.probabilities[0].tolist() == [0.6, 0.4, 0]
    with pytest.raises(ValueError, match="at most three"):
        fine.regroup(THREE).regroup(SIX)


def test_methods_are_paired_on_the_cases_that_both_score():
    true = np.arange(40) % 6
    right, wrong = build_answers(true, true), build_answers(true[:12], (true[:12] + 1) % 6)
    difference = right.compare(wrong, "accuracy")
    assert (difference.estimate.value, difference.case_count) == (1, 12)
    assert difference.p == pytest.approx(2 / 2**12)


def test_the_order_of_rows_changes_no_interval():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.dirichlet(np.ones(6), 30), columns=STAGES)
    rows[["true", "predicted"]] = random.choice(STAGES, (30, 2))
    rows["case"] = [f"c{i}" for i in range(30)]
    groups = pd.Series(np.arange(30) // 2, rows["case"])
    first, second = (Answers.from_rows(table, groups) for table in (rows, rows[::-1]))
    assert first.estimates["kappa"].low == second.estimates["kappa"].low
