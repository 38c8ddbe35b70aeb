"""CVnet's cascade: one network finds the three centres, and one a vertebra finds its landmarks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from cvmlib.anatomy.landmarks import NAMES_19, add_midpoints
from cvmlib.errors import InputError
from cvmlib.models.common.base import estimator
from cvmlib.models.common.inputs import FILM_COLUMNS, get_landmarks, require_columns
from cvmlib.models.cvnet.regions import (
    VERTEBRAE,
    compute_body_centers,
    compute_regions,
    compute_views,
)
from cvmlib.models.cvnet.regressor import AUGMENTATIONS, PointRegressor
from cvmlib.parallel import map_films
from cvmlib.regions.crops import map_cases
from cvmlib.regions.frames import Frame

#: The paper's side of a region, in C3 to C4 distances.
REGION_SIZE = 1.6
#: Height and width of the upright neck image that training regions are sampled from, likewise.
NECK_SIZE = (5.0, 3.4)
#: The default networks, reduced to train on a CPU.
WHOLE_DEFAULTS: dict[str, Any] = {"size": 128, "shift": 0.12, "steps": 7000, "learning_rate": 0.005}
VERTEBRA_DEFAULTS: dict[str, Any] = {"emphasis": 5}
#: The number of decoded films in memory during prediction.
FILM_BATCH_SIZE = 64


def get_training_landmarks(cases: pd.DataFrame) -> np.ndarray:
    """Return the `landmarks` (cases, 19, 2), with NaN for each point that is hidden on its film.

    A point is hidden if the column `given` has it for other films, and has only others for this.
    """
    points = get_landmarks(cases)
    if "given" in cases:
        given = np.isfinite(add_midpoints(np.stack(cases["given"].tolist()))).all(axis=2)
        points[given.any(axis=1, keepdims=True) & given.any(axis=0) & ~given] = np.nan
    return points


def _to_crops(frames: Sequence[Frame], shape: tuple[int, int], points: np.ndarray) -> np.ndarray:
    return np.stack([f.to_crop(p, shape) for f, p in zip(frames, points, strict=True)])


@estimator
class Cascade(BaseEstimator):
    """Detects 19 landmarks on a whole film.

    `X` is a table with the film's path in `image`, and its polarity and orientation in `negative`,
    `turns` and `mirrored`. Fitting also reads `landmarks`.

    Args:
        whole: Parameters of the `PointRegressor` on the whole film, over WHOLE_DEFAULTS.
        vertebra: Those of the one on each vertebra, over VERTEBRA_DEFAULTS.
        region: A region's side in C3 to C4 distances. None predicts all 19 points from the film.
        augment: The AUGMENTATIONS of the networks that predict landmarks. A network that predicts
            the centres gets them all.
        random_state: Seed of every network.

    Attributes:
        networks_: The fitted regressors: "whole" and, with regions, "C2", "C3" and "C4".
    """

    whole: dict[str, Any] | None = None
    vertebra: dict[str, Any] | None = None
    region: float | None = REGION_SIZE
    augment: Sequence[str] = AUGMENTATIONS
    random_state: int | None = None

    def build_fit_tasks(self, X: pd.DataFrame) -> dict[str, partial]:
        """Read the films, and build the call that fits each of `networks_`.

        Raises:
            InputError: No film of `X` has landmarks.
        """
        if len(X):
            require_columns(X, *FILM_COLUMNS)
            X = X[np.isfinite(compute_body_centers(get_landmarks(X))).all(axis=(1, 2))]
        if not len(X):
            raise InputError("CVnet needs films with landmarks outside each fold, and has none")
        shared: dict[str, Any] = {"augment": self.augment, "random_state": self.random_state}
        first = PointRegressor(**WHOLE_DEFAULTS | (self.whole or {}), **shared)
        second = PointRegressor(**VERTEBRA_DEFAULTS | (self.vertebra or {}), **shared)
        labels, centers = get_training_landmarks(X), compute_body_centers(get_landmarks(X))
        rows, columns = (round(side * second.size / REGION_SIZE) for side in NECK_SIZE)
        size, neck_shape = first.size, (rows, columns)

        def crop_film(row: int, film: np.ndarray, frame: Frame) -> tuple[Any, ...]:
            neck = compute_regions(centers[row], NECK_SIZE[0], mirrored=frame.mirrored)[1]
            return (
                frame,
                frame.crop_image(film, (size, size)),
                neck,
                neck.crop_image(film, neck_shape),
            )

        frames, thumbnails, neck_frames, neck_crops = zip(*map_cases(X, crop_film), strict=True)
        if self.region is not None:
            first.set_params(augment=AUGMENTATIONS)
        targets = _to_crops(frames, (size, size), labels if self.region is None else centers)
        full_views = np.tile([(size - 1) / 2, (size - 1) / 2, size / 2, 0], (len(X), 1))
        tasks = {"whole": partial(first.fit, np.stack(thumbnails), targets, full_views)}
        if self.region is not None:
            images, points = np.stack(neck_crops), _to_crops(neck_frames, neck_shape, labels)
            views = compute_views(_to_crops(neck_frames, neck_shape, centers), self.region)
            for (name, indices), view in zip(VERTEBRAE.items(), views, strict=True):
                tasks[name] = partial(clone(second).fit, images, points[:, indices], view)
        return tasks

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Train on the films and `landmarks` of the table `X`. `y` is ignored."""
        self.networks_ = {name: task() for name, task in self.build_fit_tasks(X).items()}
        return self

    def _regress(self, name: str, films: Sequence[Any], frames: Sequence[Frame]) -> np.ndarray:
        shape = (self.networks_[name].size,) * 2
        crops = np.stack(
            list(map_films(lambda frame, film: frame.crop_image(film, shape), frames, films))
        )
        predictions = zip(frames, self.networks_[name].predict(crops), strict=True)
        return np.stack([frame.to_film(points, shape) for frame, points in predictions])

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """Return the landmarks (cases, 19, 2) in film pixels."""
        check_is_fitted(self)
        require_columns(X, *FILM_COLUMNS)
        batches = (X[start:][:FILM_BATCH_SIZE] for start in range(0, len(X), FILM_BATCH_SIZE))
        return np.concatenate([self._predict_batch(batch) for batch in batches])

    def _predict_batch(self, X: pd.DataFrame) -> np.ndarray:
        films, film_frames = zip(*map_cases(X, lambda _, film, frame: (film, frame)), strict=True)
        first_points = self._regress("whole", films, film_frames)
        if self.region is None:
            return first_points
        necks = zip(first_points, film_frames, strict=True)
        regions = [compute_regions(c, self.region, mirrored=frame.mirrored) for c, frame in necks]
        points = np.empty((len(X), len(NAMES_19), 2))
        for position, (name, indices) in enumerate(VERTEBRAE.items()):
            points[:, indices] = self._regress(name, films, [neck[position] for neck in regions])
        return points


def fit_cascades(
    plans: Sequence[tuple[Cascade, pd.DataFrame]], compute: Callable[[list[partial]], list[Any]]
) -> None:
    """Fit each cascade of `plans` to its films. `compute` runs all their networks' fits at once."""
    task_sets = [cascade.build_fit_tasks(films) for cascade, films in plans]
    networks = iter(compute([task for tasks in task_sets for task in tasks.values()]))
    for (cascade, _), tasks in zip(plans, task_sets, strict=True):
        cascade.networks_ = {name: next(networks) for name in tasks}


def select_training_films(films: pd.DataFrame, test_cases: pd.DataFrame) -> pd.DataFrame:
    """Select the `films` that share no `group` with `test_cases`, and each `image` once."""
    disjoint = films[~films["group"].isin(test_cases["group"])]
    return disjoint[~disjoint["image"].duplicated(keep="last")]
