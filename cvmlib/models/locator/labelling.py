"""Model-labelled landmarks for the films that have none."""

from dataclasses import replace

import numpy as np

from cvmlib.anatomy.landmarks import as_complex, as_points
from cvmlib.anatomy.plausibility import is_implausible_shape
from cvmlib.models.locator.training_set import PATCH_SPAN
from cvmlib.parallel import map_films
from cvmlib.regions.frames import Frame
from cvmlib.regions.landmarks import detect_landmarks, refine_landmarks
from cvmlib.regions.runtime import load_onnx_network

#: The rotations and scales of the crops whose predictions are averaged.
POSES = np.exp([0.07j + 0.05, 0.07j - 0.05, -0.07j + 0.05, -0.07j - 0.05])


def label_patch(landmarks: bytes, patch: np.ndarray) -> tuple[np.ndarray, float]:
    """Label one patch by the mean over several crops. The search starts at three heights.

    Args:
        landmarks: The landmark network, as ONNX.
        patch: A uint8 image of PATCH_SHAPE.

    Returns:
        The points (13, 2) in pixels, and their deviation over the crops in spans from C2 to C4.
        That is infinite if the neck is absent, incomplete or implausible.
    """
    network, center = load_onnx_network(landmarks), Frame.from_film_shape(patch.shape).centre
    starts = [Frame(center + 1j * PATCH_SPAN * dy, 1j * PATCH_SPAN) for dy in (0, -0.45, 0.45)]
    attempts = [refine_landmarks(network, patch, start) for start in starts]
    best = max(attempts, key=lambda attempt: attempt.present * attempt.sharpness)
    if min(best.present, best.complete) < 0.5 or is_implausible_shape(best.points):
        return best.points, np.inf
    neck = Frame.from_landmarks(best.points, height=1)
    frames = [replace(neck, down=neck.down * pose) for pose in POSES]
    points = np.array([as_complex(detect_landmarks(network, patch, f).points) for f in frames])
    return as_points(points.mean(axis=0)), points.std(axis=0).mean() / abs(neck.down)


def label_patches(landmarks: bytes, patches: np.ndarray, *, fraction: float) -> np.ndarray:
    """Label the `fraction` of patches with the least deviation, as (patches, 13, 2); else NaN."""
    labels = map_films(lambda patch: label_patch(landmarks, patch), patches)
    points, dispersion = map(np.array, zip(*labels, strict=True))
    kept = np.isfinite(dispersion) & (
        dispersion <= np.quantile(dispersion, fraction, method="lower")
    )
    return np.where(kept[:, None, None], points, np.nan)
