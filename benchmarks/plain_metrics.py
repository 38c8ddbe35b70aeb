"""The headline metrics by scikit-learn: the reference that tests and benchmarks compare with."""

import warnings

import numpy as np
from sklearn import metrics

from cvmlib.evaluation.metrics import MIN_PROBABILITY, UNANSWERED, impute_probabilities


def compute_sklearn_metrics(
    true: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray
) -> dict[str, float]:
    """Compute the headline metrics of class indices (cases,) and probabilities (cases, classes)."""
    labels, present = np.arange(probabilities.shape[1]), np.unique(true)
    scores, answered = impute_probabilities(probabilities, predicted), predicted != UNANSWERED
    floored = scores.clip(MIN_PROBABILITY)
    # For kappa, an unanswered case is one fractional case in each class.
    copies = np.where(answered, 1, len(labels))
    imputed = predicted.repeat(copies)
    imputed[imputed == UNANSWERED] = np.tile(labels, (~answered).sum())
    with warnings.catch_warnings(action="ignore"):  # of classes that are absent
        return {
            "kappa": metrics.cohen_kappa_score(
                true.repeat(copies),
                imputed,
                labels=labels,
                weights="quadratic",
                sample_weight=1 / copies.repeat(copies),
            ),
            "accuracy": metrics.accuracy_score(true, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(true, predicted),
            "within_one": np.mean(answered & (abs(true - predicted) <= 1)),
            "auc": np.mean([metrics.roc_auc_score(true == k, scores[:, k]) for k in present]),
            "log_loss": metrics.log_loss(
                true, floored / floored.sum(axis=1, keepdims=True), labels=labels
            ),
            "jaccard": metrics.jaccard_score(true, predicted, labels=present, average="macro"),
        }


def resample_sklearn_metrics(
    true: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    """Compute them for each resample in turn; `weights` (cases, resamples) holds the counts."""
    samples = (np.arange(len(true)).repeat(counts) for counts in weights.T.astype(int))
    rows = [
        compute_sklearn_metrics(true[sample], predicted[sample], probabilities[sample])
        for sample in samples
    ]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
