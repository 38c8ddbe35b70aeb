"""Landmark detection: from an approximate neck position to 13 points."""

from dataclasses import dataclass, replace

import numpy as np

from cvmlib.anatomy.landmarks import NAMES, as_complex, as_points, compute_centers
from cvmlib.regions.finder import DISTORTION_UNIT, compute_sigmoid
from cvmlib.regions.frames import Frame
from cvmlib.regions.runtime import OnnxNetwork

#: The network's input shape, and its pixels per span (from C2's lower border to C4's centre).
LANDMARK_SHAPE, SPAN_PIXELS = (208, 128), 80
#: Refinement converges when no point moves by this fraction of the span.
CONVERGENCE_TOLERANCE, MAX_ITERATIONS = 0.08, 5
#: A cell above this logit holds a drawn overlay. The noise of a faint scan stays below it.
MIN_OVERLAY_LOGIT = 2
#: The deepest point's mean position from posterior (0) to anterior (1), on the ISBI training films.
MEAN_DEEPEST_POSITION = 0.41


@dataclass(frozen=True, eq=False)
class Detection:
    """The network's prediction for one crop, with points (13, 2) in film pixels."""

    points: np.ndarray
    #: The mean fraction of a heatmap's mass that lies around its point.
    sharpness: float
    #: The probabilities that the crop is centred on C2 to C4, and that none of them is cut off.
    present: float
    complete: float
    #: The log of the neck's horizontal scale over its vertical scale.
    stretch: float = 0.0
    #: The fraction of the neck's box that is drawn on, and the probability of a covered landmark.
    drawn: float = 0.0
    covered: float = 0.0


def detect_landmarks(network: OnnxNetwork, pixels: np.ndarray, neck: Frame) -> Detection:
    """Run the landmark network once.

    Args:
        network: The landmark network.
        pixels: The film, uint8 (rows, columns), with bone bright.
        neck: A frame that is one span tall, in which the neck faces right.

    Returns:
        The landmarks and their quality scores.
    """
    frame = replace(neck, down=neck.down * network.shape[0] / SPAN_PIXELS)
    # A format 1 network has another shape, and keeps bicubic crops, which its results depend on.
    crop = frame.crop_image(pixels, network.shape, quick=network.shape == LANDMARK_SHAPE)
    points, sharpness, flags, *overlays = network(crop)
    film_points = frame.to_film(points, network.shape)
    detection = Detection(film_points, sharpness.mean(), *flags[:2].tolist())
    if not overlays:
        return detection
    drawn, covered = overlays[0]
    cells = np.concatenate([points, compute_centers(points)[1:]]).astype(int) // 2
    (left, top), (right, bottom) = np.maximum(cells.min(axis=0) - 2, 0), cells.max(axis=0) + 3
    return replace(
        detection,
        stretch=DISTORTION_UNIT * float(flags[2]),
        drawn=float((drawn[top:bottom, left:right] > MIN_OVERLAY_LOGIT).mean()),
        covered=float(compute_sigmoid(covered[cells[:, 1], cells[:, 0]].max())),
    )


def refine_landmarks(network: OnnxNetwork, pixels: np.ndarray, neck: Frame) -> Detection:
    """Recentre the crop on each prediction until two consecutive ones converge.

    Args:
        network: The landmark network.
        pixels: The film, uint8 (rows, columns), with bone bright.
        neck: The initial frame, one span tall, in which the neck faces right.

    Returns:
        The mean of the last two predictions, or without convergence the last with sharpness 0.
    """
    detection = detect_landmarks(network, pixels, neck)
    for _ in range(MAX_ITERATIONS - 1):
        recentred = Frame.from_landmarks(detection.points, height=1)
        if 0.5 < abs(recentred.down / neck.down) < 2:
            neck = replace(recentred, mirrored=neck.mirrored)
        previous, detection = detection, detect_landmarks(network, pixels, neck)
        max_shift = np.linalg.norm(detection.points - previous.points, axis=1).max()
        if max_shift < CONVERGENCE_TOLERANCE * abs(neck.down):
            return replace(
                detection,
                points=regularize_deepest_points((detection.points + previous.points) / 2),
            )
    return replace(detection, sharpness=0.0)


def regularize_deepest_points(points: np.ndarray) -> np.ndarray:
    """Move each deepest point halfway to its mean position along the border, at the same depth.

    On a shallow curve the depth is well defined, and the position of the deepest point is not.

    Args:
        points: The landmarks, (13, 2).

    Returns:
        The adjusted landmarks, (13, 2).
    """
    neck = as_complex(points)
    for index in (NAMES.index(name) for name in ("C2d", "C3ld", "C4ld")):
        posterior, point, anterior = neck[index - 1 : index + 2]
        if chord := anterior - posterior:
            neck[index] += (MEAN_DEEPEST_POSITION - ((point - posterior) / chord).real) / 2 * chord
    return as_points(neck)
