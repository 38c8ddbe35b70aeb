"""Checks that a DICOM header agrees with its pixel data. Each refusal names the tags."""

import struct

import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels.utils import get_expected_length

from cvmlib.data.dicom.tags import get_value
from cvmlib.errors import InputError

LAYOUT_TAGS = ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated")
#: The start-of-frame markers of baseline, extended, progressive and lossless JPEG, and of JPEG-LS.
JPEG_FRAME_MARKERS = (0xC0, 0xC1, 0xC2, 0xC3, 0xF7)
JPEG2000_SIGNATURE = b"\xff\x4f\xff\x51"
#: The fraction of the pixels that may wrap around: a few hot pixels do not reject a film.
MAX_WRAPPED_FRACTION = 0.001
#: A narrower image is too small for statistics of its rows.
MIN_FILM_SIDE = 200


def format_tags(dataset: Dataset, *keywords: str) -> str:
    """Return the tags with their values, such as "Rows 48, Columns 40"."""
    return ", ".join(f"{keyword} {get_value(dataset, keyword)}" for keyword in keywords)


def check_native_length(image: Dataset, byte_count: int) -> None:
    """Refuse uncompressed data that is too short, or has a row or a column to spare.

    Args:
        image: A dataset with the LAYOUT_TAGS.
        byte_count: The length of its pixel data.

    Raises:
        InputError: The length does not match the tags.
    """
    expected = get_expected_length(image)
    max_padding = max(expected // max(image.Rows, image.Columns) - 1, 1)
    if not expected <= byte_count <= expected + max_padding:
        raise InputError(
            f"the DICOM pixel data has {byte_count:,} bytes, but {format_tags(image, *LAYOUT_TAGS)}"
            f" require {expected:,}: the header is wrong, or the file is cut short"
        )


def check_rle_length(image: Dataset) -> None:
    """Refuse RLE data that has a row or a column to spare, which pydicom discards as padding.

    Args:
        image: A dataset whose RLE frame pydicom has decoded. Only its first segment is measured.

    Raises:
        InputError: The segment is longer than the tags allow.
    """
    frame = next(generate_frames(image.PixelData, number_of_frames=1))
    segment_count, offset, next_offset = struct.unpack_from("<3I", frame)
    end = next_offset if segment_count > 1 else len(frame)
    pixel_count = 0
    while offset < end - 1:
        if (control := frame[offset]) < 128:  # a literal run
            pixel_count += control + 1
            offset += control + 2
        elif control > 128:  # a replicate run
            pixel_count += 257 - control
            offset += 2
        else:
            offset += 1
    if pixel_count - image.Rows * image.Columns >= max(min(image.Rows, image.Columns), 2):
        tags = format_tags(image, "Rows", "Columns")
        raise InputError(
            f"the DICOM header has {tags}, but its RLE data has {pixel_count:,} pixels"
        )


def _parse_codestream(frame: bytes) -> tuple[int, ...]:
    """Return the precision, rows, columns and samples of a JPEG, JPEG-LS or JPEG 2000 frame."""
    if not frame.startswith(b"\xff\xd8"):
        siz_offset = frame.index(JPEG2000_SIGNATURE) + 8
        right, bottom, left, top, samples, depth = struct.unpack_from(">4I16xHB", frame, siz_offset)
        return depth % 128 + 1, bottom - top, right - left, samples
    offset = 2
    while frame[offset + 1] not in JPEG_FRAME_MARKERS:
        is_fill_byte = frame[offset + 1] == 0xFF
        offset += 1 if is_fill_byte else 2 + int.from_bytes(frame[offset + 2 : offset + 4])
    return struct.unpack_from(">BHHB", frame, offset + 4)


def check_codestream(image: Dataset, frame: bytes) -> int:
    """Compare the header of a JPEG, JPEG-LS or JPEG 2000 frame with the DICOM header.

    Args:
        image: A dataset with the LAYOUT_TAGS and a transfer syntax.
        frame: Its compressed frame.

    Returns:
        The frame's precision in bits.

    Raises:
        InputError: The frame has no header, or one that contradicts a tag.
    """
    syntax = image.file_meta.TransferSyntaxUID
    try:
        precision, *sizes = _parse_codestream(frame)
    except IndexError, ValueError, struct.error:
        raise InputError(
            f"the DICOM pixel data is damaged, or is not of TransferSyntaxUID {syntax}"
        ) from None
    # The 8-bit JPEG decoder cannot fill a wider sample. The other decoders can.
    is_8_bit_jpeg = syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
    fits = precision <= image.BitsAllocated and not is_8_bit_jpeg
    sizes.append(image.BitsAllocated if fits else precision)
    for keyword, size in zip(LAYOUT_TAGS, sizes, strict=True):
        if size != image.get(keyword):
            tag = format_tags(image, keyword)
            raise InputError(f"the DICOM header has {tag}, but its compressed image has {size}")
    return precision


def mask_unused_bits(dataset: Dataset, values: np.ndarray, bit_depth: int) -> np.ndarray:
    """Clear the bits above `bit_depth`, unless they are part of the image.

    Overlays use the highest bits and labels set all bits. Image data that overflows is told from
    both by the lowest unused bit.

    Args:
        dataset: The header.
        values: The decoded integers, with their unused bits.
        bit_depth: The number of bits that the header says are used.

    Returns:
        The masked values, sign-extended if they are signed.

    Raises:
        InputError: The values need more than `bit_depth` bits.
    """
    shift = 8 * values.itemsize - bit_depth
    if shift <= 0:
        return values
    masked = values << shift >> shift
    changed = values[values != masked]
    overflow_count = np.count_nonzero(changed[~changed != 0] >> bit_depth & 1)
    has_overlay = any(
        element.tag.element == 0x0102 and element.value == bit_depth  # OverlayBitPosition
        for element in dataset[0x60000000:0x60200000]
    )
    if not has_overlay and overflow_count > MAX_WRAPPED_FRACTION * values.size:
        tags = format_tags(dataset, "BitsStored", "HighBit", "PixelRepresentation")
        raise InputError(f"the DICOM header has {tags}, but its pixel values reach {values.max()}")
    return masked


def check_signedness(dataset: Dataset, values: np.ndarray, bit_depth: int) -> None:
    """Refuse signed data that is declared unsigned, and the reverse.

    Such data wraps around: adjacent pixels lie at opposite ends of the range, and do not under the
    other interpretation. The extreme values are left out, because labels and borders use them.

    Args:
        dataset: The header.
        values: Grey integers (rows, columns), of 8 bits or more.
        bit_depth: The number of bits in use.

    Raises:
        InputError: PixelRepresentation contradicts the values.
    """
    sample = values[:: 1 + len(values) // 100]
    is_inner = (sample > sample.min()) & (sample < sample.max())
    high_bytes = (sample >> bit_depth - 8).astype(np.uint8)

    def compute_jump_fraction(dtype: type) -> float:
        is_jump = abs(np.diff(high_bytes.view(dtype).astype(int))) > 224
        return (is_jump & is_inner[:, 1:] & is_inner[:, :-1]).sum() / sample.size

    declared, opposite = (np.int8, np.uint8) if values.dtype.kind == "i" else (np.uint8, np.int8)
    if compute_jump_fraction(declared) > MAX_WRAPPED_FRACTION + 4 * compute_jump_fraction(opposite):
        tag = format_tags(dataset, "PixelRepresentation")
        raise InputError(f"the DICOM header has {tag}, but its pixel values have the other sign")


def check_row_length(values: np.ndarray) -> None:
    """Refuse data whose Rows and Columns are swapped, which its length does not reveal.

    Args:
        values: Grey values, in the shape that the header declares.

    Raises:
        InputError: Vertical neighbours are far more similar in the swapped shape.
    """
    rows, columns = values.shape
    if min(rows, columns) < MIN_FILM_SIDE:
        return
    flat = values.ravel()
    indices = np.linspace(0, flat.size - max(rows, columns) - 1, 1000).astype(int)
    sample = flat[indices].astype(float)
    declared, swapped = (abs(flat[indices + step] - sample).mean() for step in (columns, rows))
    if declared > 4 * swapped:
        raise InputError(f"the DICOM header's Rows {rows} and Columns {columns} are swapped")
