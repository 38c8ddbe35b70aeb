import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvmlib.data.cohort import Cohort
from cvmlib.data.folds import assign_folds, assign_group_folds, select_held_out
from cvmlib.errors import InputError


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 6), st.integers(0, 15)), max_size=50), st.integers(0, 9))
def test_no_group_crosses_a_fold(cases, seed):
    stages, groups = np.array([*cases, (1, 20), (1, 21), (2, 22)]).T
    folds = assign_group_folds(stages, groups, folds=3, seed=seed)
    assert pd.Series(folds).groupby(groups).nunique().max() == 1
    np.testing.assert_array_equal(folds, assign_group_folds(stages, groups, folds=3, seed=seed))


def test_too_few_patients_is_a_clear_error():
    with pytest.raises(InputError, match="5 folds need 5 patients"):
        assign_group_folds(np.ones(6), np.arange(6) % 2, folds=5, seed=0)


def test_official_folds_are_kept_except_where_they_divide_a_group():
    cases = pd.DataFrame({"stage": 1, "fold": [0, 1, 1, 0], "group": ["a", "b", "a", "c"]})
    assert assign_folds(Cohort("x", cases), folds=2, seed=0).tolist() == [0, 1, 0, 0]


def test_a_group_is_held_out_whole():
    cohort = Cohort("x", pd.DataFrame({"group": list("abcdde")}))
    assert select_held_out(cohort).tolist() == [False, False, False, True, True, False]


def test_a_cohort_checks_its_values():
    with pytest.raises(ValueError, match="stages 1 to 6"):
        Cohort("x", pd.DataFrame({"stage": [7]}))
    with pytest.raises(ValueError, match="13 or 19"):
        Cohort("x", pd.DataFrame({"stage": [1]}), np.ones((1, 12, 2)))
