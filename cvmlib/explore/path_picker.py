"""Choosing a table or a directory without typing its path."""

import os
from contextlib import suppress
from pathlib import Path

from cvmlib.clinic.layouts import get_cohort_root, make_absolute
from cvmlib.clinic.sheets import TABLE_SUFFIXES
from cvmlib.data.images import is_hidden


def strip_quotes(path_text: str) -> str:
    """Remove the whitespace and quotes that a file manager copies with a path."""
    return path_text.strip().strip("'\"")


def list_path_options(path_text: str) -> dict[str, str]:
    """List the directories and tables that are one step from a path.

    Args:
        path_text: The current path; the home directory if it is empty or invalid.

    Returns:
        Labels by path. The first is a prompt, with an empty path.
    """
    directory = Path.home()
    with suppress(OSError, RuntimeError):  # opening the path reports it
        directory = get_cohort_root(make_absolute(path_text or directory))
    paths = [path for path in sorted(directory.glob("*")) if not is_hidden(path.name)]
    options = {"": "Browse…", str(Path.home()): "Home", str(directory.parent): "↑ Parent directory"}
    options |= {str(path): f"{path.name}/" for path in filter(os.path.isdir, paths)}
    return options | {
        str(path): path.name for path in paths if path.suffix.lower() in TABLE_SUFFIXES
    }
