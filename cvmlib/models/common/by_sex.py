"""One model for each sex, as TripodNet's authors train them."""

from dataclasses import field
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from cvmlib.models.common.base import CaseClassifier, align_probabilities, estimator
from cvmlib.models.common.demographics import get_demographics
from cvmlib.models.common.inputs import Cases

#: A sex with fewer training cases than this gets no model of its own.
MIN_CASE_COUNT = 10


@estimator
class BySex(CaseClassifier):
    """A clone of `model` for each `sex` that has ten training cases and two classes.

    If that leaves training cases out, a further clone is fitted to all cases, and predicts those
    with no model of their own. Otherwise such a case gets the mean of the two models. A plain
    array has no sex, so it fits only the clone for all cases.

    Args:
        model: Any classifier with `predict_proba`.

    Attributes:
        models_: The fitted clones, under "F", "M" and "all".
    """

    model: Any = field(kw_only=False)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of the crop that the models read."""
        return self.model.shape

    def get_preprocessor(self) -> partial | None:
        return self.model.get_preprocessor() if isinstance(self.model, CaseClassifier) else None

    def fit(self, X: Cases, y: ArrayLike, monitor: Cases | None = None) -> Self:
        """Fit each clone, and merge their learning curves.

        Args:
            X: The training cases, in any form that `model` takes.
            y: Their class labels (cases,).
            monitor: Cases to predict into `snapshots_`, if `model` takes them.

        Returns:
            The fitted classifier.
        """
        y, sexes = np.asarray(y), get_demographics(X)["sex"]
        self.classes_ = np.unique(y)
        subsets = {}
        for sex in "FM":
            rows = np.flatnonzero(sexes == sex)
            if len(rows) >= MIN_CASE_COUNT and len(set(y[rows])) > 1:
                subsets[sex] = rows
        if sum(map(len, subsets.values())) < len(y):
            subsets["all"] = np.arange(len(y))
        options = {"monitor": monitor} if has_fit_parameter(self.model, "monitor") else {}
        self.models_ = {
            sex: clone(self.model).fit(_safe_indexing(X, rows), y[rows], **options)
            for sex, rows in subsets.items()
        }
        if options:
            self._merge_curves(monitor, [len(rows) for rows in subsets.values()])
        return self

    def _merge_curves(self, monitor: Any, case_counts: list[int]) -> None:
        models = list(self.models_.values())
        histories = [pd.DataFrame(model.history_) for model in models]
        mean = np.average(histories, axis=0, weights=case_counts)
        table = pd.DataFrame(mean, columns=histories[0].columns).round({"epoch": 0})
        self.history_ = table.astype({"epoch": int}).to_dict("records")
        self.n_parameters_, self.snapshots_ = models[0].n_parameters_, {}
        for epoch in models[0].snapshots_:
            outputs = [self._align(model, model.snapshots_[epoch]) for model in models]
            self.snapshots_[epoch] = self._select_by_sex(monitor, outputs)

    def _align(self, model: Any, probabilities: np.ndarray) -> np.ndarray:
        return align_probabilities(probabilities, model.classes_, self.classes_)

    def _select_by_sex(self, X: Cases, outputs: list[Any]) -> np.ndarray:
        """From each model's outputs for all the cases, select each case's own."""
        by_sex = dict(zip(self.models_, outputs, strict=True))
        fallback = by_sex.get("all", np.mean(outputs, axis=0))
        sexes = get_demographics(X)["sex"]
        return np.array([by_sex.get(sex, fallback)[row] for row, sex in enumerate(sexes)])

    def predict_proba(self, X: Cases) -> np.ndarray:
        """Return the probabilities (cases, classes), in the order of `classes_`."""
        check_is_fitted(self)
        outputs = [self._align(model, model.predict_proba(X)) for model in self.models_.values()]
        return self._select_by_sex(X, outputs)

    def compute_saliency(self, X: Cases) -> np.ndarray | None:
        """Compute each case's Grad-CAM with its own model; None if the models have none."""
        if not hasattr(self.model, "compute_saliency"):
            return None
        heatmaps = [model.compute_saliency(X) for model in self.models_.values()]
        return None if heatmaps[0] is None else self._select_by_sex(X, heatmaps)
