import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvmlib.anatomy.landmarks import is_facing_left, select_points
from cvmlib.anatomy.measurements import compute_measurements
from cvmlib.anatomy.plausibility import is_implausible_shape
from cvmlib.data.images import read_film
from cvmlib.data.phantom import DEVICES, draw_phantom, generate_phantom, phantom_cohort


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(1, 6), st.integers(0, 2**32), st.sampled_from(DEVICES))
def test_every_neck_is_plausible_and_on_its_film(stage, seed, device):
    points = generate_phantom(stage, np.random.default_rng(seed), device).points
    assert not is_implausible_shape(points)
    assert not is_facing_left(points)
    assert ((points > 0) & (points < device.shape[::-1])).all()


def test_landmarks_lie_on_the_edge_of_the_bone():
    profiles = []
    for seed in range(6):
        image, points = draw_phantom(5, seed=seed, close_up=True)
        x, y = np.rint(select_points(points, "C4ld")[0]).astype(int)
        profiles.append(image[[y - 3, y, y + 3], x])
    bone, edge, disc = np.mean(profiles, axis=0)
    assert bone > disc + 40
    assert disc + 10 < edge < bone - 10


def test_shapes_follow_the_stage_and_overlap():
    cohort = phantom_cohort(120)
    heights = [
        compute_measurements(cohort.landmarks[cohort.stages == n])[:, 3] for n in range(1, 7)
    ]
    assert (np.diff([values.mean() for values in heights]) > 0).all()
    assert heights[1].max() > heights[2].min()


def test_a_cohort_is_reproducible_and_marked_synthetic(tmp_path):
    first, second = (phantom_cohort(count, tmp_path / str(count)) for count in (2, 3))
    assert first.synthetic
    assert np.array_equal(first.landmarks, second.landmarks[:2])
    assert np.array_equal(
        *(read_film(cohort.cases["image"].iloc[1]).pixels for cohort in (first, second))
    )
    assert first.cases[["age", "sex", "device", "mm_per_pixel"]].notna().all(axis=None)


def test_another_name_gives_other_heads():
    assert not np.allclose(phantom_cohort(1).landmarks, phantom_cohort(1, name="other").landmarks)


def test_a_stage_outside_the_six_is_refused():
    with pytest.raises(ValueError, match="from 1 to 6, got 0"):
        draw_phantom(0)
