"""The resolutions that JPEG, PNG, BMP, TIFF, WebP, JPEG 2000 and GIF declare."""

import math
import re
import struct
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image

from cvmlib.data.aspect_ratio import MAX_ASPECT_RATIO, SQUARE, AspectRatio, resolve_aspect_ratio
from cvmlib.data.pixels import translate_decoder_errors
from cvmlib.errors import InputError

#: Resolutions this close are equal but for rounding, such as 2834 and 2835 pixels per metre.
ROUNDING_TOLERANCE = 0.002
#: The keys of Pillow's `info` that hold a resolution, in order of precedence.
INFO_KEYS = ("jfif_density", "aspect", "resolution", "dpi")


def _list_resolutions(image: Image.Image, header: bytes) -> dict[str, Any]:
    """Return each declared (horizontal, vertical) resolution by name, valid or not."""
    resolutions: dict[str, Any] = {}
    with suppress(InputError), translate_decoder_errors():
        exif = image.getexif()
        if ExifTags.Base.XResolution in exif:
            pair = exif[ExifTags.Base.XResolution], exif.get(ExifTags.Base.YResolution)
            resolutions["XResolution x YResolution"] = pair
    key = next((key for key in INFO_KEYS if key in image.info), None)
    # Without a JFIF header, Pillow derives a JPEG's `dpi` from XResolution alone.
    is_derived = key == "dpi" and resolutions and image.format != "PNG"
    if key and not is_derived:
        resolutions[f"the {image.format or 'image'} header's {key}"] = image.info[key]
    # Pillow does not parse these two.
    if image.format == "GIF" and header[12:13].strip(b"\0"):
        resolutions["the GIF pixel aspect ratio"] = 64, header[12] + 15
    if image.format == "JPEG2000" and (box := re.search(rb"\x12resd(.{10})", header, re.DOTALL)):
        y, y_divisor, x, x_divisor, y_exponent, x_exponent = struct.unpack(">4H2b", box[1])
        pair = x * y_divisor * 10**x_exponent, y * x_divisor * 10**y_exponent
        resolutions["the JPEG 2000 display resolution"] = pair
    return resolutions


def read_aspect_ratio(image: Image.Image, header: bytes = b"") -> AspectRatio:
    """Read the shape of a pixel from an image's declared resolutions.

    A resolution that is incomplete, zero or beyond MAX_ASPECT_RATIO counts as absent.

    Args:
        image: A loaded image.
        header: The start of its file, if there is one.

    Returns:
        The (height, width) of a stored pixel, before any EXIF orientation.

    Raises:
        InputError: Two declarations contradict each other.
    """
    declared = {}
    for name, pair in _list_resolutions(image, header).items():
        with suppress(TypeError, ValueError, ZeroDivisionError):
            horizontal, vertical = map(float, pair)
            if vertical > 0 and 1 / MAX_ASPECT_RATIO <= horizontal / vertical <= MAX_ASPECT_RATIO:
                declared[name] = horizontal, vertical
    aspect_ratio = resolve_aspect_ratio(declared)
    return SQUARE if math.isclose(*aspect_ratio, rel_tol=ROUNDING_TOLERANCE) else aspect_ratio
