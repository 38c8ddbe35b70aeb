"""The base class of the classifiers, and the helpers that all estimators share."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, dataclass_transform

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin

from cvmlib.models.common.inputs import Cases

#: The column in which a study passes a classifier the cached output of its own preprocessor.
PREPROCESSED_COLUMN = "_preprocessed"


@dataclass_transform(kw_only_default=True, eq_default=False)
def estimator[T](cls: type[T]) -> type[T]:
    """Class decorator that makes annotated attributes the constructor's keyword parameters."""
    return dataclass(kw_only=True, repr=False, eq=False)(cls)


def check_option(parameter: str, value: Any, options: Collection[Any]) -> None:
    """Raise a ValueError that names `parameter` unless `value` is one of `options`."""
    if value not in tuple(options):
        raise ValueError(f"{parameter} must be one of {tuple(options)}, got {value!r}")


def resolve_seed(random_state: int | None) -> int:
    """Return `random_state`, or a new random seed if it is None."""
    return int(np.random.default_rng().integers(2**31)) if random_state is None else random_state


def align_probabilities(
    probabilities: np.ndarray, fitted_classes: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """Give probabilities a column for each of `classes`.

    Args:
        probabilities: An array (..., fitted classes).
        fitted_classes: The labels of its columns, such as a model's `classes_`.
        classes: The labels of the result's columns.

    Returns:
        An array (..., classes), with 0 for each class that is not in `fitted_classes`.
    """
    return probabilities @ np.equal.outer(fitted_classes, classes)


class CaseClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose first step, the preprocessor, is stateless.

    The preprocessor reads each case alone and no label, so a study runs it once for all folds.
    """

    classes_: np.ndarray

    def get_preprocessor(self) -> partial | None:
        """Return the function from cases to an array (cases, ...); None if it needs fitting."""
        raise NotImplementedError

    def preprocess(self, X: Cases) -> np.ndarray:
        """Return the preprocessor's output (cases, ...), from PREPROCESSED_COLUMN if X has it."""
        if isinstance(X, pd.DataFrame) and PREPROCESSED_COLUMN in X:
            return np.stack(X[PREPROCESSED_COLUMN].tolist())
        preprocessor = self.get_preprocessor()
        assert preprocessor is not None
        return preprocessor(X)

    def predict(self, X: Cases) -> np.ndarray:
        """Return each case's most probable label, (cases,)."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]
