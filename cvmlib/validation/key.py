"""The private key: the predictions beside the user's own columns and every pseudonym."""

import pandas as pd

from cvmlib.clinic.inspection import Inspection
from cvmlib.data.outputs import get_relative_path
from cvmlib.validation.agreement import parse_stages
from cvmlib.validation.demographics import join_demographics

#: These are written even if they are empty for every case.
REQUIRED_COLUMNS = ("file", "reference", "model", "difference", "reason")


def build_key(inspection: Inspection, cases: pd.DataFrame) -> pd.DataFrame:
    """Build the table of key.csv.

    Args:
        inspection: The cohort's inspection.
        cases: The result of `stage_cohort`, optionally with the `shipped` model's stage.

    Returns:
        One row per case: disagreements by decreasing size, then refusals, then agreements, then
        cases with no reference stage. Ties keep the order of the user's table.
    """
    cases = join_demographics(inspection, cases).loc[inspection.ids]
    differences = (parse_stages(cases["predicted"]) - parse_stages(cases["true"])).astype("Int64")
    ratings = {
        f"rater-{number}: {name}": cases.get(f"rater-{number}")
        for number, name in enumerate(inspection.raters, 1)
    }
    files = [
        case.image and get_relative_path(case.image, inspection.root) for case in inspection.cases
    ]
    columns = {
        "file": files,
        "id": [case.case_id for case in inspection.cases],
        "patient_id": [case.patient for case in inspection.cases],
        "reference": cases["true"],
        "model": cases["predicted"],
        "difference": differences,
        **cases.filter(["shipped", "range_from", "range_to", "reason", "landmarks", "learnt"]),
        **ratings,
        **cases[["age", "sex"]],
        "device_name": [case.device for case in inspection.cases],
        **cases[["device", "patient", "group"]],
        "case": cases.index,
        "source": [case.location for case in inspection.cases],
    }
    key = pd.DataFrame(columns, cases.index)
    key = key.loc[:, key.columns.isin(REQUIRED_COLUMNS) | key.notna().any()]
    extra = pd.DataFrame([case.extra for case in inspection.cases], cases.index)
    extra = extra.rename(columns=lambda name: f"{name} (yours)" if name in key else name)
    priority = differences.abs().astype(float).fillna(0.5).where(cases["true"].notna(), -1)
    return pd.concat([key, extra], axis="columns").iloc[(-priority).argsort(kind="stable")]
