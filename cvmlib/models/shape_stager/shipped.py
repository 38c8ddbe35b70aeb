"""The shipped stager as a scikit-learn classifier."""

from pathlib import Path
from typing import Self

import pandas as pd
from numpy.typing import ArrayLike

from cvmlib.models.common.base import estimator
from cvmlib.models.common.inputs import Cases
from cvmlib.models.shape_stager.base import (
    ScorerClassifier,
    compute_case_hashes,
    encode_labels,
    get_points,
    require_stages,
)
from cvmlib.staging import adaptation
from cvmlib.staging.stager import SHIPPED_MODEL_DIRECTORY, load_stager
from cvmlib.staging.training_hashes import is_listed, read_hash_lists


@estimator
class ShippedStager(ScorerClassifier):
    """The scorer behind `cvm stage`. Score it only on films that it was not trained on.

    `X` is a table with `landmarks`, or an array (cases, 13 or 19, 2) or (cases, 26 or 38).

    Args:
        adapt: Whether `fit` adapts it as `cvm adapt` does; if not, `fit` only loads it.
    """

    adapt: bool = False

    @staticmethod
    def was_trained_on(X: pd.DataFrame) -> bool:
        """Return whether any film of the table `X` is in the shipped model's training set."""
        training_hashes = read_hash_lists([SHIPPED_MODEL_DIRECTORY])
        return any(is_listed(hashes, training_hashes) for hashes in compute_case_hashes(X))

    def get_weight_files(self) -> list[Path]:
        """Return the files that it loads: the shipped locator's and scorer's."""
        return [*super().get_weight_files(), SHIPPED_MODEL_DIRECTORY / "stager.json"]

    def fit(self, X: Cases, y: ArrayLike) -> Self:
        """Load the shipped scorer and, with `adapt`, adapt it to the cases.

        Args:
            X: The cases, as a table or a plain array of landmarks.
            y: Their stages (cases,): 1 to 6, or "CS1" to "CS6".

        Returns:
            The fitted classifier.

        Raises:
            ValueError: `X` has the wrong shape, or `y` holds other labels.
        """
        scorer, points = load_stager().scorer, get_points(X)
        classes, labels = encode_labels(y)
        require_stages(classes)
        if not self.adapt:
            return self._set_fitted(scorer, classes, X[:0])
        return self._set_fitted(adaptation.adapt(scorer, points, labels + 1), classes, X)
