"""The description of C2 to C4 that the shape stager reads."""

import numpy as np

from cvmlib.anatomy.landmarks import NAMES
from cvmlib.anatomy.measurements import compute_height_above, get_lower_borders, get_named_points

_BODY = (
    *("concavity", "front_height", "back_height", "middle_height"),
    *("top_width", "lean", "disc_front", "disc_back", "disc_middle"),
)
FEATURES = (
    "C2_concavity",
    *(f"{vertebra}_{name}" for vertebra in ("C3", "C4") for name in _BODY),
    *("C2_width", "C4_width"),
)


@np.errstate(divide="ignore", invalid="ignore")
def compute_shape_features(points: np.ndarray) -> np.ndarray:
    """Compute the shape features.

    Args:
        points: Landmarks (..., 13 or 19, 2). Only the first 13 are read.

    Returns:
        FEATURES (..., 21): lengths as fractions of the three lower borders' mean width.
    """
    named = get_named_points(points[..., : len(NAMES), :])
    borders = get_lower_borders(named)
    widths = {body: abs(front - back) for body, (back, _, front) in borders.items()}
    back, deepest, front = borders["C2"]
    lengths = [compute_height_above(deepest, back, front)]
    for body, above in (("C3", "C2"), ("C4", "C3")):
        back, deepest, front = borders[body]
        disc_back, disc_middle, disc_front = borders[above]
        up, ua, um = named[f"{body}up"], named[f"{body}ua"], named[f"{body}um"]
        lengths += [compute_height_above(point, back, front) for point in (deepest, ua, up)]
        lean = ((um - (back + front) / 2) / (front - back)).real * widths[body]
        lengths += [abs(um - deepest), abs(ua - up), lean]
        lengths += [compute_height_above(p, up, ua) for p in (disc_front, disc_back, disc_middle)]
    lengths += [widths["C2"], widths["C4"]]
    return np.stack(lengths, axis=-1) / np.expand_dims(sum(widths.values()) / 3, -1)
