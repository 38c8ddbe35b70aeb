"""Named points on C2 to C4.

Points are arrays (..., n, 2) of x, y in pixels of the image as a viewer shows it, with (0, 0) at
the centre of the top left pixel and NaN for an unknown point. In a name, u is upper, l lower,
p posterior, a anterior, d the deepest point of the lower border and m the middle of a side.
"""

import numpy as np

NAMES = (
    *("C2p", "C2d", "C2a"),
    *("C3up", "C3ua", "C3lp", "C3ld", "C3la"),
    *("C4up", "C4ua", "C4lp", "C4ld", "C4la"),
)
MIDPOINTS = {
    f"{vertebra}{side}": (f"{vertebra}{first}", f"{vertebra}{second}")
    for vertebra in ("C3", "C4")
    for side, first, second in (("um", "up", "ua"), ("pm", "up", "lp"), ("am", "ua", "la"))
}
NAMES_19 = (*NAMES, *MIDPOINTS)
CORNERS = tuple(f"{v}{corner}" for v in ("C3", "C4") for corner in ("up", "ua", "la", "lp"))
OUTLINES = (
    ("C2p", "C2d", "C2a"),
    ("C3up", "C3ua", "C3la", "C3ld", "C3lp", "C3up"),
    ("C4up", "C4ua", "C4la", "C4ld", "C4lp", "C4up"),
)
COLUMNS = tuple(f"{name}_{axis}" for name in NAMES for axis in "xy")


def select_points(points: np.ndarray, *names: str) -> np.ndarray:
    """Select the points with these `names` from (..., 13 or 19, 2), as (..., len(names), 2)."""
    return points[..., [NAMES_19.index(name) for name in names], :]


def as_complex(points: np.ndarray) -> np.ndarray:
    """Convert points (..., 2) to complex x + iy, (...)."""
    return points[..., 0] + 1j * points[..., 1]


def as_points(values: np.ndarray) -> np.ndarray:
    """Convert complex x + iy, (...), to points (..., 2)."""
    return np.stack([values.real, values.imag], axis=-1)


def add_midpoints(points: np.ndarray) -> np.ndarray:
    """Extend points (..., 13 or 19, 2) to 19, deriving each unknown side midpoint from corners."""
    derived = np.stack(
        [select_points(points, *ends).mean(axis=-2) for ends in MIDPOINTS.values()], axis=-2
    )
    if points.shape[-2] == len(NAMES_19):
        given = points[..., len(NAMES) :, :]
        derived = np.where(np.isnan(given), derived, given)
    return np.concatenate([points[..., : len(NAMES), :], derived], axis=-2)


def compute_centers(points: np.ndarray) -> np.ndarray:
    """Compute the middle of C2's lower chord and the centres of C3 and C4, (..., 3, 2)."""
    groups = (("C2p", "C2a"), CORNERS[:4], CORNERS[4:])
    return np.stack([select_points(points, *names).mean(axis=-2) for names in groups], axis=-2)


def is_facing_left(points: np.ndarray) -> np.ndarray:
    """Return whether each neck (..., 13 or 19, 2) faces left when upright, from its 8 corners."""
    corners = as_complex(select_points(points, *CORNERS))
    forward = corners[..., [1, 2, 5, 6]].sum(axis=-1) - corners[..., [0, 3, 4, 7]].sum(axis=-1)
    down = corners[..., 4:].sum(axis=-1) - corners[..., :4].sum(axis=-1)
    return (forward.conj() * down).imag < 0


def orient_facing_right(points: np.ndarray) -> np.ndarray:
    """Mirror about x = 0 those necks (..., 13 or 19, 2) that face left."""
    return np.where(is_facing_left(points)[..., None, None], points * [-1, 1], points)
