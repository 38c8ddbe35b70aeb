"""Anatomical plausibility checks on the landmarks."""

import numpy as np

from cvmlib.anatomy.landmarks import CORNERS, NAMES, as_complex, select_points
from cvmlib.anatomy.measurements import compute_height_above, get_lower_borders, get_named_points


@np.errstate(divide="ignore", invalid="ignore")
def is_implausible_shape(points: np.ndarray) -> np.ndarray:
    """Check each shape for missing points and for anatomical impossibility.

    The limits lie far outside healthy shapes: they catch swapped and stray points, not odd necks.

    Args:
        points: Landmarks (..., 13 or 19, 2).

    Returns:
        A boolean array (...), true where a shape is incomplete or exceeds a limit.
    """
    named = get_named_points(points)
    borders = get_lower_borders(named)
    chords = {body: (posterior, anterior) for body, (posterior, _, anterior) in borders.items()}
    width = abs(chords["C3"][1] - chords["C3"][0])
    limits = []
    for posterior, deepest, anterior in borders.values():
        along = (deepest - posterior) / (anterior - posterior)
        relative_chord = (anterior - posterior) / (chords["C3"][1] - chords["C3"][0])
        limits += [(along.real, 0.1, 0.9), (-along.imag, -0.15, 0.45)]
        limits.append((-np.angle(along, deg=True), -20, 50))
        limits += [(abs(relative_chord), 0.6, 1.6), (np.angle(relative_chord, deg=True), -45, 45)]
    for vertebra, above in (("C3", "C2"), ("C4", "C3")):
        top = named[f"{vertebra}up"], named[f"{vertebra}ua"]
        limits.append((((top[1] - top[0]) / np.subtract(*chords[vertebra][::-1])).real, 0.5, 1.5))
        for corner in top:
            limits.append((compute_height_above(corner, *chords[vertebra]) / width, 0.15, 1.8))
            limits.append((compute_height_above(corner, *chords[above]) / width, -1.0, 0.2))
    within = np.all([(low <= value) & (value <= high) for value, low, high in limits], axis=0)
    return ~within | np.isnan(points[..., : len(NAMES), :]).any(axis=(-1, -2))


@np.errstate(divide="ignore", invalid="ignore")
def has_swapped_sides(points: np.ndarray) -> np.ndarray:
    """Check whether the anterior and posterior names seem swapped.

    The lower borders of C3 and C4 lie further forward than their upper ones. Swapping the names
    reverses that, and mirroring or rotating the film does not.

    Args:
        points: Landmarks (..., 13 or 19, 2). Only the eight corners are read.

    Returns:
        A boolean array (...).
    """
    positions = np.moveaxis(as_complex(select_points(points, *CORNERS)), -1, 0)
    corners = dict(zip(CORNERS, positions, strict=True))
    forward = sum(position if name[3] == "a" else -position for name, position in corners.items())
    down = sum(position if name[2] == "l" else -position for name, position in corners.items())
    return np.asarray(abs(np.angle(down / forward, deg=True)) > 92)


def is_same_neck(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Check that predicted landmarks lie on the right vertebrae.

    Args:
        true, predicted: Landmarks (cases, 13 or 19, 2) in pixels; NaN where unknown.

    Returns:
        A boolean array (cases,), true where every vertebra's mean offset is under a third of the
        distance from C3 to C4.
    """
    true = np.ma.masked_invalid(true[..., : len(NAMES), :])
    predicted = np.ma.masked_invalid(predicted[..., : len(NAMES), :])
    vertebrae = slice(0, 3), slice(3, 8), slice(8, 13)
    pitch = np.hypot(*(true[..., 8:, :] - true[..., 3:8, :]).mean(axis=-2).T)
    offsets = [np.hypot(*(predicted - true)[..., part, :].mean(axis=-2).T) for part in vertebrae]
    return np.ma.filled(np.ma.stack(offsets).max(axis=0) < pitch / 3, False)
