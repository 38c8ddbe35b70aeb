"""The Aggregate Channel Features detector: boosted trees on sliding windows.

A box is x, y of its centre and its height. It is axis-aligned, and 77 tall for 35 wide.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import lightgbm
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from cvmlib.errors import InputError
from cvmlib.models.acf.channels import Pyramid
from cvmlib.models.common.base import estimator, resolve_seed
from cvmlib.models.common.inputs import FILM_COLUMNS, get_landmarks, require_columns
from cvmlib.regions.crops import map_cases
from cvmlib.regions.frames import Frame

ASPECT_RATIO = 35 / 77
#: A box is a hit when its intersection over union with the reference box is at least this.
HIT_IOU = 0.5
#: Windows that overlap the true box by this much are positives, and by less than this, negatives.
POSITIVE_IOU, NEGATIVE_IOU = 0.72, 0.4
#: After each PRUNE_INTERVAL trees the best quarter of the windows is kept, or MIN_WINDOW_COUNT.
PRUNE_INTERVAL, MIN_WINDOW_COUNT = 12, 200

Tree = dict[str, Any]


def compute_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compute the intersection over union (...) of two arrays of boxes (..., 3)."""
    halves = [box[..., 2:] * [ASPECT_RATIO / 2, 1 / 2] for box in (first, second)]
    low = np.maximum(first[..., :2] - halves[0], second[..., :2] - halves[1])
    high = np.minimum(first[..., :2] + halves[0], second[..., :2] + halves[1])
    intersection = (high - low).clip(0).prod(axis=-1)
    return intersection / (ASPECT_RATIO * (first[..., 2] ** 2 + second[..., 2] ** 2) - intersection)


def _evaluate_tree(node: Tree, read_feature: Callable[[int], np.ndarray]) -> np.ndarray:
    if "leaf_value" in node:
        return node["leaf_value"]
    sides = (_evaluate_tree(node[side], read_feature) for side in ("left_child", "right_child"))
    return np.where(read_feature(node["split_feature"]) <= int(node["threshold"]), *sides)


def _train_trees(positives: list[Any], negatives: list[Any], trees: int, seed: int) -> list[Tree]:
    boosting = {"objective": "binary", "learning_rate": 0.3, "lambda_l2": 1, "max_bin": 31}
    growth = {"max_depth": 2, "num_leaves": 4, "feature_fraction": 0.125, "min_data_in_leaf": 5}
    runtime = {"seed": seed, "num_threads": 1, "force_col_wise": True, "verbose": -1}
    labels = np.repeat([1, 0], [sum(map(len, positives)), sum(map(len, negatives))])
    data = lightgbm.Dataset(np.concatenate(positives + negatives), labels)
    model = lightgbm.train(boosting | growth | runtime, data, trees).dump_model()
    return [tree["tree_structure"] for tree in model["tree_info"]]


def compute_reference_boxes(cases: pd.DataFrame) -> np.ndarray:
    """Compute the box (cases, 3) of each neck's crop, in film pixels; NaN without `landmarks`."""
    frames = map(Frame.from_landmarks, get_landmarks(cases))
    return np.array([[frame.centre.real, frame.centre.imag, abs(frame.down)] for frame in frames])


