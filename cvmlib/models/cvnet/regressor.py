"""One of CVnet's coordinate regressors, and the views that it trains on.

A view is a square on an image, as x, y of its centre and x, y of the vector from there to the
middle of its right edge. Points within a view run from -1 to 1 across it.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor, nn

from cvmlib.models.common.augmentation import (
    INTENSITY_AUGMENTATIONS,
    augment_intensity,
    draw_uniform,
    warp_images,
)
from cvmlib.models.common.base import check_option, estimator, resolve_seed
from cvmlib.models.common.device import get_device, move_to_device, seed_everything
from cvmlib.models.common.network import apply_in_batches
from cvmlib.models.common.training import run_training_steps
from cvmlib.models.cvnet.network import RegressorNetwork
from cvmlib.models.cvnet.schedules import CVNET_SCHEDULES

AUGMENTATIONS = ("rotate", *INTENSITY_AUGMENTATIONS)
MAX_ROTATION = math.radians(12)
#: How far a point moves within its view for one unit of a network's output.
OUTPUT_SCALE = 0.15


def _compute_axes(views: Tensor) -> Tensor:
    """Return each view's right and down vectors, as the columns of (batch, 2, 2)."""
    x, y = views[:, 2], views[:, 3]
    return torch.stack([x, -y, y, x], dim=1).reshape(-1, 2, 2)


def jitter_views(views: Tensor, *, shift: float, zoom: float, rotate: bool) -> Tensor:
    """Perturb views at random.

    Args:
        views: (batch, 4), in pixels.
        shift: The largest translation, as a fraction of a view's side.
        zoom: The largest change of the logarithm of the scale.
        rotate: Whether to rotate by up to MAX_ROTATION.

    Returns:
        The new views (batch, 4).
    """
    angle = draw_uniform(views) * MAX_ROTATION * rotate
    right = torch.stack([angle.cos(), angle.sin()], dim=1) * (zoom * draw_uniform(views, 1)).exp()
    # The sum of two draws, because the centre network's small errors outnumber its large ones.
    offset = shift * draw_uniform(views, 2, 2).sum(dim=2)
    center, right = (_compute_axes(views) @ torch.stack([offset, right], dim=2)).unbind(dim=2)
    return torch.cat([views[:, :2] + center, right], dim=1)


def to_view_coordinates(points: Tensor, views: Tensor) -> Tensor:
    """Convert points (batch, points, 2) from image pixels to the coordinates of their `views`."""
    scale = views[:, 2:].square().sum(dim=1)[:, None, None]
    return (points - views[:, None, :2]) @ _compute_axes(views) / scale


def sample_views(images: Tensor, views: Tensor, size: int) -> Tensor:
    """Sample `views` of uint8 images (batch, rows, columns) as (batch, 1, size, size), 0 to 1."""
    x, y = torch.cat([_compute_axes(views), views[:, :2, None] + 0.5], dim=2).unbind(dim=1)
    matrices = torch.stack([2 * x / images.shape[2], 2 * y / images.shape[1]], dim=1)
    matrices[..., 2] -= 1
    return warp_images(images[:, None] / 255, matrices, (size, size), padding="zeros")


def build_shape_scaling(mean: np.ndarray, factor: float) -> Tensor:
    """Build the matrix that scales changes of shape, and keeps changes of pose.

    Args:
        mean: The mean shape (points, 2). Its translations, scalings and rotations are the pose.
        factor: The factor on every change that is orthogonal to those.

    Returns:
        A matrix (2 * points, 2 * points) on the device, for flattened points.
    """
    x, y = mean.T.astype(float)
    one, zero = np.ones_like(x), np.zeros_like(x)
    pose_modes = ((one, zero), (zero, one), (x, y), (-y, x))
    basis = np.column_stack([np.column_stack(mode).ravel() for mode in pose_modes])
    pose = basis @ np.linalg.pinv(basis)
    return torch.tensor(pose + factor * (np.eye(len(pose)) - pose)).float().to(get_device())


def _regress_points(network: nn.Module, mean: Tensor, scaling: Tensor, images: Tensor) -> Tensor:
    standardized = nn.functional.layer_norm(images, images.shape[1:])
    return mean + OUTPUT_SCALE * (network(standardized).flatten(1) @ scaling).unflatten(1, (-1, 2))


