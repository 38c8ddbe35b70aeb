"""One variant's predictions on one cohort. Every staging statistic is computed here."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from cvmlib.anatomy.stages import SCHEMES, Scheme
from cvmlib.evaluation.bootstrap import Estimate, average_seeds, draw_weights
from cvmlib.evaluation.metrics import (
    UNANSWERED,
    compute_metrics,
    count_confusion,
    impute_probabilities,
)
from cvmlib.evaluation.significance import Difference, compute_mcnemar_p

HEADLINE = ("kappa", "accuracy", "balanced_accuracy", "within_one", "auc", "log_loss", "jaccard")
ROC_COLUMNS = ["class", "false_positive_rate", "true_positive_rate"]


@dataclass(frozen=True, eq=False)
class Answers:
    """Arrays with one row a case, sorted by case id.

    Attributes:
        scheme: The classes.
        cases: The case ids.
        groups: Each case's patient. The bootstrap resamples whole groups.
        true, predicted: Class indices from 0. `predicted` may be UNANSWERED.
        probabilities: (cases, classes).
        repeats: The same variant, trained with each further seed.
    """

    scheme: Scheme
    cases: pd.Index
    groups: np.ndarray
    true: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray
    repeats: tuple[Self, ...] = ()

    @classmethod
    def from_rows(
        cls, rows: pd.DataFrame, groups: pd.Series, repeats: pd.DataFrame | None = None
    ) -> Self:
        """Build from the result files.

        Args:
            rows: One variant's rows of predictions.csv, on one cohort.
            groups: Each case's group, indexed by case id.
            repeats: The same variant's rows of repeats.csv.
        """
        seeds = [] if repeats is None else repeats.groupby("seed")
        repeated = tuple(cls.from_rows(seed_rows, groups) for _, seed_rows in seeds)
        rows = rows.set_index("case").sort_index()
        scheme = next(scheme for scheme in SCHEMES if rows["true"].iloc[0] in scheme.classes)
        classes = pd.Index(scheme.classes)
        true, predicted = classes.get_indexer(rows["true"]), classes.get_indexer(rows["predicted"])
        probabilities = rows[classes].to_numpy(dtype=float)
        case_groups = groups[rows.index].to_numpy()
        return cls(scheme, rows.index, case_groups, true, predicted, probabilities, repeated)

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def correct(self) -> np.ndarray:
        """Whether each case has the true class, with the first seed."""
        return self.predicted == self.true

    @property
    def unanswered_count(self) -> int:
        """The number of cases that the method failed on or refused."""
        return int((self.predicted == UNANSWERED).sum())

    @cached_property
    def estimates_by_seed(self) -> list[dict[str, Estimate]]:
        """For each training, every metric of `compute_metrics`, bootstrapped by patient."""
        weights, estimates = draw_weights(self.groups), []
        seeds: list[Answers] = [self, *self.repeats]
        for seed in seeds:
            arrays = seed.true, seed.predicted, seed.probabilities
            metrics = compute_metrics(*arrays, self.scheme.classes, weights)
            estimates.append({name: Estimate(draws) for name, draws in metrics.items()})
        return estimates

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Every metric as the mean of the trainings. Its interval covers patients and seeds."""
        seeds = self.estimates_by_seed
        return {name: average_seeds([seed[name] for seed in seeds]) for name in seeds[0]}

    @cached_property
    def majority(self) -> Self:
        """The baseline: always the commonest class, with class frequencies as probabilities."""
        frequencies = np.bincount(self.true, minlength=len(self.scheme.classes)) / len(self)
        predicted = np.full(len(self), frequencies.argmax())
        probabilities = np.tile(frequencies, (len(self), 1))
        return replace(self, predicted=predicted, probabilities=probabilities, repeats=())

    def estimate(self, metric: str) -> Estimate:
        """Estimate a metric, such as "kappa" or "recall CS3"."""
        return self.estimates[metric]

    def count_cases(self, metric: str) -> int:
        """Count the cases behind a metric. The recall of a class rests on that class alone."""
        label = metric.removeprefix("recall ")
        if label in self.scheme.classes:
            return int((self.true == self.scheme.classes.index(label)).sum())
        return len(self)

    def compare(self, other: Self, metric: str) -> Difference:
        """Subtract another variant's metric from this one's, on the cases that both score.

        The test is the paired bootstrap, or exact McNemar for the accuracy of two single trainings.

        Raises:
            ValueError: If the two differ in their scheme.
        """
        if self.scheme != other.scheme:
            raise ValueError(f"schemes must match, got {self.scheme.name} and {other.scheme.name}")
        first, second = self.select_cases(other.cases), other.select_cases(self.cases)
        estimate = first.estimates[metric] - second.estimates[metric]
        if metric == "accuracy" and not (first.repeats or second.repeats):
            p = compute_mcnemar_p(first.correct, second.correct)
        else:
            p = estimate.compute_p()
        return Difference(estimate, p, len(first))

    def compare_with_majority(self) -> dict[str, float]:
        """Compute one-sided p-values that "accuracy" and "kappa" exceed the baseline's."""
        if self.repeats:
            lead = self.estimates["accuracy"] - self.majority.estimates["accuracy"]
            accuracy = lead.compute_p(greater=True)
        else:
            accuracy = compute_mcnemar_p(self.correct, self.majority.correct, greater=True)
        return {"accuracy": accuracy, "kappa": self.estimates["kappa"].compute_p(greater=True)}

    def select_cases(self, cases: pd.Index) -> Self:
        """Keep those of the case ids `cases` that were scored."""
        keep = self.cases.isin(cases)
        if keep.all():
            return self
        names = ("cases", "groups", "true", "predicted", "probabilities")
        arrays = {name: getattr(self, name)[keep] for name in names}
        repeats = tuple(seed.select_cases(cases) for seed in self.repeats)
        return replace(self, **arrays, repeats=repeats)

    def regroup(self, scheme: Scheme) -> Self:
        """Regroup into fewer classes: each prediction by its class, and probabilities by a sum.

        Raises:
            ValueError: If `scheme` has more classes than the present one.
        """
        if len(scheme.classes) > len(self.scheme.classes):
            raise ValueError(f"scheme must have at most {self.scheme.name} classes: {scheme.name}")
        if scheme == self.scheme:
            return self
        target = np.zeros(len(self.scheme.classes), dtype=int)
        target[list(self.scheme.class_indices)] = scheme.class_indices
        return replace(
            self,
            scheme=scheme,
            true=target[self.true],
            predicted=np.where(self.predicted == UNANSWERED, UNANSWERED, target[self.predicted]),
            probabilities=(self.probabilities @ np.eye(len(scheme.classes))[target]).round(4),
            repeats=tuple(seed.regroup(scheme) for seed in self.repeats),
        )

    def tabulate_predictions(self) -> pd.DataFrame:
        """Give the first seed's `true`, `predicted` and probabilities, indexed by case."""
        classes = np.array(self.scheme.classes)
        table = pd.DataFrame(self.probabilities, self.cases, classes)
        table.insert(0, "true", classes[self.true])
        table.insert(1, "predicted", classes[self.predicted])
        table.loc[self.predicted == UNANSWERED, "predicted"] = None
        return table

    def tabulate_confusion(self, unanswered_label: str = "none") -> pd.DataFrame:
        """Count the first seed's cases, with a row a true class and a column a prediction.

        Args:
            unanswered_label: The heading of a last column, if any case is unanswered.
        """
        classes = list(self.scheme.classes)
        counts = count_confusion(self.true, self.predicted, len(classes), np.ones((len(self), 1)))
        table = pd.DataFrame(counts[..., 0].astype(int), classes, [*classes, unanswered_label])
        return table if self.unanswered_count else table[classes]

    def tabulate_roc(self) -> pd.DataFrame:
        """Give the vertices of the first seed's one-against-rest ROC curves, as ROC_COLUMNS."""
        scores, rows = impute_probabilities(self.probabilities, self.predicted), []
        for index, name in enumerate(self.scheme.classes):
            positive = self.true == index
            if 0 < positive.sum() < len(self):
                ranks = np.unique(-scores[:, index], return_inverse=True)[1] + 1
                x, y = np.bincount(ranks, ~positive).cumsum(), np.bincount(ranks, positive).cumsum()
                dx, dy = np.diff(x), np.diff(y)
                is_vertex = np.r_[True, dx[1:] * dy[:-1] != dx[:-1] * dy[1:], True]
                points = np.column_stack([x / x[-1], y / y[-1]])[is_vertex]
                rows += [(name, *point) for point in points.tolist()]
        return pd.DataFrame(rows, columns=ROC_COLUMNS)

    def summarize(self) -> dict[str, Any]:
        """Give this variant's entry in metrics.json."""
        return {
            "classes": len(self.scheme.classes),
            "n": len(self),
            "seeds": 1 + len(self.repeats),
            "unanswered": self.unanswered_count,
            **{name: self.estimates[name] for name in HEADLINE},
            "majority_accuracy": self.majority.correct.mean(),
            "p_against_majority": self.compare_with_majority(),
        }
