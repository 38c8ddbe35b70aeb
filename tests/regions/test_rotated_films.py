from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from cvmlib.data.phantom import phantom_cohort
from cvmlib.regions.crops import map_cases
from cvmlib.regions.necks import ACF_BOX_COLUMNS, locate_films
from cvmlib.study.cases import build_case_table


def crop_views(cohort):
    """Return the whole-film models' input, and the crop of a centred ACF box."""
    necks, _ = locate_films(cohort, None)
    pixels = np.asarray(Image.open(cohort.cases["image"].iloc[0]))
    necks.table[ACF_BOX_COLUMNS] = [(pixels.shape[1] - 1) / 2, (pixels.shape[0] - 1) / 2, 200]
    [film_view] = map_cases(
        build_case_table(cohort, necks), lambda _, film, frame: frame.crop_image(film, (64, 64))
    )
    return np.array([film_view, necks.get_frames("acf")[0].crop_image(pixels, (64, 64))], float)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotated_film_is_read_upright(tmp_path, turns, mirrored):
    cohort = phantom_cohort(1, tmp_path)
    pixels, points = np.asarray(Image.open(cohort.cases["image"].iloc[0])), cohort.landmarks
    if mirrored:
        pixels, points = pixels[:, ::-1], [pixels.shape[1] - 1, 0] + points * [-1, 1]
    for _ in range(turns):
        points = [0, pixels.shape[1] - 1] + points[..., ::-1] * [1, -1]
        pixels = np.rot90(pixels)
    Image.fromarray(pixels).save(file := tmp_path / "rotated.png")
    rotated = replace(cohort, cases=cohort.cases.assign(image=[file]), landmarks=points)
    assert np.abs(crop_views(rotated) - crop_views(cohort)).mean() < 0.5
