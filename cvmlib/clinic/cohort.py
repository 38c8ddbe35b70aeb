"""A user's table or directory as a cohort under pseudonyms."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from cvmlib.clinic.cells import is_blank, normalize_text, parse_number
from cvmlib.clinic.findings import Findings
from cvmlib.clinic.inspection import Inspection, inspect_cohort
from cvmlib.clinic.layouts import list_cases, make_absolute
from cvmlib.data.cohort import Cohort
from cvmlib.errors import InputError

SPLITS = ("train", "valid", "test")


def _pseudonymize(values: pd.Series, prefix: str) -> pd.Series:
    """Replace each distinct value by `prefix` and a number, in order of appearance."""
    codes, distinct = values.factorize()
    width = len(str(len(distinct)))
    names = [f"{prefix}-{code + 1:0{width}}" if code >= 0 else None for code in codes]
    return pd.Series(names, values.index)


def _infer_type(cells: pd.Series) -> pd.Series:
    """Return a column of the user's own as numbers if every value is one, or else as text."""
    texts = cells.fillna("")
    # Beside "4.5", "1,200" is no fraction.
    if len(set(texts.str.extract(r"([.,])\d+$")[0].dropna())) < 2:
        with suppress(InputError):
            return texts.mask(texts.map(is_blank)).map(parse_number, "ignore").astype(float)
    return texts.where(texts != "").astype("string")


def read_cohort(
    path: str | Path, *, rater: str | None = None, columns: Mapping[str, str] | None = None
) -> Cohort:
    """Read a user's cohort, and validate all its films.

    Args:
        path: A table, an export or a directory.
        rater: The reference rater; by default the first.
        columns: Headings by role, as in {"stage": "CVMI"}.

    Returns:
        The cohort named "clinic", as `build_cohort` gives it.

    Raises:
        InputError: The cohort has errors. The message lists them all.
    """
    inspection = inspect_cohort(path, rater=rater, columns=columns)
    if inspection.findings.errors:
        raise InputError("\n".join(["the cohort cannot be used:", *inspection.findings.errors]))
    return build_cohort(inspection)


def build_cohort(inspection: Inspection) -> Cohort:
    """Build the cohort of an inspection that found no error.

    Returns:
        Cases in the order of their pseudonyms, so that neither the folds nor a report depend on
        names or on the order of rows. A case may lack a stage, a film or landmarks. The columns
        `image` and `private_id` may name a patient, so nothing publishable may show them.
    """
    rows = [
        {
            "patient": case.patient_key,
            "image": case.image,
            "age": case.age,
            "sex": case.sex,
            "device": normalize_text(case.device).rstrip(".") if case.device else None,
            "split": case.split if case.split in SPLITS else None,
            "mm_per_pixel": case.mm_per_pixel or (film.mm_per_pixel if film else None),
            "private_id": case.case_id or case.name or case.location,
        }
        for case, film in zip(inspection.cases, inspection.films, strict=True)
    ]
    index, order = pd.Index(inspection.ids, name="case"), np.argsort(inspection.ids)
    cases = pd.DataFrame(rows, index)
    cases = cases.assign(
        stage=inspection.stages, group=inspection.groups, corrected=inspection.corrected
    )
    cases = cases.iloc[order].copy()
    for column in ("patient", "device", "group"):
        cases[column] = _pseudonymize(cases[column], column)
    ratings = pd.DataFrame(
        [case.stages for case in inspection.cases], index, inspection.raters, "Int64"
    )
    ratings.columns = pd.Index([f"rater-{n}" for n in range(1, len(inspection.raters) + 1)])
    texts = pd.DataFrame([case.extra for case in inspection.cases], index, dtype=object)
    extra = pd.DataFrame({heading: _infer_type(texts[heading]) for heading in texts}, index)
    several = ratings.iloc[order] if len(inspection.raters) > 1 else None
    return Cohort("clinic", cases, inspection.landmarks[order], several, extra=extra.iloc[order])


def list_cohort_files(path: str | Path, *, columns: Mapping[str, str] | None = None) -> list[Path]:
    """List every file that the cohort at `path` depends on, sorted. No film is decoded."""
    findings = Findings()
    cases = list_cases(make_absolute(path), None, findings, columns)
    return sorted(findings.files | {case.image for case in cases if case.image})
