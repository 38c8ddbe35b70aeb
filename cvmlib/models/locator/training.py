"""Training either of the locator's networks."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cvmlib.models.common.device import move_to_device, seed_everything, use_mixed_precision
from cvmlib.models.common.training import run_training_steps
from cvmlib.models.locator.finder_views import FinderSampler, FinderViews
from cvmlib.models.locator.landmark_views import LandmarkSampler, LandmarkViews
from cvmlib.models.locator.network import (
    Finder,
    LandmarkNet,
    Weights,
    build_network,
    get_half_weights,
)
from cvmlib.models.locator.training_set import TrainingSet

SAMPLERS: dict[str, type[FinderSampler | LandmarkSampler]] = {
    "finder": FinderSampler,
    "landmarks": LandmarkSampler,
}


def _compute_cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """Compute the elementwise binary cross-entropy; zero where `target` is NaN."""
    known = (~target.isnan()).float()
    return functional.binary_cross_entropy_with_logits(
        logits, target.nan_to_num(), known, reduction="none"
    )


def _compute_huber(values: Tensor, target: Tensor, beta: float) -> Tensor:
    """Compute the elementwise smooth L1 loss; zero where `target` is NaN."""
    error = functional.smooth_l1_loss(values, target.nan_to_num(), reduction="none", beta=beta)
    return error * ~target.isnan()


def compute_landmark_loss(model: LandmarkNet, views: LandmarkViews) -> Tensor:
    """Sum the losses of the heatmaps, of their means' distances, of the flags and the overlays."""
    with use_mixed_precision():
        logits, flags, overlays = model.compute_logits(views.images)
    x, y = model.compute_coordinates(logits)
    px, py = views.points.unbind(-1)
    known = (px > x[0]) & (px < x[-1]) & (py > y[0]) & (py < y[-1])
    px, py = px.nan_to_num()[..., None], py.nan_to_num()[..., None]
    across, along = ((-0.5 * (d / model.stride).square()).softmax(-1) for d in (x - px, y - py))
    log_heat = logits.flatten(2).log_softmax(-1).reshape(logits.shape)
    entropy = -(along[:, :, None] @ log_heat @ across[..., None])[..., 0, 0]
    heat = log_heat.exp()
    dx, dy = (heat.sum(2) * (x - px)).sum(-1), (heat.sum(3) * (y - py)).sum(-1)
    distance = (dx.square() + dy.square() + 0.05).sqrt().clamp(max=6 * model.stride) / model.stride
    point_loss = ((entropy + distance) * known).sum() / known.sum().clamp(min=1)
    flag_loss = _compute_cross_entropy(flags[:, :2], views.flags[:, :2]).sum()
    flag_loss += 0.5 * _compute_huber(flags[:, 2:], views.flags[:, 2:], 0.3).sum()
    drawn, covered = _compute_cross_entropy(overlays, views.overlays).mean((0, 2, 3))
    return point_loss + flag_loss / len(flags) + 50 * drawn + 8 * covered


def compute_finder_loss(model: Finder, views: FinderViews) -> Tensor:
    """Sum the losses of the maps near each neck, of the background score and of the distortion."""
    with use_mixed_precision():
        maps, distortion = model(views.images)
    x, y = model.compute_coordinates(maps)
    # Each of these is (images, necks, rows, columns), or broadcasts to it.
    score, dx, dy, log_span, tilt, *flags = maps[:, None].unbind(2)
    targets = views.necks[..., None, None].unbind(2)
    present, true_x, true_y, true_log, true_tilt, *true_flags = targets
    to_x, to_y, dx, dy = torch.broadcast_tensors(
        (true_x - x) / model.stride, (true_y - y[:, None]) / model.stride, dx, dy
    )
    distance, span = torch.hypot(to_x, to_y), 16 * true_log.exp() / model.stride
    near = (distance < (0.5 * span).clamp(min=2)) & (present != 0)
    core = (distance < (0.2 * span).clamp(min=1)) & (present == 1)
    cell_weights = near * (present == 1) * (1 + 2 * core)

    def average(values: Tensor, weights: Tensor) -> Tensor:
        return (values * weights / weights.sum((2, 3), keepdim=True).clamp(min=1)).sum()

    background = score.masked_fill(near.any(dim=1, keepdim=True), -30).flatten(1).logsumexp(1)
    errors = (_compute_huber(dx, to_x, 0.2) + _compute_huber(dy, to_y, 0.2)) / span.sqrt()
    errors = errors + 3 * ((log_span - true_log).abs() + (tilt - true_tilt).abs())
    for logit, target in zip(flags, true_flags, strict=True):
        errors = errors + 0.7 * functional.softplus(logit * (1 - 2 * target))
    loss = average(functional.softplus(-score), core) + functional.softplus(background).sum()
    loss += average(errors, cell_weights)
    loss += 5 * _compute_huber(distortion[:, 0], views.distortion[:, 0], 0.2).sum()
    # The others are mostly zero, which an absolute error would teach the network to say always.
    loss += 5 * _compute_huber(distortion[:, 1:], views.distortion[:, 1:], 1.0).sum()
    return loss / len(maps)


def train_network(
    kind: str,
    start: Weights,
    data: TrainingSet,
    points: np.ndarray,
    film_weights: np.ndarray,
    *,
    steps: int,
    batch_size: int,
    learning_rate: float,
    random_state: int,
) -> tuple[Weights, list[float]]:
    """Train one of the locator's networks with AdamW.

    Args:
        kind: "finder" or "landmarks".
        start: The initial weights. A layer that has none starts at random.
        data: The training images.
        points: Their landmarks (films, 13, 2), in patch pixels; NaN where unknown.
        film_weights: Each film's relative sampling weight, (films,).
        steps: The number of batches.
        batch_size: Views in each batch.
        learning_rate: The peak of the cosine schedule.
        random_state: Seed of the initial weights and the views.

    Returns:
        The trained weights, and the mean loss of every 50 steps.
    """
    seed_everything(random_state)
    rng = np.random.default_rng(random_state)
    model = build_network(kind, start)
    move_to_device(model)
    sampler = SAMPLERS[kind](data, points, film_weights)
    compute_loss: Any = compute_finder_loss if kind == "finder" else compute_landmark_loss
    training = run_training_steps(
        model,
        partial(compute_loss, model),
        (sampler(rng, batch_size) for _ in range(steps)),
        steps=steps,
        optimizer_name="adamw",
        learning_rate=learning_rate,
    )
    losses = list(training)
    return get_half_weights(model), [part.mean().item() for part in torch.stack(losses).split(50)]
