"""Six base learners under a logistic regression."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import check_is_fitted, check_X_y

from cvmlib.models.common.base import CaseClassifier, align_probabilities, estimator, resolve_seed
from cvmlib.models.common.inputs import Cases, to_table
from cvmlib.models.stacking.generator import build_inner_folds
from cvmlib.models.stacking.learners import (
    LEARNERS,
    build_voting_classifier,
    limit_threads_and_warnings,
)
from cvmlib.models.stacking.ratios import compute_case_features
from cvmlib.models.stacking.search import tune_learner


@estimator
class Stacking(CaseClassifier):
    """Six learners on four ratios of C3 and C4, under a logistic regression.

    This is the model of Kavousinejad et al. (2024). Each inner fold has its own learners, and the
    regression is fitted to their held-out probabilities.

    `X` is a table with `landmarks`, or an array (cases, 13 or 19, 2) or (cases, 26 or 38). Only the
    eight corners of C3 and C4 are read. A table may also give the film's `width` in pixels, which
    scales AER, and the patient's `group`, which no inner fold splits.

    Args:
        length: Where a body's length is measured: "lower border" or "mid-body".
        aer_repeats: The number of random shifts of the corners that auto error reduction (AER)
            averages the ratios over; 0 disables it.
        generated: The number of CVD_Generator's samples for each class, in each inner fold.
        inner_folds: The number of folds that train the learners.
        search: A hyperparameter search, or None. Its keys are "folds", the genetic search's
            "population" and "generations", and "spaces": candidate values by learner and parameter.
        random_state: Seed of the inner folds, the generator, the search and the learners.

    Attributes:
        best_params_: The parameters that the search selected, by learner.
        ensembles_: Each inner fold's fitted learners, whose classes are indices into `classes_`.
        meta_: The logistic regression.
        history_: The MLP's training loss by epoch, in the first inner fold.
    """

    length: str = "lower border"
    aer_repeats: int = 1000
    generated: int = 1000
    inner_folds: int = 5
    search: Mapping[str, Any] | None = None
    random_state: int | None = None

    def get_preprocessor(self) -> partial:
        return partial(compute_case_features, length=self.length, aer_repeats=self.aer_repeats)

    @limit_threads_and_warnings()
    def fit(self, X: Cases, y: ArrayLike) -> Self:
        """Tune the learners, fit them in each inner fold, and fit the regression.

        Args:
            X: The training cases, as a table or a plain array of landmarks.
            y: Their class labels (cases,), of any sortable type.

        Returns:
            The fitted classifier.

        Raises:
            ValueError: `X` has the wrong shape or length, or a corner is unknown.
        """
        self.classes_, labels = np.unique(y, return_inverse=True)
        features, labels = check_X_y(self.preprocess(X), labels)
        table, seed = to_table(X), resolve_seed(self.random_state)
        groups = pd.factorize(table.get("group", table.index), sort=True)[0]
        build_folds = partial(
            build_inner_folds, features, labels, groups, per_class=self.generated, seed=seed
        )
        self.best_params_: dict[str, dict[str, Any]] = {name: {} for name in LEARNERS}
        if self.search:
            inner = build_folds(folds=self.search["folds"])
            budget = {key: self.search[key] for key in ("population", "generations")}
            for name, space in self.search["spaces"].items():
                self.best_params_[name] = tune_learner(name, space, inner, **budget, seed=seed)

        inner, self.ensembles_, held_out = build_folds(folds=self.inner_folds), [], []
        for train, test in inner.splits:
            ensemble = build_voting_classifier(self.best_params_, seed=seed)
            if not np.ptp(inner.labels[train]):  # the learners refuse a single class
                ensemble = DummyClassifier()
            self.ensembles_.append(ensemble.fit(inner.features[train], inner.labels[train]))
            held_out.append(np.hstack(list(self._predict_members(ensemble, inner.features[test]))))
        held_out_labels = np.concatenate([inner.labels[test] for _, test in inner.splits])
        meta = LogisticRegression() if np.ptp(labels) else DummyClassifier()
        self.meta_ = meta.fit(np.concatenate(held_out), held_out_labels)

        mlp = getattr(self.ensembles_[0], "named_estimators_", {}).get("MLP")
        losses = mlp.loss_curve_ if mlp else []
        self.history_ = [{"epoch": epoch, "loss": loss} for epoch, loss in enumerate(losses, 1)]
        return self

    def _predict_members(self, ensemble: Any, features: np.ndarray) -> np.ndarray:
        # The vote is the mean of the other learners, so each is fitted and evaluated once.
        members = getattr(ensemble, "estimators_", [ensemble] * len(LEARNERS))
        classes = ensemble.classes_, np.arange(len(self.classes_))
        outputs = [align_probabilities(m.predict_proba(features), *classes) for m in members]
        return np.stack([*outputs, np.mean(outputs, axis=0)])

    @limit_threads_and_warnings()
    def predict_base_proba(self, features: np.ndarray) -> np.ndarray:
        """Map features (cases, 4) to probabilities (BASE_LEARNERS, cases, classes).

        Each learner's probabilities are averaged over the inner folds.
        """
        check_is_fitted(self)
        outputs = [self._predict_members(ensemble, features) for ensemble in self.ensembles_]
        return np.mean(outputs, axis=0)

    def predict_stack_proba(self, features: np.ndarray) -> np.ndarray:
        """Map features (cases, 4) from `preprocess` to probabilities (cases, classes)."""
        base_probabilities = np.hstack(list(self.predict_base_proba(features)))
        return self.meta_.predict_proba(base_probabilities)

    def predict_proba(self, X: Cases) -> np.ndarray:
        """Return the probabilities (cases, classes), in the order of `classes_`."""
        return self.predict_stack_proba(self.preprocess(X))
