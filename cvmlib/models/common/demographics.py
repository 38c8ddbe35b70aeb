"""Validation of a patient's age and sex."""

import math
from numbers import Real
from typing import Any

import pandas as pd

from cvmlib.errors import InputError
from cvmlib.models.common.inputs import Cases, to_table

MAX_AGE = 100
SEXES = {"f": "F", "female": "F", "m": "M", "male": "M", "": None}


def normalize_demographics(age: Any = None, sex: Any = None) -> tuple[float, str | None]:
    """Validate one patient's age and sex, and convert them to the form that the models read.

    Args:
        age: Years, above 0 and up to 100. None or NaN means unknown.
        sex: "F", "M", "female" or "male", in any letter case. None, NaN or "" means unknown.

    Returns:
        The age as a float, NaN if unknown; and "F", "M" or None.

    Raises:
        InputError: `age` or `sex` is anything else.
    """
    if pd.isna(age):
        age = math.nan
    elif not isinstance(age, Real) or not 0 < float(age) <= MAX_AGE:
        raise InputError(f"age must be a number of years above 0 and up to {MAX_AGE}, got {age!r}")
    key = "" if pd.isna(sex) else str(sex).strip().lower()
    if key not in SEXES:
        raise InputError(f"sex must be 'F', 'M', 'female', 'male' or None, got {sex!r}")
    return float(age), SEXES[key]


def get_demographics(X: Cases) -> pd.DataFrame:
    """Return each case's normalized `age` and `sex`. Both are unknown in a plain array."""
    table = to_table(X).reindex(columns=["age", "sex"])
    rows = map(normalize_demographics, table["age"], table["sex"], strict=True)
    return pd.DataFrame(list(rows), columns=["age", "sex"])
