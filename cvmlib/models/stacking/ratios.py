"""The paper's four features from the eight corners of C3 and C4, and its AER average."""

import numpy as np

from cvmlib.anatomy.landmarks import CORNERS, as_complex, select_points
from cvmlib.models.common.base import check_option
from cvmlib.models.common.inputs import Cases, get_landmarks, to_table

FEATURES = ("C3", "C4", "SumC3C4", "C3C4")
#: The paper scales every film to this width, in pixels, before AER shifts a corner.
FILM_WIDTH = 2000
#: The lower border of C3 or C4 on such a film, in pixels: the median of the ISBI 2015 films.
LOWER_BORDER_PIXELS = 128


def _get_corners(points: np.ndarray) -> np.ndarray:
    """Return (..., vertebra, corner) as x + iy, in the order up, ua, la, lp."""
    return as_complex(select_points(points, *CORNERS)).reshape(*points.shape[:-2], 2, 4)


@np.errstate(divide="ignore", invalid="ignore")
def _compute_height_ratio(corners: np.ndarray, length: str) -> np.ndarray:
    up, ua, la, lp = np.moveaxis(corners, -1, 0)
    lengths = {"lower border": la - lp, "mid-body": (ua + la - up - lp) / 2}
    check_option("length", length, lengths)
    return abs(ua - la) / abs(lengths[length])


def compute_ratios(points: np.ndarray, *, length: str = "lower border") -> np.ndarray:
    """Compute the anterior height of C3 and of C4 over its anteroposterior length.

    Args:
        points: Landmarks (..., 13 or 19, 2).
        length: Where the length is measured: "lower border" or "mid-body".

    Returns:
        The ratios C3 and C4, (..., 2).
    """
    return _compute_height_ratio(_get_corners(points), length)


def compute_aer_ratios(
    points: np.ndarray,
    *,
    film_widths: np.ndarray | None = None,
    repeats: int = 1000,
    length: str = "lower border",
) -> np.ndarray:
    """Apply auto error reduction (AER): average the ratios over random shifts of the corners.

    Each corner moves by 1 to 4 pixels in x and in y, on a film scaled to FILM_WIDTH. Every case
    gets the same shifts, so that its ratios do not depend on the other cases.

    Args:
        points: Landmarks (cases, 13 or 19, 2), in pixels.
        film_widths: Each film's width in pixels, (cases,). Without it, the vertebrae set the scale.
        repeats: The number of shifts.
        length: As for `compute_ratios`.

    Returns:
        The mean ratios C3 and C4, (cases, 2).
    """
    corners = _get_corners(points)
    if film_widths is None:
        scales = abs(corners[..., 2] - corners[..., 3]).mean(axis=-1) / LOWER_BORDER_PIXELS
    else:
        scales = film_widths / FILM_WIDTH
    steps = np.random.default_rng(0).choice([-4, -3, -2, -1, 1, 2, 3, 4], (repeats, 2, 4, 2))
    shifts = as_complex(steps)
    shifted = (case + scale * shifts for case, scale in zip(corners, scales, strict=True))
    return np.array([_compute_height_ratio(case, length).mean(axis=0) for case in shifted])


def compute_features(ratios: np.ndarray) -> np.ndarray:
    """Append their sum and product to the ratios C3 and C4 (..., 2), giving FEATURES (..., 4)."""
    c3, c4 = np.moveaxis(ratios, -1, 0)
    return np.stack([c3, c4, c3 + c4, c3 * c4], axis=-1)


def compute_case_features(X: Cases, *, length: str, aer_repeats: int) -> np.ndarray:
    """Compute the FEATURES (cases, 4) of a table or array of landmarks; see `Stacking`."""
    points, table = get_landmarks(X), to_table(X)
    if not aer_repeats:
        return compute_features(compute_ratios(points, length=length))
    widths = table["width"].to_numpy(float) if "width" in table else None
    ratios = compute_aer_ratios(points, film_widths=widths, repeats=aer_repeats, length=length)
    return compute_features(ratios)
