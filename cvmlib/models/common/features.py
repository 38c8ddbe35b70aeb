"""Transformers from cases to feature matrices, for any scikit-learn estimator to read."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from cvmlib.anatomy.measurements import MEASUREMENTS, compute_measurements
from cvmlib.models.common.base import estimator
from cvmlib.models.common.inputs import Cases, get_crops, get_landmarks, to_table


class StatelessTransformer(TransformerMixin, BaseEstimator):
    """A transformer that needs no fitting."""

    def fit(self, X: Cases, y: Any = None) -> Self:
        """Return the transformer unchanged."""
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True


class Measurements(StatelessTransformer):
    """How concave each lower border is, and how tall and wedge-shaped C3 and C4 are."""

    def transform(self, X: Cases) -> pd.DataFrame:
        """Measure each case.

        Args:
            X: A table with `landmarks`, or an array (cases, 13 or 19, 2) or (cases, 26 or 38).

        Returns:
            A table (cases, 7) of three angles in degrees and four ratios; NaN where a point is.
        """
        return pd.DataFrame(
            compute_measurements(get_landmarks(X)), to_table(X).index, list(MEASUREMENTS)
        )


@estimator
class Pixels(StatelessTransformer):
    """The pixels of the neck crop.

    Args:
        shape: Rows and columns that each crop is resized to.
    """

    shape: tuple[int, int] = (77, 35)

    def transform(self, X: Cases) -> np.ndarray:
        """Resize and flatten each crop.

        Args:
            X: A table with `crop`, or an array (cases, rows, columns).

        Returns:
            Intensities from 0 to 1, (cases, rows * columns).
        """
        return get_crops(X, shape=self.shape).reshape(len(X), -1) / 255
