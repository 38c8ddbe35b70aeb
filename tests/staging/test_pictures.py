"""The pictures that people bring: each gets the plain film's answer, or is told why not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from skimage.transform import EuclideanTransform, ProjectiveTransform, warp

import cvmlib
from cvmlib.data.images import read_film
from cvmlib.models.shape_stager import challenge
from cvmlib.models.shape_stager.challenges import count_outcomes
from cvmlib.regions import locator
from cvmlib.staging.stager import load_stager


@pytest.fixture(scope="module")
def pixels(film):
    return np.asarray(Image.fromarray(read_film(film).pixels).reduce(2))


@pytest.fixture(scope="module")
def table(isbi):
    return challenge(load_stager(), isbi.cases["image"].tolist()[:2])


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 4), st.integers(0, 6), st.integers(0, 3))
def test_a_point_on_a_rotated_picture_goes_back_to_its_own_pixel(y, x, turns):
    picture = np.zeros((5, 7))
    picture[y, x] = 1
    rotated = np.rot90(picture, turns)
    assert locator._undo_rotation(np.argwhere(rotated)[:, ::-1], rotated.shape, turns).tolist() == [
        [x, y]
    ]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(
    ("turns", "expected_text"), [(1, " clockwise"), (2, "upside"), (3, "anticlock")]
)
def test_a_rotated_film_gets_the_same_answer_in_its_own_pixels(
    pixels, turns, expected_text, mirrored
):
    pixels = pixels[:, ::-1] if mirrored else pixels
    plain, rotated = cvmlib.stage(pixels), cvmlib.stage(np.rot90(pixels, turns))
    assert rotated.probabilities == pytest.approx(plain.probabilities)
    assert expected_text in str(rotated)
    assert not plain.note
    mark = np.zeros(pixels.shape, bool)
    mark[tuple(np.round(plain.landmarks["C3la"][::-1]).astype(int))] = True
    [index] = np.argwhere(np.rot90(mark, turns))
    assert rotated.landmarks["C3la"] == pytest.approx(index[::-1], abs=0.51)
    assert np.corrcoef(rotated.crop.ravel(), plain.crop.ravel())[0, 1] > 0.99


def test_altered_films_get_the_plain_answer_or_a_refusal(table):
    slight = table.index.str.match("1[04]%")  # under the smallest stretch that is caught
    assert table["As wanted"][~slight].to_dict() == dict.fromkeys(table.index[~slight], 1)


@pytest.mark.parametrize(
    "kind",
    ["outlines drawn on", "18% wider", "18% taller", "two films", "a collar over C4"],
)
def test_a_refusal_names_its_true_cause(table, kind):
    assert table["True cause"][kind] == table["Refused"][kind] > 0


def test_a_film_tipped_away_from_the_camera_is_called_slanted(pixels):
    (rows, columns), angle = pixels.shape, np.radians(25)
    tip = np.eye(3)
    tip[1:, 1] = np.cos(angle), np.sin(angle) / (1.5 * rows)
    centred = EuclideanTransform(translation=(-columns / 2, -rows / 2))
    view = centred + ProjectiveTransform(tip) + EuclideanTransform(translation=(rows * 0.6,) * 2)
    tipped = warp(pixels, view.inverse, output_shape=(round(1.2 * rows),) * 2)
    assert cvmlib.stage(tipped).reason == locator.SLANTED


def test_a_corner_just_off_the_edge_is_moved_onto_it_and_one_well_beyond_is_refused(isbi):
    pixels = read_film(isbi.cases["image"].iloc[1]).pixels
    rows = round(cvmlib.stage(pixels).neck.points[:, 1].max()) - 2
    assert cvmlib.stage(pixels[:rows]).neck.points[:, 1].max() == pytest.approx(rows - 2, abs=1)
    assert cvmlib.stage(pixels[: rows - 40]).reason == locator.CUT_OFF


def test_a_thumbnail_beside_the_film_is_no_second_film(pixels):
    screen = np.pad(pixels, ((0, 0), (300, 0)))
    thumbnail = np.asarray(Image.fromarray(pixels).reduce(4))
    screen[: thumbnail.shape[0], : thumbnail.shape[1]] = thumbnail
    x, y = cvmlib.stage(pixels).landmarks["C3la"]
    assert cvmlib.stage(screen).landmarks["C3la"] == pytest.approx((x + 300, y), abs=2)


def test_a_refusal_tells_its_cause_from_its_advice(pixels):
    result = cvmlib.stage(np.hstack([pixels, pixels]))
    assert result.cause == "the picture holds two films or more"
    assert result.advice == "crop it to one"


def test_a_changed_answer_and_a_false_cause_count_against_the_stager():
    rows = [(0.5, ""), (-0.6, ""), (np.nan, locator.DRAWN), (np.nan, locator.UNCLEAR)]
    table = pd.DataFrame(rows, columns=["change", "reason"])
    counts = count_outcomes(table.assign(Picture="dots drawn on", Wanted="same or refused"))
    assert counts.iloc[0].tolist() == ["same or refused", 1, 1, 2, 1, 0.75]
