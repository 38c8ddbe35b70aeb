"""The model card's figures are those of the weights that are shipped."""

import re

import numpy as np
import pytest

from benchmarks.model_card import compute_landmark_errors, compute_model_digest
from cvmlib.data.public import read_isbi
from cvmlib.regions.locator import Locator
from cvmlib.staging.stager import SHIPPED_MODEL_DIRECTORY

CARD = (SHIPPED_MODEL_DIRECTORY / "README.md").read_text(encoding="utf-8")
HELD_OUT = [*range(3, 52, 4), 56, 60, 64]


def test_the_card_names_the_shipped_model():
    assert f"`{compute_model_digest()}`" in CARD


def test_the_card_gives_the_shipped_locators_error(film):
    [stated] = re.findall(r"\| Landmark error in mm[^|]*\| ([\d.]+)", CARD)
    errors = compute_landmark_errors(read_isbi(film.parents[1]).select(HELD_OUT), Locator())
    assert np.nanmean(errors) == pytest.approx(float(stated), abs=0.01)
