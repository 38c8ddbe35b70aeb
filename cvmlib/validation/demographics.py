"""The private page: every result that depends on a patient's age or sex, or a film's date.

Each case's prediction is published, so any count, mean or score by age or sex could be solved for
individual cases. None of them is published.
"""

import numpy as np
import pandas as pd

from cvmlib.clinic.inspection import Inspection
from cvmlib.validation.agreement import parse_stages
from cvmlib.validation.report import encode_tables, render_report
from cvmlib.validation.tables import split_subgroups, tabulate_subgroups

PAGE_NAME = "demographics.html"
#: Each band's lower bound, in years.
AGE_BANDS = {"under 10": 0, "10 to 12": 10, "13 to 15": 13, "16 and over": 16}
SEX_LABELS = {"F": "female", "M": "male"}


def join_demographics(inspection: Inspection, cases: pd.DataFrame) -> pd.DataFrame:
    """Add the private columns to the result of `stage_cohort`.

    Args:
        inspection: The cohort's inspection.
        cases: Its staged cases.

    Returns:
        `cases` with `age` in years, `sex` ("F" or "M") and the film's `date`, where known.
    """
    columns = {
        "age": np.array([case.age for case in inspection.cases], float),
        "sex": [case.sex for case in inspection.cases],
        "date": pd.to_datetime([case.film_date for case in inspection.cases]),
    }
    return cases.join(pd.DataFrame(columns, inspection.ids))


def _tabulate_ages(cases: pd.DataFrame) -> pd.DataFrame:
    """Summarise age in years at each of the reference's and the model's stages, by sex."""
    with_age = cases.dropna(subset="age")
    sexes = with_age["sex"].map(SEX_LABELS).fillna("not given")
    rows = []
    for reader, column in (("reference", "true"), ("model", "predicted")):
        for (stage, sex), ages in with_age.groupby([column, sexes])["age"]:
            row = {"Staged by": reader, "Stage": stage, "Sex": sex, "Films": len(ages)}
            rows.append(row | {"Mean age": round(ages.mean(), 1), "SD": round(ages.std(), 1)})
    return pd.DataFrame(rows)


def _tabulate_visits(cases: pd.DataFrame) -> pd.DataFrame:
    """List the films of each patient who has several, ordered by age or else by date."""
    rows = []
    for patient, films in cases[cases["patient"].duplicated(keep=False)].groupby("patient"):
        years = (films["date"] - films["date"].min()) / pd.Timedelta(days=365.25)
        if films["age"].nunique() >= years.nunique():
            years = films["age"] - films["age"].min()
        years = years.dropna().drop_duplicates().sort_values()
        if len(years) < 2:
            continue
        for case, elapsed in years.items():
            stages = {"Reference": films["true"][case], "Model": films["predicted"][case]}
            rows.append({"Patient": patient, "Years since first film": round(elapsed, 1), **stages})
    return pd.DataFrame(rows)


def _tabulate_transitions(visits: pd.DataFrame) -> pd.DataFrame:
    """Count the directions of change from each film to the patient's next one with a stage."""
    if visits.empty:
        return pd.DataFrame()
    rows = []
    for reader in ("Reference", "Model"):
        change = parse_stages(visits[reader]).dropna().groupby(visits["Patient"]).diff()
        directions = pd.DataFrame(
            {"Advances": change > 0, "Stays": change == 0, "Goes back": change < 0}
        )
        rows.append({"Staged by": reader.lower(), **directions.sum()})
    return pd.DataFrame(rows)


def build_demographics_files(inspection: Inspection, cases: pd.DataFrame) -> dict[str, bytes]:
    """Build the private page and its tables.

    Args:
        inspection: The cohort's inspection.
        cases: The result of `stage_cohort`.

    Returns:
        File contents by relative path. It is empty if no age, sex or sequence of films is known.
    """
    cases = join_demographics(inspection, cases)
    scored = cases.dropna(subset="true")
    visits = _tabulate_visits(cases)
    if visits.empty and scored[["age", "sex"]].isna().all(axis=None):
        return {}
    bounds = [*AGE_BANDS.values(), np.inf]
    factors = {
        "Sex": scored["sex"].map(SEX_LABELS),
        "Age": pd.cut(scored["age"], bounds, right=False, labels=[*AGE_BANDS]),
    }
    subgroups = split_subgroups(scored, factors)
    tables = {
        "subgroups": tabulate_subgroups(subgroups, scored),
        "ages": _tabulate_ages(scored),
        "visits": visits,
        "steps": _tabulate_transitions(visits),
    }
    page = render_report(PAGE_NAME, scored=scored, subgroups=subgroups, tables=tables)
    return {PAGE_NAME: page.encode(), **encode_tables(tables)}
