"""What the light install computes by itself equals what the usual libraries give."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests

from cvmlib.anatomy.stages import THREE
from cvmlib.evaluation.answers import Answers
from cvmlib.evaluation.significance import compute_mcnemar_p, correct_holm

quick = settings(derandomize=True, max_examples=15, deadline=None)


@quick
@given(st.lists(st.floats(0, 1), min_size=1))
def test_holm(p_values):
    np.testing.assert_allclose(correct_holm(p_values), multipletests(p_values, method="holm")[1])


@quick
@given(st.integers(0, 40), st.integers(1, 40), st.sampled_from(["two-sided", "greater"]))
def test_mcnemar(wins, losses, alternative):
    first = np.arange(wins + losses) < wins
    expected = binomtest(wins, wins + losses, alternative=alternative).pvalue
    assert compute_mcnemar_p(first, ~first, greater=alternative == "greater") == pytest.approx(
        expected
    )


@quick
@given(st.integers(0, 1000))
def test_the_area_under_each_roc_curve(seed):
    cases, probabilities = (
        np.arange(30),
        np.random.default_rng(seed).dirichlet([1, 1, 1], 30).round(1),
    )
    answers = Answers(
        THREE, pd.Index(cases), cases, cases % 2, probabilities.argmax(axis=1), probabilities
    )
    curves = answers.tabulate_roc().groupby("class", sort=False)
    assert list(curves.groups) == ["pre-peak", "peak"]
    for k, (_, points) in enumerate(curves):
        false, true = points.iloc[:, 1:].to_numpy().T
        area = roc_auc_score(cases % 2 == k, probabilities[:, k])
        assert np.trapezoid(true, false) == pytest.approx(area)
