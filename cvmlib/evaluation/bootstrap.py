"""The bootstrap by patient, as one matrix of weights that every metric multiplies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

RESAMPLES = 2000
#: Fewer groups than this are not resampled: their interval would be far too narrow.
MIN_GROUPS = 10


def draw_weights(groups: ArrayLike, resamples: int = RESAMPLES) -> np.ndarray:
    """Draw whole groups with replacement.

    The same groups in the same order always get the same resamples, so that the estimates of two
    methods can be subtracted.

    Args:
        groups: Each case's patient, (cases,).
        resamples: The number of resamples; none is drawn from fewer than MIN_GROUPS groups.

    Returns:
        How often each case is drawn, (cases, 1 + resamples). Column 0 is the sample itself.
    """
    codes, names = pd.factorize(np.asarray(groups))
    return _draw_counts(len(names), resamples if len(names) >= MIN_GROUPS else 0)[codes]


@lru_cache(maxsize=8)
def _draw_counts(group_count: int, resamples: int) -> np.ndarray:
    random = np.random.RandomState(0)  # unlike a Generator's, its stream is stable across releases
    indices = random.randint(max(group_count, 1), size=(resamples, group_count))
    counts = [np.bincount(row, minlength=group_count) for row in indices]
    return np.column_stack([np.ones(group_count), *counts])


def compute_min_p(test_count: int) -> float:
    """Compute the smallest two-sided bootstrap p-value after Holm's correction of `test_count`."""
    return 2 * test_count / (RESAMPLES + 1)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A statistic with its bootstrap distribution. It formats as "0.82 (0.77 to 0.86)".

    Attributes:
        draws: The statistic of the sample, then of each resample; NaN where it is undefined.
    """

    draws: np.ndarray

    @property
    def value(self) -> float:
        """The statistic of the sample itself."""
        return float(self.draws[0])

    @cached_property
    def _resampled(self) -> np.ndarray:
        defined = self.draws[1:][np.isfinite(self.draws[1:])]
        return defined if len(defined) else np.array([np.nan])

    @cached_property
    def _interval(self) -> list[float]:
        return np.percentile(self._resampled, [2.5, 97.5]).tolist()

    @property
    def low(self) -> float:
        """The lower end of the 95% percentile interval."""
        return self._interval[0]

    @property
    def high(self) -> float:
        """The upper end of the 95% percentile interval."""
        return self._interval[1]

    @property
    def standard_error(self) -> float:
        """The standard deviation of the resampled statistic."""
        return float(self._resampled.std())

    @property
    def is_degenerate(self) -> bool:
        """Whether all resamples agree, as at 100%. The bootstrap then gives no interval."""
        return self.high - self.low <= 1e-12

    def use_exact_interval(self, case_count: int, *, minimum: float = 0) -> Estimate:
        """Give a degenerate proportion the Clopper-Pearson interval of no exception.

        Args:
            case_count: The number of cases behind the proportion.
            minimum: The smallest possible value: 0, or -1 for a difference of proportions.

        Returns:
            An estimate of the same value, whose draws follow the exact confidence distribution.
        """
        quantiles = np.linspace(-0.5, 0.5, RESAMPLES + 1)
        offsets = np.sign(quantiles) * (1 - (0.5 - abs(quantiles)) ** (1 / case_count))
        return Estimate(np.append(self.value, (self.value + offsets).clip(minimum, 1)))

    def compute_p(self, null: float = 0.0, *, greater: bool = False) -> float:
        """Test that the statistic equals `null`.

        Args:
            null: The value under the null hypothesis.
            greater: Whether the alternative is one-sided: that the statistic exceeds `null`.

        Returns:
            The p-value; NaN if there are no resamples.
        """
        differences = (self._resampled - null).round(12)
        if np.isnan(differences).any():
            return np.nan
        lower = float((differences <= 0).sum() + 1) / (len(differences) + 1)
        upper = float((differences >= 0).sum() + 1) / (len(differences) + 1)
        return lower if greater else min(1.0, 2 * lower, 2 * upper)

    def __sub__(self, other: Self) -> Estimate:
        return Estimate(self.draws - other.draws)

    def __format__(self, spec: str) -> str:
        if np.isnan(self.value):
            return "–"
        numbers = np.round([self.value, *self._interval], 12) + 0.0  # without negative zero
        value, low, high = (format(number, spec) for number in numbers)
        if np.isnan(self.low) or self.is_degenerate:
            return value
        return f"{value} ({low.rstrip('%')} to {high.rstrip('%')})"

    def __repr__(self) -> str:
        return f"{self:.3f}"


def average_seeds(estimates: Sequence[Estimate]) -> Estimate:
    """Average the estimates of several trainings, resampling the seeds as well as the patients.

    Args:
        estimates: One for each seed, all on the same resamples.
    """
    draws = np.stack([estimate.draws for estimate in estimates])
    return Estimate((draws * _draw_counts(len(draws), draws.shape[1] - 1)).mean(axis=0))


@np.errstate(divide="ignore", invalid="ignore")
def estimate_mean(values: ArrayLike, groups: ArrayLike) -> Estimate:
    """Estimate the mean of the finite values.

    Args:
        values: (cases,) or (cases, values of a case).
        groups: Each case's patient, (cases,).
    """
    rows = np.column_stack([np.asarray(values, dtype=float)])
    finite, weights = np.isfinite(rows), draw_weights(groups)
    totals = np.where(finite, rows, 0).sum(axis=1) @ weights
    return Estimate(totals / (finite.sum(axis=1) @ weights))
