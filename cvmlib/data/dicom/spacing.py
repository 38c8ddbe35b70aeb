"""The shape and calibrated size of a DICOM image's pixels."""

import numpy as np
from pydicom import Dataset

from cvmlib.data.aspect_ratio import MAX_ASPECT_RATIO, SQUARE, AspectRatio, resolve_aspect_ratio
from cvmlib.data.dicom.tags import get_code, get_numbers, get_value
from cvmlib.errors import InputError

#: The pixel size at the detector or scanner, which is not the patient's scale.
DETECTOR_SPACINGS = ("ImagerPixelSpacing", "NominalScannedPixelSpacing")
#: The top-level tags that define the viewer grid, in order of precedence.
VIEWER_TAGS = ("PixelSpacing", *DETECTOR_SPACINGS, "PixelAspectRatio")
#: Every spacing, in order of precedence. Two may differ, as calibration can be anisotropic.
SPACINGS = (
    "PixelSpacing",
    "ObjectPixelSpacingInCenterOfBeam",
    *DETECTOR_SPACINGS,
    "ImagePlanePixelSpacing",
    "PresentationPixelSpacing",
)
RATIOS = ("PixelAspectRatio", "PresentationPixelAspectRatio")
#: The sequences that describe the image itself, as opposed to an icon or a source image.
SEQUENCES = (
    "PerFrameFunctionalGroupsSequence",
    "SharedFunctionalGroupsSequence",
    "PixelMeasuresSequence",
    "FramePixelDataPropertiesSequence",
    "ProjectionPixelCalibrationSequence",
    "DisplayedAreaSelectionSequence",
)


def _list_items(dataset: Dataset, path: str = "") -> dict[str, Dataset]:
    """Return `dataset` and the first item of each of its nested SEQUENCES, by path."""
    items = {path: dataset}
    for keyword in SEQUENCES:
        if sequence := get_value(dataset, keyword):
            items |= _list_items(sequence[0], f"{path}{keyword}.")
    return items


def _find_pairs(items: dict[str, Dataset], *keywords: str) -> dict[str, AspectRatio]:
    """Return each positive (row spacing, column spacing) by path, in the order of `keywords`."""
    pairs = {}
    for keyword in keywords:
        for path, item in items.items():
            numbers = get_numbers(item, keyword)
            if len(numbers) in (1, 2) and min(numbers) > 0:
                pairs[path + keyword] = numbers[0], numbers[-1]
    return pairs


def read_aspect_ratios(dataset: Dataset) -> tuple[AspectRatio, AspectRatio]:
    """Read the shape of a pixel.

    Args:
        dataset: The header.

    Returns:
        The pixel's (height, width) by all tags, and by the top-level VIEWER_TAGS alone.

    Raises:
        InputError: The tags contradict each other, or exceed MAX_ASPECT_RATIO.
    """
    items = _list_items(dataset)
    candidates = (_find_pairs(items, keyword) for keyword in SPACINGS)
    spacings = next((pairs for pairs in candidates if set(pairs.values()) - {SQUARE}), {})
    declared = spacings | _find_pairs(items, *RATIOS)
    for name, (height, width) in declared.items():
        if max(height, width) > MAX_ASPECT_RATIO * min(height, width):
            raise InputError(
                f"{name} is {height:g}\\{width:g}: row and column spacing may differ "
                f"by a factor of {MAX_ASPECT_RATIO} at most"
            )
    viewer_ratio = next(iter(_find_pairs({"": dataset}, *VIEWER_TAGS).values()), SQUARE)
    return resolve_aspect_ratio(declared), viewer_ratio


def read_calibrated_spacing(dataset: Dataset) -> float | None:
    """Read the size of a pixel on the patient.

    By PS3.3 10.7.1.1, PixelSpacing is calibrated only if a calibration type is named, or if it
    differs from the detector's spacing.

    Args:
        dataset: The header.

    Returns:
        Millimetres along the pixel's shorter side, or None without a calibration.
    """
    items = _list_items(dataset)
    spacing = next(iter(_find_pairs(items, "PixelSpacing").values()), None)
    if spacing is None:
        return None
    detector_spacing = next(iter(_find_pairs(items, *DETECTOR_SPACINGS).values()), spacing)
    is_corrected = not np.allclose(spacing, detector_spacing, rtol=0.01)
    is_named = any(get_code(item, "PixelSpacingCalibrationType") for item in items.values())
    return min(spacing) if is_corrected or is_named else None
