"""CVnet's dense stager on the seven measurements, and the whole chain from the film."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_consistent_length, check_is_fitted
from torch import Tensor, nn

from cvmlib.anatomy.measurements import compute_measurements
from cvmlib.models.common.base import CaseClassifier, estimator
from cvmlib.models.common.classifier import NetworkClassifier
from cvmlib.models.common.inputs import Cases, get_landmarks
from cvmlib.models.cvnet.cascade import Cascade
from cvmlib.models.cvnet.schedules import CVNET_SCHEDULES
from cvmlib.models.cvnet.stager_network import STAGER_WIDTHS, build_stager_network


@estimator
class DenseStager(NetworkClassifier):
    """CVnet's dense network on the seven measurements of given landmarks.

    `X` is a table with `landmarks`, or an array (cases, 13 or 19, 2) or (cases, 26 or 38). A case
    that cannot be measured is not trained on, and gets NaN probabilities.

    Args:
        widths: Units of each hidden layer.
        shapes: A table of further training cases, with `landmarks` and `stage`.
        schedule: "cosine" with warm-up, or the paper's "steps": a tenth after 40% and 80%.
        epochs, batch_size, optimizer, learning_rate, loss, class_weight, snapshots, random_state:
            As in `ImageClassifier`.
    """

    epochs: int = 50
    batch_size: int = 128
    snapshots: int = 50
    widths: Sequence[int] = STAGER_WIDTHS
    shapes: pd.DataFrame | None = None

    SCHEDULES = CVNET_SCHEDULES

    def get_preprocessor(self) -> partial:
        return partial(get_landmarks)

    def build(self, classes: int) -> nn.Module:
        return build_stager_network(classes, self.widths)

    def to_tensors(self, X: Cases) -> list[Tensor]:
        standardized = (compute_measurements(self.preprocess(X)) - self.mean_) / self.scale_
        return [torch.tensor(standardized.clip(-5, 5)).float()]

    def fit(self, X: Cases, y: ArrayLike, monitor: Cases | None = None) -> Self:
        """Train as `NetworkClassifier.fit` does, on the cases and `shapes` that can be measured."""
        check_consistent_length(X, y)
        points, y = self.preprocess(X), np.asarray(y)
        if self.shapes is not None and len(self.shapes):
            points = np.concatenate([points, get_landmarks(self.shapes)])
            y = np.concatenate([y, self.shapes["stage"].to_numpy(int)])
        values = compute_measurements(points)
        finite = np.isfinite(values).all(axis=1)
        self.mean_, self.scale_ = values[finite].mean(axis=0), values[finite].std(axis=0) + 1e-6
        return super().fit(points[finite], y[finite], monitor)


@estimator
class CVnet(CaseClassifier):
    """A `Cascade` detects the landmarks on the film, and a `DenseStager` classifies them.

    `X` is a table of cases, as `Cascade` takes it. It may instead be an array of landmarks,
    (cases, 13 or 19, 2) or (cases, 26 or 38), which bypasses the cascade: that reads whole films.

    Args:
        cascade: The landmark detector; None is `Cascade()`. To share a trained one between fits,
            wrap it in scikit-learn's `FrozenEstimator`.
        stager: The classifier, which holds `widths` and `loss`; None is `DenseStager()`.
        random_state: Seed of whichever of the two is None.

    Attributes:
        cascade_, stager_: The two parts. After a fit to an array, the cascade is not fitted.
        history_, snapshots_: Those of the stager.
    """

    cascade: Any = None
    stager: DenseStager | None = None
    random_state: int | None = None

    def get_preprocessor(self) -> partial | None:
        frozen = isinstance(self.cascade, FrozenEstimator)
        return partial(self.cascade.estimator.predict) if frozen else None

    def _detect_landmarks(self, X: Cases) -> np.ndarray:
        if not isinstance(X, pd.DataFrame):
            return get_landmarks(X)
        return self.preprocess(X) if self.get_preprocessor() else self.cascade_.predict(X)

    def fit(self, X: Cases, y: ArrayLike, monitor: Cases | None = None) -> Self:
        """Train the cascade on the cases' `landmarks`, and the stager on the cascade's output.

        Args:
            X: The training cases, as a table or a plain array of landmarks.
            y: Their class labels (cases,), of any sortable type.
            monitor: Cases to predict into `snapshots_`. They do not affect training.

        Returns:
            The fitted classifier.
        """
        self.cascade_ = clone(self.cascade or Cascade(random_state=self.random_state))
        if isinstance(X, pd.DataFrame):
            self.cascade_.fit(X, y)
        monitor_points = None if monitor is None else self._detect_landmarks(monitor)
        stager = clone(self.stager or DenseStager(random_state=self.random_state))
        self.stager_ = stager.fit(self._detect_landmarks(X), y, monitor_points)
        self.classes_ = stager.classes_
        self.history_, self.snapshots_ = stager.history_, stager.snapshots_
        return self

    def predict_proba(self, X: Cases) -> np.ndarray:
        """Return the probabilities (cases, classes), in the order of `classes_`."""
        check_is_fitted(self)
        return self.stager_.predict_proba(self._detect_landmarks(X))
