"""CVnet's regions: the centres of the three vertebrae, and a rotated square around each."""

import numpy as np

from cvmlib.anatomy.landmarks import NAMES_19, as_complex, as_points, compute_centers
from cvmlib.regions.frames import Frame

#: Each vertebra's indices among the 19 points.
VERTEBRAE = {
    vertebra: [row for row, name in enumerate(NAMES_19) if name.startswith(vertebra)]
    for vertebra in ("C2", "C3", "C4")
}
#: How far C2's centre lies above the middle of its lower chord, in C3 to C4 distances.
C2_OFFSET = 0.4


def compute_body_centers(points: np.ndarray) -> np.ndarray:
    """Compute C2_c, C3_c and C4_c (..., 3, 2) from landmarks (..., 13 or 19, 2)."""
    centers = compute_centers(points)
    centers[..., 0, :] += C2_OFFSET * (centers[..., 1, :] - centers[..., 2, :])
    return centers


def compute_regions(centers: np.ndarray, side: float, *, mirrored: bool = False) -> list[Frame]:
    """Compute the square region of each vertebra, aligned with the line from C2 to C4.

    Args:
        centers: The centres of C2, C3 and C4, (3, 2), in pixels.
        side: The squares' side, in C3 to C4 distances.
        mirrored: Whether the film faces left.

    Returns:
        The frames of C2, C3 and C4.
    """
    c2, c3, c4 = as_complex(centers).tolist()
    down = side * max(abs(c4 - c3), 1) * np.exp(1j * np.angle(c4 - c2))
    return [Frame(centre, down, mirrored) for centre in (c2, c3, c4)]


def compute_views(centers: np.ndarray, side: float) -> np.ndarray:
    """Compute the regions of `centers` (necks, 3, 2) as a regressor's views (3, necks, 4)."""
    pairs = [
        [(frame.centre, frame.down / 2j) for frame in compute_regions(neck, side)]
        for neck in centers
    ]
    return as_points(np.array(pairs)).reshape(len(centers), 3, 4).swapaxes(0, 1)
