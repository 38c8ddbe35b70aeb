import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

from cvmlib.errors import InputError
from cvmlib.models import BySex
from cvmlib.models.common.demographics import get_demographics, normalize_demographics


@pytest.mark.parametrize(
    ("sex", "expected"),
    [("female", "F"), (" F", "F"), ("m", "M"), ("MALE", "M"), ("", None), (pd.NA, None)],
)
def test_spellings_of_sex_are_normalized(sex, expected):
    assert normalize_demographics(np.int64(12), sex) == (12.0, expected)


@pytest.mark.parametrize("age", [None, np.nan, pd.NA])
def test_an_unknown_age_is_nan(age):
    assert np.isnan(normalize_demographics(age)[0])


@pytest.mark.parametrize("age", [150, 0, -3, np.inf, "twelve"])
def test_an_invalid_age_raises(age):
    with pytest.raises(InputError, match=f"age must be .* got {age!r}"):
        normalize_demographics(age)


@pytest.mark.parametrize("sex", ["unknown", 1])
def test_an_invalid_sex_raises(sex):
    with pytest.raises(InputError, match=f"sex must be .* got {sex!r}"):
        normalize_demographics(sex=sex)


def test_an_array_has_no_demographics():
    assert get_demographics(np.zeros((2, 4, 4))).isna().to_numpy().tolist() == [[True, True]] * 2


def test_by_sex_normalizes_its_column():
    cases = pd.DataFrame({"sex": ["female"] * 10 + ["m"] * 10})
    model = BySex(DummyClassifier()).fit(cases, [1] * 9 + [2] * 10 + [1])
    assert model.predict(pd.DataFrame({"sex": ["F", "male"]})).tolist() == [1, 2]
