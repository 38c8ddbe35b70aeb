"""Converting written landmarks to a film's pixel grid, and validating them."""

import math

import numpy as np

from cvmlib.anatomy.landmarks import CORNERS, NAMES, NAMES_19, select_points
from cvmlib.anatomy.plausibility import has_swapped_sides, is_implausible_shape
from cvmlib.clinic.cases import Annotation, Case
from cvmlib.clinic.corrections import Correction
from cvmlib.clinic.films import FilmSummary
from cvmlib.clinic.findings import Findings, format_names
from cvmlib.data.film import rescale_points
from cvmlib.errors import InputError

#: C3 and C4 span a tenth or more of a film's shorter side. Millimetres read as pixels span less.
MIN_RELATIVE_SPAN = 0.05


def apply_orientation(points: np.ndarray, film: FilmSummary) -> np.ndarray:
    """Move points (n, 2) on the stored image as its EXIF orientation moves the pixels."""
    points = points[:, ::-1] if film.orientation >= 5 else points
    is_mirrored = [film.orientation in (2, 3, 6, 7), film.orientation in (3, 4, 7, 8)]
    return np.where(is_mirrored, np.subtract(film.viewer_size, 1) - points, points)


def _compute_tilt(points: np.ndarray) -> float:
    """Return the degrees between straight down and C3 to C4; NaN without their corners."""
    across, down = (select_points(points, *CORNERS[4:]) - select_points(points, *CORNERS[:4])).mean(
        axis=0
    )
    return abs(math.degrees(math.atan2(across, down)))


def convert_to_viewer(annotation: Annotation, film: FilmSummary | None) -> np.ndarray:
    """Return one source's points on the film as a viewer shows it.

    Returns:
        (19, 2) in pixels, NaN where unknown. They are as written if either size is unknown.

    Raises:
        InputError: The points are not in pixels, or were placed on an image that is not the film,
            a resized copy of it or its stored form.
    """
    points = np.array([annotation.points.get(name, (np.nan, np.nan)) for name in NAMES_19], float)
    if film and annotation.non_pixel_heading:
        raise InputError(f"{annotation.non_pixel_heading!r} is not in pixels: convert the column")
    if not (film and annotation.size):
        return points
    (width, height), viewer_size = annotation.size, film.viewer_size
    if min(width, height) > 0:
        for size in filter(None, (viewer_size, film.size, film.resampled_from)):
            if math.isclose(size[0] / size[1], width / height, rel_tol=0.005):
                return rescale_points(points, annotation.size, viewer_size)
        is_transposed = math.isclose(viewer_size[0] / viewer_size[1], height / width, rel_tol=0.005)
        if film.orientation >= 5 and is_transposed:
            stored_points = rescale_points(points, annotation.size, viewer_size[::-1])
            return apply_orientation(stored_points, film)
    raise InputError(
        f"the landmarks were placed on an image of {width:g} x {height:g} pixels, and the film has "
        f"{viewer_size[0]} x {viewer_size[1]}: it was cropped or rotated since"
    )


def _merge_annotations(case: Case, film: FilmSummary | None, findings: Findings) -> np.ndarray:
    """Return the points (19, 2) of all a case's sources. A disagreement is an error."""
    points = np.full((len(NAMES_19), 2), np.nan)
    for annotation in case.annotations:
        with findings.catch_errors(annotation.location):
            new_points = convert_to_viewer(annotation, film)
            if differing := np.compress(np.hypot(*(new_points - points).T) > 1, NAMES_19).tolist():
                raise InputError(
                    f"it conflicts with {case.annotations[0].location} in {format_names(differing)}"
                )
            points = np.where(np.isnan(points), new_points, points)
    return points


def _orient_points(
    points: np.ndarray, case: Case, film: FilmSummary, findings: Findings
) -> np.ndarray:
    """Rotate points that were placed on the stored image, and warn where the grid is unknown."""
    tilt, rotated = _compute_tilt(points), apply_orientation(points, film)
    if film.orientation > 2 and tilt > 55 and _compute_tilt(rotated) < 45:
        findings.warn(
            case.location, "its landmarks ignore the film's EXIF rotation, and are rotated"
        )
        return rotated
    is_resampled = film.resampled_from and film.viewer_size == film.size
    if (film.orientation > 1 or is_resampled) and not all(
        source.size for source in case.annotations
    ):
        change = "made square" if is_resampled else "rotated by its EXIF tag"
        size = "{} x {} pixels".format(*film.viewer_size)
        findings.warn(
            case.location, f"its landmarks are taken to be on the film as {change}, {size}"
        )
    elif tilt > 70:
        findings.warn(case.location, "by its landmarks C4 is not below C3: are x and y swapped?")
    return points


def _check_extent(points: np.ndarray, film: FilmSummary) -> None:
    """Raise InputError if points (19, 2) are outside the film, or too close to be in pixels."""
    size = "{} x {} pixels".format(*film.viewer_size)
    is_outside = ((points < -1) | (points > film.viewer_size)).any(axis=1)
    if outside := np.compress(is_outside, NAMES_19).tolist():
        raise InputError(f"landmarks lie outside the film's {size}: {format_names(outside)}")
    known = points[~np.isnan(points[:, 0])]
    min_span = MIN_RELATIVE_SPAN * min(film.viewer_size) if len(known) >= len(CORNERS) else 2
    if len(known) > 2 and (span := np.ptp(known, axis=0).max()) < min_span:
        expected = "expected pixels, not fractions or millimetres"
        raise InputError(f"its landmarks span only {span:.3g} of the film's {size}: {expected}")


def resolve_landmarks(
    case: Case, film: FilmSummary | None, correction: Correction | None, findings: Findings
) -> np.ndarray:
    """Combine and validate a case's landmarks.

    Args:
        case: Its annotations must agree with each other.
        film: Its film, if it has a readable one.
        correction: The points that a user moved replace the others. A model's are not taken.
        findings: Receives errors, and warnings of implausible shapes.

    Returns:
        (19, 2) on the film's square pixels, or as written without a film; NaN where unknown.
    """
    points = _merge_annotations(case, film, findings)
    if film:
        if case.annotations:
            points = _orient_points(points, case, film, findings)
        with findings.catch_errors(case.location):
            if correction:
                size = correction.width, correction.height
                moved = convert_to_viewer(Annotation("", correction.corrected(), size), film)
                points = np.where(np.isnan(moved), points, moved)
            _check_extent(points, film)
        points = rescale_points(points, film.viewer_size, film.size)
    absent = np.compress(np.isnan(points[: len(NAMES), 0]), NAMES).tolist()
    if not absent and is_implausible_shape(points):
        findings.warn(case.location, "its landmarks make an impossible shape: are two swapped?")
    elif has_swapped_sides(points):
        findings.warn(case.location, "its vertebrae lean back: are anterior and posterior swapped?")
    if (
        absent
        and case.annotations
        and set(absent) != set(NAMES) - set(CORNERS)
        and not case.has_error
    ):
        findings.warn(case.location, f"it lacks the landmarks {format_names(absent)}")
    return points
