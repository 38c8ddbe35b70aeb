"""CVD_Generator, and inner folds that its samples never cross."""

from dataclasses import dataclass

import numpy as np

from cvmlib.data.folds import assign_group_folds
from cvmlib.models.stacking.ratios import compute_features


def generate_samples(
    features: np.ndarray, labels: np.ndarray, *, per_class: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Run CVD_Generator: draw the ratios C3 and C4 uniformly within each class's range.

    Args:
        features: The real cases' FEATURES, (cases, 4).
        labels: Their classes, (cases,).
        per_class: The number of samples for each class.
        seed: Seed of the draws.

    Returns:
        The synthetic features (samples, 4) and their labels (samples,).
    """
    rng, classes, ratios = np.random.default_rng(seed), np.unique(labels), []
    for label in classes:
        real = features[labels == label, :2]
        ratios.append(rng.uniform(real.min(axis=0), real.max(axis=0), (per_class, 2)))
    return compute_features(np.concatenate(ratios)), classes.repeat(per_class)


@dataclass(frozen=True, eq=False)
class InnerFolds:
    """The real cases followed by each fold's generated samples, and the (train, test) indices."""

    features: np.ndarray
    labels: np.ndarray
    splits: list[tuple[np.ndarray, np.ndarray]]


def build_inner_folds(
    features: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    *,
    folds: int,
    per_class: int,
    seed: int,
) -> InnerFolds:
    """Build grouped folds that also train on samples generated from their own training cases.

    Args:
        features, labels, per_class, seed: As for `generate_samples`.
        groups: Each case's patient, (cases,).
        folds: The number of folds; fewer if there are fewer groups.

    Returns:
        The folds. Their test sets hold real cases only.
    """
    case_folds = assign_group_folds(labels, groups, folds=min(folds, len(set(groups))), seed=seed)
    splits = []
    for fold in np.unique(case_folds).tolist():
        train, test = np.flatnonzero(case_folds != fold), np.flatnonzero(case_folds == fold)
        samples, sample_labels = generate_samples(
            features[train], labels[train], per_class=per_class, seed=seed + fold
        )
        splits.append((np.concatenate([train, len(labels) + np.arange(len(samples))]), test))
        features, labels = np.vstack([features, samples]), np.concatenate([labels, sample_labels])
    return InnerFolds(features, labels, splits)
