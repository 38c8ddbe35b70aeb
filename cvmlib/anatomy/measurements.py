"""Angles and ratios of the vertebrae. None depends on position, size, tilt or facing."""

import numpy as np

from cvmlib.anatomy.landmarks import NAMES_19, add_midpoints, as_complex, orient_facing_right

MEASUREMENTS = {
    "C2_concavity": "C2 lower border concavity (degrees)",
    "C3_concavity": "C3 lower border concavity (degrees)",
    "C4_concavity": "C4 lower border concavity (degrees)",
    "C3_height_width": "C3 height / width",
    "C4_height_width": "C4 height / width",
    "C3_front_back": "C3 anterior / posterior height",
    "C4_front_back": "C4 anterior / posterior height",
}


def get_named_points(points: np.ndarray) -> dict[str, np.ndarray]:
    """Return all 19 points of (..., 13 or 19, 2) by name, as x + iy, facing right."""
    numbers = as_complex(orient_facing_right(add_midpoints(points)))
    return dict(zip(NAMES_19, np.moveaxis(numbers, -1, 0), strict=True))


def get_lower_borders(named: dict[str, np.ndarray]) -> dict[str, list[np.ndarray]]:
    """Return each vertebra's posterior, deepest and anterior point, from `get_named_points`."""
    prefixes = {"C2": "C2", "C3": "C3l", "C4": "C4l"}
    return {body: [named[prefix + end] for end in "pda"] for body, prefix in prefixes.items()}


def compute_concavity_angle(
    posterior: np.ndarray, deepest: np.ndarray, anterior: np.ndarray
) -> np.ndarray:
    """Compute the concavity of a vertebral body's lower border.

    Args:
        posterior, deepest, anterior: The border's landmarks as x + iy, with the face to the right.

    Returns:
        Degrees between the chord and the line to `deepest`; negative when the border is convex.
    """
    return np.angle((anterior - posterior) * (deepest - posterior).conj(), deg=True)


def compute_height_above(
    point: np.ndarray, posterior: np.ndarray, anterior: np.ndarray
) -> np.ndarray:
    """Compute the signed distance of a point from a chord.

    Args:
        point, posterior, anterior: The point and the chord's ends as x + iy, facing right.

    Returns:
        The distance in the points' units; negative below the chord.
    """
    chord = anterior - posterior
    return (chord * (point - posterior).conj()).imag / abs(chord)


@np.errstate(divide="ignore", invalid="ignore")
def compute_measurements(points: np.ndarray) -> np.ndarray:
    """Compute CVnet's seven measurements.

    Args:
        points: Landmarks (..., 13 or 19, 2), facing either way.

    Returns:
        Three angles in degrees and four ratios, (..., 7), in the order of MEASUREMENTS. A
        measurement is NaN if one of its points is.
    """
    named = get_named_points(points)
    borders = get_lower_borders(named)
    angles = [compute_concavity_angle(*border) for border in borders.values()]
    proportions, tapers = [], []
    for body in ("C3", "C4"):
        chord = named[f"{body}lp"], named[f"{body}la"]
        height = abs(named[f"{body}um"] - sum(chord) / 2)
        proportions.append(height / abs(named[f"{body}am"] - named[f"{body}pm"]))
        anterior_height = compute_height_above(named[f"{body}ua"], *chord)
        tapers.append(anterior_height / compute_height_above(named[f"{body}up"], *chord))
    return np.stack([*angles, *proportions, *tapers], axis=-1)
