"""Declared pixel aspect ratios, and resampling to square pixels."""

import math

import numpy as np
from PIL import Image

from cvmlib.data.pixels import check_pixel_count, normalize_intensity
from cvmlib.errors import InputError

#: A pixel's (height, width) in any unit. A resolution (horizontal, vertical) has the same ratio.
type AspectRatio = tuple[float, float]

SQUARE = (1.0, 1.0)
MAX_ASPECT_RATIO = 4
#: Encoders write these values for both axes when they do not know the resolution.
DEFAULT_RESOLUTIONS = (1, 72, 96)


def resolve_aspect_ratio(declared: dict[str, AspectRatio]) -> AspectRatio:
    """Combine a file's declarations of its pixel aspect ratio, ignoring encoders' defaults.

    Args:
        declared: Positive pairs by the name of their tag, in order of precedence.

    Returns:
        The first pair that is not a default, or SQUARE.

    Raises:
        InputError: Two declarations differ by more than 1%.
    """
    explicit = {
        name: (height, width)
        for name, (height, width) in declared.items()
        if height != width or round(height, 1) not in DEFAULT_RESOLUTIONS
    }
    ratios = [height / width for height, width in explicit.values()]
    if ratios and not math.isclose(min(ratios), max(ratios), rel_tol=0.01):
        values = ", ".join(f"{name} is {a:g} x {b:g}" for name, (a, b) in explicit.items())
        raise InputError(f"the pixel aspect ratios contradict each other: {values}")
    return next(iter(explicit.values()), SQUARE)


def resample_to_square(pixels: np.ndarray, aspect_ratio: AspectRatio) -> np.ndarray:
    """Enlarge the coarser axis of an image so that its pixels are square.

    Args:
        pixels: uint8 (rows, columns).
        aspect_ratio: The (height, width) of one pixel.

    Returns:
        The resampled uint8 image, or `pixels` itself if its size does not change.

    Raises:
        InputError: The result would exceed the pixel limit.
    """
    (rows, columns), (height, width), side = pixels.shape, aspect_ratio, min(aspect_ratio)
    size = round(columns * width / side), round(rows * height / side)
    if size == (columns, rows):
        return pixels
    check_pixel_count(*size)
    resized = Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC)
    return normalize_intensity(np.asarray(resized))
