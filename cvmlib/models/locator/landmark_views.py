"""Random crops for the landmark network, with their target points and flags."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cvmlib.anatomy.landmarks import as_complex, as_points
from cvmlib.models.common.device import get_device
from cvmlib.models.locator.exposure import (
    blur_images,
    draw_per_image,
    draw_random_patterns,
    reduce_contrast,
    vary_exposure,
)
from cvmlib.models.locator.overlays import (
    draw_annotation_mask,
    draw_complex_normal,
    draw_occlusion_mask,
)
from cvmlib.models.locator.training_set import TrainingSet, impute_points
from cvmlib.regions.finder import DISTORTION_UNIT
from cvmlib.regions.frames import Frame
from cvmlib.regions.landmarks import LANDMARK_SHAPE, SPAN_PIXELS

#: The probability that a crop is centred, far off (to learn re-centring), or of no upright neck.
KIND_PROBABILITIES = {
    "near": 0.74,
    "far": 0.16,
    "rotated": 0.025,
    "mirrored": 0.025,
    "offset": 0.025,
    "synthetic": 0.025,
}


@dataclass(frozen=True)
class LandmarkViews:
    """Images (n, rows, columns) and their targets. A NaN target is ignored by the loss."""

    images: Tensor
    points: Tensor
    #: Present, complete, stretch and shear, (n, 4). "Present" means centred on C2 to C4, so a
    #: crop that is off by one vertebra is not.
    flags: Tensor
    #: Where something is drawn, and where the bone is covered, (n, 2, rows / 2, columns / 2).
    overlays: Tensor


def to_tensor(values: np.ndarray) -> Tensor:
    """Convert an array to float32 on the device."""
    return torch.as_tensor(values, dtype=torch.float32).to(get_device(), non_blocking=True)


def warp_patches(
    rng: np.random.Generator,
    patches: np.ndarray,
    points: np.ndarray,
    *,
    centre: np.ndarray,
    right: np.ndarray,
    down: np.ndarray,
    deformation: float,
) -> tuple[Tensor, np.ndarray]:
    """Crop each patch under an affine map and a random elastic deformation.

    Args:
        rng: The source of the deformation.
        patches: uint8 images (n, rows, columns).
        points: Their landmarks (n, 13, 2), in pixels.
        centre: Each crop's centre in its patch, as x + iy.
        right, down: The steps in the patch from a crop's pixel to the next, as x + iy.
        deformation: The largest standard deviation of a landmark's displacement, in pixels.

    Returns:
        The crops (n, 1, *LANDMARK_SHAPE) from 0 to 1, and the landmarks in their pixels.
    """
    linear = as_points(np.stack([right, down], axis=1))
    middle = (np.array(LANDMARK_SHAPE[::-1]) - 1) / 2
    origin = as_points(centre)[:, None] - (middle @ linear)[:, None]
    points = (points - origin) @ np.linalg.inv(linear)
    shift = rng.normal(0, deformation, points.shape) * rng.random((len(points), 1, 1))
    points = points + shift
    bandwidth = 2 * 13.0**2
    kernel = np.exp(-np.square(points[:, None] - points[:, :, None]).sum(-1) / bandwidth)
    coefficients = to_tensor(np.linalg.solve(kernel + 1e-3 * np.eye(13), -shift))
    positions = to_tensor(points)
    y, x = (torch.arange(n, device=get_device()).float() for n in LANDMARK_SHAPE)
    across = (-(x - positions[..., :1]).square() / bandwidth).exp()
    along = (-(y - positions[..., 1:]).square() / bandwidth).exp()
    grid = torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1)[None]
    grid = grid + torch.einsum("nky,nkx,nkc->nyxc", along, across, coefficients)
    size = np.array(patches.shape[:0:-1])
    matrix, offset = to_tensor(2 * linear / size), to_tensor((2 * origin + 1) / size - 1)
    grid = grid[..., :1] * matrix[:, None, None, 0] + grid[..., 1:] * matrix[:, None, None, 1]
    source = to_tensor(patches)[:, None] / 255
    return functional.grid_sample(source, grid + offset[:, None], align_corners=False), points


def _draw_cutoff_masks(rng: np.random.Generator, points: np.ndarray) -> Tensor:
    """Draw masks (n, 1, rows, columns) that cut off some crops, often near the neck."""
    count = len(points)
    y, x = (torch.arange(n, device=get_device()).float() for n in LANDMARK_SHAPE)
    mask = torch.ones(count, *LANDMARK_SHAPE, dtype=torch.bool, device=get_device())
    length = abs(as_complex(points[:, -1] - points[:, 2]))
    for outward, probability in ((1j, 0.3), (-1j, 0.1), (1, 0.12), (-1, 0.2)):
        normal = as_points(outward * np.exp(1j * rng.normal(0, 0.25, count)))
        cuts = rng.random(count) < (0.3 if outward == 1j else 0.1)
        gap = np.where(cuts, -rng.uniform(0, 0.9, count), rng.exponential(0.3, count)) * length
        limit = (points @ normal[..., None]).max(axis=(1, 2)) + gap
        limit = np.where(rng.random(count) < probability, limit, 1e6)
        a, b, c = to_tensor(np.column_stack([normal, limit])).T[..., None, None]
        mask &= a * x + b * y[:, None] < c
    return mask[:, None]


def _sample_at_points(maps: Tensor, points: np.ndarray) -> Tensor:
    positions = to_tensor((2 * points + 1) / LANDMARK_SHAPE[::-1] - 1)[:, None]
    return functional.grid_sample(maps, positions, align_corners=False)[:, 0, 0]


def _threshold(values: Tensor, low: float, high: float) -> Tensor:
    """Return 0 up to `low`, 1 from `high`, and NaN between."""
    return torch.where((values > low) & (values < high), torch.nan, (values >= high).float())


def _corrupt_images(
    rng: np.random.Generator, images: Tensor, points: np.ndarray
) -> tuple[Tensor, Tensor, Tensor]:
    """Occlude, re-expose and annotate crops. Also return the annotation's contrast and the mask."""
    masks = np.zeros((2, len(points), 1, *LANDMARK_SHAPE), np.float32)
    overlays = (draw_annotation_mask, 0.2), (draw_occlusion_mask, 0.15)
    for layer, (draw_mask, probability) in enumerate(overlays):
        for row, shape in enumerate(points):
            if rng.random() < probability:
                masks[layer, row] = draw_mask(rng, shape, LANDMARK_SHAPE)
    annotation, occlusion = to_tensor(masks)
    occluder = 1 - draw_per_image(images, 0, 1) ** 2
    occluder = occluder + draw_per_image(images, 0, 0.04, 0.7) * torch.randn_like(images)
    images = reduce_contrast(vary_exposure(images + occlusion * (occluder - images)), 0.12)
    change = annotation * (draw_per_image(images, -0.25, 1.4).clamp(0, 1) - images)
    contrast = change.abs() / (images.std((2, 3), keepdim=True) + 0.01)
    return images + change, contrast, occlusion


