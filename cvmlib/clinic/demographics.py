"""Each case's age, sex and date, from all the rows and columns that give them."""

from collections.abc import Mapping
from datetime import datetime

from cvmlib.clinic.ages import DAYS_PER_YEAR, is_half_converted, parse_date_candidates
from cvmlib.clinic.cases import Case, group_indices
from cvmlib.clinic.cells import is_blank
from cvmlib.clinic.columns import Column
from cvmlib.clinic.findings import Findings, format_names
from cvmlib.errors import InputError

#: Two sources of an age may differ by this many years, as one is often in completed years.
AGE_TOLERANCE = 1.01


def add_months(years: float, months: float) -> float:
    """Combine a column of years with one of months, which holds the remainder or the whole age.

    Raises:
        InputError: The two disagree.
    """
    if 0 <= months < 12:
        return round(int(years) + months / 12, 4)
    if abs(years - months / 12) > AGE_TOLERANCE:
        raise InputError(f"{months:g} months is not the age of {years:g} years")
    return years


def share_patient_values(
    cases: list[Case], fields: Mapping[str, Column], findings: Findings
) -> None:
    """Copy a patient's sex and date of birth to their rows that lack it. A conflict is an error.

    Args:
        cases: One for each row. Without a patient id, rows with one case id are one patient's.
        fields: Columns by role. Blank cells of "birth" are filled in place.
        findings: Receives the errors.
    """
    birth = fields.get("birth")
    dates = parse_date_candidates(birth, [birth]) if birth else []
    patients = {case.case_id: case.patient_key for case in cases if case.case_id and case.patient}
    keys = [
        case.patient_key
        or patients.get(case.case_id or "")
        or (case.case_id and ("case", case.case_id))
        for case in cases
    ]
    for rows in group_indices(keys):
        conflicts = []
        sexes = {cases[row].sex for row in rows} - {None}
        if len(sexes) > 1:
            conflicts.append(f"sexes in {fields['sex'].name!r} (F, M)")
        elif sexes:
            for row in rows:
                (cases[row].sex,) = sexes
        dated = [row for row in rows if birth and dates[row]]
        if birth and dated:
            if not set.intersection(*(dates[row] for row in dated)):
                values = format_names(dict.fromkeys(birth.cells[row] for row in dated))
                conflicts.append(f"dates of birth in {birth.name!r} ({values})")
            for row in rows:
                if is_blank(birth.cells[row]):
                    birth.cells[row] = birth.cells[dated[0]]
        if conflicts:
            name = cases[rows[0]].patient or cases[rows[0]].case_id
            findings.error(
                format_names(cases[row].location for row in rows),
                f"the patient {name!r} has conflicting {' and '.join(conflicts)}. If these are two "
                "people, give them two ids, or join two columns, as in --column patient=Centre+ID",
            )


def _resolve_age(age: float | None, births: set[datetime], films: set[datetime]) -> float:
    """Return the written age if a reading of the dates agrees, or else the age that they give."""
    ages = sorted((film - birth).days / DAYS_PER_YEAR for film in films for birth in births)
    if age is not None:
        if ages and min(abs(age - years) for years in ages) > AGE_TOLERANCE:
            advice = "correct one, or ignore one with --column age= or --column date="
            raise InputError(f"they give {ages[0]:.1f} years, but the age is {age:g}: {advice}")
        return age
    if not ages:
        raise InputError("expected a date such as 2012-03-15 in both")
    if len(ages) > 1:
        advice = "write dates as 2012-03-15, or add (dd/mm/yyyy) or (mm/dd/yyyy) to the heading"
        raise InputError(f"the day and month cannot be told apart: {advice}")
    if not 0 < ages[0] <= 100:
        raise InputError(f"they give an age of {ages[0]:.1f} years")
    return round(ages[0], 2)


def read_dates(cases: list[Case], fields: Mapping[str, Column], findings: Findings) -> None:
    """Set each case's film date, and compute or verify its age from the two dates.

    Args:
        cases: One for each row, with any written age.
        fields: Columns by role. Nothing is done without "date", and no age without "birth".
        findings: Receives an error for each row whose dates give no age, or another age.
    """
    if "date" not in fields:
        return
    columns = [fields[role] for role in ("birth", "date") if role in fields]
    if swapped := list(filter(is_half_converted, columns)):
        if "birth" in fields and any(case.age is None for case in cases):
            cause = "some dates are text, and the others may have their day and month swapped"
            findings.error(f"{cases[0].location} onwards, column {swapped[0].name!r}", cause)
        return
    candidates = [parse_date_candidates(column, columns) for column in columns]
    for row, case in enumerate(cases):
        if len(candidates[-1][row]) == 1:
            (case.film_date,) = candidates[-1][row]
        if "birth" in fields and not any(is_blank(column.cells[row]) for column in columns):
            values = " and ".join(f"{column.name!r} is {column.cells[row]!r}" for column in columns)
            with findings.catch_errors(f"{case.location}: {values}"):
                case.age = _resolve_age(case.age, candidates[0][row], candidates[1][row])
