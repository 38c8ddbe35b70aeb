import numpy as np
import pandas as pd
import pytest

from cvmlib.data.cohort import Cohort
from cvmlib.evaluation.landmarks import LandmarkErrors
from cvmlib.study.cases import build_case_table
from cvmlib.training.landmark_errors import measure_landmark_errors


def summarize_errors(points, scale):
    truth = np.zeros((2, 13, 2))
    truth[0, 0] = np.nan
    cohort = Cohort("marked", pd.DataFrame({"mm_per_pixel": scale}, index=["a", "b"]), truth)
    errors, unit = measure_landmark_errors(build_case_table(cohort), points)
    return LandmarkErrors(errors, cohort.cases["group"], unit).summarize()


def test_errors_are_in_each_films_millimetres_and_skip_unknown_points():
    found = summarize_errors(np.full((2, 13, 2), [3.0, 4.0]), [0.1, 0.5])
    assert found["points"] == 25
    assert found["mean"].value == pytest.approx((12 * 0.5 + 13 * 2.5) / 25)
    assert found["sdr 0.5"].value == pytest.approx(12 / 25)
    assert found["sdr 2.5"].value == 1


def test_a_film_that_fails_is_counted_and_misses():
    points = np.zeros((2, 13, 2))
    points[1] = np.nan
    found = summarize_errors(points, [0.1, 0.1])
    assert (found["failed"], found["sdr 3"].value) == (13, pytest.approx(12 / 25))


def test_an_uncalibrated_film_means_pixels_and_no_sdr():
    found = summarize_errors(np.full((2, 13, 2), [3.0, 4.0]), [0.1, np.nan])
    assert (found["unit"], found["mean"].value) == ("px", 5)
    assert "sdr 2" not in found