class LandmarkSampler:
    """Draws batches of crops. `train_network` documents the parameters."""

    def __init__(self, data: TrainingSet, points: np.ndarray, film_weights: np.ndarray) -> None:
        self.data, self.film_weights = data, film_weights / film_weights.sum()
        self.known, self.points = ~np.isnan(points).any(axis=-1), impute_points(points)

    def __call__(self, rng: np.random.Generator, count: int) -> LandmarkViews:
        rows = rng.choice(len(self.film_weights), count, p=self.film_weights)
        necks = [Frame.from_landmarks(shape, height=1) for shape in self.points[rows]]
        centre, span = np.array([(neck.centre, neck.down) for neck in necks]).T
        kind = rng.choice(list(KIND_PROBABILITIES), count, p=list(KIND_PROBABILITIES.values()))
        far, neck = kind == "far", np.isin(kind, ["near", "far"])
        shift = 0.06 * draw_complex_normal(rng, count)
        shift += far * (rng.uniform(-0.75, 0.75, count) + 1j * rng.uniform(-0.35, 0.35, count))
        shift += (kind == "offset") * rng.choice([-1j, 1j], count) * rng.uniform(0.9, 1.5, count)
        pose = rng.normal(0, 0.06, count) + 1j * rng.normal(0, 0.08, count)
        pose *= np.where(far, 2.5, 1)
        pose += 1j * np.pi * (kind == "rotated") * rng.uniform(0.42, 1.58, count)
        down = span * np.exp(pose) / SPAN_PIXELS
        skew = rng.normal(0, 0.1, count) + 1j * rng.normal(0, 0.05, count)
        right = down * np.where(kind == "mirrored", 1j, -1j) * np.exp(-skew)
        images, points = warp_patches(
            rng,
            self.data.patches[rows],
            self.points[rows],
            centre=centre + shift * span,
            right=right,
            down=down,
            deformation=2.2,
        )
        film = (images > 0.5 / 255) & _draw_cutoff_masks(rng, points)
        synthetic = to_tensor(kind == "synthetic")[:, None, None, None] > 0
        images = torch.where(synthetic, draw_random_patterns(images), images)
        images, annotation, occlusion = _corrupt_images(rng, images, points)
        images = torch.where(film, images, draw_per_image(images, 0, 1.4, 0.4).clamp(max=1))

        visible = _sample_at_points(blur_images(film.float(), 4), points)
        hidden = _sample_at_points(occlusion, points)
        centred = neck & (abs(shift) < 0.3)
        present = to_tensor(
            np.where(centred, 1, np.where(neck & (abs(shift.real) < 0.5), np.nan, 0))
        )
        present[(present == 1) & ((visible * (1 - hidden)).mean(dim=1) < 0.4)] = torch.nan
        complete = _threshold(visible.amin(dim=1), 0.05, 0.7)
        complete[(to_tensor(centred) == 0) | (hidden.amax(dim=1) > 0.5)] = torch.nan
        distortion = as_points(skew) / DISTORTION_UNIT
        distortion[~centred | self.data.cropped[rows]] = np.nan
        points[~(neck[:, None] & self.known[rows])] = np.nan
        drawn = _threshold(functional.max_pool2d(annotation, 2), 0.02, 0.25)
        covered = _threshold(functional.avg_pool2d(occlusion, 2), 0.5, 0.85)
        on_film = functional.avg_pool2d((film & ~synthetic).float(), 2) == 1
        return LandmarkViews(
            (255 * images[:, 0]).round(),
            torch.where(hidden[..., None] > 0.85, torch.nan, to_tensor(points)),
            torch.column_stack([present, complete, to_tensor(distortion)]),
            torch.cat([drawn * on_film, torch.where(on_film, covered, torch.nan)], dim=1),
        )
