from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from cvmlib.data.phantom import draw_phantom
from cvmlib.regions.finder import CROP_HEIGHT, CROP_SHAPE
from cvmlib.regions.frames import Frame
from cvmlib.staging.appearance import CHANNELS, SITES, sample_appearance
from cvmlib.staging.scorer import Scorer, compute_entry_levels, softmax
from cvmlib.staging.stager import load_stager


def test_a_range_takes_its_more_probable_neighbour_next():
    levels = compute_entry_levels(np.array([[0.3, 0.0, 0.1, 0.4, 0.15, 0.05]]))
    np.testing.assert_allclose(levels, [[0.7, 0.7, 0.55, 0, 0.4, 0.65]])


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(-9, 9), min_size=6, max_size=6), st.floats(0, 1))
def test_a_range_holds_the_chosen_stage_and_at_least_its_level(logits, level):
    probabilities = softmax(np.array([logits]))
    scorer = load_stager().scorer.model_copy(update={"range_level": level})
    [(first, last)] = scorer.ranges(probabilities)
    assert first <= probabilities.argmax() <= last
    assert probabilities[0, first : last + 1].sum() >= level - 1e-9


def test_a_scorer_stored_in_format_1_still_gives_its_answers():
    scorer = Scorer.model_validate_json(
        Path(__file__).with_name("stager-format-1.json").read_bytes()
    )
    body = np.array([(0, 0), (10, 0), (0, 10), (5, 9), (10, 10)], float)
    points = np.concatenate([[(0, 0), (5, -1), (10, 0)], body + (0, 2), body + (0, 14)])  # noqa: RUF005
    probabilities = scorer.probabilities(points[None], np.full((1, 1344), 0.5))
    np.testing.assert_allclose(
        probabilities, [[0, 0.0002, 0.0083, 0.2342, 0.6179, 0.1394]], atol=1e-4
    )
    assert scorer.ranges(probabilities).tolist() == [[3, 4]]


def test_appearance_is_bilinear_sampling_at_the_landmarks():
    features = np.random.default_rng(0).random((56, 40, CHANNELS))
    points = draw_phantom(4, seed=0)[1][:13]
    frame = Frame.from_landmarks(points, height=CROP_HEIGHT)
    positions = (frame.to_crop(points, CROP_SHAPE) + 0.5) / 4 - 0.5
    sampled = sample_appearance(features, frame, points).reshape(SITES, CHANNELS)
    np.testing.assert_allclose(
        sampled[:13, 5], map_coordinates(features[..., 5], positions.T[::-1], order=1), 1e-5
    )


def test_the_stage_is_the_median_and_in_format_1_the_most_probable():
    probabilities = np.array([[0, 0, 0.4, 0.3, 0.3, 0]])
    scorers = [load_stager().scorer.model_copy(update={"format": n}) for n in (1, 2)]
    assert [scorer.stages(probabilities)[0] for scorer in scorers] == [2, 3]
