"""The model folder that the first release shipped, against the answers that its code gave."""

import subprocess

import numpy as np
import pytest

from benchmarks.weights import load_first_release
from cvmlib.data.images import read_film
from cvmlib.regions.locator import NO_NECK
from cvmlib.staging.stager import load_stager

EXPECTED = [
    ("CS1", ("CS1", "CS1"), [0.836, 0.153, 0.011, 0, 0, 0]),
    ("CS5", ("CS4", "CS5"), [0, 0, 0.012, 0.353, 0.558, 0.077]),
    ("CS3", ("CS2", "CS3"), [0.073, 0.43, 0.467, 0.03, 0, 0]),
]


@pytest.fixture(scope="module")
def stager():
    try:
        return load_first_release()
    except subprocess.CalledProcessError, FileNotFoundError:
        pytest.skip("needs the repository's history")


def test_ordinary_films_get_the_answers_that_they_got(stager, isbi):
    for image, (stage, stages, probabilities) in zip(isbi.cases["image"], EXPECTED, strict=True):
        result = stager.stage(image)
        assert (result.stage, result.range) == (stage, stages)
        # Versions of ONNX Runtime run these networks a little differently.
        assert list(result.probabilities.values()) == pytest.approx(probabilities, abs=0.04)


def test_it_reads_a_turned_negative_and_refuses_noise(stager, film):
    assert stager.stage(np.rot90(~read_film(film).pixels)).stage == "CS1"
    assert stager.stage(np.random.default_rng(0).random((300, 300))).reason == NO_NECK


def test_it_is_saved_whole(stager, tmp_path):
    stager.save(tmp_path)
    assert load_stager(tmp_path) == stager
