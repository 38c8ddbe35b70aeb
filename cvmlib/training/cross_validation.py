"""Cross-validation: a variant becomes one task a fold, and its fits become tables."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cvmlib.anatomy.stages import SIX, Scheme
from cvmlib.data.folds import assign_group_folds
from cvmlib.errors import InputError
from cvmlib.models.common.base import PREPROCESSED_COLUMN, CaseClassifier
from cvmlib.training.cache import Cache
from cvmlib.training.fold import Fit, fit_fold
from cvmlib.training.keys import compute_key

#: The `fold` of a case that trains every model and is never scored.
TRAINING_ONLY = -1


@dataclass(frozen=True, eq=False)
class Variant:
    """An estimator that is to be scored otherwise than on the staged films and the run's folds.

    Args:
        model: An estimator; or a function that builds one from a fold's test cases, which come
            without their stages and with the training's `seed`.
        cases: A table such as `Study.shapes`. Its `fold` column gives the folds; -1 only trains.
        scheme: The classes that it learns and predicts.
        folds: A number of folds, to split the scored cases again.
        usable: A mask of the cases that the method can read; by default those with no `reason` for
            a refusal. The others do not train, and count as unanswered.
        share: The fraction of each class that it trains on. A model with `epochs` sees those cases
            again until an epoch is as long as with them all, so that it makes as many updates.
    """

    model: Any
    _: KW_ONLY
    cases: pd.DataFrame | None = None
    scheme: Scheme = SIX
    folds: int | None = None
    usable: Any = None
    share: float = 1.0


def split_scored_cases(cases: pd.DataFrame, *, folds: int, seed: int) -> pd.DataFrame:
    """Assign the scored cases to new grouped folds. Training-only cases stay so."""
    assigned = cases["fold"].to_numpy(int, copy=True)
    is_scored = assigned != TRAINING_ONLY
    stages, groups = cases["stage"].to_numpy(int), cases["group"].to_numpy(str)
    assigned[is_scored] = assign_group_folds(
        stages[is_scored], groups[is_scored], folds=folds, seed=seed
    )
    return cases.assign(fold=assigned)


def subsample_rows(labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Draw a fraction of each class, rounded up. A smaller draw is a subset of a larger one.

    Returns:
        Sorted indices into `labels`.

    Raises:
        InputError: If `share` is not in (0, 1].
    """
    if not 0 < share <= 1:
        raise InputError(f"share must be above 0 and at most 1, got {share}")
    order = np.random.default_rng(seed).permutation(len(labels))
    classes = [order[labels[order] == label] for label in np.unique(labels)]
    return np.sort(np.concatenate([rows[: int(np.ceil(share * len(rows)))] for rows in classes]))


def _preprocess_cases(step: Callable[..., np.ndarray], cases: pd.DataFrame) -> pd.DataFrame:
    rows = list(np.asarray(step(cases)))
    return cases.filter(["group", "age", "sex"]).assign(**{PREPROCESSED_COLUMN: rows})


