"""A schematic neck: the guide to the landmarks, and the initial points of a refused film."""

from collections.abc import Mapping

import numpy as np

from cvmlib.anatomy.landmarks import NAMES, as_complex, as_points

#: The points of NAMES on a drawn neck that faces right, in about tenths of a millimetre.
OUTLINE = np.array(
    [
        *((0, 0), (58, -12), (138, 14)),
        *((2, 36), (132, 62), (0, 166), (58, 154), (138, 178)),
        *((2, 202), (132, 228), (0, 330), (58, 318), (138, 342)),
    ],
    float,
)
#: Three points that fix the outline's position, size, tilt and facing.
ANCHORS = ("C2p", "C4lp", "C4la")
POSITION_LABELS = {
    "up": "upper back corner",
    "ua": "upper front corner",
    "lp": "lower back corner",
    "ld": "lower border, at its deepest",
    "la": "lower front corner",
}


def describe_landmark(name: str) -> str:
    """Describe a landmark's position: "C3ua" gives "C3's upper front corner"."""
    position = name[2:].rjust(2, "l")  # C2 has only a lower border, and its names omit the "l"
    return f"{name[:2]}'s {POSITION_LABELS[position]}"


def fit_outline(known_points: Mapping[str, tuple[float, float]]) -> np.ndarray | None:
    """Fit OUTLINE to points by a least-squares similarity transform, with or without a reflection.

    Args:
        known_points: (x, y) in pixels, by landmark name.

    Returns:
        All 13 landmarks (13, 2); None if there are fewer than three distinct points.
    """
    rows = [row for row, name in enumerate(NAMES) if name in known_points]
    targets = np.array([complex(*known_points[NAMES[row]]) for row in rows])
    if len(set(targets)) < len(ANCHORS):
        return None
    fits = []
    for shape in (as_complex(OUTLINE), as_complex(OUTLINE).conj()):
        design_matrix = np.column_stack([shape, np.ones(len(shape))])
        fits.append(design_matrix @ np.linalg.lstsq(design_matrix[rows], targets)[0])
    return as_points(min(fits, key=lambda fit: np.linalg.norm(fit[rows] - targets)))
