import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvmlib.anatomy.landmarks import compute_centers, is_facing_left
from cvmlib.anatomy.measurements import compute_measurements
from cvmlib.data.phantom import draw_phantom
from cvmlib.regions.frames import Frame


def compute_centroid(image):
    rows, columns = np.indices(image.shape)
    return np.array([(image * columns).sum(), (image * rows).sum()]) / image.sum()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.floats(-3.1, 3.1), st.floats(50, 420), st.booleans(), st.booleans())
def test_a_crop_moves_pixels_as_it_moves_points(angle, height, mirrored, quick):
    rows, columns = np.indices((300, 260))
    point = np.array([141.3, 152.6])
    film = (255 * np.exp(-((columns - point[0]) ** 2 + (rows - point[1]) ** 2) / 60)).astype(
        np.uint8
    )
    frame = Frame(139 + 150j, 1j * height * np.exp(1j * angle), mirrored)
    crop = frame.crop_image(film, (96, 80), quick=quick).astype(float)
    np.testing.assert_allclose(compute_centroid(crop), frame.to_crop(point, (96, 80)), atol=0.15)
    np.testing.assert_allclose(frame.to_film(frame.to_crop(point, (96, 80)), (96, 80)), point)


def test_the_frame_of_a_square_film_crops_the_film_itself():
    film = np.random.default_rng(0).integers(256, size=(20, 20), dtype=np.uint8)
    np.testing.assert_array_equal(
        Frame.from_film_shape(film.shape).crop_image(film, (20, 20)), film
    )


def test_a_frame_beyond_the_film_is_black():
    assert not Frame(900 + 900j, 40j).crop_image(np.full((50, 50), 255, np.uint8), (8, 8)).any()


@pytest.mark.parametrize("side", [1, -1])
def test_a_necks_crop_is_upright_faces_right_and_keeps_proportions(side):
    points = draw_phantom(3, seed=1)[1] * [side, 1]
    crop_points = Frame.from_landmarks(points).to_crop(points, (77, 35))
    top, _, bottom = compute_centers(crop_points)
    assert top[0] == pytest.approx(17) == bottom[0]
    assert top[1] < bottom[1]
    assert not is_facing_left(crop_points)
    np.testing.assert_allclose(compute_measurements(crop_points), compute_measurements(points))
