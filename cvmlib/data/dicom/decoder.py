"""Decoding a DICOM frame, with exactly one decoder for each transfer syntax."""

import io
import re
import subprocess
import sys

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import pixel_array

from cvmlib.data.dicom import consistency
from cvmlib.data.dicom.tags import get_code, get_number, get_value
from cvmlib.data.pixels import check_pixel_count, translate_decoder_errors
from cvmlib.errors import InputError

PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
COLOUR_SPACES = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
#: pydicom's decoding plugin by transfer syntax.
PLUGINS = {
    **dict.fromkeys(uid.UncompressedTransferSyntaxes, ""),
    uid.RLELossless: "pydicom",
    **dict.fromkeys([uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit], "pillow"),
    **dict.fromkeys([uid.JPEG2000Lossless, uid.JPEG2000], "pillow"),
    **dict.fromkeys([uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes], "gdcm"),
}
GDCM_SCRIPT = """
import io, sys
sys.modules["dl"] = sys.modules["DLFCN"] = None
import gdcm, numpy, pydicom
print("started", flush=True)
dataset, output = pydicom.dcmread(io.BytesIO(sys.stdin.buffer.read()), force=True), io.BytesIO()
numpy.save(output, pydicom.pixels.pixel_array(dataset, decoding_plugin="gdcm"))
sys.stdout.buffer.write(output.getvalue())
"""


def get_transfer_syntax(dataset: Dataset) -> uid.UID:
    """Return the transfer syntax. A file without a meta header is uncompressed."""
    if declared := get_value(getattr(dataset, "file_meta", Dataset()), "TransferSyntaxUID"):
        return uid.UID(declared)
    is_big_endian = dataset.original_encoding[1] is False
    return uid.ExplicitVRBigEndian if is_big_endian else uid.ExplicitVRLittleEndian


def _extract_image_module(dataset: Dataset, pixel_keyword: str) -> Dataset:
    """Copy the pixel data and the tags that a decoder needs, with defaults for absent ones."""
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = get_transfer_syntax(dataset)
    image.add_new(pixel_keyword, dataset[pixel_keyword].VR, dataset[pixel_keyword].value)
    for keyword in ("Rows", "Columns", "BitsAllocated"):
        if get_number(dataset, keyword) < 1:
            raise InputError(f"the DICOM header gives no {keyword}, so its image cannot be read")
        setattr(image, keyword, int(get_number(dataset, keyword)))
    if image.BitsAllocated not in (1, 8, 16, 32, 64):
        raise InputError(f"DICOM with BitsAllocated {image.BitsAllocated} is not read")
    bit_depth = int(get_number(dataset, "BitsStored"))
    image.BitsStored = bit_depth if 0 < bit_depth <= image.BitsAllocated else image.BitsAllocated
    image.PixelRepresentation = int(get_number(dataset, "PixelRepresentation") == 1)
    image.PlanarConfiguration = int(get_number(dataset, "PlanarConfiguration") == 1)
    space = get_code(dataset, "PhotometricInterpretation")
    samples = int(get_number(dataset, "SamplesPerPixel")) or (3 if space in COLOUR_SPACES else 1)
    if samples not in (1, 3):
        raise InputError(f"DICOM with SamplesPerPixel {samples} is not read: export it as grey")
    image.SamplesPerPixel = samples
    colour_space = space if space in COLOUR_SPACES else "RGB"
    image.PhotometricInterpretation = colour_space if samples == 3 else "MONOCHROME2"
    return image


def _decode_in_subprocess(image: Dataset, error_message: str) -> np.ndarray:
    """Decode with GDCM, which aborts on some corrupt data, and reports other only on stderr."""
    image.save_as(stream := io.BytesIO())
    command = [sys.executable, "-P", "-c", GDCM_SCRIPT]
    process = subprocess.run(command, input=stream.getvalue(), capture_output=True)
    started, _, array = process.stdout.partition(b"\n")
    if not started:
        raise InputError("the DICOM file's compression needs GDCM: install python-gdcm")
    # A few extraneous bytes before a marker are only padding.
    if process.returncode or re.search(rb"Corrupt JPEG data: (?!\d extraneous)", process.stderr):
        raise InputError(error_message)
    return np.load(io.BytesIO(array))


def decode_frame(dataset: Dataset, pixel_keyword: str) -> np.ndarray:
    """Decode the single frame of a dataset, and verify it against the header.

    Args:
        dataset: The header and pixel data. It is not modified.
        pixel_keyword: The one of PIXEL_TAGS that holds the data.

    Returns:
        The stored values, (rows, columns) or RGB (rows, columns, 3).

    Raises:
        InputError: The data is unsupported, too large or corrupt, or contradicts a tag.
    """
    image = _extract_image_module(dataset, pixel_keyword)
    check_pixel_count(image.Columns, image.Rows)
    syntax, bit_depth = image.file_meta.TransferSyntaxUID, image.BitsStored
    plugin = PLUGINS.get(syntax)
    needs_8_bits = image.SamplesPerPixel == 3 or syntax == uid.JPEGExtended12Bit
    if plugin is None or (plugin == "pillow" and needs_8_bits and bit_depth > 8):
        raise InputError(
            f"DICOM with TransferSyntaxUID {syntax} and BitsStored {bit_depth} is not supported: "
            "export it uncompressed"
        )
    error_message = (
        "the DICOM pixel data is damaged or cut short, or does not have "
        f"{consistency.format_tags(image, *consistency.LAYOUT_TAGS)} and TransferSyntaxUID {syntax}"
    )
    if not plugin:
        consistency.check_native_length(image, len(image[pixel_keyword].value))
    elif syntax != uid.RLELossless:
        with translate_decoder_errors(error_message):
            frame = next(generate_frames(image.PixelData, number_of_frames=1))
        precision = consistency.check_codestream(image, frame)
        image.BitsStored = max(bit_depth, precision)  # GDCM discards the bits above BitsStored
        if syntax not in uid.JPEGTransferSyntaxes:  # pydicom reads these by their own precision
            bit_depth = precision
    if plugin == "gdcm":
        values = _decode_in_subprocess(image, error_message)
    else:
        with translate_decoder_errors(error_message):
            values = pixel_array(image, decoding_plugin=plugin, correct_unused_bits=False)
    if syntax == uid.RLELossless:
        consistency.check_rle_length(image)
    if values.shape not in ((image.Rows, image.Columns), (image.Rows, image.Columns, 3)):
        raise InputError(f"{error_message}: it has the shape {values.shape}")
    if values.dtype.kind in "iu":
        values = consistency.mask_unused_bits(dataset, values, bit_depth)
        if values.ndim == 2 and bit_depth >= 8:
            consistency.check_signedness(dataset, values, bit_depth)
            consistency.check_row_length(values)
    return values
