"""Agreement between a cohort's predicted and reference stages.

`cases` is a table from `cvmlib.validation.cases.stage_cohort`, indexed by pseudonym. A refused
case has no `predicted` stage, and stays in every count.
"""

from typing import Any

import numpy as np
import pandas as pd

from cvmlib.anatomy.stages import STAGES
from cvmlib.evaluation import bootstrap
from cvmlib.evaluation.answers import Answers
from cvmlib.evaluation.bootstrap import Estimate
from cvmlib.evaluation.files import PREDICTION_COLUMNS

COHORT_NAME = "clinic"
METRIC_HEADINGS = {"kappa": "Kappa", "accuracy": "Exact", "within_one": "Within one"}
#: A validation is inconclusive with fewer patients, or with a wider 95% interval of kappa.
MIN_PATIENT_COUNT, MAX_KAPPA_INTERVAL = 30, 0.3
#: A stage with fewer patients is reported as rare.
MIN_PATIENTS_PER_STAGE = 5


def parse_stages(names: pd.Series) -> pd.Series:
    """Convert "CS1" to "CS6" to the floats 1 to 6, and a missing stage to NaN."""
    return names.map({name: number for number, name in enumerate(STAGES, 1)}).astype(float)


def format_stages(numbers: pd.Series) -> pd.Series:
    """Convert 1 to 6 to "CS1" to "CS6", and a missing stage to NaN."""
    return numbers.astype(object).map(dict(enumerate(STAGES, 1)))


def build_prediction_rows(cases: pd.DataFrame, variant: str = "main") -> pd.DataFrame:
    """Build the rows of predictions.csv.

    Args:
        cases: Cases that all have a `true` stage.
        variant: The value of the `variant` column.

    Returns:
        One row per case. `fold` is empty if `cases` has no such column.
    """
    rows = cases.reset_index().assign(variant=variant, cohort=COHORT_NAME)
    return rows.reindex(columns=[*PREDICTION_COLUMNS, *STAGES])


def build_answers(cases: pd.DataFrame) -> Answers:
    """Convert cases to the arrays that the pipeline scores.

    Args:
        cases: At least one case, all with a `true` stage.

    Returns:
        The same `Answers` as the pipeline would read from their predictions.csv.
    """
    return Answers.from_rows(build_prediction_rows(cases), cases["group"])


def count_patients(answers: Answers) -> int:
    """Count the patients. Those who share a copy of a film count as one."""
    return len(set(answers.groups))


def is_inconclusive(answers: Answers) -> bool:
    """Return whether there are too few patients, or kappa's interval is too wide or undefined."""
    kappa = answers.estimates["kappa"]
    is_precise = kappa.high - kappa.low <= MAX_KAPPA_INTERVAL
    return count_patients(answers) < MIN_PATIENT_COUNT or not is_precise


def find_rare_stages(cases: pd.DataFrame) -> list[str]:
    """List the reference stages that fewer than MIN_PATIENTS_PER_STAGE patients have."""
    patient_counts = cases.groupby("true")["group"].nunique()
    return [stage for stage in STAGES if patient_counts.get(stage, 0) < MIN_PATIENTS_PER_STAGE]


def estimate_coverage(cases: pd.DataFrame) -> Estimate:
    """Estimate the fraction of cases whose plausible range contains the reference stage."""
    first, last = parse_stages(cases["range_from"]), parse_stages(cases["range_to"])
    return bootstrap.estimate_mean(parse_stages(cases["true"]).between(first, last), cases["group"])


def compute_range_width(cases: pd.DataFrame) -> float:
    """Compute the mean number of stages in a plausible range, over the cases not refused."""
    first, last = parse_stages(cases["range_from"]), parse_stages(cases["range_to"])
    return float((last - first + 1).mean())


def estimate_bias(cases: pd.DataFrame) -> Estimate:
    """Estimate the mean of predicted minus reference, in stages, over the cases not refused."""
    differences = parse_stages(cases["predicted"]) - parse_stages(cases["true"])
    return bootstrap.estimate_mean(differences, cases["group"])


def score_agreement(answers: Answers) -> dict[str, Any]:
    """Score a model or a rater against the reference.

    Args:
        answers: The model's or rater's stages.

    Returns:
        The film count and an `Estimate` of each of METRIC_HEADINGS, keyed by table heading.
        Kappa is NaN if every reference stage is the same, since it would be 0 for any prediction.
    """
    estimates = {heading: answers.estimates[name] for name, heading in METRIC_HEADINGS.items()}
    if len(set(answers.true)) == 1:
        estimates["Kappa"] = Estimate(np.array([np.nan]))
    return {"Films": len(answers), **estimates}


def score_model(answers: Answers, cases: pd.DataFrame) -> dict[str, Any]:
    """Score a model against the reference.

    Args:
        answers: The model's predictions.
        cases: A table that includes the cases of `answers`, with their plausible ranges.

    Returns:
        The result of `score_agreement`, with the ranges' coverage and the refusal count.
    """
    coverage = estimate_coverage(cases.loc[answers.cases])
    return score_agreement(answers) | {
        "In the range": coverage,
        "Refused": answers.unanswered_count,
    }
