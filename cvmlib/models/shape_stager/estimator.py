"""The shape stager as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.utils.validation import check_consistent_length

from cvmlib.anatomy.measurements import MEASUREMENTS, compute_measurements
from cvmlib.data.folds import assign_group_folds
from cvmlib.errors import InputError
from cvmlib.models.common.base import estimator
from cvmlib.models.common.inputs import Cases, to_table
from cvmlib.models.shape_stager.base import ScorerClassifier, encode_labels, get_points
from cvmlib.staging.ordinal import calibrate_range_level, fit_ordinal
from cvmlib.staging.scorer import INPUTS, Scorer, compute_shape_inputs, standardise_inputs

#: Ridge penalties on the thresholds' shared slope and on each step's own. Both are nearly zero.
THRESHOLD_PENALTIES = (0.1, 0.3)


def compute_reference_percentiles(points: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """Compute each measurement's 10th, 50th and 90th percentile in each stage.

    Args:
        points: Landmarks (cases, 13, 2).
        labels: Stage indices from 0, (cases,).

    Returns:
        By measurement, six triples of percentiles; None for a stage with fewer than five cases.
    """
    percentiles: dict[str, Any] = {name: [None] * 6 for name in MEASUREMENTS}
    for label in np.flatnonzero(np.bincount(labels) >= 5):
        for name, values in zip(
            MEASUREMENTS, compute_measurements(points[labels == label]).T, strict=True
        ):
            percentiles[name][label] = tuple(np.percentile(values, [10, 50, 90]).round(3))
    return percentiles


@estimator
class ShapeStager(ScorerClassifier):
    """Ordinal logistic regression on 28 ratios and angles of C2 to C4.

    `X` is a table with `landmarks`, or an array (cases, 13 or 19, 2) or (cases, 26 or 38). A table
    may also give the patient's `group`, which no inner fold splits.

    Args:
        alpha: The ridge penalty.
        balance: A case's weight is its class's count to the power of minus this.
        coverage: The fraction of cases whose class the range should hold, in the inner folds.
        random_state: Seed of the inner folds; None is 0.
    """

    alpha: float = 20
    balance: float = 0.5
    coverage: float = 0.9
    random_state: int | None = None

    def fit(self, X: Cases, y: ArrayLike) -> Self:
        """Fit the weights to all usable cases, and calibrate the range on inner folds.

        Args:
            X: The training cases, as a table or a plain array of landmarks.
            y: Their labels (cases,). With stages 1 to 6 or "CS1" to "CS6", `classes_` holds all
                six. Up to six other labels are ranked in sorted order.

        Returns:
            The fitted classifier.

        Raises:
            ValueError: `X` has the wrong shape or length, `y` has more than six classes, or fewer
                than two patients have usable landmarks.
        """
        check_consistent_length(X, y)
        usable, table = self.find_usable_cases(X), to_table(X)
        classes, labels = encode_labels(y)
        points, labels = get_points(X)[usable], labels[usable]
        groups = (table["group"].factorize()[0] if "group" in table else np.arange(len(X)))[usable]
        if len(set(groups)) < 2:
            raise InputError("the shape stager needs all 13 landmarks on two patients or more")
        features = compute_shape_inputs(points)
        mean, scale = features.mean(axis=0), features.std(axis=0) + 1e-4
        inputs = np.column_stack([standardise_inputs(points, mean, scale), np.ones(len(points))])
        penalties = np.array([(3 * self.alpha, self.alpha)] * len(INPUTS) + [THRESHOLD_PENALTIES])

        def fit_weights(rows: np.ndarray) -> np.ndarray:
            weights = np.bincount(labels[rows])[labels[rows]] ** -float(self.balance)
            weights /= weights.mean()
            return fit_ordinal(inputs[rows], labels[rows], penalties=penalties, weights=weights)

        folds = assign_group_folds(
            labels, groups, folds=min(5, len(set(groups))), seed=self.random_state or 0
        )
        held_out = np.empty((len(labels), 6))
        for fold in np.unique(folds):
            test = folds == fold
            held_out[test] = softmax(inputs[test] @ fit_weights(~test), axis=1)
        *weights, bias = fit_weights(np.ones(len(labels), bool)).tolist()
        scorer = Scorer(
            format=2,
            mean=mean.tolist(),
            scale=scale.tolist(),
            weights=weights,
            bias=bias,
            range_level=calibrate_range_level(held_out, labels, self.coverage),
            usual=compute_reference_percentiles(points, labels),
        )
        return self._set_fitted(scorer, classes, X)
