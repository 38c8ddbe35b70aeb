"""One variant's landmark errors on one cohort. Every landmark statistic is computed here."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from cvmlib.evaluation.bootstrap import Estimate, average_seeds, estimate_mean
from cvmlib.evaluation.significance import Difference
from cvmlib.evaluation.units import Metric

#: Success detection rates (SDR): the proportions of landmarks within so many mm.
SDR_METRICS = tuple(f"sdr {radius}" for radius in (0.5, 1, 1.5, 2, 2.5, 3))


def describe_landmark_metric(metric: str, unit: str) -> Metric:
    """Give the label of "mean", which is in `unit`, or of a rate such as "sdr 2"."""
    if metric == "mean":
        return Metric("Mean error", unit, lower_is_better=True)
    return Metric(f"SDR {metric.removeprefix('sdr ')} mm")


@dataclass(frozen=True, eq=False)
class LandmarkErrors:
    """Distances from the true landmarks. The metrics are "mean" and those of SDR_METRICS.

    Attributes:
        errors: Films by landmarks: NaN where the truth is unknown, inf where the variant failed.
        groups: Each case's patient, indexed by case id.
        unit: "mm" or "px".
        repeats: The errors of the same variant with each further seed.
    """

    errors: pd.DataFrame
    groups: pd.Series
    unit: str
    repeats: tuple[pd.DataFrame, ...] = ()

    def __len__(self) -> int:
        return len(self.errors)

    @property
    def unanswered_count(self) -> int:
        """The number of known landmarks that the first seed did not locate."""
        return int(np.isinf(self.errors).to_numpy().sum())

    def estimate(self, metric: str) -> Estimate:
        """Estimate the "mean" of the located points, or a rate such as "sdr 2" of all known."""
        seeds = [self.errors, *self.repeats]
        if metric != "mean":
            radius = float(metric.removeprefix("sdr "))
            seeds = [(errors <= radius).astype(float).where(errors.notna()) for errors in seeds]
        return average_seeds([estimate_mean(rows, self.groups[rows.index]) for rows in seeds])

    def count_cases(self, metric: str) -> int:
        """Count the films behind a metric."""
        return len(self)

    def select_points(self, keep: pd.DataFrame) -> Self:
        """Keep the errors that a boolean table of films by landmarks marks, in every seed."""
        first, *repeats = (
            errors.reindex_like(keep).where(keep) for errors in (self.errors, *self.repeats)
        )
        return replace(self, errors=first, repeats=tuple(repeats))

    def compare(self, other: Self, metric: str) -> Difference:
        """Subtract another variant's metric from this one's, with a paired bootstrap by film.

        The mean is compared on the landmarks that both variants locate.
        """
        total = np.add(*self.errors.align(other.errors, "inner"))
        keep = np.isfinite(total) if metric == "mean" else total.notna()
        first, second = self.select_points(keep), other.select_points(keep)
        estimate = first.estimate(metric) - second.estimate(metric)
        return Difference(estimate, estimate.compute_p(), len(keep))

    def summarize(self) -> dict[str, Any]:
        """Give this variant's entry in metrics.json. The counts and SD are of the first seed."""
        known = self.errors.stack().dropna()
        metrics = ("mean", *SDR_METRICS) if self.unit == "mm" else ("mean",)
        return {
            "unit": self.unit,
            "n": len(self),
            "seeds": 1 + len(self.repeats),
            "points": len(known),
            "failed": self.unanswered_count,
            "sd": known[np.isfinite(known)].std(),
            **{metric: self.estimate(metric) for metric in metrics},
        }
