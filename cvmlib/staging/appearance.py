"""How the bone looks at the landmarks: early features of the landmark network, read at 21 sites."""

import numpy as np

from cvmlib.anatomy.landmarks import NAMES, add_midpoints, compute_centers
from cvmlib.regions.finder import CROP_SHAPE
from cvmlib.regions.frames import Frame
from cvmlib.regions.runtime import load_onnx_network

#: The 19 landmarks and the centres of C3 and C4; and the features at each.
SITES, CHANNELS = 21, 64


def compute_feature_map(network: bytes, crop: np.ndarray) -> np.ndarray:
    """Compute the appearance network's map (rows, columns, CHANNELS) of an upright crop."""
    return load_onnx_network(network)(crop)[0].transpose(1, 2, 0)


def sample_appearance(features: np.ndarray, frame: Frame, points: np.ndarray) -> np.ndarray:
    """Sample a feature map bilinearly at the sites.

    Args:
        features: The neck crop's `compute_feature_map`.
        frame: Where the crop lies on the film.
        points: (13, 2) in pixels of the film.

    Returns:
        (SITES * CHANNELS,).
    """
    crop_points = frame.to_crop(points[: len(NAMES)], CROP_SHAPE)
    sites = np.concatenate([add_midpoints(crop_points), compute_centers(crop_points)[1:]])
    last = np.array(features.shape[1::-1]) - 1
    positions = ((sites + 0.5) * len(features) / CROP_SHAPE[0] - 0.5).clip(0, last - 1e-6)
    (x, y), (right, down) = positions.astype(int).T, (positions % 1).T[..., None]
    above = features[y, x] * (1 - right) + features[y, x + 1] * right
    below = features[y + 1, x] * (1 - right) + features[y + 1, x + 1] * right
    return (above * (1 - down) + below * down).ravel().astype(np.float32)
