"""Random images for the finder: films, stretched or slanted, alone or on a page or screen."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from skimage.transform import ProjectiveTransform
from torch import Tensor

from cvmlib.anatomy.landmarks import as_complex, as_points, compute_centers
from cvmlib.models.locator.exposure import draw_random_patterns, reduce_contrast, vary_exposure
from cvmlib.models.locator.landmark_views import to_tensor
from cvmlib.models.locator.overlays import (
    draw_annotation_mask,
    draw_background,
    draw_complex_normal,
    draw_occlusion_mask,
)
from cvmlib.models.locator.training_set import TrainingSet, impute_points
from cvmlib.regions.finder import (
    DISTORTION_UNIT,
    DISTORTIONS,
    FINDER_MAPS,
    FINDER_SHAPE,
    HEAD_HEIGHT,
    HEAD_OFFSET,
)
from cvmlib.regions.frames import Frame

SIDE = FINDER_SHAPE[0]
#: The probability that a view is the head's square, a film, a neck crop, or a cluttered scene.
KIND_PROBABILITIES = {"head": 0.58, "whole": 0.14, "close": 0.06, "scene": 0.22}


@dataclass(frozen=True)
class FinderViews:
    """Images (n, rows, columns) and their targets. A NaN target is ignored by the loss."""

    images: Tensor
    #: FINDER_MAPS' values for up to two necks in each image, (n, 2, 8); x and y in its pixels.
    necks: Tensor
    #: DISTORTIONS at the neck, in DISTORTION_UNITs, (n, 4).
    distortion: Tensor


def draw_distortion(rng: np.random.Generator, side: int) -> np.ndarray:
    """Draw the 3x3 matrix of a stretch or a perspective tilt, for an image of `side` pixels."""
    tilt = rng.uniform(8, 42) * (rng.random() < 0.33)
    max_stretch = 0.05 if tilt else rng.choice([0.27, 0.9], p=(0.88, 0.12))
    stretch = np.exp(rng.uniform(-max_stretch, max_stretch) / 2)
    perspective = np.eye(3)
    distance = side * rng.uniform(0.9, 3)
    perspective[1:, 1] = np.cos(np.radians(tilt)), np.sin(np.radians(tilt)) / distance
    axis = _to_matrix(np.exp(1j * (rng.integers(4) * np.pi / 2 + rng.normal(0, 0.3))))
    roll = _to_matrix(np.exp(1j * rng.normal(0, rng.choice([0, 0.06]))))
    centred = _to_matrix(1, -side / 2 * (1 + 1j))
    return np.diag([stretch, 1 / stretch, 1]) @ axis @ perspective @ axis.T @ roll @ centred


def _to_matrix(scale: complex, shift: complex = 0) -> np.ndarray:
    """Return the 3x3 matrix of z -> scale * z + shift."""
    return np.array(
        [[scale.real, -scale.imag, shift.real], [scale.imag, scale.real, shift.imag], [0, 0, 1]]
    )


def _transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return as_complex(ProjectiveTransform(matrix)(as_points(points)))


def compute_anisotropy(matrix: np.ndarray, point: complex) -> complex:
    """Compute the distortion by `matrix` (3, 3) at `point`: log widening, plus i times shear."""
    origin, right, below = _transform(matrix, point + np.array([0, 1, 1j]))
    dx, dy = right - origin, below - origin
    ratio = (dx + 1j * dy) / np.conj(dx - 1j * dy)
    return complex(2 * np.arctanh(abs(ratio)) * np.exp(1j * np.angle(ratio)))


def compute_keystone(matrix: np.ndarray, point: complex) -> complex:
    """Compute the relative growth of scale a pixel at `point` of the result: right + i down."""
    inverse_depth = np.linalg.inv(matrix)[2]
    return complex(*inverse_depth[:2]) / (inverse_depth @ [point.real, point.imag, 1])


def _draw_crop_box(
    rng: np.random.Generator, image: np.ndarray, neck: np.ndarray, close_up: bool
) -> np.ndarray:
    """Draw the left, top, right and bottom of a part of the film. It may cut off the neck."""
    columns, rows = (np.flatnonzero(image[::4, ::4].any(axis=i)) * 4 for i in (0, 1))
    edges = np.array([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1], float)
    tight = np.array([neck.real.min(), neck.imag.min(), neck.real.max(), neck.imag.max()])
    outward, span = np.array([-1, -1, 1, 1]), np.ptp(neck.imag) / 1.35
    if close_up:
        box = tight + outward * span * (0.1 + rng.exponential([0.7, 0.8, 0.6, 0.4]))
    else:
        max_trim = np.array([0.9, 0.35, 0.2, 0.9]) * (rng.random(4) < 0.6)
        box = edges + (tight - edges) * max_trim * rng.random(4)
    if rng.random() < 0.1:
        edge = rng.choice(4, p=(0.2, 0.2, 0.05, 0.55))
        box[edge] = tight[edge] - outward[edge] * span * rng.uniform(0, 2.2 if edge == 3 else 1.2)
    low = np.maximum(box[:2], edges[:2]).clip(max=edges[2:] - 9)
    return np.concatenate([low, np.minimum(box[2:], edges[2:]).clip(min=low + 8)]).astype(int)


def _warp_film(image: np.ndarray, box: np.ndarray, matrix: np.ndarray, step: float) -> np.ndarray:
    """Warp `box` of an image onto the view; return its intensities and coverage (2, SIDE, SIDE)."""
    factor = max(round(step / 2), 1)
    source = Image.fromarray(image).reduce(factor, box.tolist())
    # Pillow counts from pixel corners, and draws here at twice the size.
    inverse = _to_matrix(1 / factor, (0.5 + 0.5j - complex(*box[:2])) / factor)
    inverse = inverse @ np.linalg.inv(matrix) @ _to_matrix(0.5, -0.5 - 0.5j)
    coefficients = tuple((inverse / inverse[2, 2]).flat[:8])
    warped = source.transform(
        (2 * SIDE,) * 2, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BILINEAR
    )
    pixels = np.asarray(warped.reduce(2), np.float32) / 255
    coverage = np.asarray(warped.point([0] + [255] * 255).reduce(2), np.float32) / 255
    mean = pixels.sum() / (coverage.sum() + 1)
    return np.stack([np.where(coverage > 0, pixels / (coverage + 1e-6), mean), coverage])


def _render_film(
    rng: np.random.Generator,
    image: np.ndarray,
    points: np.ndarray,
    kind: str,
    square: tuple[complex, float],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return one film's layer (2, rows, columns), its neck's FINDER_MAPS and its DISTORTIONS.

    Unless `kind` is "head", the film is fitted into `square`, which is a centre and a side.
    """
    neck = as_complex(points)
    cropped = image.shape[0] != image.shape[1]
    box = _draw_crop_box(rng, image, neck, close_up=cropped)
    matrix = draw_distortion(rng, len(image))
    rotated = rng.random() < (0.03 if kind == "head" else 0.14)
    mirrored, negative = rng.random(2) < (0.03 if kind == "head" else 0.35)
    angle = rng.normal(0, rng.choice([0, 0.06, 0.25], p=(0.65, 0.23, 0.12)))
    angle += rotated * rng.integers(1, 4) * np.pi / 2
    matrix = _to_matrix(np.exp(1j * angle)) @ matrix
    matrix = np.diag([-1 if mirrored else 1, 1, 1]) @ matrix
    if kind == "head":
        frame = Frame.from_landmarks(as_points(_transform(matrix, neck)), height=1)
        offset = -HEAD_OFFSET.conjugate() if mirrored else HEAD_OFFSET
        offset += 0.25 * complex(draw_complex_normal(rng))
        centre = frame.centre + abs(frame.down) * offset
        scale = SIDE / (HEAD_HEIGHT * abs(frame.down)) * np.exp(rng.normal(0, 0.12))
    else:
        corners = _transform(matrix, (box[[0, 2], None] + 1j * box[[1, 3]]).ravel())
        low, high = as_points(corners).min(axis=0), as_points(corners).max(axis=0)
        centre, scale = complex(*(low + high)) / 2, square[1] / max(high - low)
    matrix = _to_matrix(scale, square[0] - scale * centre) @ matrix
    layer = _warp_film(image, box, matrix, 1 / scale)
    view_points = as_points(_transform(matrix, neck))
    for overlay, probability in ((draw_occlusion_mask, 0.08), (draw_annotation_mask, 0.06)):
        if rng.random() < probability:
            mask = overlay(rng, view_points, FINDER_SHAPE)
            layer[0] += mask * (min(rng.uniform(0, 1.5), 1) - layer[0])
    inside = ((points >= box[:2]) & (points < box[2:])).all(axis=1)
    inside &= ((view_points > 0) & (view_points < SIDE)).all(axis=1)
    frame = Frame.from_landmarks(view_points, height=1)
    present = 1 if inside.mean() > 0.35 else np.nan if inside.any() else 0
    pose = *compute_centers(view_points)[1], np.log(abs(frame.down) / 16), np.angle(frame.down / 1j)
    values = np.array([0 if rotated else present, *pose, mirrored, negative, inside.all()])
    if values[0] != 1 or kind == "scene" or mirrored or negative:
        return layer, values, np.full(len(DISTORTIONS), np.nan)
    keystone = HEAD_HEIGHT * abs(frame.down) * compute_keystone(matrix, frame.centre)
    distortion = as_points(np.array([compute_anisotropy(matrix, neck.mean()), keystone])).ravel()
    return layer, values, (distortion / DISTORTION_UNIT).clip(-2, 2)


