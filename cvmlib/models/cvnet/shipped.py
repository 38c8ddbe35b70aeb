"""The cascades of the published run, for short runs and small cohorts to start from."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from cvmlib.anatomy.landmarks import NAMES_19
from cvmlib.models.common.inputs import FILM_COLUMNS, require_columns
from cvmlib.models.cvnet.cascade import Cascade
from cvmlib.models.cvnet.regressor import PointRegressor

WEIGHTS_DIRECTORY = Path(__file__).parents[2] / "weights/cvnet"
#: A cascade that is trained on fewer films than this predicts little but the mean shape.
MIN_FILM_COUNT = 200


def save_cascade(cascade: Cascade, training_cases: Iterable[str], file: Path) -> None:
    """Write a fitted `cascade`, and the ids of its `training_cases`, to the NPZ `file`."""
    networks = {name: network.get_params() for name, network in cascade.networks_.items()}
    about = {"cascade": cascade.get_params(), "networks": networks, "learnt": list(training_cases)}
    arrays: dict[str, Any] = {"about": json.dumps(about)}
    for name, network in cascade.networks_.items():
        arrays |= {f"{name}/{key}": value for key, value in network.weights_.items()}
        arrays[name] = network.mean_
    file.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(file, **arrays)


def load_cascade(file: Path) -> tuple[Cascade, list[str]]:
    """Read the cascade, and the ids of its training cases, that `save_cascade` wrote to `file`."""
    with np.load(file) as arrays:
        about = json.loads(arrays["about"].item())
        cascade = Cascade(**about["cascade"])
        cascade.networks_ = {}
        for name, parameters in about["networks"].items():
            network = cascade.networks_[name] = PointRegressor(**parameters)
            keys = (key for key in arrays if key.startswith(f"{name}/"))
            network.weights_ = {key.partition("/")[2]: arrays[key] for key in keys}
            network.mean_ = arrays[name]
    return cascade, about["learnt"]


class ShippedCascade(BaseEstimator):
    """Two trained cascades. The first predicts each film, unless that film was in its training set.

    Attributes:
        first_cascade_, second_cascade_: The two cascades.
        training_cases_: The ids of the first one's training cases.
    """

    def get_weight_files(self) -> list[Path]:
        """Return the files that `fit` loads."""
        return [WEIGHTS_DIRECTORY / f"cascade-{number}.npz" for number in (1, 2)]

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Load the two cascades. `X` and `y` are ignored."""
        first_file, second_file = self.get_weight_files()
        self.first_cascade_, self.training_cases_ = load_cascade(first_file)
        self.second_cascade_, _ = load_cascade(second_file)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """Return landmarks (cases, 19, 2) in film pixels, for a table as `Cascade` takes it."""
        trained = require_columns(X, *FILM_COLUMNS).index.isin(self.training_cases_)
        points = np.empty((len(X), len(NAMES_19), 2))
        for cascade, rows in ((self.first_cascade_, ~trained), (self.second_cascade_, trained)):
            if rows.any():
                points[rows] = cascade.predict(X[rows])
        return points
