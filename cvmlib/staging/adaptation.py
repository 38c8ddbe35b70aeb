"""Tuning a scorer to one clinic's stages."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from cvmlib.anatomy.landmarks import NAMES
from cvmlib.anatomy.plausibility import is_implausible_shape
from cvmlib.errors import InputError
from cvmlib.staging.ordinal import calibrate_range_level, fit_ordinal
from cvmlib.staging.scorer import INPUTS, Scorer, softmax, standardise_inputs

#: Ridge penalties on the change, shared by the five steps between stages and each step's own. The
#: thresholds move far more freely than the weights of the shapes.
PENALTIES = np.array([(200, 60)] * len(INPUTS) + [(5, 4)])
#: About the log likelihood that 30 films gain by chance. Only the gain beyond it moves the scorer.
CHANCE_GAIN = 5.0
#: The share of cases whose stage the range is to hold, as inner folds find it.
COVERAGE = 0.9


def assign_ordered_group_folds(stages: np.ndarray, groups: np.ndarray, *, folds: int) -> np.ndarray:
    """Assign whole groups to folds in turn, in the order of their mean stage.

    Args:
        stages, groups: Each case's stage and group, (cases,).
        folds: The number of folds.

    Returns:
        Each case's fold, from 0.
    """
    codes = np.unique(groups, return_inverse=True)[1]
    means = np.bincount(codes, stages) / np.bincount(codes)
    return means.argsort(kind="stable").argsort()[codes] % folds


def _tune_weights(start: np.ndarray, inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return weights (inputs, 6), between `start` and those that fit the labels best."""
    weights = np.bincount(labels)[labels] ** -0.5
    weights /= weights.mean()
    change = fit_ordinal(
        inputs, labels, penalties=PENALTIES, offset=inputs @ start, weights=weights
    )
    before, after = (
        weights @ log_softmax(inputs @ candidate, axis=1)[np.arange(len(labels)), labels]
        for candidate in (start, start + change)
    )
    return start + change * (1 - CHANCE_GAIN / max(after - before, CHANCE_GAIN))


def adapt(scorer: Scorer, landmarks: ArrayLike, stages: ArrayLike) -> Scorer:
    """Adapt a scorer to a cohort's stages.

    It moves only as far as the cases give evidence for, so few cases that agree with it leave its
    weights as they are.

    Args:
        scorer: The starting point.
        landmarks: (cases, 13 or 19, 2) in pixels. Incomplete or impossible shapes are skipped.
        stages: (cases,) from 1 to 6.

    Returns:
        A scorer of format 2, which reads landmarks alone.

    Raises:
        ValueError: A stage is outside 1 to 6.
        InputError: Fewer than two shapes are usable.
    """
    points, labels = np.asarray(landmarks, float)[:, : len(NAMES)], np.asarray(stages, int) - 1
    if not np.isin(labels, range(6)).all():
        raise ValueError(f"stages must be 1 to 6, got {np.unique(labels + 1).tolist()}")
    usable = ~is_implausible_shape(points)
    if usable.sum() < 2:
        raise InputError("adapting needs all 13 landmarks on two cases or more")
    points, labels = points[usable], labels[usable]

    inputs = np.column_stack(
        [standardise_inputs(points, scorer.mean, scorer.scale), np.ones(len(points))]
    )
    start = np.vstack([scorer.weights, scorer.bias])
    folds = assign_ordered_group_folds(labels, np.arange(len(labels)), folds=5)
    out_of_fold = np.empty((len(labels), 6))
    for fold in np.unique(folds):
        is_held_out = folds == fold
        out_of_fold[is_held_out] = softmax(
            inputs[is_held_out] @ _tune_weights(start, inputs[~is_held_out], labels[~is_held_out])
        )
    tuned = _tune_weights(start, inputs, labels)
    return Scorer(
        format=2,
        trained_on=f"{scorer.trained_on}, then adapted to {len(labels)} cases of one cohort",
        mean=scorer.mean,
        scale=scorer.scale,
        weights=tuned[:-1].tolist(),
        bias=tuned[-1].tolist(),
        range_level=calibrate_range_level(out_of_fold, labels, COVERAGE),
        usual=scorer.usual,
    )