def _draw_layout(rng: np.random.Generator, kind: str) -> list[tuple[complex, float]]:
    """Draw the centre and the side of each film's square in a view."""
    middle = (SIDE - 1) / 2 * (1 + 1j)
    if kind != "scene":
        return [(middle, SIDE * rng.uniform(0.88, 1.02))]
    if rng.random() < 0.5:
        side = SIDE * rng.uniform(0.27, 0.8)
        return [(middle + complex(*rng.uniform(-0.5, 0.5, 2)) * (SIDE - side), side)]
    sides = SIDE * rng.uniform(0.33, 0.6) * np.exp([0, rng.normal(0, 0.12)])
    offset = sides.mean() * rng.uniform(0.38, 0.55)
    offset *= rng.choice([1, -1, 1j, -1j], p=(0.35, 0.35, 0.15, 0.15))
    middle += 0.04 * SIDE * complex(draw_complex_normal(rng))
    return [(middle - offset, sides[0]), (middle + offset, sides[1])]


class FinderSampler:
    """Draws batches of views. `train_network` documents the parameters."""

    def __init__(self, data: TrainingSet, points: np.ndarray, film_weights: np.ndarray) -> None:
        self.data, self.film_weights = data, film_weights
        self.points = impute_points(points)
        self.thumbnail_points = data.to_thumbnails(self.points)

    def __call__(self, rng: np.random.Generator, count: int) -> FinderViews:
        layers = np.zeros((count, 2, 2, *FINDER_SHAPE), np.float32)
        backgrounds = np.zeros((count, 1, *FINDER_SHAPE), np.float32)
        necks = np.zeros((count, 2, len(FINDER_MAPS)))
        distortion = np.full((count, len(DISTORTIONS)), np.nan)
        kinds = rng.choice(list(KIND_PROBABILITIES), count, p=list(KIND_PROBABILITIES.values()))
        for i, kind in enumerate(kinds):
            close_up = kind == "close" or (kind != "whole" and rng.random() < 0.08)
            film_weights = self.film_weights * (close_up | ~self.data.cropped)
            images = self.data.patches if close_up else self.data.thumbnails
            points = self.points if close_up else self.thumbnail_points
            for j, square in enumerate(_draw_layout(rng, kind)):
                row = rng.choice(len(film_weights), p=film_weights / film_weights.sum())
                layers[i, j], necks[i, j], film_distortion = _render_film(
                    rng, images[row], points[row], kind, square
                )
                distortion[i] = np.nan if self.data.cropped[row] else film_distortion
            if rng.random() < (0.85 if kind == "scene" else 0.3):
                inset = rng.integers(0, SIDE // 4) * (rng.random(4) < 0.4)
                top, left, bottom, right = inset * [1, 1, -1, -1] + [0, 0, SIDE, SIDE]
                window = np.s_[top:bottom, left:right]
                backgrounds[i, 0][window] = draw_background(rng, SIDE)[window]
        synthetic = rng.random((count, 2)) < 0.04
        necks[synthetic, 0], distortion[synthetic[:, 0]] = 0, np.nan
        view = to_tensor(backgrounds)
        for j in range(2):
            pixels, coverage = to_tensor(layers[:, j]).split(1, dim=1)
            is_synthetic = to_tensor(synthetic[:, j]).view(-1, 1, 1, 1) > 0
            pixels = torch.where(is_synthetic, draw_random_patterns(pixels), pixels)
            pixels = reduce_contrast(vary_exposure(pixels, strength=0.8), 0.2)
            negative = to_tensor(necks[:, j, FINDER_MAPS.index("negative")])
            pixels = (negative[:, None, None, None] - pixels).abs()
            view = view + coverage * (pixels - view)
        return FinderViews((255 * view[:, 0]).round(), to_tensor(necks), to_tensor(distortion))
