"""Folds that keep a patient's cases, and copies of a film, together."""

import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from cvmlib.data.cohort import Cohort
from cvmlib.errors import InputError


def assign_group_folds(
    labels: np.ndarray, groups: np.ndarray, *, folds: int, seed: int
) -> np.ndarray:
    """Assign stratified folds that never divide a group.

    Args:
        labels: The class of each case. It is ignored if no class has `folds` cases.
        groups: The group of each case.
        folds: The number of folds.
        seed: The seed of the shuffle.

    Returns:
        Each case's fold index, from 0.

    Raises:
        InputError: There are fewer groups than folds.
    """
    if len(set(groups)) < folds:
        raise InputError(f"{folds} folds need {folds} patients or more, got {len(set(groups))}")
    if np.unique(labels, return_counts=True)[1].max() < folds:
        labels = np.zeros(len(labels))
    assigned = np.empty(len(labels), dtype=int)
    splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, test) in enumerate(splitter.split(labels, labels, groups)):
            assigned[test] = fold
    return assigned


def assign_folds(cohort: Cohort, *, folds: int, seed: int) -> np.ndarray:
    """Assign a cohort's folds: its source's own if there are `folds` of them, else seeded ones.

    A group that the source's folds divide moves into its first case's fold.

    Args:
        cohort: Cases that all have a stage.
        folds: The number of folds.
        seed: The seed of the shuffle.

    Returns:
        Each case's fold index, from 0.

    Raises:
        InputError: There are fewer groups than folds.
    """
    cases = cohort.cases
    if cases["fold"].notna().all() and cases["fold"].nunique() == folds:
        return cases.groupby("group")["fold"].transform("first").to_numpy(dtype=int)
    return assign_group_folds(
        cohort.stages, cases["group"].to_numpy(dtype=str), folds=folds, seed=seed
    )


def select_held_out(cohort: Cohort) -> np.ndarray:
    """Select every fourth group, which no landmark model trains on.

    Args:
        cohort: The films with known landmarks.

    Returns:
        A boolean mask, (cases,).
    """
    return cohort.cases["group"].factorize()[0] % 4 == 3
