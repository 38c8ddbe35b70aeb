import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvmlib.data.phantom import phantom_cohort
from cvmlib.models.locator import train_locator, tune_locator
from cvmlib.models.locator.finder_views import FinderSampler, compute_anisotropy, compute_keystone
from cvmlib.models.locator.labelling import label_patches
from cvmlib.models.locator.landmark_views import warp_patches
from cvmlib.models.locator.training import train_network
from cvmlib.models.locator.training_set import (
    PATCH_SHAPE,
    PATCH_SPAN,
    impute_points,
    read_training_set,
)
from cvmlib.regions.finder import FINDER_SHAPE
from cvmlib.regions.frames import Frame
from cvmlib.regions.landmarks import LANDMARK_SHAPE
from cvmlib.regions.locator import Locator


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    return phantom_cohort(5, tmp_path_factory.mktemp("films"))


@pytest.fixture(scope="module")
def data(films):
    return read_training_set(films, crops=films.cases["image"].tolist()[:1])


def test_patches_hold_the_neck_upright_at_one_size(data):
    assert data.patches.shape == (6, *PATCH_SHAPE)
    for points in data.points[:5]:
        assert Frame.from_landmarks(points, height=1).down == pytest.approx(1j * PATCH_SPAN)
    assert np.isnan(data.points[5]).all()


def test_an_unknown_point_is_imputed_near_its_position(data):
    points = data.points[:5].copy()
    points[0, 7] = np.nan
    assert np.linalg.norm(impute_points(points)[0, 7] - data.points[0, 7]) < 0.1 * PATCH_SPAN


@pytest.mark.parametrize("right", [1, -1], ids=["plain", "mirrored"])
def test_a_deformed_view_keeps_each_point_on_its_pixels(data, right):
    points, rotation = data.points[:1], np.exp([0.2j])
    rows, columns = np.indices(PATCH_SHAPE)
    dot = np.exp(-((columns - points[0, 6, 0]) ** 2 + (rows - points[0, 6, 1]) ** 2) / 6)
    image, moved = warp_patches(
        np.random.default_rng(1),
        (255 * dot).astype(np.uint8)[None],
        points,
        centre=np.array([Frame.from_landmarks(points[0]).centre + 9]),
        right=1.1 * right * rotation,
        down=1j * rotation,
        deformation=3,
    )
    image = image[0, 0].cpu().numpy()
    centre = (np.indices(LANDMARK_SHAPE) * image).sum(axis=(1, 2))[::-1] / image.sum()
    np.testing.assert_allclose(centre, moved[0, 6], atol=0.3)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.floats(0.5, 2), st.floats(-3, 3))
def test_anisotropy_is_invariant_to_the_films_rotation(stretch, angle):
    cos, sin = np.cos(angle), np.sin(angle)
    matrix = np.diag([stretch, 1, 1]) @ [[cos, -sin, 5], [sin, cos, 7], [0, 0, 1]]
    assert compute_anisotropy(matrix, 3 + 4j) == pytest.approx(np.log(stretch), abs=1e-6)
    assert compute_keystone(matrix, 3 + 4j) == pytest.approx(0)


def test_keystone_is_negative_when_the_bottom_is_further_away():
    assert compute_keystone(np.array([[1, 0, 0], [0, 1, 0], [0, 0.01, 1]]), 0j) == pytest.approx(
        -0.01j
    )


def test_labels_are_near_peoples_points_and_a_patch_with_no_neck_gets_none(isbi):
    real = read_training_set(isbi)
    patches = np.concatenate([real.patches, real.patches[:1, ::-1]])
    points = label_patches(Locator().landmarks, patches, fraction=1)
    assert np.nanmean(np.linalg.norm(points[:3] - real.points, axis=-1)) < 0.03 * PATCH_SPAN
    assert np.isfinite(points).all(axis=(1, 2)).tolist() == [True, True, True, False]


@pytest.mark.parametrize("kind", ["landmarks", "finder"])
def test_training_repeats_with_its_seed(data, kind):
    settings = {"steps": 1, "batch_size": 3, "learning_rate": 1e-3, "random_state": 0}
    arguments = kind, {}, data, data.points, 1.0 * data.marked
    (_, first), (_, second) = (train_network(*arguments, **settings) for _ in range(2))
    assert np.isfinite(first).all()
    assert first == second


def test_the_finder_crops_a_film_that_it_does_not_reduce(data):
    views = FinderSampler(data, data.points, 1.0 * data.marked)(np.random.default_rng(0), 24)
    assert views.images.shape == (24, *FINDER_SHAPE)
    assert views.images.isfinite().all()


def test_too_few_marked_films_leave_the_shipped_locator(films):
    assert tune_locator(films, steps=5).locators == {"shipped": Locator()}


def test_training_from_a_locator_keeps_the_network_that_gets_no_steps(tmp_path, monkeypatch):
    monkeypatch.setattr("cvmlib.models.locator.recipes.export_network", lambda *_: b"new")
    start, films = Locator(), phantom_cohort(8, tmp_path)
    training = train_locator(films, steps=[1], finder_steps=0, start=start, batch_size=2)
    assert training.locators == {"start": start, "round 1": Locator(start.finder, b"new")}
    assert training.losses[["step", "marked_films"]].to_numpy().tolist() == [[1, 6]]
