"""The single image reader, and the search for films in directories."""

import errno
import io
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, cast
from zipfile import BadZipFile

import numpy as np
from PIL import Image, UnidentifiedImageError

from cvmlib.data import file_types
from cvmlib.data.file_size import MAX_IMAGE_BYTES, check_byte_count
from cvmlib.data.file_types import DICOM_SUFFIXES, HEADER_LENGTH, SUFFIXES
from cvmlib.data.film import Film
from cvmlib.data.pixels import TOO_LARGE
from cvmlib.data.raster import read_array, read_pil_image, read_raster_file
from cvmlib.errors import InputError

if TYPE_CHECKING:
    from pydicom import Dataset

type File = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO
type Source = File | np.ndarray | Image.Image | Dataset

SYSTEM_NAMES = frozenset(
    {"dicomdir", "__macosx", "$recycle.bin", "system volume information", "@eadir", "lost+found"}
)


def _read_stream(stream: BinaryIO) -> bytes:
    """Return all of a caller's open file, which stays open and at its position."""
    if isinstance(stream, io.TextIOBase) or getattr(stream, "closed", False):
        raise InputError("the file is closed, or open as text: open it with mode 'rb'")
    if not (hasattr(stream, "seekable") and stream.seekable()):
        contents = bytearray()
        while len(contents) <= MAX_IMAGE_BYTES and (chunk := stream.read(2**20)):
            contents += chunk
        return bytes(contents)
    position = stream.tell()
    try:
        stream.seek(0, os.SEEK_END)
        check_byte_count("the file", stream.tell(), MAX_IMAGE_BYTES)
        stream.seek(0)
        return stream.read()
    finally:
        stream.seek(position)


def open_film(source: File) -> BinaryIO:
    """Open a film's file, after checking its size.

    Args:
        source: A path, the file's contents, or a binary file, which keeps its position.

    Returns:
        A new seekable stream, for the caller to close.

    Raises:
        InputError: The file is missing, inaccessible or larger than MAX_IMAGE_BYTES.
    """
    try:
        if isinstance(source, str | os.PathLike):
            path = Path(source)
            if not path.exists():
                raise InputError("the file is missing")
            if not path.is_file():
                raise InputError("this is not a file that can be opened")
            check_byte_count("the file", path.stat().st_size, MAX_IMAGE_BYTES)
            return path.open("rb")
        data = (
            source if isinstance(source, bytes | bytearray | memoryview) else _read_stream(source)
        )
    except OSError as error:
        raise InputError(f"the file cannot be opened ({error.strerror})") from None
    check_byte_count("the file", len(data), MAX_IMAGE_BYTES)
    return io.BytesIO(data)


@contextmanager
def _redact_errors() -> Iterator[None]:
    """Keep the path and the header, which may name the patient, out of warnings and tracebacks."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(PIL|pydicom)\b")
        try:
            yield
        except InputError:
            raise
        except ImportError as error:
            raise InputError(f"the reader cannot load the library {error.name}") from None
        except Image.DecompressionBombError:
            raise InputError(TOO_LARGE) from None
        except MemoryError:
            raise InputError("the image is too large for this computer's memory") from None
        except Exception as error:
            cause = f"cvmlib's reader failed ({type(error).__name__}), though the film may be valid"
            raise InputError(f"{cause}: export it in another format") from None


def _read_file(stream: BinaryIO) -> Film:
    """Choose the reader by the file's content, not by its name."""
    header = stream.read(HEADER_LENGTH)
    stream.seek(0)
    if file_types.is_dicom(header):
        from cvmlib.data.dicom.reader import read_dicom

        return read_dicom(stream)
    try:
        return read_raster_file(stream, header)
    except UnidentifiedImageError:
        raise InputError(file_types.describe_unsupported(header)) from None


