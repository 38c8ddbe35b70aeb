"""Recognising file formats by suffix and by signature."""

import re
import zipfile
from pathlib import Path

#: The number of leading bytes that signatures and resolution boxes are searched in.
HEADER_LENGTH = 16384
DICOM_SUFFIXES = frozenset({".dcm", ".dicom"})
#: The suffixes of films. HEIC is not read, and is listed so that a table can name such a film.
SUFFIXES = DICOM_SUFFIXES | {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".dib", ".tif", ".tiff", ".jp2", ".j2k"),
    *(".webp", ".gif", ".heic"),
}
#: JPEG, PNG, TIFF, JPEG 2000, GIF, WebP and BMP.
RASTER_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|II[*+]\0|MM\0[*+]|\xff\x4f\xff\x51|\0\0\0\x0cjP"
    rb"|GIF8[79]a|RIFF....WEBP|BM.{13}\0\0\0",
    re.DOTALL,
)
#: PDF, PostScript, RTF, Netpbm and SVG, which can hold an image although they are text.
TEXT_IMAGE_SIGNATURE = re.compile(rb".{0,1000}%PDF-|%!PS|\{\\rtf|P[1-7][\r\n]|<svg", re.DOTALL)
TEXT_IMAGE_SUFFIXES = frozenset(
    {".pdf", ".eps", ".svg", ".pgm", ".ppm", ".pnm", ".nrrd", ".mha", ".eml", ".mht"}
)
#: Tables, programs, indexes and our own models, which may be binary but hold no film.
NON_IMAGE_SUFFIXES = frozenset(
    {".csv", ".tsv", ".txt", ".xls", ".json", ".xml", ".html", ".log", ".ini", ".inf", ".onnx"}
    | {".db", ".lnk", ".ico", ".exe", ".dll", ".msi", ".jar", ".chm", ".pyc", ".sav", ".dta"}
)
OFFICE_SUFFIXES = frozenset({".docx", ".pptx", ".xlsx", ".xlsm", ".odt", ".odp", ".ods"})
#: The error message for a file that Pillow does not identify, by its signature.
UNSUPPORTED_MESSAGES = {
    rb".{0,1000}%PDF-": "this is a PDF: export its picture",
    rb"....ftyp(hei|hev|mif|msf)": "this is a HEIC picture: export it as JPEG or PNG",
    rb"....ftypavi": "this is an AVIF picture: export it as JPEG or PNG",
    rb"PK\x03\x04": "this is a ZIP archive or an office document: take the film out of it",
    rb"\xff\xd8|\x89PNG|II[*+]\0|MM\0[*+]": (
        "the file is cut short, or is a kind of JPEG, PNG or TIFF that is not read: export it anew"
    ),
    rb".": "this is no JPEG, PNG, BMP, TIFF or DICOM image: export the film as one",
    rb"": "the file is empty, so it is no JPEG, PNG, BMP, TIFF or DICOM image",
}


def is_dicom(header: bytes) -> bool:
    """Return whether a file's first bytes are DICOM, with a preamble or without one."""
    starts_with_tag = header[:2] in (b"\2\0", b"\10\0") and header[3:4] == b"\0"
    return header[128:132] == b"DICM" or (starts_with_tag and len(header) >= 132)


def describe_unsupported(header: bytes) -> str:
    """Return the error message for a file in an unsupported format, given its first bytes."""
    messages = UNSUPPORTED_MESSAGES.items()
    return next(text for signature, text in messages if re.match(signature, header, re.DOTALL))


def could_hold_image(path: Path, header: bytes) -> bool:
    """Decide whether a file of no supported format could hold a film.

    Args:
        path: The file.
        header: Its first bytes.

    Returns:
        False for plain text, for NON_IMAGE_SUFFIXES and for office documents without images.

    Raises:
        OSError, zipfile.BadZipFile: An office document cannot be listed.
    """
    suffix = path.suffix.lower()
    if suffix in OFFICE_SUFFIXES:
        with zipfile.ZipFile(path) as archive:
            return any(re.search(r"(media|Pictures)/.", name) for name in archive.namelist())
    if suffix in TEXT_IMAGE_SUFFIXES or TEXT_IMAGE_SIGNATURE.match(header):
        return True
    return suffix not in NON_IMAGE_SUFFIXES and b"\0" in header
