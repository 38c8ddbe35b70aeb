"""The task of one fold: fit an estimator, and predict cases whose stages it never sees."""

from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from cvmlib.models.common.base import align_probabilities


@dataclass(frozen=True, eq=False)
class Fit:
    """The result of one fold.

    Attributes:
        model: The pickled model, so that reading a result imports no framework.
        predicted: Classes from 1, (test cases,).
        probabilities: (test cases, classes).
        history: A row an epoch: "epoch", "loss" and perhaps "accuracy", on the training cases.
        snapshots: Test probabilities by epoch. They draw the held-out curves and select nothing.
        case_count: The number of distinct training cases.
        parameter_count: The model's size, if it is a network.
        saliency: Grad-CAM (test cases, rows, columns), and the shape of the crop that it covers.
    """

    model: bytes
    predicted: np.ndarray
    probabilities: np.ndarray
    history: list[dict[str, float]]
    snapshots: dict[int, np.ndarray]
    case_count: int
    parameter_count: int | None
    saliency: tuple[np.ndarray, tuple[int, int]] | None


def predict_classes(model: Any, X: pd.DataFrame, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Predict with any fitted estimator.

    Returns:
        Classes from 1 (cases,), and probabilities (cases, class_count). A regressor, or a
        classifier without `predict_proba`, gives its nearest class a probability of 1.
    """
    classes = np.arange(1, class_count + 1)
    predicted = np.rint(np.ravel(model.predict(X))).clip(1, class_count).astype(int)
    if not hasattr(model, "predict_proba"):
        return predicted, np.equal.outer(predicted, classes).astype(float)
    probabilities = np.asarray(model.predict_proba(X))
    return predicted, align_probabilities(probabilities, model.classes_, classes)


def fit_fold(
    model: Any,
    train: pd.DataFrame,
    labels: np.ndarray,
    test: pd.DataFrame,
    *,
    class_count: int,
    seed: int,
    saliency: bool,
) -> Fit:
    """Fit a clone of an estimator, and predict the test cases.

    Args:
        model: Every `random_state` that it leaves as None becomes `seed`.
        train, test: Tables of cases without their stages.
        labels: The training cases' classes, from 1.
        class_count: The number of classes of the scheme.
        seed: See `model`.
        saliency: Whether to keep the Grad-CAM of a model that has one.
    """
    model, classes = clone(model), np.arange(1, class_count + 1)
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    model.set_params(**dict.fromkeys(unseeded, seed))
    model.fit(train, labels, **({"monitor": test} if has_fit_parameter(model, "monitor") else {}))
    snapshots = {
        epoch: align_probabilities(probabilities, model.classes_, classes).astype(np.float16)
        for epoch, probabilities in vars(model).pop("snapshots_", {}).items()
    }
    maps = model.compute_saliency(test) if saliency and hasattr(model, "compute_saliency") else None
    return Fit(
        cloudpickle.dumps(model),
        *predict_classes(model, test, class_count),
        history=getattr(model, "history_", []),
        snapshots=snapshots,
        case_count=train.index.nunique(),
        parameter_count=getattr(model, "n_parameters_", None),
        saliency=None if maps is None else (maps.astype(np.float16), model.shape),
    )
