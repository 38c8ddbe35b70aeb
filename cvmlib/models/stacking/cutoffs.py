"""Cut-off points between the classes on a single index."""

from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import assert_all_finite, check_consistent_length, check_is_fitted

from cvmlib.models.common.base import CaseClassifier, check_option, estimator
from cvmlib.models.common.inputs import Cases
from cvmlib.models.stacking.ratios import compute_case_features

#: The paper's two indices, and ours that adds them, as weights of the four features.
INDICES = {"SumC3C4": (0, 0, 1, 0), "C3C4": (0, 0, 0, 1), "SumC3C4 + C3C4": (0, 0, 1, 1)}


@estimator
class Cutoffs(CaseClassifier):
    """Thresholds on one index, halfway between the medians of neighbouring classes.

    `X` is a table with `landmarks`, or an array (cases, 13 or 19, 2) or (cases, 26 or 38). Only the
    eight corners of C3 and C4 are read, and they must be known.

    Args:
        index: "SumC3C4", "C3C4" or "SumC3C4 + C3C4".
        length, aer_repeats: As in `Stacking`.

    Attributes:
        cutoffs_: The thresholds (classes - 1,) between consecutive `classes_`.
    """

    index: str = "SumC3C4"
    length: str = "lower border"
    aer_repeats: int = 1000

    def get_preprocessor(self) -> partial:
        return partial(compute_case_features, length=self.length, aer_repeats=self.aer_repeats)

    def _compute_index(self, X: Cases) -> np.ndarray:
        values = self.preprocess(X) @ INDICES[self.index]
        assert_all_finite(values, input_name="of corner ratios")
        return values

    def _find_intervals(self, X: Cases) -> np.ndarray:
        check_is_fitted(self)
        return abs(self._compute_index(X)[:, None] - self.medians_).argmin(axis=1)

    def fit(self, X: Cases, y: ArrayLike) -> Self:
        """Find the median of each class in `y` (cases,), and count the classes in each interval."""
        check_consistent_length(X, y)
        check_option("index", self.index, INDICES)
        self.classes_, labels = np.unique(y, return_inverse=True)
        self.medians_ = pd.Series(self._compute_index(X)).groupby(labels).median().to_numpy()
        self.cutoffs_ = (self.medians_[1:] + self.medians_[:-1]) / 2
        self.counts_ = np.ones((len(self.classes_),) * 2)
        np.add.at(self.counts_, (self._find_intervals(X), labels), 1)
        return self

    def predict(self, X: Cases) -> np.ndarray:
        """Return the class of each case's interval, which need not be the most frequent there."""
        intervals = self._find_intervals(X)
        return self.classes_[intervals]

    def predict_proba(self, X: Cases) -> np.ndarray:
        """Return the Laplace-smoothed class frequencies (cases, classes) in each interval."""
        intervals = self._find_intervals(X)
        return (self.counts_ / self.counts_.sum(axis=1, keepdims=True))[intervals]
