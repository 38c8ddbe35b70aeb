"""Paired tests, their correction, and their power."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, ndtri

from cvmlib.evaluation.bootstrap import Estimate

ALPHA = 0.05
POWER = 0.8


@dataclass(frozen=True)
class Difference:
    """One method's metric minus another's, on the cases that both score.

    Attributes:
        estimate: The difference, with its interval.
        p: Its two-sided p-value, not corrected.
        case_count: The number of cases that both score.
    """

    estimate: Estimate
    p: float
    case_count: int


def compute_mcnemar_p(first: np.ndarray, second: np.ndarray, *, greater: bool = False) -> float:
    """Compute the p-value of the exact McNemar test.

    Args:
        first, second: Whether each of two methods is correct on each case, (cases,) of bool.
        greater: Whether the alternative is one-sided: that `first` is correct more often.
    """
    wins, losses = int((first & ~second).sum()), int((second & ~first).sum())
    if wins + losses == 0:
        return 1.0
    if greater:
        return float(bdtr(losses, wins + losses, 0.5))
    return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))


def correct_holm(p_values: ArrayLike) -> np.ndarray:
    """Apply Holm's correction.

    Args:
        p_values: One family of tests. NaN is a test that was not made, and does not count.

    Returns:
        The corrected p-values, in the same order.
    """
    corrected = np.array(p_values, dtype=float)
    test_count = np.isfinite(corrected).sum()
    order = corrected.argsort()[:test_count]
    scaled = corrected[order] * np.arange(test_count, 0, -1)
    corrected[order] = np.maximum.accumulate(scaled).clip(max=1)
    return corrected


def compute_detectable_difference(standard_error: float, test_count: int = 1) -> float:
    """Compute the smallest difference that one of `test_count` two-sided tests finds with POWER."""
    return float((ndtri(1 - ALPHA / 2 / test_count) + ndtri(POWER)) * standard_error)