def read_film(source: Source) -> Film:
    """Decode a radiograph to upright, square, 8-bit grey pixels.

    Args:
        source: A path, a file's contents, a binary file, an array, a PIL image or a pydicom
            Dataset. docs/inputs.md lists the formats.

    Returns:
        The film and its geometry.

    Raises:
        InputError: The source cannot be read. The message gives the cause, and omits the path,
            which may name the patient.
        TypeError: `source` has another type.
    """
    is_file = isinstance(source, str | os.PathLike | bytes | bytearray | memoryview)
    with _redact_errors():
        if isinstance(source, np.ndarray):
            return read_array(source)
        if isinstance(source, Image.Image):
            return read_pil_image(source)
        if is_file or hasattr(source, "read"):
            with open_film(cast("File", source)) as stream:
                return _read_file(stream)
        if hasattr(source, "group_dataset"):  # recognises a Dataset without importing pydicom
            from cvmlib.data.dicom.reader import read_dicom

            return read_dicom(cast("Dataset", source))
    expected = "a path, bytes, an open file, a NumPy array, a PIL image or a pydicom Dataset"
    raise TypeError(f"source must be {expected}, got {type(source).__name__}")


def is_hidden(name: str) -> bool:
    """Return whether a file or directory name is hidden, the system's, or an office lock file."""
    return name.startswith((".", "~$")) or name.lower() in SYSTEM_NAMES


def walk_files(directory: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """List the files under a directory recursively, in order of name.

    Args:
        directory: The root of the search.
        ancestors: Resolved directories that are not entered, so that links cannot form a cycle.

    Yields:
        Each file that is not hidden, and each directory that cannot be listed.
    """
    try:
        names = sorted(path.name for path in directory.iterdir())
    except OSError:
        yield directory
        return
    ancestors |= {directory.resolve(), *directory.resolve().parents}
    for path in (directory / name for name in names if not is_hidden(name)):
        if not path.is_dir():
            yield path
        elif path.resolve() not in ancestors:
            yield from walk_files(path, ancestors)


def _classify_file(path: Path) -> Literal["image", "unsupported", "other"]:
    """Classify a file as a film, as a possible film in an unsupported format, or as neither."""
    suffix = path.suffix.lower()
    if suffix in SUFFIXES - DICOM_SUFFIXES:
        return "image"
    try:
        path.stat()
        if not (path.is_file() or path.is_dir()):  # opening a named pipe would block
            return "other"
        with path.open("rb") as stream:
            header = stream.read(HEADER_LENGTH)
            stream.seek(0)
            if file_types.is_dicom(header):
                return _classify_dicom(stream)
        if suffix in SUFFIXES or file_types.RASTER_SIGNATURE.match(header):
            return "image"
        return "unsupported" if file_types.could_hold_image(path, header) else "other"
    except (OSError, ValueError, BadZipFile) as error:
        is_link_cycle = getattr(error, "errno", 0) == errno.ELOOP
        if suffix in SUFFIXES or not (suffix or is_link_cycle):
            return "image"  # the reader reports the cause
        is_other = is_link_cycle or suffix in file_types.NON_IMAGE_SUFFIXES
        return "other" if is_other else "unsupported"


def _classify_dicom(stream: BinaryIO) -> Literal["image", "unsupported", "other"]:
    try:
        with _redact_errors():
            from cvmlib.data.dicom.reader import read_non_image_class

            sop_class = read_non_image_class(stream)
    except InputError:
        return "image"  # the reader reports the cause
    if sop_class is None:
        return "image"
    is_opaque = sop_class.is_private or re.match("Encapsulated|Raw Data", sop_class.name)
    return "unsupported" if is_opaque else "other"


def is_image(path: Path) -> bool:
    """Return whether a file is a film, by its suffix or signature. A DICOM report is not."""
    return _classify_file(path) == "image"


def find_images(paths: Iterable[str | Path], *, unread: bool = False) -> list[Path]:
    """Expand directories into the films that they hold, recursively.

    Args:
        paths: Directories to search, and files, which are listed whatever they hold.
        unread: Whether to list files that could hold a film in an unsupported format too.

    Returns:
        Each path once, in the order of `paths` and then of name.
    """
    kinds = {"image", "unsupported"} if unread else {"image"}
    images: dict[Path, Path] = {}
    for path in map(Path, paths):
        matches = (file for file in walk_files(path) if _classify_file(file) in kinds)
        for image in matches if path.is_dir() else [path]:
            images.setdefault(image.absolute(), image)
    return list(images.values())
