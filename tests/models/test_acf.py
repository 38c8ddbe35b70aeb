import lightgbm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvmlib.errors import InputError
from cvmlib.models import ACFDetector
from cvmlib.models.acf.channels import (
    BOX_HEIGHT,
    CELL_SIZE,
    WINDOW_SHAPE,
    Pyramid,
    compute_channels,
)
from cvmlib.models.acf.detector import ASPECT_RATIO, compute_iou, compute_reference_boxes

boxes = st.tuples(st.floats(0, 99), st.floats(0, 99), st.floats(1, 99)).map(np.array)


@settings(derandomize=True, max_examples=30)
@given(boxes, boxes)
def test_iou_is_symmetric_and_bounded(first, second):
    assert 0 <= compute_iou(first, second) <= 1 + 1e-9
    assert compute_iou(first, second) == pytest.approx(compute_iou(second, first))
    assert compute_iou(first, first) == pytest.approx(1)


@pytest.mark.parametrize(
    ("other", "expected"),
    [([0, 38.5, 77], 1 / 3), ([17.5, 0, 77], 1 / 3), ([35, 0, 77], 0), ([0, 0, 38.5], 1 / 4)],
)
def test_iou_of_known_boxes(other, expected):
    assert pytest.approx(35) == 77 * ASPECT_RATIO
    assert compute_iou(np.array([0, 0, 77.0]), np.array(other, float)) == pytest.approx(expected)


@pytest.mark.parametrize("channel", range(6))
def test_a_ramp_fills_the_channel_of_its_direction(channel):
    y, x = np.indices((24, 24)) - 12
    angle = np.radians(30 * channel)
    ramp = np.rint(128 + 7 * (x * np.cos(angle) + y * np.sin(angle))).astype(np.uint8)
    for image in (ramp, ~ramp):
        oriented = compute_channels(image)[2, 2, 2:]
        assert oriented[channel] > 0.85 * oriented.sum()


def test_a_constant_image_has_no_gradient():
    assert (compute_channels(np.full((8, 12), 77, np.uint8)) == [77, 0, 0, 0, 0, 0, 0, 0]).all()


def test_a_window_holds_the_cells_around_its_box():
    square = np.random.default_rng(0).integers(256, size=(96, 96), dtype=np.uint8)
    pyramid = Pyramid.from_image(square, np.array([30, BOX_HEIGHT]))
    centre = [12 * CELL_SIZE - 0.5, 9 * CELL_SIZE - 0.5, BOX_HEIGHT]
    window = np.flatnonzero((pyramid.boxes == centre).all(axis=1))
    assert (
        pyramid.extract_features(window).reshape(*WINDOW_SHAPE, -1)
        == compute_channels(square)[2:16, 7:17]
    ).all()


def test_windows_score_as_lightgbm_scores_them():
    square = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)
    pyramid = Pyramid.from_image(square, np.array([30, 40]))
    features = pyramid.extract_features(np.arange(len(pyramid.starts)))
    data = lightgbm.Dataset(features, features[:, 601] > features[:, 433])
    model = lightgbm.train({"max_depth": 2, "num_threads": 1, "verbose": -1}, data, 30)
    trees = [tree["tree_structure"] for tree in model.dump_model()["tree_info"]]
    detector = ACFDetector()
    detector.trees_ = trees
    windows, scores = detector.rank_windows(pyramid)
    assert scores == pytest.approx(model.predict(features[windows], num_threads=1))


def fit_and_detect(films):
    return ACFDetector(rounds=[12, 36], random_state=0).fit(films[:12]).predict(films)


def test_held_out_necks_are_detected(phantom_films):
    ious = compute_iou(fit_and_detect(phantom_films), compute_reference_boxes(phantom_films))[12:]
    assert ious.min() > 0.5
    assert ious.mean() > 0.75


def test_a_mirrored_negative_gets_the_mirrored_box(phantom_films, turned_films):
    other = fit_and_detect(turned_films[0])
    other[:, 0] = phantom_films["width"] - 1 - other[:, 0]
    assert np.median(compute_iou(fit_and_detect(phantom_films), other)) > 0.85


def test_fitting_on_no_films_raises(phantom_films):
    with pytest.raises(InputError, match="known neck"):
        ACFDetector().fit(phantom_films[:0])
