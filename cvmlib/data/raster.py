"""Reading films from the formats that Pillow decodes, from PIL images and from arrays."""

from contextlib import suppress
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, ImageSequence

from cvmlib.data.aspect_ratio import resample_to_square
from cvmlib.data.film import Film
from cvmlib.data.pixels import (
    check_pixel_count,
    compute_luminance,
    normalize_intensity,
    translate_decoder_errors,
)
from cvmlib.data.resolution import read_aspect_ratio
from cvmlib.errors import InputError

FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "JPEG2000", "WEBP", "GIF")
#: Pillow keeps only the high bytes of 16-bit colour. The opposite byte order gives the low ones.
OPPOSITE_ORDER = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if np.little_endian else ";16L"}
Tag = ExifTags.Base


def _read_low_bytes(stream: BinaryIO, raw_mode: str) -> np.ndarray:
    """Return the low bytes of a 16-bit colour or grey-and-alpha file, (rows, columns, 3)."""
    is_grey = raw_mode.startswith("LA")
    mode = "RGBA" if is_grey else raw_mode[:-4] + OPPOSITE_ORDER[raw_mode[-4:]]
    with Image.open(stream, formats=FORMATS) as image:
        image.tile = [
            tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
            for tile in image.tile
        ]
        return np.asarray(image)[..., [1, 1, 1] if is_grey else [0, 1, 2]]


def _has_multiple_pages(image: ImageFile.ImageFile) -> bool:
    """Return whether the file holds more than one image, not counting previews."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    width = image.width
    has_more = any(page.tell() and 2 * page.width > width for page in ImageSequence.Iterator(image))
    image.seek(0)
    return has_more


def _get_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, 1 to 8; 1 if it is absent or malformed."""
    with suppress(InputError), translate_decoder_errors():
        if (orientation := image.getexif().get(Tag.Orientation, 1)) in range(1, 9):
            return int(orientation)
    return 1


def _convert_to_grey(image: Image.Image, stored: np.ndarray | None = None) -> np.ndarray:
    """Return a loaded image as uint8. `stored` replaces grey values that Pillow truncates."""
    if image.mode[0] in "IF":
        # Pillow applies TIFF's WhiteIsZero up to 8 bits only.
        is_inverted = getattr(image, "tag_v2", {}).get(Tag.PhotometricInterpretation) == 0
        return normalize_intensity(np.asarray(image), np.negative if is_inverted else None)
    if stored is None:
        stored = np.asarray(image if image.mode == "L" else image.convert("L"))
    if image.has_transparency_data:
        alpha = np.asarray(image.convert("RGBA").getchannel("A"))
        if alpha.min() < alpha.max():  # composite on black
            stored = (stored * alpha.astype(np.uint32) // 255).astype(stored.dtype)
    return normalize_intensity(stored)


def _load_image(image: Image.Image, error_message: str) -> int:
    """Decode an image's pixels, and return its EXIF orientation."""
    with translate_decoder_errors(error_message):
        # Loading a TIFF applies and removes the tag. Reading a PNG's tags first hides corruption.
        tiff_orientation = _get_orientation(image) if image.format == "TIFF" else 0
        image.load()
    return tiff_orientation or _get_orientation(image)


def _create_film(image: Image.Image, grey: np.ndarray, orientation: int, header: bytes) -> Film:
    """Make the `grey` pixels of a loaded image upright and square."""
    if _get_orientation(image) != 1:
        oriented = Image.fromarray(grey)
        oriented.getexif()[Tag.Orientation] = orientation
        grey = np.asarray(ImageOps.exif_transpose(oriented))
    height, width = read_aspect_ratio(image, header)
    # Only its width shows that a TIFF was transposed when the caller loaded it.
    stored_width = getattr(image, "tag_v2", {}).get(Tag.ImageWidth, image.width)
    is_transposed = orientation >= 5 or stored_width != image.width
    pixels = resample_to_square(grey, (width, height) if is_transposed else (height, width))
    resampled_from = None if pixels is grey else (grey.shape[1], grey.shape[0])
    return Film(pixels, grey, orientation=orientation, resampled_from=resampled_from)


def read_raster_file(stream: BinaryIO, header: bytes) -> Film:
    """Read a file in one of FORMATS.

    Args:
        stream: The seekable file.
        header: Its first bytes.

    Returns:
        The film.

    Raises:
        InputError: The file is too large, corrupt or contradictory, or holds several images.
        PIL.UnidentifiedImageError: The file is in none of FORMATS.
    """
    with translate_decoder_errors():
        image = Image.open(stream, formats=FORMATS)
    check_pixel_count(*image.size)
    with translate_decoder_errors():
        has_multiple_pages = _has_multiple_pages(image)
    if has_multiple_pages:
        raise InputError("the file holds several pictures: export the one film")
    image.draft("L", None)  # decode only the luminance channel of a colour JPEG
    tags = getattr(image, "tag_v2", {})
    if tags.get(Tag.PlanarConfiguration) == 2 and tags.get(Tag.BitsPerSample, ())[:2] == (16, 16):
        raise InputError("16-bit colour TIFF in separate planes is not read: export it as grey")
    arguments = image.tile[0].args if image.tile else ""
    raw_mode = str(arguments[0] if isinstance(arguments, tuple) else arguments)
    orientation = _load_image(image, "the file is damaged or cut short")
    stored = None
    if image.mode in ("RGB", "RGBA") and raw_mode[-4:] in OPPOSITE_ORDER:
        high_bytes = np.asarray(image)[..., :3].astype(np.uint16)
        stored = compute_luminance(high_bytes << 8 | _read_low_bytes(stream, raw_mode))
    return _create_film(image, _convert_to_grey(image, stored), orientation, header)


def read_pil_image(image: Image.Image) -> Film:
    """Read a PIL image, with the orientation and resolution that its metadata declares.

    Args:
        image: An image of any mode. It is loaded, and otherwise not modified.

    Returns:
        The film.

    Raises:
        InputError: The image is too large, cannot be loaded, or has contradictory resolutions.
    """
    check_pixel_count(*image.size)
    message = "the PIL image cannot be loaded: its file is closed or cut short"
    orientation = _load_image(image, message)
    return _create_film(image, _convert_to_grey(image), orientation, b"")


def read_array(array: np.ndarray) -> Film:
    """Read an array, whose pixels are taken to be square.

    Args:
        array: Numbers of any type: grey (rows, columns), or RGB or RGBA with channels last.

    Returns:
        The film. The pixels of a film that was already read are not copied.

    Raises:
        InputError: The array has another shape or type, is too large, or holds no finite number.
    """
    stored = np.asarray(array).squeeze()
    has_image_shape = stored.ndim >= 2 and stored.shape[2:] in ((), (3,), (4,))
    if stored.dtype.kind not in "buif" or not has_image_shape:
        raise InputError(
            "the array must hold numbers of shape (rows, columns) or (rows, columns, 3 or 4), "
            f"got {array.dtype} of shape {array.shape}"
        )
    check_pixel_count(stored.shape[1], stored.shape[0])
    if not stored.size or (stored.dtype.kind == "f" and not np.isfinite(stored).any()):
        raise InputError("the array holds no numbers")
    if stored.dtype == bool:
        stored = stored.astype(np.uint8)
    if stored.ndim == 2:
        pixels = normalize_intensity(stored)
    elif stored.dtype == np.uint8:
        pixels = _convert_to_grey(Image.fromarray(stored))
    else:
        pixels = normalize_intensity(compute_luminance(stored[..., :3]))
    return Film(pixels, pixels)