@estimator
class PointRegressor(BaseEstimator):
    """Regresses points from a square image, trained by Adam on squared error.

    Args:
        size: The side of the network's input, in pixels.
        width: The factor on the published number of channels in every layer.
        dropout: The dropout rate in the dense head.
        shift, zoom: As for `jitter_views`.
        augment: Any of AUGMENTATIONS.
        emphasis: The weight of errors of shape, relative to those of position, size and rotation.
            With the paper's 1, pose dominates a short run, which then predicts the mean shape.
        steps: The number of batches.
        batch_size: Views in each batch.
        learning_rate: The rate that the schedule multiplies.
        decay: The schedule: "cosine", or the paper's "steps".
        random_state: Seed of the initial weights, the batches and the augmentation.

    Attributes:
        mean_: The mean shape (points, 2), in view coordinates.
        weights_: The network's state, as NumPy arrays.
        history_: The root mean squared error by step, with `emphasis`, as a fraction of the side.
    """

    size: int = 48
    width: float = 0.25
    dropout: float = 0.0
    shift: float = 0.28
    zoom: float = 0.2
    augment: Sequence[str] = AUGMENTATIONS
    emphasis: float = 1.0
    steps: int = 4000
    batch_size: int = 16
    learning_rate: float = 0.006
    decay: str = "cosine"
    random_state: int | None = None

    def build(self, points: int) -> nn.Module:
        """Build a new network that predicts this many `points`."""
        return RegressorNetwork(points, size=self.size, width=self.width, dropout=self.dropout)

    def fit(self, X: np.ndarray, y: np.ndarray, views: np.ndarray) -> Self:
        """Train a new network.

        Args:
            X: uint8 images (images, rows, columns).
            y: Their points (images, points, 2) in pixels; NaN for a hidden point.
            views: The view of each image that training perturbs, (images, 4).

        Returns:
            The fitted regressor.

        Raises:
            ValueError: `augment` or `decay` is unknown.
        """
        check_option("decay", self.decay, CVNET_SCHEDULES)
        for name in self.augment:
            check_option("augment", name, AUGMENTATIONS)
        seed_everything(resolve_seed(self.random_state))
        images = torch.tensor(X, device=get_device())
        targets = torch.tensor(y.astype("f4"), device=get_device())
        base_views = torch.tensor(views.astype("f4"), device=get_device())
        mean = to_view_coordinates(targets, base_views).nanmean(dim=0).nan_to_num()
        known, targets = targets.isfinite().float(), targets.nan_to_num()
        network, self.mean_ = move_to_device(self.build(y.shape[1])), mean.cpu().numpy()
        scaling, inverse = (build_shape_scaling(self.mean_, self.emphasis**n) for n in (1, -1))
        rotate = "rotate" in self.augment

        def compute_loss(rows: Tensor) -> Tensor:
            view = jitter_views(base_views[rows], shift=self.shift, zoom=self.zoom, rotate=rotate)
            inputs = augment_intensity(sample_views(images[rows], view, self.size), self.augment)
            predicted = _regress_points(network, mean, inverse, inputs)
            errors = predicted - to_view_coordinates(targets[rows], view)
            mask = known[rows]
            # With a point hidden, pose cannot be told from shape, so the error is not scaled.
            residuals = (errors / OUTPUT_SCALE * mask).flatten(1)
            complete = mask.flatten(1).all(1, keepdim=True)
            residuals = (residuals @ scaling).where(complete, residuals)
            return residuals.square().sum() / mask.sum().clamp(min=1)

        count = self.steps * self.batch_size
        order = torch.rand(math.ceil(count / len(X)), len(X)).argsort().flatten()[:count]
        training = run_training_steps(
            network,
            compute_loss,
            order.reshape(self.steps, self.batch_size).to(get_device()),
            steps=self.steps,
            learning_rate=self.learning_rate,
            schedule=CVNET_SCHEDULES[self.decay],
        )
        parts = torch.stack(list(training)).tensor_split(min(20, self.steps))
        ends = np.cumsum([len(part) for part in parts]).tolist()
        errors = [OUTPUT_SCALE * (part.mean().item() / 2) ** 0.5 for part in parts]
        self.history_ = dict(zip(ends, errors, strict=True))
        # Kernels make up nearly all the file size, and half precision is enough for them.
        self.weights_ = {
            name: (value.half() if value.ndim > 1 else value).cpu().numpy()
            for name, value in network.state_dict().items()
        }
        return self

    @torch.no_grad()
    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return points (images, points, 2) in pixels, for uint8 images (images, size, size)."""
        network = move_to_device(self.build(len(self.mean_))).eval()
        state = {name: torch.tensor(value) for name, value in self.weights_.items()}
        network.load_state_dict(state)
        mean = torch.tensor(self.mean_, device=get_device())
        inverse = build_shape_scaling(self.mean_, 1 / self.emphasis)
        regress = partial(_regress_points, network, mean, inverse)
        points = apply_in_batches(regress, torch.tensor(X[:, None]) / 255, batch_size=32)
        return (points + 1) * self.size / 2 - 0.5
