"""Reading a user's table or JSON file, within the size limit. This imports no table reader."""

import json
from pathlib import Path
from typing import Any

from cvmlib.data.file_size import check_file_size
from cvmlib.errors import InputError


def read_bytes(path: Path) -> bytes:
    """Read a table, annotation or corrections file.

    Raises:
        InputError: The file cannot be opened, or is over `MAX_DOCUMENT_BYTES`. The caller adds
            the file's name to the message.
    """
    try:
        check_file_size(path, name="the file")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"the file cannot be opened ({error.strerror})") from None


def _reject_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, in which the later value of a repeated key would silently win."""
    members: dict[str, Any] = {}
    for key, value in pairs:
        if members.setdefault(key, value) is not value and members[key] != value:
            raise InputError(f"{key!r} is given twice")
    return members


def load_json(path: Path) -> Any:
    """Parse a JSON file.

    Raises:
        InputError: As `read_bytes`, or the JSON is invalid or gives one key two values.
    """
    try:
        return json.loads(read_bytes(path), object_pairs_hook=_reject_repeated_keys)
    except json.JSONDecodeError as error:
        raise InputError(f"the JSON is damaged at line {error.lineno}") from None
    except UnicodeDecodeError, RecursionError:
        raise InputError("the file is not JSON in UTF-8") from None
