"""Reading a DICOM object as a film."""

import re
from contextlib import suppress
from datetime import date
from functools import partial
from typing import BinaryIO

from pydicom import Dataset, dcmread, uid
from pydicom.pixels import apply_color_lut

from cvmlib.data.aspect_ratio import resample_to_square
from cvmlib.data.dicom.decoder import PIXEL_TAGS, decode_frame, get_transfer_syntax
from cvmlib.data.dicom.display import compute_brightness
from cvmlib.data.dicom.spacing import read_aspect_ratios, read_calibrated_spacing
from cvmlib.data.dicom.tags import get_code, get_number, get_value
from cvmlib.data.film import Film
from cvmlib.data.pixels import compute_luminance, normalize_intensity, translate_decoder_errors
from cvmlib.errors import InputError

UNITS_PER_YEAR = {"D": 365.25, "W": 365.25 / 7, "M": 12, "Y": 1}
MAX_AGE_YEARS = 100


def _get_non_image_class(dataset: Dataset) -> uid.UID | None:
    """Return the SOP class of a report or the like; None for an image, even a truncated one."""
    meta = getattr(dataset, "file_meta", Dataset())
    sop = uid.UID(get_code(dataset, "SOPClassUID") or get_code(meta, "MediaStorageSOPClassUID"))
    is_complete = "SOPInstanceUID" in dataset or sop == uid.MediaStorageDirectoryStorage
    is_image = "Rows" in dataset or "Image Storage" in sop.name
    return sop if sop and is_complete and not is_image else None


def read_non_image_class(stream: BinaryIO) -> uid.UID | None:
    """Read the SOP class of a DICOM file that is not an image, without reading its content.

    Args:
        stream: The file, positioned at its start.

    Returns:
        The SOP class, or None if the file is an image.

    Raises:
        InputError: The header cannot be parsed.
    """
    tags = ["SOPClassUID", "SOPInstanceUID", "Rows"]
    with translate_decoder_errors():
        header = dcmread(stream, stop_before_pixels=True, force=True, specific_tags=tags)
        return _get_non_image_class(header)


def _read_patient_age(dataset: Dataset) -> float | None:
    """Return years from PatientAge, or else from the dates. Placeholders such as 000Y give None."""
    age = 0.0
    if match := re.fullmatch(r"(\d+)([DWMY])", get_code(dataset, "PatientAge")):
        age = int(match[1]) / UNITS_PER_YEAR[match[2]]
    if not age:
        with suppress(ValueError):
            birth_date = date.fromisoformat(get_code(dataset, "PatientBirthDate"))
            study_date = date.fromisoformat(get_code(dataset, "StudyDate"))
            age = (study_date - birth_date).days / UNITS_PER_YEAR["D"]
    return age if 0 < age < MAX_AGE_YEARS else None


def read_dicom(source: BinaryIO | Dataset) -> Film:
    """Read a single-frame DICOM image.

    Args:
        source: A file positioned at its start, or a dataset, which is not modified.

    Returns:
        The film, with its calibrated pixel size and the patient's age where the header has them.

    Raises:
        InputError: The object is not one supported image, or its header is inconsistent.
    """
    with translate_decoder_errors():
        dataset = source if isinstance(source, Dataset) else dcmread(source, force=True)
    pixel_keyword = next((keyword for keyword in PIXEL_TAGS if get_value(dataset, keyword)), None)
    if pixel_keyword is None:
        if sop_class := _get_non_image_class(dataset):
            raise InputError(
                "this DICOM object is no image, but a report or the like "
                f"(SOPClassUID is {sop_class.name}): export the film as an image"
            )
        raise InputError("the DICOM file holds no image, or is cut short")
    if (frame_count := get_number(dataset, "NumberOfFrames")) > 1:
        raise InputError(f"NumberOfFrames is {frame_count:g}: export one film, not several frames")
    aspect_ratio, viewer_ratio = read_aspect_ratios(dataset)
    stored = decode_frame(dataset, pixel_keyword)
    is_palette = get_code(dataset, "PhotometricInterpretation") == "PALETTE COLOR"
    if stored.ndim == 2 and is_palette and "RedPaletteColorLookupTableDescriptor" in dataset:
        with translate_decoder_errors("the DICOM PaletteColorLookupTableData is damaged"):
            stored = apply_color_lut(stored, dataset)[..., :3]
    if stored.ndim == 2:
        byte_order = "<" if get_transfer_syntax(dataset).is_little_endian else ">"
        display = partial(compute_brightness, dataset, stored, byte_order=byte_order)
        grey = normalize_intensity(stored, display)
    else:
        grey = normalize_intensity(compute_luminance(stored))
    pixels = resample_to_square(grey, aspect_ratio)
    return Film(
        pixels,
        pixels if viewer_ratio == aspect_ratio else resample_to_square(grey, viewer_ratio),
        mm_per_pixel=read_calibrated_spacing(dataset),
        resampled_from=None if pixels is grey else (grey.shape[1], grey.shape[0]),
        patient_age=_read_patient_age(dataset),
    )
