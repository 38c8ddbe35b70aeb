from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cvmlib.evaluation.bootstrap import Estimate, average_seeds
from cvmlib.evaluation.claims import Claim, judge_claims
from cvmlib.evaluation.units import METRICS, Metric

SHARE, ERROR = METRICS["accuracy"], Metric("Mean error", "mm", lower_is_better=True)


def build_estimate(low, high):
    return Estimate(np.r_[(low + high) / 2, [low] * 50, [high] * 50])


@pytest.mark.parametrize(
    ("kind", "metric", "paper", "interval", "p", "verdict"),
    [
        ("level", SHARE, 0.75, (0.70, 0.78), 0.5, "holds"),
        ("level", SHARE, 0.75, (0.80, 0.90), 0.001, "holds"),
        ("level", SHARE, 0.75, (0.66, 0.74), 0.01, "smaller than claimed"),
        ("level", SHARE, 0.75, (0.45, 0.85), 0.5, "inconclusive"),
        ("level", ERROR, 0.66, (0.45, 0.55), 0.001, "holds"),
        ("level", ERROR, 0.66, (0.70, 0.90), 0.001, "smaller than claimed"),
        ("level", SHARE, 0.75, (np.nan, np.nan), np.nan, "cannot be tested here"),
        ("difference", SHARE, None, (0.01, 0.09), 0.01, "holds"),
        ("difference", SHARE, 0.05, (0.01, 0.09), 0.01, "holds"),
        ("difference", SHARE, 0.15, (0.01, 0.09), 0.01, "smaller than claimed"),
        ("difference", SHARE, 0.05, (-0.04, 0.04), 0.9, "smaller than claimed"),
        ("difference", SHARE, None, (-0.01, 0.01), 0.9, "smaller than claimed"),
        ("difference", SHARE, None, (-0.09, -0.01), 0.01, "reversed"),
        ("difference", SHARE, None, (0.01, 0.09), 0.06, "inconclusive"),
        ("difference", SHARE, None, (-0.01, 0.09), 0.04, "inconclusive"),
        ("difference", ERROR, None, (-0.3, -0.1), 0.01, "holds"),
        ("difference", ERROR, None, (0.1, 0.3), 0.01, "reversed"),
        ("similar", SHARE, None, (-0.03, 0.04), 0.8, "holds"),
        ("similar", SHARE, None, (-0.08, 0.08), 0.9, "inconclusive"),
        ("similar", SHARE, None, (0.06, 0.2), 0.001, "reversed"),
    ],
)
def test_the_rule(kind, metric, paper, interval, p, verdict):
    assert (
        judge_claims([Claim("", kind, paper, metric, build_estimate(*interval), p)])[0].verdict
        == verdict
    )


def test_differences_are_corrected_together():
    claim = Claim("", "difference", None, SHARE, build_estimate(0.01, 0.09), 0.03)
    assert [(verdict.p, verdict.verdict) for verdict in judge_claims([claim] * 2)] == [
        (0.06, "inconclusive")
    ] * 2


def test_twelve_right_of_twelve_get_the_exact_interval():
    claim = Claim("", "level", 0.98, SHARE, build_estimate(1.0, 1.0), case_count=12)
    [verdict] = judge_claims([claim])
    exact = stats.binomtest(12, 12).proportion_ci()
    assert verdict.claim.estimate.low == pytest.approx(exact.low, abs=0.002)
    assert verdict.verdict == "inconclusive"
    assert judge_claims([replace(claim, case_count=500)])[0].verdict == "holds"


def test_the_cases_that_would_decide_follow_the_power_formula():
    spread = np.r_[0.0, 0.02 * stats.norm.ppf(np.linspace(0.0005, 0.9995, 1000))]
    [verdict] = judge_claims(
        [Claim("", "difference", 0.02, SHARE, Estimate(spread), 1.0, case_count=100)]
    )
    assert verdict.verdict == "inconclusive"
    assert verdict.cases_needed == pytest.approx(100 * (1.96 + 0.84) ** 2, rel=0.02)
    assert f"{verdict.cases_needed} cases" in verdict.reason


@given(st.floats(-0.3, 0.3), st.floats(0.002, 0.2), st.floats(0.01, 0.2), st.floats(0.001, 1))
def test_a_verdict_never_contradicts_its_interval(centre, half_width, paper, p):
    found = build_estimate(centre - half_width, centre + half_width)
    [verdict] = judge_claims([Claim("", "difference", paper, SHARE, found, p, case_count=100)])
    assert {
        "holds": found.low > 0 and found.high >= paper and p < 0.05,
        "smaller than claimed": found.high < paper,
        "reversed": found.high < 0 and p < 0.05,
        "inconclusive": found.high >= paper and (verdict.cases_needed or 0) > 100,
    }[verdict.verdict]


def test_seeds_that_disagree_widen_the_interval():
    alike, apart = (
        [build_estimate(x - 0.01, x + 0.01) for x in values]
        for values in ([0.5] * 3, [0.4, 0.5, 0.6])
    )
    assert average_seeds(apart).value == pytest.approx(0.5)
    assert average_seeds(alike).low == pytest.approx(0.49)
    assert average_seeds(apart).low < 0.45


def test_a_withheld_verdict_leaves_the_other_reasons():
    claims = [
        Claim("", "level", 0.5, SHARE, build_estimate(0.8, 0.9)),
        Claim("", "untestable", reason="No ages."),
        Claim("", "level", 0.5, SHARE, was_run=False),
    ]
    verdicts = [verdict.verdict for verdict in judge_claims(claims, withheld="A short run.")]
    assert verdicts == ["no verdict", "cannot be tested here", "not run"]


def test_values_are_written_with_their_units():
    assert SHARE.format_value(build_estimate(0.5, 0.6)) == "55.0% (50.0 to 60.0)"
    assert SHARE.format_difference(build_estimate(-0.02, 0.04)) == "+1.0 points (-2.0 to +4.0)"
    assert ERROR.format_value(0.66) == "0.66 mm"
