"""Size limits of input files, checked before a file is read."""

from pathlib import Path

from cvmlib.errors import InputError

MEGABYTE = 10**6
#: An uncompressed 16-bit RGB image at the pixel limit takes 480 MB.
MAX_IMAGE_BYTES = 500 * MEGABYTE
#: The limit for tables, workbooks, annotation exports and corrections files.
MAX_DOCUMENT_BYTES = 100 * MEGABYTE


def check_byte_count(name: str, byte_count: int, max_bytes: int) -> None:
    """Raise an InputError that names the input `name` if `byte_count` exceeds `max_bytes`."""
    if byte_count > max_bytes:
        limit = f"{max_bytes / MEGABYTE:g} MB"
        raise InputError(f"{name} has {byte_count:,} bytes, over the limit of {limit}")


def check_file_size(
    path: Path, max_bytes: int = MAX_DOCUMENT_BYTES, *, name: str | None = None
) -> None:
    """Refuse a file that exceeds a size limit, without opening it.

    Args:
        path: The file. Symbolic links are followed.
        max_bytes: The largest size that is accepted.
        name: What the error message calls the file; by default its name.

    Raises:
        InputError: The file is larger than `max_bytes`.
        OSError: The file is missing or inaccessible.
    """
    check_byte_count(name or path.name, path.stat().st_size, max_bytes)
