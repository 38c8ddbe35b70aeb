"""Classification metrics, on all of a bootstrap's resamples at once. They equal scikit-learn's.

Classes count from 0, and `weights` is (cases, resamples). An unanswered case never scores more
than a guess that the method could have made itself: it is incorrect wherever predictions are
correct or incorrect, and has uniform probabilities in kappa, AUC and log loss.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

#: The predicted class of a case that a method failed on or refused.
UNANSWERED = -1
#: Probabilities are published to four decimals, so log loss clips them to this minimum.
MIN_PROBABILITY = 1e-4


def _sum_weights(codes: np.ndarray, code_count: int, weights: np.ndarray) -> np.ndarray:
    """Sum the weights of each code, giving (code_count, resamples)."""
    indices = (codes, np.arange(len(codes)))
    return sparse.csr_array((np.ones(len(codes)), indices), (code_count, len(codes))) @ weights


def count_confusion(
    true: np.ndarray, predicted: np.ndarray, class_count: int, weights: np.ndarray
) -> np.ndarray:
    """Count the confusion matrix of each resample.

    Returns:
        Counts (true class, predicted class, resamples), with a last column for the unanswered.
    """
    columns = np.where(predicted == UNANSWERED, class_count, predicted)
    codes = true * (class_count + 1) + columns
    counts = _sum_weights(codes, class_count * (class_count + 1), weights)
    return counts.reshape(class_count, class_count + 1, -1)


def impute_probabilities(probabilities: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Give each unanswered case uniform probabilities, in an array (cases, classes)."""
    return np.where((predicted == UNANSWERED)[:, None], 1 / probabilities.shape[1], probabilities)


def _compute_kappa(counts: np.ndarray) -> np.ndarray:
    class_count = len(counts)
    imputed = counts[:, :-1] + counts[:, -1:] / class_count
    cost = np.subtract.outer(np.arange(class_count), np.arange(class_count)) ** 2.0
    expected = (imputed.sum(axis=1) * (cost @ imputed.sum(axis=0))).sum(axis=0)
    return 1 - np.tensordot(cost, imputed) * imputed.sum(axis=(0, 1)) / expected


def _compute_auc(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    levels = np.unique(scores[positive])
    # Odd ranks are the positives' scores, and even ranks the intervals between them.
    ranks = np.searchsorted(levels, scores, "left") + np.searchsorted(levels, scores, "right")
    size = 2 * len(levels) + 1
    totals = _sum_weights(ranks + size * positive, 2 * size, weights)
    below, tied, positives = totals[0 : size - 1 : 2], totals[1:size:2], totals[size + 1 :: 2]
    lower = (below + tied).cumsum(axis=0) - tied / 2
    return (positives * lower).sum(axis=0) / (positives.sum(axis=0) * totals[:size].sum(axis=0))


def _average_classes(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    return np.where(present, np.nan_to_num(values), 0).sum(axis=0) / present.sum(axis=0)


@np.errstate(divide="ignore", invalid="ignore")
def compute_metrics(
    true: np.ndarray,
    predicted: np.ndarray,
    probabilities: np.ndarray,
    classes: Sequence[str],
    weights: np.ndarray,
) -> dict[str, np.ndarray]:
    """Compute every metric on every resample.

    Args:
        true, predicted: Class indices, (cases,). `predicted` may be UNANSWERED.
        probabilities: (cases, classes).
        classes: The names of the classes, for metrics such as "recall CS3".
        weights: (cases, resamples), from `draw_weights`.

    Returns:
        Values (resamples,) by metric. Macro averages are over the classes that occur in `true`.
    """
    counts = count_confusion(true, predicted, len(classes), weights)
    answered, unanswered = counts[:, :-1], counts[:, -1]
    hits, support, predictions = answered.diagonal().T, counts.sum(axis=1), answered.sum(axis=0)
    total, present = support.sum(axis=0), support > 0
    within_one = sum(answered.trace(offset) for offset in (-1, 0, 1))
    errors = (support - unanswered - hits) + (predictions - hits) + unanswered.sum(axis=0)

    scores = impute_probabilities(probabilities, predicted)
    clipped = scores.clip(MIN_PROBABILITY)
    losses = -np.log(clipped[np.arange(len(true)), true] / clipped.sum(axis=1))
    aucs = np.stack([_compute_auc(true == k, scores[:, k], weights) for k in range(len(classes))])

    by_class = {
        "precision": hits / predictions,
        "recall": hits / support,
        "f1": 2 * hits / (support + predictions),
        "rest_accuracy": 1 - errors / total,
        "auc": aucs,
    }
    metrics = {
        "kappa": _compute_kappa(counts),
        "accuracy": hits.sum(axis=0) / total,
        "balanced_accuracy": _average_classes(by_class["recall"], present),
        "within_one": within_one / total,
        "auc": _average_classes(aucs, np.isfinite(aucs)),
        "lowest_auc": np.fmin.reduce(aucs, axis=0),
        "log_loss": losses @ weights / total,
        "jaccard": _average_classes(hits / (support + predictions - hits), present),
    }
    for name in ("precision", "f1", "rest_accuracy"):
        metrics[name] = _average_classes(by_class[name], present)
    for name, rows in by_class.items():
        metrics |= {f"{name} {label}": row for label, row in zip(classes, rows, strict=True)}
    return metrics
