"""What the classifiers around a scorer share: labels, prediction and the model directory."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from cvmlib.anatomy.landmarks import NAMES
from cvmlib.anatomy.plausibility import is_implausible_shape
from cvmlib.anatomy.stages import STAGES
from cvmlib.data.duplicates import compute_fingerprint
from cvmlib.data.images import read_film
from cvmlib.data.outputs import update_directory
from cvmlib.models.common.inputs import Cases, get_landmarks, to_table
from cvmlib.parallel import map_films
from cvmlib.regions.finder import CROP_HEIGHT, CROP_SHAPE
from cvmlib.regions.frames import Frame
from cvmlib.regions.locator import FINDER_PATH, LANDMARK_NETWORK_PATH, Locator
from cvmlib.staging.scorer import Scorer
from cvmlib.staging.stager import Stager
from cvmlib.staging.training_hashes import (
    Hashes,
    compute_film_hashes,
    compute_landmark_hashes,
    get_model_files,
)

#: The columns that a case's hashes are computed from.
HASHED_COLUMNS = ["landmarks", "image", "negative"]
#: The two spellings of the six stages.
STAGE_LABELS = ([1, 2, 3, 4, 5, 6], list(STAGES))


def get_points(X: Cases) -> np.ndarray:
    """Return the 13 landmarks of each case, (cases, 13, 2)."""
    return get_landmarks(X)[:, : len(NAMES)]


def encode_labels(y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Encode class labels as ordinal indices.

    Args:
        y: Labels (cases,): stages 1 to 6, "CS1" to "CS6", or any others, ranked in sorted order.

    Returns:
        The classes, which for stages are all six, and each case's index into them.

    Raises:
        ValueError: There are more than six classes.
    """
    classes = np.unique(y)
    for stages in STAGE_LABELS:
        if set(classes.tolist()) <= set(stages):
            classes = np.array(stages)
    if len(classes) > len(STAGES):
        raise ValueError(f"y must hold at most 6 classes, got {classes.tolist()}")
    return classes, np.searchsorted(classes, np.asarray(y, classes.dtype))


def require_stages(classes: np.ndarray) -> None:
    """Raise a ValueError unless `classes`, from `encode_labels`, are the six stages."""
    if classes.tolist() not in STAGE_LABELS:
        raise ValueError(f"y must hold stages 1 to 6 or CS1 to CS6, got {classes.tolist()}")


def compute_case_hashes(cases: pd.DataFrame) -> Iterator[Hashes]:
    """Hash each usable case's film and neck or, if it has no `image`, its landmarks."""

    def compute_hashes(points: np.ndarray, image: Any, negative: bool) -> Hashes:
        if pd.isna(image):
            return compute_landmark_hashes(points)
        pixels, frame = read_film(image).pixels, Frame.from_landmarks(points, height=CROP_HEIGHT)
        crop = frame.crop_image(~pixels if negative else pixels, CROP_SHAPE)
        return compute_film_hashes(compute_fingerprint(pixels), crop)

    cases = cases[~is_implausible_shape(get_points(cases))].reindex(columns=HASHED_COLUMNS)
    negative = cases["negative"].isin([True])
    return map_films(compute_hashes, get_points(cases), cases["image"], negative)


class ScorerClassifier(ClassifierMixin, BaseEstimator):
    """A `Scorer` as a scikit-learn classifier.

    `X` is a table with `landmarks`, or an array (cases, 13 or 19, 2) or (cases, 26 or 38).

    Attributes:
        classes_: The labels. If they are stages, all six are there, though some may have no cases.
        scorer_: The fitted scorer.
        training_cases_: The HASHED_COLUMNS of the training cases.
    """

    @staticmethod
    def find_usable_cases(X: Cases) -> np.ndarray:
        """Return a mask (cases,) of those with 13 plausible landmarks. `fit` skips the others."""
        return ~is_implausible_shape(get_points(X))

    def get_weight_files(self) -> list[Path]:
        """Return the files that it loads: the shipped locator's, for `to_stager` and `save`."""
        return [FINDER_PATH, LANDMARK_NETWORK_PATH]

    def _set_fitted(self, scorer: Scorer, classes: np.ndarray, X: Cases) -> Self:
        self.scorer_, self.classes_ = scorer, classes
        table = to_table(X).filter(HASHED_COLUMNS)
        self.training_cases_ = table.assign(landmarks=list(get_points(X)))
        return self

    def _compute_probabilities(self, X: Cases) -> np.ndarray:
        """Return the scorer's six columns, with 0 in those beyond `classes_`."""
        check_is_fitted(self)
        points = get_points(X)
        if unusable_count := is_implausible_shape(points).sum():
            raise ValueError(f"{unusable_count} cases of X lack 13 plausible landmarks")
        probabilities = self.scorer_.probabilities(points)
        if len(self.classes_) < len(STAGES):
            probabilities[:, len(self.classes_) :] = 0
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def predict_proba(self, X: Cases) -> np.ndarray:
        """Return the probabilities (cases, classes); raise a ValueError if a case is unusable."""
        return self._compute_probabilities(X)[:, : len(self.classes_)]

    def predict(self, X: Cases) -> np.ndarray:
        """Return each case's median class, (cases,), which is not always the most probable."""
        probabilities = self._compute_probabilities(X)
        return self.classes_[self.scorer_.stages(probabilities)]

    def predict_range(self, X: Cases) -> np.ndarray:
        """Return the first and the last plausible class of each case, (cases, 2)."""
        probabilities = self._compute_probabilities(X)
        return self.classes_.take(self.scorer_.ranges(probabilities), mode="clip")

    def to_stager(self, locator: Locator | None = None, *, trained_on: str = "") -> Stager:
        """Combine the scorer with a locator, to stage films.

        Args:
            locator: The locator that detected the training landmarks; None is the shipped one.
            trained_on: A description of the training cases, for reports.

        Returns:
            The stager.

        Raises:
            ValueError: The classifier was fitted to labels that are not stages.
        """
        check_is_fitted(self)
        require_stages(self.classes_)
        update = {"trained_on": trained_on or self.scorer_.trained_on}
        return Stager(locator or Locator(), b"", self.scorer_.model_copy(update=update))

    def save(
        self,
        directory: str | os.PathLike[str],
        locator: Locator | None = None,
        *,
        trained_on: str = "",
    ) -> None:
        """Write the model directory that `cvm stage --model` reads.

        It hashes the training films, so that `cvm validate` can tell them from new ones.

        Args:
            directory: Where to write.
            locator, trained_on: As for `to_stager`.
        """
        stager = self.to_stager(locator, trained_on=trained_on)
        hashes = compute_case_hashes(self.training_cases_)
        update_directory(Path(directory), get_model_files(stager, hashes))
