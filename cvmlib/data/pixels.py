"""Conversion of stored values of any bit depth to 8-bit grey."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image

from cvmlib.errors import InputError

#: A digital cephalogram has 3 to 10 million pixels, and a film scanned at 600 dpi 29 million.
MAX_PIXEL_COUNT = 80_000_000
TOO_LARGE = f"the image is larger than the limit of {MAX_PIXEL_COUNT // 10**6} million pixels"
#: Pillow's luminance weights, in units of 2**-16.
RGB_WEIGHTS = (19595, 38470, 7471)


def check_pixel_count(width: int, height: int) -> None:
    """Raise InputError if `width` x `height` exceeds MAX_PIXEL_COUNT."""
    if width * height > MAX_PIXEL_COUNT:
        raise InputError(f"{TOO_LARGE}: it has {width} x {height}")


@contextmanager
def translate_decoder_errors(message: str = "the file is damaged or cut short") -> Iterator[None]:
    """Raise InputError(`message`) if the block fails. It must hold only a decoder's own calls."""
    try:
        yield
    except Image.DecompressionBombError, Image.UnidentifiedImageError, ImportError, MemoryError:
        raise
    except Exception:  # decoders raise every exception type on corrupt data
        raise InputError(message) from None


def compute_luminance(colours: np.ndarray) -> np.ndarray:
    """Convert RGB to grey with Pillow's weights.

    Args:
        colours: (..., 3) of any numeric type.

    Returns:
        Grey values (...). Unsigned integers keep their type, and equal channels keep their value.
    """
    if colours.dtype.kind != "u":
        return colours @ (np.array(RGB_WEIGHTS) / 2**16)
    sum_type = np.uint32 if colours.itemsize <= 2 else np.uint64
    total = np.full(colours.shape[:-1], 1 << 15, sum_type)
    for channel, weight in enumerate(RGB_WEIGHTS):
        total += colours[..., channel] * sum_type(weight)
    return (total >> 16).astype(colours.dtype)


def _scale_to_uint8(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map `low` to 0 and `high` to 255."""
    scaled = (values - low) * 255.0 / (high - low)
    # Rounding twice makes exact halves round alike at any input scale.
    return np.rint(scaled.round(6)).clip(0, 255).astype(np.uint8)


def _clip_outliers(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Clip those of the sorted distinct `levels` that lie far outside the film's own range.

    A hot pixel, a border or a label at 65,535 would otherwise leave a 12-bit film black.
    """
    if len(levels) < 8:
        return levels
    if (levels == levels.round()).all() and abs(levels).max() < 2**53:
        steps = np.diff(levels).astype(np.int64)
        if steps.sum() <= 255 * np.gcd.reduce(steps):
            return levels  # 8-bit data, however it is stored
    cumulative_fraction = np.cumsum(counts[1:-1]) / counts[1:-1].sum()
    low, high = levels[1:-1][np.searchsorted(cumulative_fraction, [0.01, 0.99])]
    inliers = levels[(levels >= 2 * low - high) & (levels <= 2 * high - low)]
    return levels.clip(inliers[0], inliers[-1]) if high > low else levels


def normalize_intensity(
    stored: np.ndarray, display: Callable[[np.ndarray], np.ndarray] | None = None
) -> np.ndarray:
    """Scale an image to span 0 to 255, after clipping the outliers of data deeper than 8 bits.

    Args:
        stored: (rows, columns) of any numeric type. NaN and infinity count as the minimum.
        display: Maps stored values to brightness. It is called once, on the distinct values.

    Returns:
        uint8 (rows, columns). A uint8 image that needs no change is returned itself.
    """
    if stored.dtype == np.uint8 and display is None:
        low, high = int(stored.min()), int(stored.max())
        if high - low in (0, 255):
            return stored
        lut = _scale_to_uint8(np.arange(256), low, high)
        return np.asarray(Image.fromarray(stored).point(lut.tolist()))
    if stored.dtype.kind in "iu" and stored.dtype.itemsize <= 2:
        minimum = int(stored.min())
        indices: np.ndarray = stored.astype(np.uint16) - np.uint16(minimum % 65536)
        counts = np.zeros(65536, np.intp)
        for start in range(0, len(indices), 256):  # bincount converts its input to 64 bits
            counts += np.bincount(indices[start : start + 256].ravel(), minlength=65536)
        levels = np.arange(65536.0) + minimum
    else:
        is_finite = np.isfinite(stored)
        stored = np.where(is_finite, stored, stored[is_finite].min())
        levels = np.unique(stored)
        indices = np.searchsorted(levels, stored)
        counts = np.bincount(indices.ravel())
    is_used = counts > 0
    brightness = _clip_outliers(levels[is_used].astype(float), counts[is_used])
    brightness = brightness if display is None else display(brightness)
    lut = np.zeros(len(levels), np.uint8)
    if brightness.max() > brightness.min():
        lut[is_used] = _scale_to_uint8(brightness, brightness.min(), brightness.max())
    # `take` converts its indices to 64 bits, so blocks bound the memory.
    return np.concatenate([lut.take(block) for block in np.array_split(indices, 32)])