@estimator
class ACFDetector(BaseEstimator):
    """Detects the neck's box on a whole film.

    `X` is a table with the film's path in `image`, and its polarity and orientation in `negative`,
    `turns` and `mirrored`. Fitting also reads `landmarks`.

    Args:
        side: The side in pixels that a film is resized to.
        rounds: The number of trees in each round of training.
        per_octave: Pyramid levels for each doubling of the box's height.
        negatives: Negative windows that each film adds in a round: random ones in the first, and
            then the previous round's highest-scoring false positives.
        random_state: Seed of the first negatives and of the boosting.

    Attributes:
        heights_: The box height of each pyramid level, in pixels of the resized film.
        trees_: The last round's trees.
    """

    side: int = 256
    rounds: Sequence[int] = (24, 48, 128)
    per_octave: int = 6
    negatives: int = 20
    random_state: int | None = None

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Train on the films of the table `X`, and the boxes around their `landmarks`.

        Raises:
            InputError: `X` is empty.
        """
        if not len(X):
            raise InputError("the ACF detector needs films with a known neck, and has none")
        require_columns(X, *FILM_COLUMNS)
        shape = (self.side,) * 2
        reference = compute_reference_boxes(X)
        seed = resolve_seed(self.random_state)

        def crop_film(row: int, film: np.ndarray, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
            height = reference[row, 2] * self.side / abs(frame.down)
            return frame.crop_image(film, shape), np.r_[
                frame.to_crop(reference[row, :2], shape), height
            ]

        examples = map_cases(X, crop_film)
        low, high = np.log2(np.quantile([box[2] for _, box in examples], [0.01, 0.99]))
        self.heights_ = 2 ** np.arange(low - 0.15, high + 0.3, 1 / self.per_octave)
        self.trees_: list[Tree] = []
        films: list[tuple[Pyramid, np.ndarray]] = []
        positives, negatives, rng = [], [], np.random.default_rng(seed)
        for square, box in examples:
            pyramid = Pyramid.from_image(square, self.heights_)
            if films:  # the windows are the same on every film, so keep one copy
                pyramid = replace(films[0][0], cells=pyramid.cells)
            overlaps = compute_iou(pyramid.boxes, box)
            positive = overlaps >= min(POSITIVE_IOU, overlaps.max())
            positives.append(pyramid.extract_features(np.flatnonzero(positive)))
            films.append((pyramid, overlaps < NEGATIVE_IOU))
        for trees in self.rounds:
            for pyramid, unused in films:
                candidates = (
                    self.rank_windows(pyramid)[0] if self.trees_ else rng.permutation(len(unused))
                )
                selected = candidates[unused[candidates]][: self.negatives]
                unused[selected] = False
                negatives.append(pyramid.extract_features(selected))
            self.trees_ = _train_trees(positives, negatives, trees, seed)
        return self

    def rank_windows(self, pyramid: Pyramid) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the best windows of `pyramid`, best first, and their log odds.

        The trees read the pyramid in place and low-scoring windows are pruned early, which is what
        makes ACF fast; copying every window for LightGBM to score would be slow.
        """
        cells, offsets = pyramid.cells.ravel(), pyramid.offsets
        windows, scores = np.arange(len(pyramid.starts)), np.zeros(len(pyramid.starts))

        def read_feature(index: int) -> np.ndarray:
            return cells[offsets[index] :].take(starts)

        for first in range(0, len(self.trees_), PRUNE_INTERVAL):
            starts = pyramid.starts[windows]
            trees = self.trees_[first : first + PRUNE_INTERVAL]
            scores += sum(_evaluate_tree(tree, read_feature) for tree in trees)
            best = np.argsort(-scores, kind="stable")[: max(MIN_WINDOW_COUNT, len(windows) // 4)]
            windows, scores = windows[best], scores[best]
        return windows, scores

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """Return boxes (cases, 3) in film pixels: the best window, averaged with its neighbours."""
        check_is_fitted(self)
        require_columns(X, *FILM_COLUMNS)
        shape = (self.side,) * 2

        def detect_box(row: int, film: np.ndarray, frame: Frame) -> np.ndarray:
            pyramid = Pyramid.from_image(frame.crop_image(film, shape), self.heights_)
            windows, scores = self.rank_windows(pyramid)
            boxes = pyramid.boxes[windows]
            weights = np.exp((scores - scores[0]) / 2) * (compute_iou(boxes, boxes[0]) > HIT_IOU)
            box = np.average(boxes, axis=0, weights=weights)
            return np.r_[frame.to_film(box[:2], shape), box[2] * abs(frame.down) / self.side]

        return np.array(map_cases(X, detect_box))
