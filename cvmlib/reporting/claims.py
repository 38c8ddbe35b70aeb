"""Claimed against found: claims that rest on no recorded variant, and the forms of a verdict."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from cvmlib.evaluation.bootstrap import Estimate
from cvmlib.evaluation.claims import Claim, Verdict
from cvmlib.evaluation.tables import FormattedCell
from cvmlib.evaluation.units import Metric, format_p
from cvmlib.reporting.formatting import format_cohort


def claim_untestable(text: str, reason: str, *, paper: str | None = None) -> Claim:
    """Build a claim that our data cannot test, with the `reason` and the `paper`'s figure."""
    return Claim(text, "untestable", paper, reason=reason)


def claim_level(text: str, paper: float, estimate: Estimate, *, case_count: int) -> Claim:
    """Build the claim that a share, which has its own `estimate`, reaches the `paper`'s."""
    return Claim(text, "level", paper, Metric(""), estimate, estimate.compute_p(paper), case_count)


def _format_value(claim: Claim, value: Any, metric: Metric | None) -> FormattedCell | str | None:
    if value is None or isinstance(value, str) or metric is None:
        return value
    format_number = metric.format_value if claim.kind == "level" else metric.format_difference
    return FormattedCell(value, format_number(value))


def tabulate_verdicts(verdicts: Sequence[Verdict]) -> pd.DataFrame:
    """Build the table of claimed against found, as a reader sees it."""
    rows, bases = [], []
    for verdict in verdicts:
        claim, basis = verdict.claim, verdict.reason
        row = {
            "Claim": claim.text,
            "Verdict": verdict.verdict,
            "Paper": _format_value(claim, claim.paper, claim.metric),
            "Found (95% interval)": _format_value(claim, claim.estimate, claim.metric),
            "p": FormattedCell(verdict.p, format_p(verdict.p)),
        }
        for metric, estimate in claim.secondary:
            row[metric.label] = _format_value(claim, estimate, metric)
        if claim.estimate and claim.metric:
            facts = [
                claim.metric.label,
                format_cohort(claim.cohort or ""),
                f"n = {claim.case_count}",
            ]
            if claim.seeds:
                facts.append(f"seeds: {' and '.join(map(str, claim.seeds))}")
            basis = f"{', '.join(filter(None, facts))}. {basis}".strip()
        rows.append(row)
        bases.append(basis)
    return pd.DataFrame(rows).assign(Basis=bases)


def format_verdict(verdict: Verdict) -> str:
    """Format the verdict on a measured difference as a sentence."""
    claim, metric = verdict.claim, verdict.claim.metric
    assert metric
    found = _format_value(claim, claim.estimate, metric)
    text = f"“{claim.text}”: {verdict.verdict}. The difference in {metric.label.lower()} is {found}"
    if claim.paper is not None:
        text += f"; the paper has {_format_value(claim, claim.paper, metric)}"
    return f"{text}."


def summarize_verdict(verdict: Verdict) -> dict[str, Any]:
    """Give a verdict's entry in claims.json."""
    claim, metric = verdict.claim, verdict.claim.metric
    return {
        "claim": claim.text,
        "kind": claim.kind,
        "metric": metric and metric.label,
        "unit": metric and metric.unit,
        "cohort": claim.cohort,
        "variants": claim.variants,
        "n": claim.case_count,
        "paper": claim.paper,
        "found": claim.estimate,
        "beside": {other.label: estimate for other, estimate in claim.secondary},
        "seeds": claim.seeds,
        "p": verdict.p,
        "verdict": verdict.verdict,
        "cases_needed": verdict.cases_needed,
        "reason": verdict.reason,
    }
