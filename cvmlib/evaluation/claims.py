"""A paper's claims, and the one rule that turns our estimates into verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from cvmlib.evaluation.bootstrap import Estimate
from cvmlib.evaluation.significance import ALPHA, compute_detectable_difference, correct_holm
from cvmlib.evaluation.units import Metric

HOLDS, SMALLER, REVERSED, INCONCLUSIVE = "holds", "smaller than claimed", "reversed", "inconclusive"
UNTESTABLE, NOT_RUN, WITHHELD = "cannot be tested here", "not run", "no verdict"
VERDICTS = (HOLDS, SMALLER, REVERSED, INCONCLUSIVE, UNTESTABLE, NOT_RUN, WITHHELD)

#: How far, as a fraction of the paper's figure, an interval may fall short and still confirm it.
TOLERANCE = 0.15
#: Two methods are similar when they differ by under this many times `Metric.min_difference`.
SIMILARITY_MARGIN = 2.5


@dataclass(frozen=True)
class Claim:
    """What a paper says, and what we measured.

    Attributes:
        text: The claim in words.
        kind: Whether it gives a level, says that A beats B or is similar to B, or is untestable.
        paper: The level, or the size of the difference. Text is shown, and not tested.
        metric: The metric of `paper` and `estimate`.
        estimate: Our level; or the variant that is said to be better minus the other.
        p: The p-value, not corrected.
        case_count, cohort, variants, seeds: What the estimate rests on.
        reason: Why there is no estimate, or a caveat to go with one.
        was_run: False when the run's profile omits a variant that the claim needs.
        secondary: The same level or difference in other metrics. They decide nothing.
    """

    text: str
    kind: Literal["level", "difference", "similar", "untestable"]
    paper: float | str | None = None
    metric: Metric | None = None
    estimate: Estimate | None = None
    p: float = np.nan
    case_count: int | None = None
    cohort: str | None = None
    variants: tuple[str, ...] = ()
    reason: str = ""
    was_run: bool = True
    seeds: tuple[int, ...] = ()
    secondary: tuple[tuple[Metric, Estimate], ...] = ()


@dataclass(frozen=True)
class Verdict:
    """The outcome for one claim.

    Attributes:
        claim: The claim.
        p: Its p-value, Holm-corrected if it is a difference.
        verdict: One of VERDICTS.
        reason: Why.
        cases_needed: If it is inconclusive, about how many cases would decide it.
    """

    claim: Claim
    p: float
    verdict: str
    reason: str = ""
    cases_needed: int | None = None


def _use_exact_interval(claim: Claim) -> Claim:
    """Give a proportion on which all resamples agree, as at 100%, the exact binomial interval."""
    estimate, metric = claim.estimate, claim.metric
    if not (estimate and metric and claim.case_count):
        return claim
    if not estimate.is_degenerate or metric.unit != "share":
        return claim
    is_level = claim.kind == "level"
    estimate = estimate.use_exact_interval(claim.case_count, minimum=0 if is_level else -1)
    null = float(claim.paper or 0) if is_level else 0
    return replace(claim, estimate=estimate, p=estimate.compute_p(null))


def _leave_undecided(claim: Claim, p: float, distance: float, test_count: int) -> Verdict:
    """Give the number of cases, to two digits, on which a test would detect `distance`."""
    assert claim.estimate
    detectable = compute_detectable_difference(claim.estimate.standard_error, test_count)
    case_count = (claim.case_count or 1) * max((detectable / distance) ** 2, 1.1)
    step = 10 ** max(int(np.log10(case_count)) - 1, 0)
    cases_needed = int(np.ceil(case_count / step) * step)
    reason = f"About {cases_needed:,} cases would decide it."
    if claim.kind == "difference" and (claim.estimate.low > 0 or claim.estimate.high < 0):
        reason = f"Not significant after Holm's correction. {reason}"
    return Verdict(claim, p, INCONCLUSIVE, reason, cases_needed)


def _judge_similarity(claim: Claim, estimate: Estimate, metric: Metric) -> Verdict:
    margin = SIMILARITY_MARGIN * metric.min_difference
    margin_text = metric.format_difference(margin).lstrip("+")
    if estimate.low > margin or estimate.high < -margin:
        return Verdict(claim, claim.p, REVERSED, f"They differ by more than {margin_text}.")
    if -margin <= estimate.low and estimate.high <= margin:
        return Verdict(claim, claim.p, HOLDS, f"They differ by less than {margin_text}.")
    return _leave_undecided(claim, claim.p, max(abs(margin - abs(estimate.value)), margin / 2), 1)


def _judge_claim(claim: Claim, p: float, test_count: int) -> Verdict:
    estimate, metric = claim.estimate, claim.metric
    if estimate is None or metric is None:
        return Verdict(claim, p, UNTESTABLE if claim.was_run else NOT_RUN)
    if not np.isfinite([estimate.value, estimate.low]).all() or estimate.is_degenerate:
        return Verdict(claim, p, UNTESTABLE, "The cases are too few or too alike for an interval.")
    if claim.kind == "similar":
        return _judge_similarity(claim, estimate, metric)

    sign = -1 if metric.lower_is_better else 1
    worst, best = sorted((sign * estimate.low, sign * estimate.high))
    has_size = isinstance(claim.paper, float | int)
    claimed = sign * float(claim.paper or 0) if has_size else metric.min_difference
    floor, significant = 0.0, p < ALPHA
    if claim.kind == "level":
        floor, significant, test_count = claimed - TOLERANCE * abs(claimed), True, 1
    elif significant and best < 0:
        return Verdict(claim, p, REVERSED, "The other is better.")
    if significant and worst > floor and (best >= claimed or not has_size):
        return Verdict(claim, p, HOLDS)
    if best < claimed and has_size:
        return Verdict(claim, p, SMALLER, "We fall short of the paper's figure.")
    if best < claimed:
        size_text = metric.format_difference(claimed).lstrip("+")
        return Verdict(claim, p, SMALLER, f"Any gain is under {size_text}.")
    value = float(np.clip(sign * estimate.value, floor, claimed if has_size else np.inf))
    return _leave_undecided(claim, p, max(value - floor, claimed - value), test_count)


def judge_claims(claims: Sequence[Claim], *, withheld: str = "") -> list[Verdict]:
    """Judge one paper's claims by the rule in docs/evaluation.md.

    Args:
        claims: All of them: their differences are one family for Holm's correction.
        withheld: A reason to give no verdict on any measured claim, such as synthetic data.

    Returns:
        A verdict for each claim, in order.
    """
    claims = [_use_exact_interval(claim) for claim in claims]
    family = correct_holm([claim.p if claim.kind == "difference" else np.nan for claim in claims])
    test_count, verdicts = max(int(np.isfinite(family).sum()), 1), []
    for claim, corrected in zip(claims, family, strict=True):
        p = float(corrected if claim.kind == "difference" else claim.p)
        if withheld and claim.estimate:
            verdict = Verdict(claim, p, WITHHELD, withheld)
        else:
            verdict = _judge_claim(claim, p, test_count)
        verdicts.append(replace(verdict, reason=f"{verdict.reason} {claim.reason}".strip()))
    return verdicts
