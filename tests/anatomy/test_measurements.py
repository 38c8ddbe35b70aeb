import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvmlib.anatomy.landmarks import (
    NAMES,
    NAMES_19,
    add_midpoints,
    as_complex,
    as_points,
    is_facing_left,
)
from cvmlib.anatomy.measurements import compute_measurements
from cvmlib.anatomy.plausibility import is_implausible_shape, is_same_neck
from cvmlib.anatomy.shape import FEATURES, compute_shape_features
from cvmlib.anatomy.stages import FIVE, THREE

# The CVnet authors' sample case.
SAMPLE = {
    **{"C2p": (642, 1046), "C2d": (686, 1052), "C2a": (718, 1096)},
    **{"C3up": (632, 1062), "C3um": (670, 1092), "C3ua": (702, 1116), "C3pm": (614, 1106)},
    **{"C3am": (686, 1162), "C3lp": (584, 1156), "C3ld": (630, 1174), "C3la": (660, 1214)},
    **{"C4up": (576, 1184), "C4um": (614, 1210), "C4ua": (648, 1236), "C4pm": (556, 1220)},
    **{"C4am": (632, 1282), "C4lp": (528, 1268), "C4ld": (572, 1282), "C4la": (604, 1328)},
}
POINTS = np.array([SAMPLE[name] for name in NAMES_19], float)
SQUARES = np.array(
    [(0, 0), (5, -1), (10, 0)]
    + [(x, y + top) for top in (2, 14) for x, y in [(0, 0), (10, 0), (0, 10), (5, 10), (10, 10)]],
    float,
)


def test_the_authors_sample_gives_their_measurements():
    expected = [25.5755, 15.9787, 20.6400, 1.14737, 1.02200, 0.99557, 1.03972]
    np.testing.assert_allclose(compute_measurements(POINTS), expected, rtol=1e-5)


def test_a_convex_border_has_a_negative_angle():
    convex = SQUARES.copy()
    convex[1, 1] = 5
    assert compute_measurements(convex)[0] == pytest.approx(-45)


def test_square_bodies_are_described_as_squares():
    features = dict(zip(FEATURES, compute_shape_features(SQUARES), strict=True))
    assert features["C2_concavity"] == pytest.approx(0.1)
    assert features["C3_concavity"] == features["C4_lean"] == pytest.approx(0)
    assert features["C3_front_height"] == features["C4_top_width"] == pytest.approx(1)
    assert features["C4_disc_front"] == pytest.approx(0.2)


@settings(derandomize=True, max_examples=40)
@given(st.floats(-3.1, 3.1), st.floats(0.1, 10), st.floats(-999, 999), st.sampled_from([1, -1]))
def test_pose_size_and_facing_change_nothing(angle, scale, shift, side):
    moved = as_points(as_complex(POINTS * [side, 1]) * scale * np.exp(1j * angle) + shift)
    assert is_facing_left(moved) == (side < 0)
    assert not is_implausible_shape(moved)
    np.testing.assert_allclose(compute_measurements(moved), compute_measurements(POINTS), rtol=1e-6)
    np.testing.assert_allclose(
        compute_shape_features(moved), compute_shape_features(POINTS), atol=1e-6
    )


def test_given_midpoints_are_kept_and_unknown_ones_derived():
    np.testing.assert_array_equal(add_midpoints(POINTS), POINTS)
    assert add_midpoints(POINTS[:13])[NAMES_19.index("C3um")].tolist() == [667, 1089]


@pytest.mark.parametrize(
    "pair", [("C3up", "C3lp"), ("C4lp", "C4la"), ("C2d", "C4ld"), ("C3ua", "C4ua")]
)
def test_swapped_points_are_impossible(pair):
    swapped, rows = POINTS[:13].copy(), [NAMES.index(name) for name in pair]
    swapped[rows] = swapped[rows[::-1]]
    assert is_implausible_shape(swapped)


def test_missing_and_collapsed_points_are_impossible():
    assert is_implausible_shape(np.stack([np.zeros((13, 2)), np.full((13, 2), np.nan)])).all()


def test_an_offset_of_one_vertebra_is_not_the_same_neck():
    true = np.stack([SQUARES] * 3)
    true[:, 5] = np.nan
    predicted = SQUARES + np.array([[1, 1], [0, 12], [np.nan, np.nan]])[:, None]
    assert is_same_neck(true, predicted).tolist() == [True, False, False]


def test_schemes_group_the_stages():
    assert FIVE.encode([1, 2, 3, 6]).tolist() == [0, 0, 1, 4]
    assert THREE.pool_probabilities(np.array([1, 2, 3, 4, 5, 6.0])).tolist() == [3, 7, 11]
    with pytest.raises(ValueError, match="1 to 6"):
        THREE.encode([0])