@dataclass(eq=False)
class CrossValidation:
    """One variant on one cohort, with one seed.

    Attributes:
        name: The variant's id.
        cases: The table of cases, with the `fold` that tests each.
        scheme: The classes.
        seed: The training's seed.
        tests: By fold, its cases as its model reads them.
        keys: By fold, the cache key of its Fit.
        fits: By fold, its Fit without the model.
    """

    name: str
    cases: pd.DataFrame
    scheme: Scheme
    seed: int
    tests: dict[int, pd.DataFrame] = field(default_factory=dict)
    keys: dict[int, str] = field(default_factory=dict)
    fits: dict[int, Fit] = field(default_factory=dict)

    @property
    def cohort(self) -> str:
        """The name of the cases' cohort."""
        return self.cases["cohort"].iloc[0]

    @property
    def labels(self) -> pd.Series:
        """Each case's true class, from 1."""
        return pd.Series(self.scheme.encode(self.cases["stage"]) + 1, self.cases.index)

    def plan_tasks(self, variant: Variant, cache: Cache, *, saliency: bool) -> dict[int, partial]:
        """Build a task for each fold that has a case to test. None carries a test case's stage.

        Args:
            variant: The model, the usable cases and the share to train on.
            cache: Keeps the output of the model's preprocessing, which runs once for all folds.
            saliency: See `fit_fold`.
        """
        usable = self.cases["reason"] == "" if variant.usable is None else variant.usable
        cases = self.cases[np.asarray(usable, bool)].drop(columns="stage")
        labels = self.labels[cases.index].to_numpy()
        preprocessed: dict[str, pd.DataFrame] = {}
        tasks = {}
        for fold in sorted(set(cases["fold"]) - {TRAINING_ONLY}):
            model, X, is_test = variant.model, cases, (cases["fold"] == fold).to_numpy()
            if not hasattr(model, "fit"):
                model = model(cases[is_test].assign(seed=self.seed))
            step = model.get_preprocessor() if isinstance(model, CaseClassifier) else None
            if step:
                key = compute_key(step)
                if key not in preprocessed:
                    task = partial(_preprocess_cases, step, cases.drop(columns="fold"))
                    preprocessed[key] = cache.call_task(task)
                X = preprocessed[key]
            seed, training_rows = 100 * self.seed + fold, np.flatnonzero(~is_test)
            rows = training_rows[subsample_rows(labels[training_rows], variant.share, seed)]
            if any(name.endswith("epochs") for name in model.get_params()):
                rows = np.resize(rows, len(training_rows))
            self.tests[fold] = X[is_test]
            options = {"class_count": len(self.scheme.classes), "seed": seed, "saliency": saliency}
            arguments = model, X.iloc[rows], labels[rows], self.tests[fold]
            tasks[fold] = partial(fit_fold, *arguments, **options)
        return tasks

    def tabulate_predictions(self, probabilities: pd.DataFrame | None = None) -> pd.DataFrame:
        """Give the rows of predictions.csv and the `seed`: from the fits, or `probabilities`."""
        classes = list(self.scheme.classes)
        table = pd.DataFrame(np.nan, self.cases.index, classes)
        predicted = pd.Series(0, table.index)
        if probabilities is not None:
            table.loc[probabilities.index] = probabilities.to_numpy(float)
            predicted[probabilities.index] = probabilities.to_numpy().argmax(axis=1) + 1
        else:
            for fold, fit in self.fits.items():
                table.loc[self.tests[fold].index] = fit.probabilities.astype(float)
                predicted[self.tests[fold].index] = fit.predicted
        answered, names = np.isfinite(table).all(axis=1), dict(enumerate(classes, start=1))
        rows = self.cases[["cohort", "fold"]].assign(
            variant=self.name, true=self.labels.map(names), predicted=predicted[answered].map(names)
        )
        rows = rows.join(table[answered].round(4))[rows["fold"] != TRAINING_ONLY]
        columns = ["variant", "cohort", "case", "fold", "true", "predicted", *classes]
        return rows.reset_index(names="case")[columns].assign(seed=self.seed)


def tabulate_curves(validations: Iterable[CrossValidation]) -> pd.DataFrame:
    """Give train/curves.csv: loss and accuracy by epoch, on the training and the held-out cases."""
    rows: list[dict[str, Any]] = []
    for validation in validations:
        for fold, fit in validation.fits.items():
            ids = {"variant": validation.name, "cohort": validation.cohort, "fold": fold}
            rows += [ids | {"part": "training", **row} for row in fit.history]
            true = validation.labels[validation.tests[fold].index].to_numpy() - 1
            for epoch, probabilities in fit.snapshots.items():
                likelihoods = probabilities[np.arange(len(true)), true].astype(float).clip(1e-7)
                accuracy = (probabilities.argmax(axis=1) == true).mean()
                scores = {"loss": -np.log(likelihoods).mean(), "accuracy": accuracy}
                rows.append(ids | {"part": "held out", "epoch": epoch, **scores})
    columns = ["variant", "cohort", "fold", "part", "epoch", "loss", "accuracy"]
    return pd.DataFrame(rows, columns=columns).round(4)


def tabulate_fit_sizes(validations: Iterable[CrossValidation]) -> pd.DataFrame:
    """Give train/fits.csv: each fit's number of training cases and of parameters."""
    rows = [
        (validation.name, validation.cohort, fold, fit.case_count, fit.parameter_count)
        for validation in validations
        for fold, fit in validation.fits.items()
    ]
    return pd.DataFrame(rows, columns=["variant", "cohort", "fold", "cases", "parameters"])
